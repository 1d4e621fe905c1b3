"""Speech detection from frame levels. Only differences of level count, so gain changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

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
    def empty(cls, n_features: int) -> "Frames":
        return cls(np.empty((0, n_features), np.float32), np.empty(0, np.float32))

    @classmethod
    def joined(cls, parts: Sequence["Frames"]) -> "Frames":
        features = np.concatenate([part.features for part in parts])
        return cls(features, np.concatenate([part.levels_db for part in parts]))

    def __len__(self) -> int:
        return len(self.levels_db)

    def __getitem__(self, which: slice | Array) -> "Frames":
        return Frames(self.features[which], self.levels_db[which])


def speech_mask(levels_db: Array, range_db: float) -> Array:
    """Which frames of one analysis window are speech."""
    sounding = np.sort(levels_db[np.isfinite(levels_db)])
    if len(sounding) < 10:
        return np.zeros(len(levels_db), bool)
    loud, quiet = sounding[-6], sounding[min(5, len(sounding) // 20)]
    mask: Array = (levels_db > loud - range_db) & (loud - quiet > _STEADY_DB)
    return mask


class SpeechGate:
    """Keeps a stream's speech frames, judging 30 s at a time. The last window takes in a short remainder."""

    def __init__(self, n_features: int, range_db: float) -> None:
        self._held = Frames.empty(n_features)
        self._range_db = range_db

    def push(self, frames: Frames) -> Array:
        """The features, (T, d), of the speech in the windows that these frames complete."""
        self._held = Frames.joined([self._held, frames])
        speech = [self._held.features[:0]]
        while len(self._held) >= 2 * _WINDOW_FRAMES:
            speech.append(self._release(_WINDOW_FRAMES))
        return np.concatenate(speech)

    def flush(self) -> Array:
        return self._release(len(self._held))

    def _release(self, n_frames: int) -> Array:
        window, self._held = self._held[:n_frames], self._held[n_frames:]
        speech: Array = window.features[speech_mask(window.levels_db, self._range_db)]
        return speech
