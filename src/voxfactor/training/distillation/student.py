"""The bundled network: 2-D convolutions over filterbanks, time-delay layers, and attentive statistics pooling."""

import io
import math

import numpy as np
import onnx
import torch
from onnx.numpy_helper import from_array, to_array
from torch import nn

from voxfactor.features.bands import N_FBANKS

N_POOLED, N_DIMENSIONS = 512, 192
_WIDTH, _DELAYS = 256, (1, 2, 3)


class _Layer(nn.Module):
    """Weights, batch normalisation and ReLU. The weights are a matrix, as Muon needs them."""

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        self.matrix = nn.Parameter(torch.randn(n_out, n_in) / math.sqrt(n_in))
        self.normalisation = nn.BatchNorm1d(n_out)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """(n, T, in) -> (n, T, out)."""
        outputs = self.normalisation(nn.functional.linear(frames.flatten(0, 1), self.matrix)).relu_()
        return outputs.reshape(frames.shape[0], -1, self.matrix.shape[0])


class _Convolution(_Layer):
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
        self.delay, self.layer, self.gate = delay, _Layer(3 * _WIDTH, _WIDTH), nn.Linear(_WIDTH, _WIDTH)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        padded = nn.functional.pad(frames, (0, 0, self.delay, self.delay))
        spliced = torch.cat([padded[:, : -2 * self.delay], frames, padded[:, 2 * self.delay :]], 2)
        return frames + self.layer(spliced) * self.gate(frames.mean(1, keepdim=True)).sigmoid()


class Student(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            _Convolution(1, 32, 5, (2, 2)), _Convolution(32, 32, 3, (1, 2)), _Convolution(32, 64, 3, (2, 2))
        )
        self.residual = _Convolution(64, 64, 3, (1, 1))
        self.delays = nn.Sequential(_Layer(64 * N_FBANKS // 8, _WIDTH), *map(_TimeDelay, _DELAYS))
        self.widening, self.attention = _Layer(_WIDTH, N_POOLED), nn.Linear(_WIDTH, 1)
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


def to_onnx(student: Student) -> bytes:
    """With 3D-Speaker's inputs. Weights are stored in half precision, and the runtime widens them as it loads."""
    file, axes = io.BytesIO(), {"feats": {0: "batch", 1: "frames"}, "embs": {0: "batch"}}
    names = {"input_names": ["feats"], "output_names": ["embs"], "dynamic_axes": axes}
    torch.onnx.export(student.eval(), (torch.zeros(2, 100, N_FBANKS),), file, opset_version=17, dynamo=False, **names)
    model = onnx.load_from_string(file.getvalue())
    for weights in model.graph.initializer:
        if len(weights.dims) > 1 and weights.data_type == onnx.TensorProto.FLOAT:
            name = weights.name
            weights.CopyFrom(from_array(to_array(weights).astype(np.float16), f"{name}.half"))
            model.graph.node.insert(0, onnx.helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT))
    onnx.helper.set_model_props(model, {"framework": "3d-speaker", "sample_rate": "16000"})
    return bytes(model.SerializeToString())
