"""The bundled network: 2-D convolutions over filterbanks, time-delay layers, and attentive statistics pooling."""

import torch
from torch import nn

from voxfactor.features.bands import N_FBANKS
from voxfactor.training.layers import Layer, spliced

N_POOLED, N_DIMENSIONS = 512, 192
_WIDTH, _DELAYS = 256, (1, 2, 3)


class _Convolution(Layer):
    def __init__(self, n_in: int, n_out: int, size: int, stride: tuple[int, int]) -> None:
        super().__init__(n_in * size**2, n_out)
        self.size, self.stride, self.normalisation = size, stride, nn.BatchNorm2d(n_out)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        """Over (n, channels, T, bands). The channels lie last in memory, which is quickest on a CPU."""
        kernel = self.matrix.unflatten(1, (self.size, self.size, -1)).permute(0, 3, 1, 2)
        return self.normalisation(nn.functional.conv2d(maps, kernel, None, self.stride, self.size // 2)).relu_()


class _TimeDelay(nn.Module):
    """A residual layer on three frames. The whole clip, with its noise and channel, gates each of its features."""

    def __init__(self, delay: int) -> None:
        super().__init__()
        self.delay, self.layer, self.gate = delay, Layer(3 * _WIDTH, _WIDTH), nn.Linear(_WIDTH, _WIDTH)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return frames + self.layer(spliced(frames, self.delay)) * self.gate(frames.mean(1, keepdim=True)).sigmoid()


class Student(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            _Convolution(1, 32, 5, (2, 2)), _Convolution(32, 32, 3, (1, 2)), _Convolution(32, 64, 3, (2, 2))
        )
        self.residual = _Convolution(64, 64, 3, (1, 1))
        self.delays = nn.Sequential(Layer(64 * N_FBANKS // 8, _WIDTH), *map(_TimeDelay, _DELAYS))
        self.widening, self.attention = Layer(_WIDTH, N_POOLED), nn.Linear(_WIDTH, 1)
        self.embedding = nn.Sequential(
            nn.BatchNorm1d(2 * N_POOLED), nn.Dropout(0.1), nn.Linear(2 * N_POOLED, N_DIMENSIONS)
        )

    def frames_and_embeddings(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """(n, T, 80) -> (n, T / 4, 512) and (n, 192)."""
        maps = self.stem(inputs[:, :, :, None].permute(0, 3, 1, 2))
        hidden = self.delays((maps + self.residual(maps)).permute(0, 2, 3, 1).flatten(2))
        frames, weights = self.widening(hidden), self.attention(hidden).transpose(1, 2).float().softmax(2)
        mean = weights @ frames
        deviation = (weights @ (frames - mean).square() + 1e-4).sqrt()
        return frames, self.embedding(torch.cat([mean, deviation], 2)[:, 0].float())

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.frames_and_embeddings(inputs)[1]
