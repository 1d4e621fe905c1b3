"""The back ends' scores of a batch of trials, and the one score that is made of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from voxfactor.arrays import Array
from voxfactor.features.bands import Band
from voxfactor.features.quality import wide_share

N_CONDITIONS = 7

_NETWORKS = ("network", "embedding")


@dataclass(frozen=True, eq=False)
class Scores:
    """n clips against S speakers. `values` has the back ends' scores, each (n, S), by names such as "mfa/wide".

    `clips`, (n, 1, 3), and `speakers`, (1 or n, S, 3), have the frames, bandwidth and damage of their speech.
    """

    values: Mapping[str, Array]
    clips: Array
    speakers: Array

    @cached_property
    def _wide_shares(self) -> dict[str, Array]:
        hertz = np.minimum(self.clips[..., 1], self.speakers[..., 1])
        return {features: wide_share(hertz, features) for features in ("cepstra", "fbank")}

    def share(self, name: str) -> Array:
        """How far a score or a back end counts in each trial, by its band and the bandwidth that both sides have."""
        wide = self._wide_shares["fbank" if name.startswith(_NETWORKS) else "cepstra"]
        return wide if name.endswith(Band.WIDE) else 1 - wide if name.endswith(Band.TELEPHONE) else np.ones_like(wide)

    @cached_property
    def conditions(self) -> Array:
        """What every weight depends on, (n, S, 7). Each is held within the range of the calibration trials.

        They are 1, the clip's and the enrolment's length, the clip's damage, how far the two differ in damage and
        in bandwidth, and the telephone band's share.
        """
        damage, enrolled_damage = (np.sqrt(each[..., 2].clip(0.1, 3)) for each in (self.clips, self.speakers))
        columns = (
            np.ones(1),
            np.log(self.clips[..., 0].clip(30, 400) / 200),
            np.log(self.speakers[..., 0].clip(200, 15_000) / 1500),
            2 * damage - 1,
            2 * np.abs(damage - enrolled_damage),
            np.abs(wide_share(self.clips[..., 1], "fbank") - wide_share(self.speakers[..., 1], "fbank")),
            1 - self._wide_shares["fbank"],
        )
        return np.stack(np.broadcast_arrays(*columns), axis=-1)

    def counted(self, name: str) -> Array:
        """A score times its band's share. One that is absent is 0."""
        counted: Array = self.values.get(name, 0) * self.share(name)
        return counted

    def of(self, speakers: Array) -> "Scores":
        """Of some speakers for each clip, (n, C)."""
        rows = np.arange(len(speakers))[:, None]
        values = {name: each[rows, speakers] for name, each in self.values.items()}
        return replace(self, values=values, speakers=self.speakers[rows % len(self.speakers), speakers])


@dataclass(frozen=True, eq=False)
class Fusion:
    """sum_v (weights[v] . conditions) share_v score_v + weights[-1] . conditions, for V `names`.

    It is a log likelihood ratio, which ranks the speakers and feeds the calibration. `weights` is (V + 1, 7).
    A negative weight, which would rank the likeliest speaker last, counts as 0.
    """

    names: tuple[str, ...]
    weights: Array

    def part(self, scores: Scores, prefix: str) -> Array:
        """What the scores whose names start so add to the whole, (n, S)."""
        total = np.zeros(scores.conditions.shape[:2])
        for name, weights in zip(self.names, self.weights, strict=False):
            if name.startswith(prefix) and name in scores.values:
                total += np.maximum(np.vecdot(scores.conditions, weights), 0) * scores.counted(name)
        return total

    def __call__(self, scores: Scores) -> Array:
        fused: Array = self.part(scores, "") + np.vecdot(scores.conditions, self.weights[-1])
        return fused
