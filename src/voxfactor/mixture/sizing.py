"""Choosing the numbers of components and factors by variational free energy."""

from dataclasses import dataclass, replace

import numpy as np

from voxfactor.arrays import Array
from voxfactor.mixture.em import Fit, Recipe, fit
from voxfactor.mixture.frames import Spool, TrainingFrames
from voxfactor.mixture.kinds import FactoredKind, PlainKind
from voxfactor.mixture.model import Factored, Full, Mixture
from voxfactor.mixture.scoring import posterior_blocks
from voxfactor.mixture.start import initial_mixture
from voxfactor.mixture.statistics import Statistics
from voxfactor.mixture.variational import Posterior
from voxfactor.parallel import single_threaded_blas

_MOST_FRAMES = 100_000
_MOST_COMPONENTS = 256
_OVERLAP_FRAMES = 4000
_MOST_STEPS = 40
_STEPS_ON_FIXED_STATISTICS = 15
_SEARCH_TOLERANCE = 1e-3  # nats a frame
_FINEST_SHARE = 24  # among many components, single ones are not worth a trial each
_SPLIT_SIGMAS = 0.7
_LEAST_OCCUPANCY = 1e-6


@dataclass(frozen=True, eq=False)
class _State:
    posterior: Posterior
    statistics: Statistics
    history: list[float]

    @property
    def energy(self) -> float:
        return self.history[-1]

    @property
    def n_components(self) -> int:
        return len(self.posterior.rows)

    @property
    def n_factors(self) -> int:
        return int(self.posterior.relevances.shape[1])


def fit_sized(
    frames: Array | Spool, recipe: Recipe, weights: Array | None = None, *, components: bool, factors: bool
) -> Fit:
    """Fit a factor mixture, choosing its number of `components`, of `factors` or both in place of the recipe's.

    The result is the variational posterior's mean, and its history the free energy. Where the recipe has a prior
    or shared loadings, or the frames are too many for the search, EM carries on from there.
    """
    assert isinstance(recipe.kind, FactoredKind)
    with single_threaded_blas():
        everything = TrainingFrames(frames, weights, dense=True)
        origin, scale = everything.basis.origin, everything.basis.scale
        scale = np.sqrt(np.mean(scale**2, keepdims=True)) if recipe.kind.isotropic else scale
        sample, sample_weights = everything.subsample(_MOST_FRAMES)
        search = _Search(((sample - origin) / scale).astype(sample.dtype), sample_weights, recipe, factors)
        state = search.best() if components else search.best_of_size(recipe.n_components)
        state = search.converged(state.posterior, state.statistics, max(recipe.max_iter, 1), recipe.tol)
    posterior = state.posterior
    covariance = Factored(posterior.rows[:, :, :-1] * scale[:, None], posterior.noise * scale**2)
    mixture = Mixture(posterior.counts / posterior.counts.sum(), origin + posterior.rows[:, :, -1] * scale, covariance)
    if recipe.kind.shared_loadings:
        kind = replace(recipe.kind, n_factors=state.n_factors)
        shared = kind.start(mixture.covariances, mixture.weights, np.random.default_rng(recipe.seed))
        mixture = replace(mixture, covariance=shared)
    if recipe.prior_strength or recipe.kind.shared_loadings or len(frames) > _MOST_FRAMES:
        return fit(frames, recipe, weights, start=mixture)
    history = [energy - float(np.log(scale * np.ones_like(origin)).sum()) for energy in state.history]
    return Fit(mixture, history, len(history) < recipe.max_iter, int((posterior.noise <= recipe.variance_floor).sum()))


