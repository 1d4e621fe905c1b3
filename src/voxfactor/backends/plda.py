"""A speaker as their eigenvoice weights, an i-vector, which PLDA compares with a clip's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from voxfactor.arrays import Array, finite_numbers
from voxfactor.backends.protocol import Backend, VoiceModel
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


def pack_ivector(n_frames: int, ivector: Array) -> bytes:
    return np.r_[n_frames, ivector].astype("<f4").tobytes()  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Ivectors:
    """S speakers' frames of enrolment, (S,), which are 0 for those with no voiceprint, and their i-vectors, (S, K)."""

    n_frames: Array
    ivectors: Array
    scorer: Callable[[Array], Array]


@dataclass(frozen=True)
class PldaBackend(Backend):
    """The score is the log likelihood ratio of one voice against two. I-vectors are on PLDA's axes."""

    model: VoiceModel

    def ivectors(self, batch: Sequence[Array], weights: Sequence[float]) -> Array:
        """n utterances' features, each (T, d), whose frames count `weights` times -> (n, K)."""
        space, estimates = self.model.space, []
        for lot in batched(zip(batch, weights, strict=True), _EQUATIONS_AT_ONCE):
            rows = np.array([weight * space.aligner.row(frames) for frames, weight in lot])
            statistics = BaumWelch.from_rows(rows, space.background.n_components)
            estimates.append(estimate_weights(space, statistics, self.model.prior_strength))
        return self.model.plda.project(np.concatenate(estimates)).astype(np.float32)

    def enroll(self, speech: Array) -> bytes:
        frames = features_of(speech, self.output, MOST_ENROLLED_FRAMES)
        return pack_ivector(len(speech), self.ivectors([frames[::2]], [2 * min(1.0, MOST_WEIGHT / len(frames))])[0])

    def gallery(self, voiceprints: Sequence[bytes]) -> Ivectors:
        width = 1 + self.model.space.n_voices
        rows = finite_numbers([each or bytes(4 * width) for each in voiceprints], "<f4").reshape(
            len(voiceprints), width
        )
        return Ivectors(rows[:, 0], rows[:, 1:], self.model.plda.scorer(rows[:, 1:]))

    def extract(self, batch: Sequence[Array]) -> Array:
        if self.output == CUSTOM:  # such a space's PLDA was learnt from every frame
            return self.ivectors([features_of(speech, CUSTOM) for speech in batch], [1] * len(batch))
        frames = [scored_frames(speech, self.output) for speech in batch]
        return self.ivectors(
            frames, [min(len(speech) / len(kept), 2.0) for speech, kept in zip(batch, frames, strict=True)]
        )

    def score(self, extracted: Array, gallery: Ivectors, wanted: Array) -> dict[str, Array]:
        return {self.name: gallery.scorer(extracted)}
