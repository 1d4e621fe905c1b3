"""A speaker as a mixture of factor analyzers that is adapted from the universal background model (UBM)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from voxfactor.arrays import Array, finite_numbers
from voxfactor.backends.plda import MOST_ENROLLED_FRAMES, MOST_WEIGHT, scored_frames
from voxfactor.backends.protocol import Backend, VoiceModel
from voxfactor.features.bands import features_of
from voxfactor.mce.mixtures import tune_mixtures
from voxfactor.mce.tuning import Options, Speech, Tuning
from voxfactor.mixture.em import Recipe, fit
from voxfactor.mixture.kinds import FactoredKind
from voxfactor.mixture.model import Factored, Mixture
from voxfactor.mixture.scoring import Stack
from voxfactor.parallel import ordered_map
from voxfactor.progress import Advance

KEPT_MIXTURES = 1024
# A sound that a speaker never enrolled proves little, so a frame counts at most this much against them.
_LOWEST_RATIO = -6


@dataclass(frozen=True)
class MfaBackend(Backend):
    """The score is mean_t max(log p(x_t | speaker) - log p(x_t | UBM), -6)."""

    model: VoiceModel
    costly = True

    def adapted(self, frames: Array, prior_frames: float = 48.0, n_iterations: int = 3) -> Mixture:
        """MAP adaptation of the UBM to features, (T, d), with `prior_frames` as the relevance factor."""
        ubm, n_factors = _ubm_and_rank(self.model)
        strength = prior_frames * max(1.0, len(frames) / MOST_WEIGHT)
        recipe = Recipe(FactoredKind(n_factors), ubm.n_components, n_iterations, prior_strength=strength)
        return fit(frames, recipe, background=ubm).mixture

    def enroll(self, speech: Array) -> bytes:
        return pack_mfa(self.adapted(features_of(speech, self.output, MOST_ENROLLED_FRAMES)))

    def gallery(self, voiceprints: Sequence[bytes]) -> Sequence[bytes]:
        return voiceprints

    def extract(self, batch: Sequence[Array]) -> list[Array]:
        return [scored_frames(speech, self.output) for speech in batch]

    def frame_ratios(self, frames: Array, speakers: Iterable[bytes | Mixture]) -> Array:
        """Features, (T, d) -> each speaker's floored log likelihood ratios, (S, T)."""
        phi = self.model.basis.expand(frames, np.float32)
        stacks = ((_kept_stack if isinstance(each, bytes) else _stack)(self.model, each) for each in (b"", *speakers))
        scores = Stack.joined([*stacks]).log_likelihoods(phi)
        ratios: Array = np.maximum(scores[1:] - scores[0], _LOWEST_RATIO)
        return ratios

    def score(self, extracted: list[Array], gallery: Sequence[bytes], wanted: Array) -> dict[str, Array]:
        scores = np.zeros(wanted.shape)
        for clip, frames in enumerate(extracted):
            speakers = np.flatnonzero(wanted[clip])
            scores[clip, speakers] = self.frame_ratios(frames, map(gallery.__getitem__, speakers.tolist())).mean(1)
        return {self.name: scores}

    def tune(
        self, speech: Speech, voiceprints: Sequence[bytes], options: Options, advance: Advance
    ) -> tuple[list[bytes], Tuning]:
        def fit_all(kept: Speech) -> list[Mixture]:
            return list(ordered_map(lambda clips: self.adapted(np.concatenate(clips)), kept))

        mixtures = [_unpacked(self.model, each) for each in voiceprints]
        tuned, report = tune_mixtures(speech, mixtures, fit_all, Recipe.variance_floor, options, advance)
        return [*map(pack_mfa, tuned)], report


def pack_mfa(mixture: Mixture) -> bytes:
    """The weights, then each component's and feature's mean, noise and loadings, in half precision."""
    assert isinstance(mixture.covariance, Factored)
    rest = np.dstack([mixture.means, np.maximum(mixture.covariance.noise, 1e-4), mixture.covariance.loadings])
    return bytes(np.concatenate([np.maximum(mixture.weights, 1e-7), rest.ravel()]).astype("<f2").tobytes())


def _ubm_and_rank(model: VoiceModel) -> tuple[Mixture, int]:
    assert model.ubm
    assert isinstance(model.ubm.covariance, Factored)
    return model.ubm, model.ubm.covariance.loadings.shape[-1]


def _unpacked(model: VoiceModel, voiceprint: bytes) -> Mixture:
    """With no voiceprint it is the UBM, which gives no evidence."""
    ubm, n_factors = _ubm_and_rank(model)
    if not voiceprint:
        return ubm
    weights, rest = np.split(finite_numbers([voiceprint], "<f2").astype(np.float64), [ubm.n_components])
    rest = rest.reshape(*ubm.means.shape, n_factors + 2)
    if weights.min() <= 0 or rest[:, :, 1].min() <= 0:
        raise ValueError("it has impossible values")
    return Mixture(weights / weights.sum(), rest[:, :, 0], Factored(rest[:, :, 2:], rest[:, :, 1]))


def _stack(model: VoiceModel, speaker: bytes | Mixture) -> Stack:
    mixture = _unpacked(model, speaker) if isinstance(speaker, bytes) else speaker
    return Stack.of(mixture, model.basis).astype(np.float32)


_kept_stack = lru_cache(KEPT_MIXTURES)(_stack)
