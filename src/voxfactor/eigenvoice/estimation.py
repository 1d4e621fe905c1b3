"""Estimating a speaker: maximum likelihood eigen-decomposition (MLED), its MAP form, and plain MAP adaptation."""

import numpy as np

from voxfactor.arrays import Array
from voxfactor.eigenvoice.space import Aligner, BaumWelch, Eigenspace

RELEVANCE = 16.0
# Keeps ML solvable where there are fewer frames than eigenvoices.
_LEAST_PRIOR = 1e-8


def posterior_precisions(space: Eigenspace, statistics: BaumWelch, prior_strength: float) -> tuple[Array, Array]:
    """The normal equations with the prior N(0, I / prior_strength) on the weights."""
    matrices, vectors = space.normal_equations(statistics)
    diagonal = np.arange(space.n_voices)
    matrices[:, diagonal, diagonal] += max(prior_strength, _LEAST_PRIOR)
    return matrices, vectors


def estimate_weights(space: Eigenspace, statistics: BaumWelch, prior_strength: float) -> Array:
    """The best weights, w = inv(A + prior_strength I) b, (n, K), for the posteriors that gave these statistics."""
    matrices, vectors = posterior_precisions(space, statistics, prior_strength)
    return np.linalg.solve(matrices, vectors[:, :, None])[:, :, 0]


def mled(space: Eigenspace, frames: Array, prior_strength: float = 0.0, n_iterations: int = 3) -> Array:
    """A speaker's weights, (K,), by EM from the mean voice. A `prior_strength` of 0 is ML, and 1 is MAP."""
    (weights,) = estimate_weights(space, space.aligner.statistics(frames), prior_strength)
    for _ in range(n_iterations - 1):
        (weights,) = estimate_weights(space, statistics_under(space, weights, frames), prior_strength)
    return np.asarray(weights, np.float64)


def statistics_under(space: Eigenspace, weights: Array, frames: Array) -> BaumWelch:
    """BaumWelch with the posteriors of the speaker at `weights`."""
    return Aligner(space.mixture(weights), space.background.means).statistics(frames)


def map_offsets(statistics: BaumWelch) -> Array:
    """GMM-UBM adaptation of the means alone: how far each moves, (n, M, d)."""
    offsets: Array = statistics.offsets / (statistics.occupancy[:, :, None] + RELEVANCE)
    return offsets
