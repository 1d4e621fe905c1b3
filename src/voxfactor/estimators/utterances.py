"""What the estimators share whose samples are utterances: (frames, features) arrays of any lengths."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from voxfactor.arrays import Array
from voxfactor.mixture.scoring import Scorer


def checked_utterances(utterances: Iterable[ArrayLike], n_features: int | None = None) -> list[Array]:
    checked = []
    for index, utterance in enumerate(utterances):
        frames = np.asarray(utterance)
        if frames.ndim != 2 or not frames.size:
            raise ValueError(f"utterance {index} has shape {frames.shape}; each is a (frames, features) array")
        n_features = n_features or frames.shape[1]
        if frames.shape[1] != n_features:
            raise ValueError(f"utterance {index} has {frames.shape[1]} features, not {n_features}")
        frames = frames if frames.dtype == np.float32 else frames.astype(np.float64, copy=False)
        if not np.isfinite(frames).all():
            raise ValueError(f"utterance {index} contains NaN or infinity")
        checked.append(frames)
    if not checked:
        raise ValueError("there are no utterances")
    return checked


def by_speaker(X: Iterable[ArrayLike], y: ArrayLike, n_features: int | None = None) -> tuple[Array, list[list[Array]]]:
    """The distinct labels, and each one's utterances."""
    utterances, labels = checked_utterances(X, n_features), column_or_1d(y)
    if len(labels) != len(utterances):
        raise ValueError(f"there are {len(utterances)} utterances but {len(labels)} labels")
    classes, speakers = np.unique(labels, return_inverse=True)
    speech: list[list[Array]] = [[] for _ in classes]
    for speaker, frames in zip(speakers, utterances, strict=True):
        speech[speaker].append(frames)
    return classes, speech


class UtteranceClassifier(ClassifierMixin, BaseEstimator):
    classes_: Array
    n_features_in_: int
    _scorer: Scorer

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def decision_function(self, X: Iterable[ArrayLike]) -> Array:
        """The mean log likelihood of each utterance's frames, (utterances, speakers)."""
        check_is_fitted(self)
        return self._scorer.mean_scores(checked_utterances(X, self.n_features_in_))

    def predict(self, X: Iterable[ArrayLike]) -> Array:
        """The likeliest speaker of each utterance."""
        best = self.decision_function(X).argmax(1)
        speakers: Array = self.classes_[best]
        return speakers