class _Search:
    """Splits and removes components, and adds and drops factors, while the free energy rises."""

    def __init__(self, points: Array, weights: Array, recipe: Recipe, choose_factors: bool) -> None:
        assert isinstance(recipe.kind, FactoredKind)
        self._data = TrainingFrames(points, weights, dense=True)
        self._n_features, self._floor, self._seed = points.shape[1], recipe.variance_floor, recipe.seed
        self._kind, self._choose_factors = recipe.kind, choose_factors

    def best_of_size(self, n_components: int) -> _State:
        floors = np.full(self._n_features, self._floor)
        cells = initial_mixture(self._data, PlainKind(dense=True), n_components, floors, self._seed)
        n_factors = 1 if self._choose_factors else min(self._kind.n_factors, self._n_features)
        return self._with_best_factors(self._started(self._statistics(cells), n_factors))

    def best(self) -> _State:
        state = self.best_of_size(1)
        while 2 * state.n_components <= min(_MOST_COMPONENTS, self._data.total_weight):
            # The longest axis may be a true factor, with two clusters side by side along another.
            n_axes = min(self._n_features, 3 if state.n_components <= _FINEST_SHARE else 1)
            grown = next(filter(None, (self._grown(state, axis) for axis in range(n_axes))), None)
            if grown is None:
                break
            state = grown
        return self._with_best_factors(self._pruned(state, fewest=1))

    def _grown(self, state: _State, axis: int) -> _State | None:
        """A better state with more components, if splitting them all leads to one."""
        needed = state.energy + _SEARCH_TOLERANCE
        grown = self._with_best_factors(self._started(self._split(state, axis), state.n_factors))
        if grown.energy <= needed:  # doubling overshot, but some of its splits may have been right
            grown = self._with_best_factors(self._pruned(grown, fewest=state.n_components + 1))
        return grown if grown.energy > needed else None

    def _statistics(self, mixture: Mixture) -> Statistics:
        statistics = self._data.statistics(mixture).about(np.zeros((1, self._n_features)))
        return replace(statistics, occupancy=np.maximum(statistics.occupancy, _LEAST_OCCUPANCY))

    def _settled(self, statistics: Statistics, n_factors: int, n_steps: int) -> Posterior:
        posterior = Posterior.principal(statistics, replace(self._kind, n_factors=n_factors), self._floor)
        for _ in range(n_steps):
            posterior = posterior.updated(statistics, self._floor)
        return posterior

    def _started(self, statistics: Statistics, n_factors: int) -> _State:
        return self.converged(self._settled(statistics, n_factors, 5), statistics)

    def converged(
        self, posterior: Posterior, statistics: Statistics, most: int = _MOST_STEPS, tol: float = _SEARCH_TOLERANCE
    ) -> _State:
        history: list[float] = []
        while len(history) < most and (len(history) < 2 or abs(history[-1] - history[-2]) >= tol):
            posterior = posterior.updated(statistics, self._floor)
            statistics = self._statistics(posterior.responsibilities)
            history.append((statistics.log_likelihood - posterior.divergence) / self._data.total_weight)
        return _State(posterior, statistics, history)

    def _with_best_factors(self, state: _State) -> _State:
        """Climb to the best number of factors with the responsibilities held, which needs no pass over the frames."""
        if not self._choose_factors:
            return state
        posteriors: dict[int, Posterior] = {}

        def energy(n_factors: int) -> float:
            if n_factors not in posteriors:
                posteriors[n_factors] = self._settled(state.statistics, n_factors, _STEPS_ON_FIXED_STATISTICS)
            posterior = posteriors[n_factors]
            return state.statistics.expected_log_likelihood(posterior.responsibilities) - posterior.divergence

        best, previous = state.n_factors, 0
        while best != previous:
            neighbours = range(max(best - 1, 1), max(min(best + 1, self._n_features - 1), 1) + 1)
            best, previous = max(neighbours, key=energy), best
        if best == state.n_factors:
            return state
        return self.converged(posteriors[best], state.statistics)

    def _split(self, state: _State, axis: int) -> Statistics:
        """The statistics after every component is cut across one axis, counted from its longest."""
        mixture = state.posterior.mean_mixture
        values, vectors = np.linalg.eigh(mixture.covariances)
        offsets = _SPLIT_SIGMAS * np.sqrt(values[:, -1 - axis, None]) * vectors[:, :, -1 - axis]
        halves = np.tile(mixture.covariances - offsets[:, :, None] * offsets[:, None, :], (2, 1, 1))
        means = np.vstack([mixture.means + offsets, mixture.means - offsets])
        return self._statistics(Mixture(np.tile(mixture.weights / 2, 2), means, Full(halves)))

    def _pruned(self, state: _State, fewest: int) -> _State:
        """Remove the most redundant components, fewer at each failure, while that raises the free energy."""
        count = max(1, (state.n_components - fewest) // 3)
        while (count := min(count, state.n_components - fewest)) > state.n_components // _FINEST_SHARE:
            trial = self._started(self._statistics(self._without_redundant(state, count)), state.n_factors)
            state, count = (trial, count) if trial.energy > state.energy else (state, count // 2)
        return state

    def _without_redundant(self, state: _State, count: int) -> Mixture:
        mixture = state.posterior.mean_mixture
        points, weights = self._data.subsample(_OVERLAP_FRAMES)
        posteriors = np.concatenate([block for _, block in posterior_blocks(mixture, points)])
        kept = np.arange(mixture.n_components)
        for _ in range(count):
            own = posteriors[:, kept] / posteriors[:, kept].sum(1, keepdims=True)
            kept = np.delete(kept, (weights @ np.log(np.maximum(1 - own, 1e-12))).argmax())
        return Mixture(mixture.weights[kept], mixture.means[kept], Full(mixture.covariances[kept]))
