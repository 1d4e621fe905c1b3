"""One mixture for each speaker, as a scikit-learn classifier of utterances."""

import os
from collections.abc import Iterable
from dataclasses import KW_ONLY, asdict, dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from voxfactor.arrays import Array
from voxfactor.estimators import saving
from voxfactor.estimators.mixtures import FactorMixture, MixtureEstimator, Seed, seed_of
from voxfactor.estimators.utterances import UtteranceClassifier, by_speaker
from voxfactor.mce.mixtures import tune_mixtures
from voxfactor.mce.tuning import Options, Speech, Tuning
from voxfactor.mixture.model import Mixture
from voxfactor.mixture.scoring import Scorer
from voxfactor.parallel import ordered_map


@saving.loadable
@dataclass(eq=False, repr=False)
class SpeakerClassifier(UtteranceClassifier):
    """Fits a copy of `model` to each speaker's frames, and names the speaker whose copy is likeliest.

    Samples are utterances: a list of (frames, features) arrays of any lengths. With `pooled`, a copy is first fitted
    to everyone's frames and serves as each speaker's background. With `mce`, the models are then trained against
    each other, if that helps on held-out frames; the parameters after it are those of `voxfactor.mce.tuning.Options`.

    Fitted attributes: `classes_`, `estimators_` in the same order, and `tuning_`, which says what MCE did.
    """

    model: MixtureEstimator | None = None
    _: KW_ONLY
    pooled: bool = False
    mce: bool = False
    n_rivals: int = Options.n_rivals
    eta: float | None = None
    gamma: float | None = None
    theta: float | None = None
    step: float = Options.step
    n_epochs: int = Options.n_epochs
    token_frames: int | None = Options.token_frames
    held_out: float = Options.held_out
    random_state: Seed = 0

    def _model(self) -> MixtureEstimator:
        return FactorMixture(16, 6, share="noise", prior_strength=16) if self.model is None else self.model

    def fit(self, X: Iterable[ArrayLike], y: ArrayLike) -> Self:
        """Fit to utterances `X` and their speakers `y`."""
        classes, speech = by_speaker(X, y)
        names = (field.name for field in fields(Options) if field.name != "seed")
        options = Options(**{name: getattr(self, name) for name in names}, seed=seed_of(self.random_state))
        model = clone(self._model())
        model.random_state = seed_of(model.random_state)

        def fit_all(speech: Speech) -> list[MixtureEstimator]:
            background = clone(model).fit(each for own in speech for each in own) if self.pooled else None
            return list(ordered_map(lambda own: clone(model).fit(np.concatenate(own), background=background), speech))

        def mixtures(estimators: list[MixtureEstimator]) -> list[Mixture]:
            return [estimator.mixture_ for estimator in estimators]

        estimators, self.tuning_ = fit_all(speech), Tuning()
        if self.mce:
            tuned, self.tuning_ = tune_mixtures(
                speech, mixtures(estimators), lambda kept: mixtures(fit_all(kept)), model.variance_floor, options
            )
            for estimator, mixture in zip(estimators, tuned, strict=True):
                estimator.mixture_ = mixture
        return self._adopt(classes, estimators)

    def _adopt(self, classes: Array, estimators: list[MixtureEstimator]) -> Self:
        self.classes_ = classes
        self.estimators_ = estimators
        self.n_features_in_ = estimators[0].n_features_in_
        self._scorer = Scorer([estimator.mixture_ for estimator in estimators], estimators[0].device)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted classifier as plain arrays. Nothing is pickled."""
        check_is_fitted(self)
        header = {
            "classes": self.classes_.tolist(),
            "fits": [each._fit_summary() for each in self.estimators_],
        }
        mixtures = [each.mixture_ for each in self.estimators_]
        saving.save(path, self, mixtures, header | {"tuning": asdict(self.tuning_)})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote."""
        with saving.loading(path, cls) as (classifier, mixtures, header):
            estimators = [
                clone(classifier._model())._restore(mixture, summary)
                for mixture, summary, _ in zip(mixtures, header["fits"], header["classes"], strict=True)
            ]
            tuning: dict[str, Any] = header["tuning"]
            tuning |= {name: tuple(part) for name, part in tuning.items() if isinstance(part, list)}
            classifier.tuning_ = Tuning(**tuning)
            return classifier._adopt(np.array(header["classes"]), estimators)
