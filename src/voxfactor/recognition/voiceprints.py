"""A voiceprint: what the default recogniser keeps of a speaker in one band, and how it is made."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxfactor.arrays import Array
from voxfactor.eigenvoice.estimation import estimate_weights
from voxfactor.eigenvoice.scatter import Plda
from voxfactor.eigenvoice.space import BaumWelch, Eigenspace
from voxfactor.embedding.network import Network
from voxfactor.embedding.voices import voice_vectors
from voxfactor.features.bands import Band, band_of
from voxfactor.mixture.em import Recipe, fit
from voxfactor.mixture.kinds import FactoredKind
from voxfactor.mixture.model import Factored, Mixture
from voxfactor.parallel import single_threaded_blas

PLACING_PRIOR = 0.3
_PRIOR_FRAMES = 48.0
_ITERATIONS = 3
# More speech than this is weighted down to it, so that the prior tempers every speaker's model.
_MOST_WEIGHT = 6000
_MOST_FRAMES = 24_000
_LEAST_WIDE_FRAMES = 500
_STORED = np.dtype("<f2")


@dataclass(frozen=True, eq=False)
class Voiceprint:
    """`point` is in the eigenspace, after PLDA's projection. `vectors` and `residuals` are an embedding model's."""

    n_frames: int
    point: Array
    packed_mixture: bytes
    vectors: Array | None = None
    residuals: Array | None = None


@dataclass(frozen=True, eq=False)
class BandModel:
    """What voices are like in one band: the MFA that each speaker's is adapted from, and the eigenspace."""

    band: Band
    prior: Mixture
    space: Eigenspace
    plda: Plda

    @single_threaded_blas()
    def voiceprint(self, speech: Array, network: Network | None = None) -> Voiceprint:
        frames = self.thinned(speech, _MOST_FRAMES)
        weight = min(1.0, _MOST_WEIGHT / len(frames))
        point = self.point(2 * weight * self.space.aligner.row(frames[::2]))
        vectors = voice_vectors(network, self.band, speech) if network else ()
        return Voiceprint(len(speech), point, pack(self.adapted(frames)), *vectors)

    def thinned(self, speech: Array, most: int) -> Array:
        """The band's features of at most `most` evenly spaced frames."""
        return self.band.cepstra(speech)[:: -(-len(speech) // most)]

    def adapted(self, frames: Array, prior_frames: float = _PRIOR_FRAMES, n_iterations: int = _ITERATIONS) -> Mixture:
        strength = prior_frames * max(1.0, len(frames) / _MOST_WEIGHT)
        recipe = Recipe(FactoredKind(self._n_factors), self.prior.n_components, n_iterations, prior_strength=strength)
        return fit(frames, recipe, background=self.prior).mixture

    def point(self, row: Array) -> Array:
        """Where the speech that gave one row of statistics lies."""
        statistics = BaumWelch.from_rows(row[None], self.space.background.n_components)
        point: Array = self.plda.project(estimate_weights(self.space, statistics, PLACING_PRIOR))[0].astype(np.float32)
        return point

    def coefficients(self, mixture: Mixture) -> Array:
        """In the aligner's basis, so that a clip is expanded once for everything."""
        return self.space.aligner.basis.coefficients(mixture).astype(np.float32)

    @cached_property
    def prior_coefficients(self) -> Array:
        return self.coefficients(self.prior)

    @property
    def _n_factors(self) -> int:
        assert isinstance(self.prior.covariance, Factored)
        return int(self.prior.covariance.loadings.shape[-1])

    def unpack(self, packed: bytes) -> Mixture:
        """The inverse of `pack`. Raises ValueError for what is no mixture of this band."""
        values = np.frombuffer(packed, _STORED).astype(np.float64)
        weights, rest = np.split(values, [self.prior.n_components])
        rest = rest.reshape(*self.prior.means.shape, self._n_factors + 2)
        if not (np.isfinite(values).all() and weights.min() > 0 and rest[:, :, 1].min() > 0):
            raise ValueError("a mixture has impossible values")
        return Mixture(weights / weights.sum(), rest[:, :, 0], Factored(rest[:, :, 2:], rest[:, :, 1]))


def pack(mixture: Mixture) -> bytes:
    """The weights, then each component's and feature's mean, noise and loadings, in half precision."""
    assert isinstance(mixture.covariance, Factored)
    rest = np.dstack([mixture.means, np.maximum(mixture.covariance.noise, 1e-4), mixture.covariance.loadings])
    return bytes(np.concatenate([mixture.weights, rest.ravel()]).astype(_STORED).tobytes())


def speech_by_band(clips: Sequence[Array]) -> dict[Band, list[Array]]:
    """All of a speaker's clips serve the telephone band. The wide band needs more than a scrap of wide clips."""
    wide = [speech for speech in clips if band_of(speech) is Band.WIDE]
    enough = sum(map(len, wide)) >= min(_LEAST_WIDE_FRAMES, sum(map(len, clips)) / 2)
    return ({Band.WIDE: wide} if enough else {}) | {Band.TELEPHONE: list(clips)}
