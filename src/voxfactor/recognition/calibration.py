"""From a speaker's fused score, and those of their rivals, to log odds and a false-accept rate."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from voxfactor.arrays import Array
from voxfactor.recognition.fusion import N_CONDITIONS, Fusion, Scores

# The smallest database of each size that is calibrated on its own. Rivals tell more as they grow in number.
SIZES = (1, 2, 3, 5, 9, 21)
N_RIVALS = 8
# Thresholds are learnt at these false-accept rates, and run straight in the logarithm of any other.
LEARNT_RATES = (0.05, 0.01)


class Question(IntEnum):
    """OPEN: is the best candidate speaking? CLAIM: is this one? CLOSED: is the best, given that one of them is?"""

    OPEN = 0
    CLAIM = 1
    CLOSED = 2


def cohort_of(fused: Array, n_enrolled: int) -> Array:
    """Each clip's best speakers, (n, at most 9): as many as leave any one of them a full set of rivals."""
    return np.argsort(-fused, axis=1, kind="stable")[:, : min(N_RIVALS + 1, n_enrolled) if n_enrolled > 1 else 0]


def regressors(fusion: Fusion, scores: Scores, chosen: Array, cohort: Array, n_enrolled: int) -> tuple[Array, Array]:
    """For `chosen` speakers, (n, C): what their log odds are linear in, (n, C, P), and their thresholds, (n, C, 5).

    The first has the speaker's fused score, their best rival's, their rivals' mean, the back ends' scores and 1, each
    times every condition. When everyone scores high, as through a shared microphone, the rivals show it.
    The second has the conditions. Both end with the logarithm of the number enrolled.
    """
    own, n_rivals = scores.of(chosen), cohort.shape[1] - 1
    best = mean = np.zeros(chosen.shape)
    if n_rivals > 0:
        is_rival, fused = cohort[:, None] != chosen[:, :, None], fusion(scores.of(cohort))[:, None]
        is_rival &= is_rival.cumsum(-1) <= n_rivals
        best, mean = np.where(is_rival, fused, -np.inf).max(-1), (is_rival * fused).sum(-1) / n_rivals
    terms = own.terms(fusion(own), best, mean, *(own.values[name] for name in fusion.names))
    size = np.full((*chosen.shape, 1), np.log(n_enrolled))
    return np.dstack([terms, size]), np.dstack([own.conditions, size])


@dataclass(frozen=True, eq=False)
class Calibration:
    """For one band and one set of scores. The first axis of `odds` and `thresholds` follows `SIZES`.

    `odds`, (sizes, 3, P), has a logistic regression for each question. `thresholds`, (sizes, 2, 2, 5), has for OPEN
    and CLAIM the quantile regressions of the log odds that impostors pass at `LEARNT_RATES`.
    `level`, (V,), has those impostors' usual scores.
    """

    fusion: Fusion
    odds: Array
    thresholds: Array
    level: Array

    def __post_init__(self) -> None:
        n_scores, n_sizes = len(self.fusion.names), len(SIZES)
        wanted = (n_sizes, 3, (n_scores + 4) * N_CONDITIONS + 1), (n_sizes, 2, 2, N_CONDITIONS + 1), (n_scores,)
        if (self.odds.shape, self.thresholds.shape, self.level.shape) != wanted:
            raise ValueError("its calibration has the wrong shape")

    def __call__(
        self, question: Question, scores: Scores, chosen: Array, cohort: Array, n_enrolled: int
    ) -> tuple[Array, Array]:
        """The `chosen` speakers' log odds, (n, C), and the share of impostors' clips that would do as well."""
        size = np.searchsorted(SIZES, n_enrolled, side="right") - 1
        terms, conditions = regressors(self.fusion, scores, chosen, cohort, n_enrolled)
        odds = np.vecdot(terms, self.odds[size, question])
        if question is Question.CLOSED:
            return odds if n_enrolled > 1 else np.full(odds.shape, np.inf), np.zeros(odds.shape)
        loose, strict = (np.vecdot(conditions, line) for line in self.thresholds[size, question])
        steps = (odds - loose) / np.maximum(strict - loose, 0.5)
        return odds, np.exp(np.minimum(np.log(LEARNT_RATES[0]) + steps * np.log(LEARNT_RATES[1] / LEARNT_RATES[0]), 0))


def probability(log_odds: float) -> float:
    return float(0.5 + 0.5 * np.tanh(0.5 * log_odds))
