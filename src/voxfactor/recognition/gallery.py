"""Everyone's voiceprints in one band, and the evidence that they give about a clip."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from voxfactor.arrays import Array, unit_length
from voxfactor.embedding.network import Network
from voxfactor.embedding.voices import Whitening, clip_vector, cosine_scale
from voxfactor.features.bands import level_range_db
from voxfactor.mixture.kernel import log_likelihoods
from voxfactor.mixture.model import Mixture
from voxfactor.parallel import spans
from voxfactor.recognition.voiceprints import BandModel, Voiceprint

# The columns of evidence. The last two are cosines with short and long enrolment crops, where there is a network.
MIXTURE, EIGENSPACE, EMBEDDING = 0, 1, slice(2, 4)

# Neighbouring frames say nearly the same, so all but a short clip lose nothing by every other one.
_SCORED_FRAMES = (150, 500)
_KEPT_MIXTURES = 1024
_MIXTURES_A_PRODUCT = 16
_MOST_SCALE_VOICES = 512


@dataclass(frozen=True, eq=False)
class Prints:
    """The small parts of S voiceprints, which are all kept in memory. `mixture` fetches one by its index."""

    n_frames: Array
    points: Array
    mixture: Callable[[int], Mixture]
    vectors: Array | None = None
    residuals: Array | None = None

    @classmethod
    def of(cls, model: BandModel, prints: Sequence[Voiceprint]) -> "Prints":
        residuals = [each.residuals for each in prints if each.residuals is not None]
        return cls(
            np.array([each.n_frames for each in prints]),
            np.reshape([each.point for each in prints], (-1, model.space.n_voices)),
            lambda index: model.unpack(prints[index].packed_mixture),
            np.array([each.vectors for each in prints]) if residuals else None,
            np.concatenate(residuals) if residuals else None,
        )


@dataclass(frozen=True, eq=False)
class Probe:
    """A clip's speech, ready to be compared. `phi` has its expanded frames, and `baseline` the prior's scores."""

    n_frames: int
    range_db: float
    phi: Array
    baseline: Array
    point: Array
    vector: Array | None


def frame_scores(thetas: Sequence[Array], phi: Array) -> Array:
    """Each frame's log likelihood under mixtures of one size, (len(thetas), T)."""
    scores = np.empty((len(thetas), phi.shape[1]), np.float32)
    for span in spans(len(thetas), _MIXTURES_A_PRODUCT):
        products = np.concatenate(thetas[span]) @ phi
        scores[span] = log_likelihoods(products.reshape(span.stop - span.start, -1, phi.shape[1]))
    return scores


def probe_of(model: BandModel, speech: Array, network: Network | None) -> Probe:
    most = int(np.clip((len(speech) + 1) // 2, *_SCORED_FRAMES))
    frames, aligner = model.thinned(speech, most), model.space.aligner
    phi = aligner.basis.expand(frames, np.float32)
    point = model.point(aligner.summed(aligner.shares(phi, min(len(speech) / len(frames), 2.0)), phi))
    vector = clip_vector(network, model.band, speech) if network else None
    return Probe(
        len(speech), level_range_db(speech), phi, frame_scores([model.prior_coefficients], phi)[0], point, vector
    )


class Gallery:
    """Threads may share one. `scale` is the mean and deviation of cosines between different voices, if known."""

    def __init__(self, model: BandModel, prints: Prints, scale: tuple[float, float] | None = None) -> None:
        self.model, self.prints, self._scale = model, prints, scale
        self._theta = lru_cache(_KEPT_MIXTURES)(lambda index: model.coefficients(prints.mixture(index)))
        self.point_scores = model.plda.scorer(prints.points)

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return Gallery, (self.model, self.prints, self._scale)

    def __len__(self) -> int:
        return len(self.prints.points)

    @cached_property
    def _embeddings(self) -> tuple[Whitening, Array]:
        assert self.prints.residuals is not None
        assert self.prints.vectors is not None
        whitening = Whitening.fit(self.prints.residuals)
        return whitening, whitening(unit_length(self.prints.vectors))

    def own_scale(self, strangers: Array | None = None) -> tuple[float, float]:
        """The scale of cosines among those enrolled, or between them and the vectors of `strangers`."""
        whitening, voices = self._embeddings
        voices = voices[:: -(-len(voices) // _MOST_SCALE_VOICES), 1]
        if strangers is not None:
            return cosine_scale(whitening(strangers), voices)
        return cosine_scale(voices, voices, ~np.eye(len(voices), dtype=bool))

    @cached_property
    def scale(self) -> tuple[float, float]:
        return self._scale or self.own_scale()

    def quick_evidence(self, probe: Probe) -> Array:
        """Everyone's evidence, (S, 2 or 4), with 0 for the mixtures, which cost far more than the rest."""
        evidence = np.zeros((len(self), 2 if probe.vector is None else 4))
        evidence[:, EIGENSPACE] = self.point_scores(probe.point[None])[0]
        if probe.vector is not None:
            whitening, voices = self._embeddings
            mean, deviation = self.scale
            cosines = voices.reshape(-1, len(probe.vector)) @ whitening(probe.vector)
            evidence[:, EMBEDDING] = (cosines.reshape(-1, 2) - mean) / deviation
        return evidence

    def frame_ratios(self, phi: Array, baseline: Array, indices: Array) -> Array:
        """Each frame's log likelihood ratio of some speakers' mixtures to the prior, (len(indices), T)."""
        ratios: Array = frame_scores([self._theta(index) for index in indices.tolist()], phi) - baseline
        return ratios

    def mixture_evidence(self, probe: Probe, indices: Array) -> Array:
        evidence: Array = softened(self.frame_ratios(probe.phi, probe.baseline, indices)).mean(1)
        return evidence


def softened(ratios: Array) -> Array:
    """Bounds what one frame can count against a speaker, since a sound that they never enrolled proves little."""
    return np.maximum(ratios, -6)
