"""Stand-alone mixture estimators for any feature vectors."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import chain, islice
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, DensityMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from voxfactor.arrays import Array
from voxfactor.estimators import saving
from voxfactor.mixture.em import Fit, Recipe, fit
from voxfactor.mixture.frames import Spool
from voxfactor.mixture.kinds import FactoredKind, Kind, PlainKind
from voxfactor.mixture.model import Factored, Mixture
from voxfactor.mixture.scoring import Scorer, posterior_blocks
from voxfactor.mixture.sizing import fit_sized

FLOAT_TYPES = (np.float64, np.float32)
Size = int | Literal["auto"]
Seed = int | np.random.RandomState | None


def seed_of(random_state: Seed) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def _is_chunked(data: object) -> bool:
    if isinstance(data, Sequence):
        return len(data) > 0 and getattr(data[0], "ndim", 0) == 2
    return isinstance(data, Iterable) and not hasattr(data, "shape") and not hasattr(data, "__array__")


@dataclass(eq=False, repr=False)
class MixtureEstimator(DensityMixin, BaseEstimator, ABC):
    """What `GaussianMixture` and `FactorMixture` share.

    Fitted attributes: `weights_` (M,), `means_` (M, d), `covariances_`, `n_components_`,
    `n_parameters_`, `n_iter_`,
    `converged_`, `n_floored_` (variances held at the floor), `history_` (the objective before each
    iteration, in nats a frame) and `mixture_` (the frozen model).
    """

    n_components: Size = 1
    _: KW_ONLY
    max_iter: int = 100
    tol: float = 1e-4
    variance_floor: float = 1e-4
    prior_strength: float = 0.0
    random_state: Seed = 0
    device: str | None = None

    @abstractmethod
    def _kind(self) -> Kind: ...

    def _size(self, name: str) -> int:
        return int(check_scalar(getattr(self, name), name, Integral, min_val=1))

    def _fitted(self, frames: Array | Spool, weights: Array | None, background: Mixture | None) -> Fit:
        return fit(frames, self._recipe(), weights, background)

    def _recipe(self) -> Recipe:
        check_scalar(self.max_iter, "max_iter", Integral, min_val=0)
        check_scalar(self.tol, "tol", Real, min_val=0)
        check_scalar(self.variance_floor, "variance_floor", Real, min_val=1e-10)
        check_scalar(self.prior_strength, "prior_strength", Real, min_val=0)
        return Recipe(
            self._kind(),
            self._size("n_components"),
            self.max_iter,
            self.tol,
            self.variance_floor,
            self.prior_strength,
            seed_of(self.random_state),
            self.device,
        )

    def fit(
        self,
        X: ArrayLike | Iterable[ArrayLike],
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        background: "MixtureEstimator | None" = None,
    ) -> Self:
        """Fit by EM to frames (T, d), or to an iterable of such chunks, which is read once.

        A weight counts its frame that many times. A fitted `background` of the same kind and size is
        both the start and the prior, with `prior_strength` as its relevance factor.
        """
        self._recipe()  # bad parameters are refused before any chunk is read
        frames: Array | Spool = Spool(self._chunks(X)) if _is_chunked(X) else self._checked(X, reset=True)
        weights = None
        if sample_weight is not None:
            weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
            if weights.shape != (len(frames),):
                raise ValueError(f"sample_weight has shape {weights.shape}; expected ({len(frames)},)")
            if weights.min() < 0 or not weights.any():
                raise ValueError("sample weights must not be negative, and not all zero")
        if background is not None:
            check_is_fitted(background)
            ours = (self._kind(), self.n_components, self.n_features_in_)
            if (background._kind(), background.n_components, background.n_features_in_) != ours:
                raise ValueError("the background must have this model's kind, components and features")
        return self._adopt(self._fitted(frames, weights, background.mixture_ if background else None))

    def _chunks(self, chunks: Any) -> Iterator[Array]:
        filled = (chunk for chunk in chunks if np.shape(chunk)[:1] != (0,))
        first = (self._checked(chunk, reset=True) for chunk in islice(filled, 1))
        return chain(first, map(self._checked, filled))

    def _checked(self, X: object, *, reset: bool = False) -> Array:
        if not reset and not hasattr(self, "n_features_in_"):
            check_is_fitted(self)
        frames: Array = validate_data(self, X, dtype=FLOAT_TYPES, reset=reset)
        return frames

    def _adopt(self, result: Fit) -> Self:
        self.mixture_: Mixture = result.mixture
        self.n_features_in_ = result.mixture.n_features
        self.history_ = np.array(result.history)
        self.n_iter_ = len(result.history)
        self.converged_ = result.converged
        self.n_floored_ = result.n_floored
        return self

    @property
    def n_components_(self) -> int:
        return self.mixture_.n_components

    @property
    def weights_(self) -> Array:
        return self.mixture_.weights

    @property
    def means_(self) -> Array:
        return self.mixture_.means

    @property
    def covariances_(self) -> Array:
        """(M, d, d), or (M, d) for diagonal covariances."""
        covariance = self.mixture_.covariance
        return self.mixture_.covariances if covariance.dense else covariance.variances

    @property
    def n_parameters_(self) -> int:
        """The parameters that the model stores, as the MFA paper counts them, plus M - 1 weights."""
        return self.mixture_.n_parameters

    def score_samples(self, X: ArrayLike) -> Array:
        """Each frame's log likelihood, (T,)."""
        frames = self._checked(X)
        return Scorer([self.mixture_], self.device).frame_scores(frames)[:, 0]

    def score(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log likelihood of the frames."""
        weights = None if sample_weight is None else np.asarray(sample_weight, np.float64)
        return float(np.average(self.score_samples(X), weights=weights))

    def predict_proba(self, X: ArrayLike) -> Array:
        """Each component's posterior probability, (T, M)."""
        frames = self._checked(X)
        return np.concatenate([posteriors for _, posteriors in posterior_blocks(self.mixture_, frames)])

    def predict(self, X: ArrayLike) -> Array:
        """Each frame's likeliest component, (T,)."""
        frames = self._checked(X)
        return np.concatenate([posteriors.argmax(1) for _, posteriors in posterior_blocks(self.mixture_, frames)])

    def fit_predict(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Array:
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Frames (n_samples, d) drawn with `random_state`, and their components."""
        check_is_fitted(self)
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        return self.mixture_.sample(n_samples, np.random.default_rng(seed_of(self.random_state)))

    def bic(self, X: ArrayLike) -> float:
        """The Bayesian information criterion, with the rotation of the loadings discounted. Lower is better."""
        scores = self.score_samples(X)
        return float(self.mixture_.n_free_parameters * np.log(len(scores)) - 2 * scores.sum())

    def aic(self, X: ArrayLike) -> float:
        """Akaike's information criterion. Lower is better."""
        scores = self.score_samples(X)
        return float(2 * self.mixture_.n_free_parameters - 2 * scores.sum())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as plain arrays. Nothing is pickled."""
        check_is_fitted(self)
        saving.save(path, self, [self.mixture_], {"fit": self._fit_summary()})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote."""
        with saving.loading(path, cls) as (estimator, (mixture,), header):
            return estimator._restore(mixture, header["fit"])

    def _fit_summary(self) -> dict[str, Any]:
        summary = {
            "history": self.history_.tolist(),
            "converged": self.converged_,
            "n_floored": self.n_floored_,
        }
        return summary | {"feature_names": list(getattr(self, "feature_names_in_", []))}

    def _restore(self, mixture: Mixture, summary: dict[str, Any]) -> Self:
        if summary["feature_names"]:
            self.feature_names_in_ = np.array(summary["feature_names"], dtype=object)
        return self._adopt(Fit(mixture, summary["history"], summary["converged"], summary["n_floored"]))


@saving.loadable
@dataclass(eq=False, repr=False)
class GaussianMixture(MixtureEstimator):
    """A Gaussian mixture with "full" or "diag" covariances, started from an LBG codebook.

    EM stops after `max_iter` iterations or a gain below `tol` nats a frame. No variance falls below
    `variance_floor` times that of the data. A `prior_strength` above 0 gives MAP estimates: each component
    sees that many imaginary frames with the covariance of all the data. A `device` such as "cuda" runs the E-step
    and scoring there, through PyTorch.
    """

    _: KW_ONLY
    covariance_type: Literal["full", "diag"] = "full"

    def _kind(self) -> Kind:
        if self.covariance_type not in ("full", "diag"):
            raise ValueError(f"covariance_type is 'full' or 'diag', not {self.covariance_type!r}")
        return PlainKind(dense=self.covariance_type == "full")


@saving.loadable
@dataclass(eq=False, repr=False)
class FactorMixture(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MixtureEstimator):
    """A mixture of factor analyzers: Sigma_m = W_m W_m' + Psi_m, with `n_factors` columns in W_m.

    `share` ties the diagonal "noise" Psi, the "loadings" W or "both" across components; `isotropic`
    makes Psi a multiple of the identity. "auto" for `n_components` or `n_factors` chooses it by variational
    Bayes. The other parameters are those of `GaussianMixture`.
    Further fitted attributes: `n_factors_`, `loadings_` (M or 1, d, q) and `noise_` (M or 1, d or 1).
    """

    n_factors: Size = 2
    _: KW_ONLY
    share: Literal["noise", "loadings", "both"] | None = None
    isotropic: bool = False

    def _kind(self) -> Kind:
        if self.share not in (None, "noise", "loadings", "both"):
            raise ValueError(f"share is None, 'noise', 'loadings' or 'both', not {self.share!r}")
        noise, loadings = self.share in ("noise", "both"), self.share in ("loadings", "both")
        return FactoredKind(self._size("n_factors"), noise, loadings, bool(self.isotropic))

    def _size(self, name: str) -> int:
        return 1 if getattr(self, name) == "auto" else super()._size(name)

    def _fitted(self, frames: Array | Spool, weights: Array | None, background: Mixture | None) -> Fit:
        components, factors = self.n_components == "auto", self.n_factors == "auto"
        if background or not (components or factors):
            return super()._fitted(frames, weights, background)
        return fit_sized(frames, self._recipe(), weights, components=components, factors=factors)

    @property
    def n_factors_(self) -> int:
        return int(self.loadings_.shape[-1])

    @property
    def _factored(self) -> Factored:
        assert isinstance(self.mixture_.covariance, Factored)
        return self.mixture_.covariance

    @property
    def loadings_(self) -> Array:
        return self._factored.loadings

    @property
    def noise_(self) -> Array:
        return self._factored.noise

    @property
    def _n_features_out(self) -> int:
        return self.n_factors_

    def transform(self, X: ArrayLike) -> Array:
        """Factor scores, (T, q): the factors' posterior mean (eq 5), averaged over the components' posterior."""
        frames = self._checked(X)
        beta = self._factored.factor_projections
        offsets = beta @ self.means_[:, :, None]
        scores = [
            np.einsum("tm,mqt->tq", posteriors, beta @ block.T - offsets)
            for block, posteriors in posterior_blocks(self.mixture_, frames)
        ]
        return np.concatenate(scores)
