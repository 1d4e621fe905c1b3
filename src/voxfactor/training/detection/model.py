"""The detector's network, and its training."""

import logging
from contextlib import nullcontext

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, max_pool1d, smooth_l1_loss

from voxfactor.arrays import Array
from voxfactor.features.bands import N_FBANKS
from voxfactor.features.detector import FULL_HERTZ, STEP_FRAMES
from voxfactor.training.layers import Layer, half_precision, spliced

_WIDTH, _DELAYS = 64, (1, 2, 4, 8, 1)
_PEAK_STEPS = 25
_FLOOR_NATS = 22.0
_CROP_FRAMES = (32, 52, 100, 100, 200, 300, 300, 500, 800)
_BATCH_FRAMES = 16_000
_LEARNING_RATE = 6e-3


class Detector(nn.Module):
    """Levels count from the loudest within a second to each side, so gain changes nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.frames, self.steps = Layer(N_FBANKS + 1, _WIDTH), Layer(STEP_FRAMES * _WIDTH, _WIDTH)
        self.layers = nn.ModuleList(Layer(3 * _WIDTH, _WIDTH) for _ in _DELAYS)
        self.heads = nn.Linear(_WIDTH, 3)

    def forward(self, fbanks: torch.Tensor) -> torch.Tensor:
        """(n, T, 80), with T a multiple of 4 -> (n, T / 4, 3): the log odds of speech, the bandwidth and the damage."""
        steps = fbanks.reshape(fbanks.shape[0], -1, STEP_FRAMES * N_FBANKS)
        peaks = max_pool1d(steps.amax(2)[:, None], 2 * _PEAK_STEPS + 1, 1, _PEAK_STEPS).transpose(1, 2)
        bands = (steps - peaks).clamp(min=-_FLOOR_NATS).reshape(fbanks.shape)
        levels = bands.mean(2, keepdim=True)
        with half_precision() if self.training else nullcontext():
            hidden = self.frames(torch.cat([bands - levels, levels + _FLOOR_NATS / 2], 2))
            hidden = self.steps(hidden.reshape(fbanks.shape[0], -1, STEP_FRAMES * _WIDTH))
            for layer, delay in zip(self.layers, _DELAYS, strict=True):
                hidden = hidden + layer(spliced(hidden, delay))
        return self.heads(hidden.float()) * torch.tensor([1.0, 1000, 1]) + torch.tensor([0.0, FULL_HERTZ, 0])


def fitted(fbanks: Array, answers: Array, n_steps: int, seed: int) -> Detector:
    """From scenes, (N, T, 80) and (N, T, 3). Crops have every length, since streams are judged at their very end."""
    torch.manual_seed(seed)
    detector, random, history = Detector(), np.random.default_rng([seed, 3]), []
    optimiser = torch.optim.AdamW(detector.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, n_steps, pct_start=0.1)
    tilts = 0.35 * torch.outer(torch.arange(1, 6), torch.linspace(0, torch.pi, N_FBANKS)).cos()
    for step in range(n_steps):
        length = random.choice(_CROP_FRAMES)
        scenes = random.integers(len(fbanks), size=(_BATCH_FRAMES // length, 1))
        places = random.integers(fbanks.shape[1] - length + 1, size=scenes.shape) + np.arange(length)
        equalisers = torch.randn(len(scenes), 1, len(tilts)) @ tilts
        wanted = torch.from_numpy(answers[scenes, places[:, STEP_FRAMES // 2 :: STEP_FRAMES]])
        chances, tops, damage = wanted.unbind(2)
        odds, said_tops, said_damage = detector(torch.from_numpy(fbanks[scenes, places]) + equalisers).unbind(2)
        weights = (chances > 0.5) / (chances > 0.5).sum().clamp(min=1)
        losses = torch.stack(
            [
                binary_cross_entropy_with_logits(odds, chances),
                (weights * smooth_l1_loss(said_tops / 1000, tops / 1000, reduction="none", beta=0.2)).sum(),
                (weights * smooth_l1_loss(said_damage, damage, reduction="none")).sum(),
            ]
        )
        (torch.tensor([1, 0.15, 0.1]) @ losses).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        history.append(losses.detach().numpy())
        if not (step + 1) % 500:
            logging.getLogger(__name__).info(
                "Step %d of %d. Losses: speech %.3f, bandwidth %.3f, damage %.3f",
                *(step + 1, n_steps, *np.mean(history[-500:], axis=0)),
            )
    return detector
