"""What the networks are made of. Features lie on the last axis, which is quickest on a CPU."""

import math

import torch
from torch import nn


class Layer(nn.Module):
    """Weights, batch normalisation and ReLU. The weights are a matrix, as Muon needs them."""

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        self.matrix = nn.Parameter(torch.randn(n_out, n_in) / math.sqrt(n_in))
        self.normalisation = nn.BatchNorm1d(n_out)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """(n, T, in) -> (n, T, out)."""
        outputs = self.normalisation(nn.functional.linear(frames.flatten(0, 1), self.matrix)).relu_()
        return outputs.reshape(frames.shape[0], -1, self.matrix.shape[0])


def spliced(frames: torch.Tensor, delay: int) -> torch.Tensor:
    """Each frame between those `delay` before and after it: (n, T, d) -> (n, T, 3 d)."""
    padded = nn.functional.pad(frames, (0, 0, delay, delay))
    return torch.cat([padded[:, : -2 * delay], frames, padded[:, 2 * delay :]], 2)


def half_precision() -> torch.autocast:
    """bfloat16, where the processor has instructions for it."""
    return torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported())
