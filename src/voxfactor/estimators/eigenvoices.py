"""Eigenvoices on any feature vectors: the space, and a classifier of speakers by their weights in it."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from voxfactor.arrays import Array
from voxfactor.choices import Reduction
from voxfactor.eigenvoice.estimation import map_offsets, mled
from voxfactor.eigenvoice.reductions import build_space, population_of, segments
from voxfactor.eigenvoice.space import Eigenspace
from voxfactor.eigenvoice.weights import Weights, minimise_in_batch
from voxfactor.estimators.mixtures import GaussianMixture, MixtureEstimator, Seed, seed_of
from voxfactor.estimators.utterances import UtteranceClassifier, by_speaker, checked_utterances
from voxfactor.mce.loss import Loss
from voxfactor.mce.tuning import Options, Speech, cut_tokens, tune
from voxfactor.mixture.scoring import Scorer
from voxfactor.parallel import single_threaded_blas


@dataclass(eq=False, repr=False)
class Eigenvoices(TransformerMixin, BaseEstimator):
    """An eigenspace of `n_voices` dimensions, learnt from background speakers' utterances.

    `model` is the pooled mixture, of any kind; the default is the paper's 20 diagonal components. `reduction` is "pca",
    "lda", "mles", "mce" or "total". The fitted attribute is `space_`.
    """

    model: MixtureEstimator | None = None
    n_voices: int = 30
    _: KW_ONLY
    reduction: str = "pca"
    random_state: Seed = 0

    def fit(self, X: Iterable[ArrayLike], y: ArrayLike) -> Self:
        reduction, (_, speech) = Reduction(self.reduction), by_speaker(X, y)
        model = GaussianMixture(20, covariance_type="diag", max_iter=30) if self.model is None else clone(self.model)
        background = model.fit(frames for own in speech for frames in own).mixture_
        stretches = [segments(np.concatenate(own)) for own in speech]
        population = population_of(background, (frames for own in stretches for frames in own))
        speakers = np.repeat(np.arange(len(speech)), [len(own) for own in stretches])
        self.space_ = build_space(population, speakers, self.n_voices, reduction, seed_of(self.random_state))
        return self

    def transform(self, X: Iterable[ArrayLike], prior_strength: float = 0.0) -> Array:
        """Each utterance's weights by MLED, (utterances, n_voices). A `prior_strength` of 1 gives the MAP form."""
        check_is_fitted(self)
        with single_threaded_blas():
            utterances = checked_utterances(X, self.space_.background.n_features)
            return np.array([mled(self.space_, frames, prior_strength) for frames in utterances])


@dataclass(eq=False, repr=False)
class EigenvoiceClassifier(UtteranceClassifier):
    """Estimates each speaker's weights in `space`, such as `Eigenvoices(...).fit(...).space_`, by MLED.

    A `prior_strength` of 1 gives MLED's MAP form. `mce` then trains the weights with the paper's loss, by "gpd" or by
    "lbfgs", which `stiffness` holds near the start.
    `decoder` is "gmm" (eigenGMM: mean log likelihood), "distance" (eigendistance: minus the Euclidean distance
    between weights), or "map", the GMM-UBM baseline, which uses only the space's background.

    Fitted attributes: `classes_` and `weights_`, (speakers, n_voices).
    """

    space: Eigenspace
    _: KW_ONLY
    decoder: Literal["gmm", "distance", "map"] = "gmm"
    prior_strength: float = 0.0
    mce: Literal["gpd", "lbfgs"] | None = None
    n_rivals: int = 3
    eta: float = 1.0
    gamma: float = 2.0
    theta: float = 0.0
    step: float = 0.03
    n_epochs: int = 3
    stiffness: float = 0.4
    token_frames: int | None = 50
    random_state: Seed = 0

    def _estimated(self, utterances: Iterable[Array]) -> Array:
        return np.array([mled(self.space, frames, self.prior_strength) for frames in utterances])

    def _tuned(self, weights: Array, speech: Speech) -> Array:
        shape = (self.n_rivals, self.eta, self.gamma, self.theta)
        options = Options(*shape, self.step, self.n_epochs, self.token_frames, 0, seed_of(self.random_state))
        if self.mce == "lbfgs":
            return minimise_in_batch(
                self.space, weights, cut_tokens(speech, self.token_frames), Loss(*shape), self.stiffness
            )
        start = Weights(self.space, weights)
        return tune(speech, start, lambda _: start, options)[0].weights

    def fit(self, X: Iterable[ArrayLike], y: ArrayLike) -> Self:
        if self.decoder not in ("gmm", "distance", "map") or self.mce not in (None, "gpd", "lbfgs"):
            raise ValueError("decoder is 'gmm', 'distance' or 'map', and mce is None, 'gpd' or 'lbfgs'")
        if not isinstance(self.space, Eigenspace):
            raise TypeError("space is the `space_` of fitted Eigenvoices, or the `space` of a Background")
        if self.mce and self.decoder == "map":
            raise ValueError("MCE trains the weights, which the 'map' decoder does not use")
        self.n_features_in_ = self.space.background.n_features
        self.classes_, speech = by_speaker(X, y, self.n_features_in_)
        joined = [np.concatenate(own) for own in speech]
        with single_threaded_blas():
            weights = self._estimated(joined)
            self.weights_ = self._tuned(weights, speech) if self.mce and len(speech) > 1 else weights
        if self.decoder == "map":
            offsets = map_offsets(self.space.aligner.statistics(*joined))
            self._scorer = Scorer([self.space.adapted(each) for each in offsets])
        else:
            self._scorer = Scorer([self.space.mixture(each) for each in self.weights_])
        return self

    def decision_function(self, X: Iterable[ArrayLike]) -> Array:
        """Each utterance's score under each speaker, (utterances, speakers)."""
        if self.decoder != "distance":
            return super().decision_function(X)
        check_is_fitted(self)
        with single_threaded_blas():
            weights = self._estimated(checked_utterances(X, self.n_features_in_))
        return -np.array([np.linalg.norm(self.weights_ - each, axis=1) for each in weights])
