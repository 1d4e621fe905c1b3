"""Voices as embeddings: enrolment crops of two lengths, and a factor model of what varies within one voice."""

from dataclasses import dataclass

import numpy as np

from voxfactor.arrays import Array, unit_length
from voxfactor.embedding.network import Network
from voxfactor.features.bands import Band, log_bands
from voxfactor.mce.tuning import even_pieces

# A network places a short clip elsewhere than a long one, so each is compared with crops of about its length.
_CROP_FRAMES = (100, 300)
_MOST_CROPS = {Band.WIDE: (20, 6), Band.TELEPHONE: (6, 3)}
_KEPT_BANDS = {Band.WIDE: slice(None), Band.TELEPHONE: slice(10, 56)}
_WINDOW_FRAMES = 800
_MOST_WINDOWS = 4

_MOST_FACTORS = 48
_MOST_RESIDUALS = 4096
_SHRINKAGE = 3.0


def _spread_out(pieces: list[Array], most: int) -> list[Array]:
    return [pieces[index] for index in np.linspace(0, len(pieces) - 1, min(most, len(pieces))).round().astype(int)]


def _embedded(network: Network, band: Band, speech: Array, length: int, most: int) -> Array:
    crops = _spread_out(even_pieces(log_bands(speech), length), most)
    return np.array([network.embed(crop, _KEPT_BANDS[band]) for crop in crops])


def clip_vector(network: Network, band: Band, speech: Array) -> Array:
    """A long clip is the mean of a few windows, since a network's memory grows with its input."""
    return unit_length(_embedded(network, band, speech, _WINDOW_FRAMES, _MOST_WINDOWS).mean(0))


def voice_vectors(network: Network, band: Band, speech: Array) -> tuple[Array, Array]:
    """The means of the short crops and of the long, (2, D), and how the short differ from their mean, (n, D)."""
    short, long = (
        _embedded(network, band, speech, *sizes) for sizes in zip(_CROP_FRAMES, _MOST_CROPS[band], strict=True)
    )
    return np.array([short.mean(0), long.mean(0)]), short - short.mean(0)


@dataclass(frozen=True, eq=False)
class Whitening:
    """Turns down the `factors`, (D, q), along which the enrolled speakers' own crops vary, by the shares in `cuts`."""

    factors: Array
    cuts: Array

    @classmethod
    def fit(cls, residuals: Array) -> "Whitening":
        residuals = residuals[:_MOST_RESIDUALS].astype(np.float32)
        values, vectors = np.linalg.eigh(residuals.T @ residuals)
        # With few crops the factors are mostly chance, so they count for less.
        isotropic = _SHRINKAGE * (1 + len(values) / len(residuals)) * max(values.mean(), 1e-12)
        cuts = 1 - np.sqrt(isotropic / (isotropic + np.maximum(values, 0)))
        return cls(vectors[:, -_MOST_FACTORS:], cuts[-_MOST_FACTORS:])

    def __call__(self, vectors: Array) -> Array:
        return unit_length(vectors - (vectors @ self.factors * self.cuts) @ self.factors.T)


def cosine_scale(clips: Array, voices: Array, different: Array | None = None) -> tuple[float, float]:
    """The mean and deviation of the cosine between different voices, which put any model on one scale."""
    cosines = clips @ voices.T
    cosines = cosines.ravel() if different is None else cosines[different]
    return float(cosines.mean()), max(float(cosines.std()), 1e-3)
