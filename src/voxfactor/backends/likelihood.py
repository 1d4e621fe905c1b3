"""The papers' own classifiers, which score a clip by its frames' mean log likelihood under each speaker's mixture."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxfactor.arrays import Array
from voxfactor.backends.protocol import Backend, VoiceModel
from voxfactor.eigenvoice.estimation import map_offsets, mled
from voxfactor.eigenvoice.weights import Weights
from voxfactor.features.bands import features_of
from voxfactor.mce.mixtures import tune_mixtures
from voxfactor.mce.tuning import Options, Speech, Tuning, tune
from voxfactor.mixture.archive import read_mixtures, write_mixtures
from voxfactor.mixture.em import Recipe, fit
from voxfactor.mixture.kinds import Kind
from voxfactor.mixture.model import Mixture
from voxfactor.mixture.scoring import Scorer
from voxfactor.parallel import ordered_map
from voxfactor.progress import Advance

_MOST_SIZED_COMPONENTS = 64
_PRIOR_FRAMES_PER_FEATURE = 4 / 3
_ITERATIONS = 15


def archived(speaker: Mixture | Array) -> bytes:
    """A voiceprint: an archive of one mixture, or of one array that a background model gives meaning to."""
    file = io.BytesIO()
    mixtures, arrays = ([speaker], {}) if isinstance(speaker, Mixture) else ([], {"speaker": speaker})
    write_mixtures(file, mixtures, {}, **arrays)
    return file.getvalue()


def unarchived(voiceprint: bytes) -> Any:
    mixtures, _, arrays = read_mixtures(io.BytesIO(voiceprint), "a voiceprint")
    return mixtures[0] if mixtures else arrays.get("speaker", np.empty(0))


class _Likelihoods(Backend):
    def fit(self, frames: Array) -> Mixture | Array:
        raise NotImplementedError

    def mixture(self, speaker: Any) -> Mixture:
        """From what `fit` gave."""
        raise NotImplementedError

    def enroll(self, speech: Array) -> bytes:
        return archived(self.fit(features_of(speech, self.output)))

    def gallery(self, voiceprints: Sequence[bytes]) -> tuple[list[int], Scorer | None]:
        mixtures = {index: self.mixture(unarchived(each)) for index, each in enumerate(voiceprints) if each}
        return [*mixtures], Scorer([*mixtures.values()]) if mixtures else None

    def extract(self, batch: Sequence[Array]) -> list[Array]:
        return [features_of(speech, self.output) for speech in batch]

    def score(self, extracted: list[Array], gallery: tuple[list[int], Scorer], wanted: Array) -> dict[str, Array]:
        scores, (speakers, scorer) = np.zeros(wanted.shape), gallery
        scores[:, speakers] = [scorer.mean_scores([frames])[0] for frames in extracted]
        return {self.name: scores}


@dataclass(frozen=True)
class GmmBackend(_Likelihoods):
    """A mixture that is fitted to the speaker alone. With `n_components` of None, they grow with the speech."""

    kind: Kind
    n_components: int | None

    def fit(self, frames: Array, n_sizing_frames: int = 0) -> Mixture:
        root = math.sqrt(n_sizing_frames or len(frames))
        size = self.n_components or min(1 << int(math.log2(max(root / 2, 1))), _MOST_SIZED_COMPONENTS)
        strength = _PRIOR_FRAMES_PER_FEATURE * frames.shape[1]
        return fit(frames, Recipe(self.kind, size, _ITERATIONS, prior_strength=strength)).mixture

    def mixture(self, speaker: Any) -> Mixture:
        if not isinstance(speaker, Mixture):
            raise ValueError("it is no mixture")
        return speaker

    def tune(
        self, speech: Speech, voiceprints: Sequence[bytes], options: Options, advance: Advance
    ) -> tuple[list[bytes], Tuning]:
        def fit_all(kept: Speech) -> list[Mixture]:
            tasks = ((np.concatenate(part), sum(map(len, whole))) for part, whole in zip(kept, speech, strict=True))
            return list(ordered_map(lambda task: self.fit(*task), tasks))

        mixtures = [*map(unarchived, voiceprints)]
        tuned, report = tune_mixtures(speech, mixtures, fit_all, Recipe.variance_floor, options, advance)
        return [*map(archived, tuned)], report


@dataclass(frozen=True)
class MapBackend(_Likelihoods):
    """GMM-UBM: a speaker is how far MAP adaptation moves each of the means of the eigenspace's mixture, (M, d)."""

    model: VoiceModel

    def fit(self, frames: Array) -> Array:
        offsets: Array = map_offsets(self.model.space.aligner.statistics(frames))[0]
        return offsets

    def mixture(self, speaker: Any) -> Mixture:
        return self.model.space.adapted(speaker)


@dataclass(frozen=True)
class EigenGmmBackend(_Likelihoods):
    """A speaker is their MAP eigenvoice weights w, (K,), and their mixture has the means e0 + V w."""

    model: VoiceModel

    def fit(self, frames: Array) -> Array:
        return mled(self.model.space, frames, prior_strength=1, n_iterations=1)

    def mixture(self, speaker: Any) -> Mixture:
        return self.model.space.mixture(speaker)

    def tune(
        self, speech: Speech, voiceprints: Sequence[bytes], options: Options, advance: Advance
    ) -> tuple[list[bytes], Tuning]:
        def fit_all(kept: Speech) -> Weights:
            return Weights(self.model.space, np.array([self.fit(np.concatenate(clips)) for clips in kept]))

        start = Weights(self.model.space, np.array([*map(unarchived, voiceprints)]))
        tuned, report = tune(speech, start, fit_all, options, advance)
        return [*map(archived, tuned.weights)], report
