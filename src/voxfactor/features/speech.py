"""Frames, and the gate that drops the silent ones. Only differences of level count, so gain changes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from voxfactor.arrays import Array

FRAMES_PER_SECOND = 100

_WINDOW_FRAMES = 30 * FRAMES_PER_SECOND
# Hiss, hum and tones stay within this; no syllable does.
_STEADY_DB = 4.0


@dataclass(frozen=True, eq=False)
class Frames:
    """Features (T, d) and each frame's level in decibels, which is -inf for digital silence."""

    features: Array
    levels_db: Array

    @classmethod
    def joined(cls, parts: Sequence["Frames"]) -> "Frames":
        if len(parts) == 1:
            return parts[0]
        features = np.concatenate([part.features for part in parts])
        return cls(features, np.concatenate([part.levels_db for part in parts]))

    def __len__(self) -> int:
        return len(self.levels_db)

    def __getitem__(self, which: slice | Array) -> "Frames":
        return Frames(self.features[which], self.levels_db[which])


def sounding_mask(levels_db: Array, range_db: float) -> Array:
    """Which frames of one analysis window are neither silence nor a steady sound."""
    sounding = np.sort(levels_db[np.isfinite(levels_db)])
    if len(sounding) < 10:
        return np.zeros(len(levels_db), bool)
    loud, quiet = sounding[-6], sounding[min(5, len(sounding) // 20)]
    mask: Array = (levels_db > loud - range_db) & (loud - quiet > _STEADY_DB)
    return mask


class Gate:
    """Keeps those of a stream's frames that `keeps` picks, judging 30 s at a time.

    The last window takes in a short remainder.
    """

    def __init__(self, keeps: Callable[[Frames], Array]) -> None:
        self._held: list[Frames] = []
        self._keeps = keeps

    def push(self, frames: Frames, *, last: bool = False) -> Array:
        """The features that are kept of the windows that these frames complete."""
        frames = Frames.joined([*self._held, frames])
        ends = [*range(0, max(len(frames) - _WINDOW_FRAMES, 0) + 1, _WINDOW_FRAMES), *([len(frames)] if last else [])]
        kept = np.zeros(len(frames), bool)
        for start, stop in pairwise(ends):
            kept[start:stop] = self._keeps(frames[start:stop])
        self._held = [frames[ends[-1] :]]
        return frames.features.compress(kept, axis=0)
