"""How each method but the default models a speaker, scores speech against the models, and tunes them."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from voxfactor.arrays import Array
from voxfactor.choices import Method
from voxfactor.eigenvoice.estimation import estimate_weights, map_offsets, mled
from voxfactor.eigenvoice.weights import Weights
from voxfactor.mce.mixtures import tune_mixtures
from voxfactor.mce.tuning import Options, Speech, Tuning, tune
from voxfactor.mixture.em import Recipe, fit
from voxfactor.mixture.model import Mixture
from voxfactor.mixture.scoring import Scorer
from voxfactor.parallel import ordered_map, single_threaded_blas
from voxfactor.progress import Advance
from voxfactor.recognition.background import Background
from voxfactor.recognition.settings import Settings

# A mixture of the speaker's own, or an array that a background model gives meaning to.
Model: TypeAlias = Mixture | Array
# Speech (T, d) -> each speaker's score, (S,).
Score: TypeAlias = Callable[[Array], Array]


class Engine(Protocol):
    def fit(self, frames: Array) -> Any: ...

    def accepts(self, model: Model) -> bool: ...

    def scorer(self, models: Sequence[Any]) -> Score: ...

    def tune(
        self, speech: Speech, models: Sequence[Any], options: Options, advance: Advance
    ) -> tuple[Sequence[Model], Tuning]: ...


def engine_for(settings: Settings) -> Engine:
    if settings.active_background is None:
        return _OwnMixtures(settings)
    engines = {Method.MAP: _AdaptedMeans, Method.EIGENVOICE: _EigenGmm, Method.EIGENDISTANCE: _EigenDistance}
    return engines[settings.method](settings.active_background)


def _likelihoods(mixtures: Sequence[Mixture]) -> Score:
    scorer = Scorer(mixtures)
    return lambda speech: scorer.mean_scores([speech])[0]


class _OwnMixtures:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def fit(self, frames: Array) -> Mixture:
        return fit(frames, self._settings.recipe(len(frames))).mixture

    def accepts(self, model: Model) -> bool:
        return isinstance(model, Mixture) and model.n_features == self._settings.front_end.n_features

    def scorer(self, models: Sequence[Mixture]) -> Score:
        return _likelihoods(models)

    def tune(
        self, speech: Speech, models: Sequence[Mixture], options: Options, advance: Advance
    ) -> tuple[Sequence[Model], Tuning]:
        recipes = [self._settings.recipe(sum(map(len, own))) for own in speech]

        def fit_all(kept: Speech) -> list[Mixture]:
            tasks = zip(kept, recipes, strict=True)
            return list(ordered_map(lambda task: fit(np.concatenate(task[0]), task[1]).mixture, tasks))

        return tune_mixtures(speech, models, fit_all, Recipe.variance_floor, options, advance)


class _EigenGmm:
    """A speaker is their MAP weights, and speech is scored under the mixture that those give."""

    def __init__(self, background: Background) -> None:
        self._space, self._plda = background.space, background.plda
        self._shape: tuple[int, ...] = (self._space.n_voices,)

    def fit(self, frames: Array) -> Array:
        with single_threaded_blas():
            return mled(self._space, frames, prior_strength=1, n_iterations=1)

    def accepts(self, model: Model) -> bool:
        return isinstance(model, np.ndarray) and model.shape == self._shape

    def scorer(self, models: Sequence[Array]) -> Score:
        return _likelihoods([self._space.mixture(weights) for weights in models])

    def tune(
        self, speech: Speech, models: Sequence[Array], options: Options, advance: Advance
    ) -> tuple[Sequence[Model], Tuning]:
        def fit_all(kept: Speech) -> Weights:
            return Weights(self._space, np.array([self.fit(np.concatenate(own)) for own in kept]))

        tuned, report = tune(speech, Weights(self._space, np.array(models)), fit_all, options, advance)
        return list(tuned.weights), report


class _AdaptedMeans(_EigenGmm):
    """GMM-UBM: a speaker is how far MAP adaptation moves each of the background's means."""

    def __init__(self, background: Background) -> None:
        super().__init__(background)
        self._shape = self._space.background.means.shape

    def fit(self, frames: Array) -> Array:
        with single_threaded_blas():
            offsets: Array = map_offsets(self._space.aligner.statistics(frames))[0]
        return offsets

    def scorer(self, models: Sequence[Array]) -> Score:
        return _likelihoods([self._space.adapted(offsets) for offsets in models])


class _EigenDistance(_EigenGmm):
    """Speech is placed like a speaker, and the two points are compared by the background's PLDA."""

    def scorer(self, models: Sequence[Array]) -> Score:
        enrolled = self._plda.project(np.array(models))

        def score(speech: Array) -> Array:
            point = self._plda.project(estimate_weights(self._space, self._space.aligner.statistics(speech), 1))
            scores: Array = self._plda.scores(enrolled, point)[0]
            return scores

        return score
