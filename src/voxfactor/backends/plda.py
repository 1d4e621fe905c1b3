"""A speaker as their eigenvoice weights, an i-vector, which PLDA compares with a clip's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxfactor.arrays import Array
from voxfactor.backends.cohort import cohort_statistics, normalised, pack_vector
from voxfactor.backends.protocol import Backend, VoiceModel, voiceprint_rows
from voxfactor.eigenvoice.estimation import estimate_weights
from voxfactor.eigenvoice.space import BaumWelch
from voxfactor.features.bands import CUSTOM, features_of
from voxfactor.parallel import batched

# More speech than this is weighted down to it, so that the prior tempers every speaker's model.
MOST_WEIGHT = 6000
MOST_ENROLLED_FRAMES = 24_000
_EQUATIONS_AT_ONCE = 16


def scored_frames(speech: Array, output: str) -> Array:
    """A clip's features. Neighbours say nearly the same, so all but a short clip lose nothing by every other one."""
    return features_of(speech, output, min(max((len(speech) + 1) // 2, 150), 500))


@dataclass(frozen=True, eq=False)
class Ivectors:
    """S speakers' i-vectors, (S, K), their statistics against the cohort, (S, 2), and what gives PLDA's raw scores."""

    ivectors: Array
    statistics: Array
    scorer: Callable[[Array], Array]


@dataclass(frozen=True)
class PldaBackend(Backend):
    """The score is the log likelihood ratio of one voice against two, normalised. I-vectors are on PLDA's axes."""

    model: VoiceModel

    def ivectors(self, batch: Sequence[Array], weights: Sequence[float]) -> Array:
        """n utterances' features, each (T, d), whose frames count `weights` times -> (n, K)."""
        space, estimates = self.model.space, []
        for lot in batched(zip(batch, weights, strict=True), _EQUATIONS_AT_ONCE):
            rows = np.array([weight * space.aligner.row(frames) for frames, weight in lot])
            statistics = BaumWelch.from_rows(rows, space.background.n_components)
            estimates.append(estimate_weights(space, statistics, self.model.prior_strength))
        return self.model.plda.project(np.concatenate(estimates)).astype(np.float32)

    @cached_property
    def _cohort_scorer(self) -> Callable[[Array], Array]:
        return self.model.plda.scorer(self.model.cohorts.get("plda", np.empty((0, self.model.space.n_voices))))

    def enroll(self, speech: Array) -> bytes:
        frames = features_of(speech, self.output, MOST_ENROLLED_FRAMES)
        ivectors = self.ivectors([frames[::2]], [2 * min(1.0, MOST_WEIGHT / len(frames))])
        return pack_vector(ivectors[0], self._cohort_scorer(ivectors))

    def gallery(self, voiceprints: Sequence[bytes]) -> Ivectors:
        rows = voiceprint_rows(voiceprints, self.model.space.n_voices + 2)
        return Ivectors(rows[:, :-2], rows[:, -2:], self.model.plda.scorer(rows[:, :-2]))

    def extract(self, batch: Sequence[Array]) -> Array:
        if self.output == CUSTOM:  # such a space's PLDA was learnt from every frame
            return self.ivectors([features_of(speech, CUSTOM) for speech in batch], [1] * len(batch))
        frames = [scored_frames(speech, self.output) for speech in batch]
        return self.ivectors(
            frames, [min(len(speech) / len(kept), 2.0) for speech, kept in zip(batch, frames, strict=True)]
        )

    def score(self, extracted: Array, gallery: Ivectors, wanted: Array) -> dict[str, Array]:
        statistics = cohort_statistics(self._cohort_scorer(extracted))
        return {self.name: normalised(gallery.scorer(extracted), statistics, gallery.statistics)}
