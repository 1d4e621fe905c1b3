"""Building an eigenspace by PCA, by LDA and by maximum likelihood (MLES), in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from voxfactor.arrays import Array
from voxfactor.eigenvoice.estimation import estimate_weights, map_offsets
from voxfactor.eigenvoice.scatter import discriminants
from voxfactor.eigenvoice.space import BaumWelch, Eigenspace
from voxfactor.errors import SettingsError
from voxfactor.mixture.frames import Spool
from voxfactor.mixture.model import Mixture
from voxfactor.parallel import ordered_map, spans

Result = TypeVar("Result")

_BLOCK_ROWS = 128
_POWER_ITERATIONS = 3
_EXACT_UP_TO = 512
_LDA_SHRINKAGE = 0.1


@dataclass(frozen=True, eq=False)
class Population:
    """Rows of statistics, all aligned by `background`, so that a component means the same in each supervector."""

    background: Mixture
    rows: Array | Spool

    def __len__(self) -> int:
        return len(self.rows)

    def by_speaker(self, speakers: Array) -> "Population":
        """One row for each speaker, given the index of each row's."""
        totals = np.zeros((speakers.max() + 1, self.rows[0:1].shape[1]), self.rows.dtype)
        for span in spans(len(self), _BLOCK_ROWS):
            np.add.at(totals, speakers[span], self.rows[span])
        return Population(self.background, totals)

    def each_block(self, function: Callable[[BaumWelch], Result]) -> Iterator[Result]:
        def apply(span: slice) -> Result:
            return function(BaumWelch.from_rows(self.rows[span], self.background.n_components))

        return ordered_map(apply, spans(len(self), _BLOCK_ROWS))


class _Supervectors:
    """MAP-adapted means, whitened by sqrt(c_m) inv(Sigma_m)^1/2, so that distance follows likelihood."""

    def __init__(self, population: Population) -> None:
        self._population, background = population, population.background
        self._roots = np.sqrt(background.weights)[:, None, None] * np.linalg.cholesky(background.covariance.precisions)
        self._single = self._roots.astype(population.rows.dtype)
        self._mean = sum(population.each_block(lambda statistics: self._whitened(statistics).sum(0))) / len(population)

    def _whitened(self, statistics: BaumWelch) -> Array:
        whitened: Array = (map_offsets(statistics).swapaxes(0, 1) @ self._single).swapaxes(0, 1)
        return whitened.reshape(len(whitened), -1)

    def each_block(self, function: Callable[[Array], Result]) -> Iterator[Result]:
        return self._population.each_block(lambda statistics: function(self._whitened(statistics) - self._mean))

    def principal_axes(self, n_axes: int, seed: int) -> tuple[Array, Array]:
        """Axes (M d, n_axes) and their variances, by subspace iteration, which never holds all the supervectors."""
        length = self._population.background.means.size
        width = length if length <= _EXACT_UP_TO else min(length, n_axes + n_axes // 2 + 16)
        image = np.random.default_rng(seed).standard_normal((length, width))
        for _ in range(1 if width == length else 1 + _POWER_ITERATIONS):
            basis = np.linalg.qr(image)[0].astype(self._single.dtype)
            image = np.zeros((length, width))
            for part in self.each_block(lambda block: block.T @ (block @ basis)):  # noqa: B023 (used up at once)
                image += part
        values, vectors = np.linalg.eigh(basis.T @ image / len(self._population))
        return basis @ vectors[:, : -n_axes - 1 : -1], np.maximum(values[: -n_axes - 1 : -1], 1e-9 * values[-1])

    def voices(self, axes: Array) -> Array:
        """Whitened directions (M d, K) as offsets of the means, (M, d, K)."""
        return np.linalg.solve(self._roots.mT, axes.reshape(*self._roots.shape[:2], -1))


def _check_size(n_voices: int, n_speakers: int, background: Mixture) -> int:
    most = min(n_speakers - 1, background.means.size)
    if not 1 <= n_voices <= most:
        raise SettingsError(f"this speech and mixture give 1 to {most} eigenvoices, not {n_voices}")
    return most


def pca(population: Population, n_voices: int, seed: int = 0) -> Eigenspace:
    """The directions in which the rows' supervectors vary most. The background's means are the mean voice."""
    _check_size(n_voices, len(population), population.background)
    supervectors = _Supervectors(population)
    axes, variances = supervectors.principal_axes(n_voices, seed)
    return Eigenspace(population.background, supervectors.voices(axes * np.sqrt(variances)))


def lda(population: Population, speakers: Array, n_voices: int, seed: int = 0) -> Eigenspace:
    """The directions that best part speakers, given several rows of each. PCA and shrinkage keep it stable."""
    most = _check_size(n_voices, len(np.unique(speakers)), population.background)
    supervectors = _Supervectors(population)
    axes, variances = supervectors.principal_axes(min(most, max(2 * n_voices, 160)), seed)
    points = np.concatenate(list(supervectors.each_block(lambda block: block @ axes)))
    directions = np.linalg.qr(discriminants(points, speakers, _LDA_SHRINKAGE)[0][:, :n_voices])[0]
    return Eigenspace(
        population.background, supervectors.voices(axes @ (directions * np.sqrt(variances @ directions**2)))
    )


def mles_step(space: Eigenspace, population: Population) -> Eigenspace:
    """Estimate each w, then V_m = (sum u_m w') inv(sum N_m w w'). Neither lowers the likelihood.

    The result is rescaled so that the weights keep unit variance.
    """
    n_components, _, n_voices = space.voices.shape

    def accumulate(statistics: BaumWelch) -> tuple[Array, Array, Array]:
        weights = estimate_weights(space, statistics, 0)
        products = weights[:, :, None] * weights[:, None, :]
        return (
            np.tensordot(statistics.offsets, weights, (0, 0)),
            np.tensordot(statistics.occupancy, products, (0, 0)),
            products.sum(0),
        )

    targets, grams = np.zeros(space.voices.shape), np.zeros((n_components, n_voices, n_voices))
    spread = np.zeros((n_voices, n_voices))
    for parts in population.each_block(accumulate):
        for total, part in zip((targets, grams, spread), parts, strict=True):
            total += part
    ridge = 1e-10 * np.eye(n_voices)  # for a component that no frame reaches
    voices = np.linalg.solve(grams + ridge * len(population), targets.mT).mT
    voices = voices @ np.linalg.cholesky(spread / len(population) + ridge)
    return Eigenspace(space.background, voices.astype(space.voices.dtype))


def all_weights(space: Eigenspace, population: Population, prior_strength: float) -> Array:
    blocks: Iterable[Array] = population.each_block(
        lambda statistics: estimate_weights(space, statistics, prior_strength)
    )
    return np.concatenate(list(blocks))
