"""The kernel. A Gaussian's log density is linear in phi(x) = [1, x, quad(x)], so that

    scores = Theta phi(X)        statistics = softmax(scores) phi(X)'

quad(x) is x*x, or the upper triangle of xx' in a dense basis. Frames run along the last axis
of every block here, which keeps each reduction over components a vector operation. The functions that
take frames or scores serve NumPy's arrays and PyTorch's tensors alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from voxfactor.arrays import Array, namespace_of
from voxfactor.mixture.model import Diagonal, Factored, Mixture
from voxfactor.mixture.statistics import Statistics

# Terms of this size cancel with an error of about 0.05 nat in float32.
_LARGEST_FLOAT32_TERM = 1e6


@cache
def triangle(n_features: int) -> tuple[Array, Array, Array]:
    """For the upper triangle: each entry's flat index and weight in -x'Px/2; each (i, j)'s entry."""
    rows, columns = np.triu_indices(n_features)
    entries = np.empty((n_features, n_features), dtype=np.intp)
    entries[rows, columns] = entries[columns, rows] = np.arange(len(rows))
    return rows * n_features + columns, np.where(rows == columns, -0.5, -1.0), entries


@dataclass(frozen=True, eq=False)
class Basis:
    """phi of (x - origin) / scale. Far from the origin, the terms of a density would cancel badly."""

    origin: Array
    scale: Array
    dense: bool

    @classmethod
    def around(cls, mixtures: Sequence[Mixture], *, dense: bool) -> "Basis":
        """Centred and scaled for frames like those that the mixtures describe."""
        weights = np.concatenate([mixture.weights for mixture in mixtures]) / len(mixtures)
        means = np.concatenate([mixture.means for mixture in mixtures])
        origin = weights @ means
        within = np.mean([mixture.covariance.variances.mean(0) for mixture in mixtures], axis=0)
        return cls(origin, np.sqrt(within + weights @ (means - origin) ** 2), dense)

    @property
    def n_terms(self) -> int:
        n_features = len(self.origin)
        return 1 + n_features + (n_features * (n_features + 1) // 2 if self.dense else n_features)

    def expand(self, frames: Array, dtype: DTypeLike) -> Array:
        """(T, d) -> phi, (n_terms, T)."""
        n_features, xp = len(self.origin), namespace_of(frames)
        origin, scale = (xp.asarray(each, device=frames.device) for each in (self.origin, self.scale))
        phi: Array = xp.empty(
            (self.n_terms, len(frames)), dtype=getattr(xp, np.dtype(dtype).name), device=frames.device
        )
        phi[0] = 1
        linear, quadratic = phi[1 : 1 + n_features], phi[1 + n_features :]
        linear[:] = ((frames - origin) / scale).T
        if not self.dense:
            xp.square(linear, out=quadratic)
            return phi
        for feature in range(n_features):
            count = n_features - feature
            xp.multiply(linear[feature], linear[feature:], out=quadratic[:count])
            quadratic = quadratic[count:]
        return phi

    def coefficients(self, mixture: Mixture) -> Array:
        """Theta, (M, n_terms): row m times phi(x) is log(c_m N(x; mu_m, Sigma_m)).

        Factored covariances in a basis that is not dense give the noise's part; add `corrections`.
        """
        n_features, covariance = mixture.n_features, mixture.covariance
        offsets = mixture.means - self.origin
        theta = np.empty((mixture.n_components, self.n_terms))
        if self.dense:
            precisions = covariance.precisions
            pulls = (precisions @ offsets[:, :, None])[:, :, 0]
            indices, halves, _ = triangle(n_features)
            scaled = precisions * np.outer(self.scale, self.scale)
            theta[:, 1 + n_features :] = scaled.reshape(len(scaled), -1).take(indices, axis=1) * halves
        else:
            assert isinstance(covariance, Diagonal | Factored)
            variances = covariance.noise if isinstance(covariance, Factored) else covariance.variances
            pulls = offsets / variances
            theta[:, 1 + n_features :] = -0.5 * self.scale**2 / variances
        theta[:, 1 : 1 + n_features] = pulls * self.scale
        theta[:, 0] = np.log(mixture.weights) - 0.5 * (
            n_features * np.log(2 * np.pi) + covariance.log_determinants + (pulls * offsets).sum(1)
        )
        return theta

    def corrections(self, mixture: Mixture) -> Array:
        """Woodbury's low-rank part, (q, M, 1 + d): the squares of its products with [1, x] add to a score."""
        assert isinstance(mixture.covariance, Factored)
        correction = np.sqrt(0.5) * mixture.covariance.correction
        constants = -correction @ (mixture.means - self.origin)[:, :, None]
        slopes = np.broadcast_to(correction * self.scale, (*constants.shape[:2], mixture.n_features))
        return np.ascontiguousarray(np.dstack([constants, slopes]).swapaxes(0, 1))

    def safe_dtype(self, mixture: Mixture, theta: Array) -> type[np.floating]:
        """float32, unless a component is so tight and so far out that it needs float64."""
        n_features = mixture.n_features
        quadratic = theta[:, 1 + n_features :]
        squares = quadratic[:, triangle(n_features)[2].diagonal()] if self.dense else quadratic
        reach = ((mixture.means - self.origin) ** 2 + mixture.covariance.variances) / self.scale**2
        return np.float32 if -(squares * reach).sum(1).min() < _LARGEST_FLOAT32_TERM else np.float64

    def statistics(self, sums: Array, log_likelihood: float = 0.0) -> Statistics:
        """Unpack posteriors times phi', (M, n_terms), into the features' own units."""
        n_features = len(self.origin)
        sums = sums.astype(np.float64, copy=False)
        second = sums[:, 1 + n_features :]
        if self.dense:
            second = second.take(triangle(n_features)[2], axis=1) * np.outer(self.scale, self.scale)
        else:
            second = second * self.scale**2
        first = sums[:, 1 : 1 + n_features] * self.scale
        return Statistics(self.origin[None], sums[:, 0], first, second, log_likelihood)


def exponentiate(scores: Array) -> tuple[Array, Array]:
    """Overwrite scores (..., M, T) with exp(scores - peaks); give the peaks and the sums over M, (..., T)."""
    xp = namespace_of(scores)
    peaks = xp.max(scores, axis=-2)
    scores -= peaks[..., None, :]
    xp.exp(scores, out=scores)
    return peaks, xp.sum(scores, axis=-2)


def posteriors(scores: Array, weights: Array | float = 1.0) -> tuple[Array, Array]:
    """Overwrite scores (..., M, T) with h_tm (eq 7) times the frames' weights; give those, and log p(x_t), (..., T)."""
    xp = namespace_of(scores)
    peaks, sums = exponentiate(scores)
    # Subnormal numbers would slow the products that follow many times over on some processors.
    scores += xp.finfo(scores.dtype).smallest_normal ** 0.75
    scores *= xp.asarray(weights / sums, dtype=scores.dtype)[..., None, :]
    return scores, peaks + xp.log(sums)
