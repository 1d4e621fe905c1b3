"""What tells voices apart, against what varies within one: LDA, and probabilistic LDA on the weights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from voxfactor.arrays import Array, row_products, unit_length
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
    """Eigenvoice weights, centred and of unit length, are a voice plus what varies within it: channel and words.

    After `axes`, (K, K), the second part has unit variance and the voice has variances `between`, (K,).
    """

    centre: Array
    axes: Array
    between: Array

    @classmethod
    def fit(cls, weights: Array, speakers: Array, shrinkage: float = 0.2) -> "Plda":
        centre = weights.mean(0, dtype=np.float64)
        return cls(centre, *discriminants(unit_length(weights - centre), speakers, shrinkage))

    def project(self, weights: Array) -> Array:
        """Eigenvoice weights, (n, K) -> the same on PLDA's axes."""
        return row_products(unit_length(weights - self.centre), self.axes)

    def scorer(self, enrolled: Array, counts: Array | float = 1.0, clip_count: float = 1.0) -> Callable[[Array], Array]:
        """Projected clips, (n, K) -> the log likelihood ratios of one voice against two, (n, S).

        Each of the `enrolled`, (S, K), is the mean of `counts`, (S, 1), points, and a clip of `clip_count`. Apart from
        what cancels, t points whose sum is s have the log likelihood (g(t) s^2 - log(1 + t between)) / 2 on each axis,
        where g(t) = between / (1 + t between).
        """
        sums, spreads = counts * enrolled, [1 + t * self.between for t in (counts + clip_count, counts, clip_count)]
        together, theirs, its = (self.between / spread for spread in spreads)
        slopes = (clip_count * sums * together).astype(enrolled.dtype).T
        curvatures = np.atleast_2d(clip_count**2 * (together - its) / 2).T
        constants = (sums**2 * (together - theirs) + np.log(spreads[1] * spreads[2] / spreads[0])).sum(-1) / 2
        return lambda clips: row_products(clips, slopes) + row_products(clips**2, curvatures) + constants
