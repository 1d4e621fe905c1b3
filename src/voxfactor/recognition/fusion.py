"""The back ends' scores of a batch of trials, and the one score that is made of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from voxfactor.arrays import Array

N_CONDITIONS = 4

_MOST_CALIBRATED_FRAMES = 2000


@dataclass(frozen=True, eq=False)
class Scores:
    """n clips against S speakers. Every array broadcasts to (n, S), and `values` has the back ends' scores by name."""

    values: Mapping[str, Array]
    clip_frames: Array
    range_db: Array
    enrolled_frames: Array

    @cached_property
    def conditions(self) -> Array:
        """What every weight depends on, (n, S, 4): 1, the clip's length and range of levels, the enrolment's length.

        Each is held within the range of the calibration trials.
        """
        columns = (
            np.ones(1),
            np.log(np.clip(self.clip_frames, 30, 800) / 200),
            (np.clip(self.range_db, 8, 30) - 25) / 10,
            np.log(np.clip(self.enrolled_frames, 200, _MOST_CALIBRATED_FRAMES) / 1200),
        )
        return np.stack(np.broadcast_arrays(*columns), axis=-1)

    def of(self, speakers: Array) -> "Scores":
        """Of some speakers for each clip, (n, C)."""
        rows = np.arange(len(speakers))[:, None]

        def taken(array: Array) -> Array:
            return array if array.shape[1] == 1 else array[rows % len(array), speakers]

        values = {name: taken(each) for name, each in self.values.items()}
        enrolled = self.enrolled_frames[rows % len(self.enrolled_frames), speakers]
        return replace(self, values=values, enrolled_frames=enrolled)

    def less(self, offsets: Mapping[str, Array | float]) -> "Scores":
        return replace(self, values={name: each - offsets.get(name, 0) for name, each in self.values.items()})

    def terms(self, *columns: Array) -> Array:
        """V more columns, each (n, S), and a constant, times each condition: (n, S, (V + 1) 4)."""
        return np.concatenate([*(each[..., None] * self.conditions for each in columns), self.conditions], axis=-1)


@dataclass(frozen=True, eq=False)
class Fusion:
    """sum_v (weights[v] . conditions) score_v + weights[-1] . conditions, for V `names` and `weights` of (V + 1, 4).

    A score that is absent counts as 0, and so does a negative weight, which would rank the likeliest speaker last.
    This one score ranks the speakers and feeds the calibration.
    """

    names: tuple[str, ...]
    weights: Array

    def __call__(self, scores: Scores) -> Array:
        *weights, total = np.moveaxis(scores.conditions @ self.weights.T, -1, 0)
        # In noise the mixtures fail faster than weights that are linear in the range can follow, unless an embedding
        # takes over. A short clip's range can be small without any noise.
        fades = (scores.clip_frames >= 200) & (len(self.names) == 2)
        trust = np.where(fades, np.clip((scores.range_db - 18) / 8, 0, 1), 1)
        for name, weight in zip(self.names, weights, strict=True):
            total = total + np.maximum(weight, 0) * scores.values.get(name, 0) * (trust if name == "mfa" else 1)
        # A mixture that has heard more also fits other people better, beyond what the calibration trials can show.
        fused: Array = total - 1.5 * np.log(np.clip(scores.enrolled_frames / _MOST_CALIBRATED_FRAMES, 1, 8))
        return fused
