"""What tells voices apart, against what varies within one: LDA, and probabilistic LDA on the coordinates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from voxfactor.arrays import Array, unit_length
from voxfactor.errors import SettingsError


def discriminants(points: Array, speakers: Array, shrinkage: float) -> tuple[Array, Array]:
    """Axes (K, K) along which a speaker's own points have unit variance, and the variance between speakers along
    each, largest first. The scatter within speakers is shrunk towards a sphere."""
    _, groups, sizes = np.unique(speakers, return_inverse=True, return_counts=True)
    if len(points) == len(sizes):
        raise SettingsError("this needs several stretches of speech from each speaker")
    means = np.zeros((len(sizes), points.shape[1]))
    np.add.at(means, groups, points)
    means /= sizes[:, None]
    residuals, offsets = points - means[groups], means - means.mean(0)
    within = residuals.T @ residuals / (len(points) - len(sizes))
    within += shrinkage * (np.trace(within) / len(within) * np.eye(len(within)) - within)
    whitening = np.linalg.inv(np.linalg.cholesky(within)).T
    values, vectors = np.linalg.eigh(whitening.T @ (offsets.T @ offsets / len(sizes)) @ whitening)
    return whitening @ vectors[:, ::-1], np.maximum(values[::-1], 0)


@dataclass(frozen=True, eq=False)
class Plda:
    """Coordinates, centred and brought to unit length, are a voice plus what varies within it: channel and words.

    After `axes`, (K, K), the second part has unit variance and the voice has variances `between`, (K,).
    """

    centre: Array
    axes: Array
    between: Array

    @classmethod
    def fit(cls, coordinates: Array, speakers: Array, shrinkage: float = 0.2) -> "Plda":
        centre = coordinates.mean(0, dtype=np.float64)
        return cls(centre, *discriminants(unit_length(coordinates - centre), speakers, shrinkage))

    def project(self, coordinates: Array) -> Array:
        projected: Array = unit_length(coordinates - self.centre) @ self.axes
        return projected

    def scorer(self, enrolled: Array) -> Callable[[Array], Array]:
        """For projected points: clips -> the log likelihood ratio of one voice against two, (clips, enrolled)."""
        trust = self.between / (self.between + 1)
        voices, same, other = trust * enrolled, 1 + trust, 1 + self.between
        slopes = (voices / same).astype(enrolled.dtype).T
        offsets = 0.5 * (np.log(other / same).sum() - voices**2 @ (1 / same))
        return lambda clips: clips @ slopes + offsets + 0.5 * (clips**2 @ (1 / other - 1 / same))[:, None]

    def scores(self, enrolled: Array, clips: Array) -> Array:
        return self.scorer(enrolled)(clips)
