"""From a speaker's fused score, and those of their rivals, to log odds and a false-accept rate."""

from dataclasses import dataclass
from enum import IntEnum
from statistics import NormalDist
from typing import Any

import numpy as np

from voxfactor.arrays import Array
from voxfactor.recognition.fusion import N_CONDITIONS, Fusion, Scores

N_RIVALS = 8
# The last of the regressors say nothing of the voice, and set the thresholds too.
N_SETTING = N_CONDITIONS + 2
N_REGRESSORS = 7 + N_SETTING


class Question(IntEnum):
    """OPEN: is the best candidate speaking? CLAIM: is this one? CLOSED: is the best, given that one of them is?"""

    OPEN = 0
    CLAIM = 1
    CLOSED = 2


def leaders_of(fused: Array, n_enrolled: int) -> Array:
    """Each clip's best speakers, (n, at most 9): as many as leave any one of them a full set of rivals."""
    return np.argsort(-fused, axis=1, kind="stable")[:, : min(N_RIVALS + 1, n_enrolled) if n_enrolled > 1 else 0]


def regressors(fusion: Fusion, scores: Scores, chosen: Array, leaders: Array, n_enrolled: int) -> Array:
    """What the log odds of the `chosen` speakers, (n, C), are linear in: (n, C, 16).

    They are the speaker's lead over the rivals; the fused score and the mixtures' part of it; those two and the rivals'
    mean, times a weight that grows with their number; what that mean owes to their being the best of many; and then the
    conditions, that weight, and whether there is no rival. A shared microphone raises everyone's scores, and the
    mixtures' most of all.
    """
    own, n_rivals = scores.of(chosen), max(leaders.shape[1] - 1, 0)
    fused, mixtures, weight = fusion(own), fusion.part(own, "mfa"), n_rivals / (n_rivals + 2)
    lead = mean = np.zeros(chosen.shape)
    if n_rivals:
        is_rival, theirs = leaders[:, None] != chosen[:, :, None], fusion(scores.of(leaders))[:, None]
        is_rival &= is_rival.cumsum(-1) <= n_rivals
        lead = fused - np.logaddexp.reduce(np.where(is_rival, theirs, -np.inf), -1)
        mean = (is_rival * theirs).sum(-1) / n_rivals
    columns = lead, fused, mixtures, weight * fused, weight * mixtures, weight * mean, _selection(n_enrolled)
    company = np.broadcast_to([weight, not n_rivals], (*chosen.shape, 2))
    return np.dstack([*np.broadcast_arrays(*columns), own.conditions, company])


def _selection(n_enrolled: int) -> float:
    """The expected mean of the best rivals, if scores were standard normal. It carries the fit to any size."""
    share, normal = N_RIVALS / max(n_enrolled - 1, 1), NormalDist()
    return normal.pdf(normal.inv_cdf(share)) / share if share < 1 else 0.0


def prior_odds(question: Question, n_enrolled: int) -> float:
    """The log odds that it is one given person and not a stranger, if half of all clips are strangers'."""
    return -float(np.log(n_enrolled)) if question is Question.OPEN else 0.0


@dataclass(frozen=True, eq=False)
class Calibration:
    """`odds`, (3, 16), has a logistic regression for each question.

    `thresholds`, (2, 10), is for OPEN and CLAIM. Impostors pass given log odds at a rate whose own log odds are linear
    in those, and in the last nine regressors.
    """

    fusion: Fusion
    odds: Array
    thresholds: Array

    def __call__(
        self, question: Question, scores: Scores, chosen: Array, leaders: Array, n_enrolled: int
    ) -> tuple[Array, Array]:
        """The `chosen` speakers' log odds, (n, C), and the share of impostors' clips that would do as well."""
        terms = regressors(self.fusion, scores, chosen, leaders, n_enrolled)
        odds = np.vecdot(terms, self.odds[question]) + prior_odds(question, n_enrolled)
        if question is Question.CLOSED:
            return odds if n_enrolled > 1 else np.full(odds.shape, np.inf), np.zeros(odds.shape)
        return odds, np.exp(-np.logaddexp(0, -np.vecdot(rate_regressors(odds, terms), self.thresholds[question])))

    def to_plain(self) -> dict[str, Any]:
        arrays = {"fusion": self.fusion.weights, "odds": self.odds, "thresholds": self.thresholds}
        return {"scores": self.fusion.names} | {name: array.round(5).tolist() for name, array in arrays.items()}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Calibration":
        names = tuple(map(str, plain["scores"]))
        shapes = {"fusion": (len(names) + 1, N_CONDITIONS), "odds": (3, N_REGRESSORS), "thresholds": (2, 1 + N_SETTING)}
        weights, odds, thresholds = (np.asarray_chkfinite(plain[name], float).reshape(shapes[name]) for name in shapes)
        return cls(Fusion(names, weights), odds, thresholds)


def rate_regressors(odds: Array, terms: Array) -> Array:
    return np.concatenate([odds[..., None], terms[..., -N_SETTING:]], axis=-1)


def probability(log_odds: float) -> float:
    return float(0.5 + 0.5 * np.tanh(0.5 * log_odds))
