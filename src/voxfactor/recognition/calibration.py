"""From evidence to one score, and from a score's standing among its rivals to a probability and a decision."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from voxfactor.arrays import Array

# The smallest database of each size that is calibrated on its own. Rivals tell more as they grow in number.
SIZES = (1, 2, 3, 5, 9, 21)
RIVALS = 8
# Thresholds are learnt at these shares of strangers, and run straight in the logarithm of any other.
LEARNT_RATES = (0.05, 0.01)
N_CONDITIONS = 4

_MOST_REHEARSED_FRAMES = 2000


class Question(IntEnum):
    """OPEN: is the best candidate speaking? CLAIM: is this one? CLOSED: is the best, given that one of them is?"""

    OPEN = 0
    CLAIM = 1
    CLOSED = 2


def conditions(clip_frames: Array | int, range_db: Array | float, enrolled_frames: Array) -> Array:
    """What every weight depends on, (..., 4): a constant, the clip's length and clarity, and the enrolment's length.

    Each is held within the range that was rehearsed.
    """
    columns = (
        np.ones(1),
        np.log(np.clip(clip_frames, 30, 800) / 200),
        (np.clip(range_db, 8, 30) - 25) / 10,
        np.log(np.clip(enrolled_frames, 200, _MOST_REHEARSED_FRAMES) / 1200),
    )
    return np.stack(np.broadcast_arrays(*columns), axis=-1)


def handicap(enrolled_frames: Array) -> Array:
    """A mixture that has heard more also fits other people better. Beyond what was rehearsed, this evens that out."""
    nats: Array = 1.5 * np.log(np.clip(enrolled_frames / _MOST_REHEARSED_FRAMES, 1, 8))
    return nats


def mixture_trust(clip_frames: int, range_db: float) -> float:
    """In noise the mixtures fail faster than weights that are linear in the range can follow.

    A short clip's range can be small without any noise.
    """
    return min(max((range_db - 18) / 8, 0.0), 1.0) if clip_frames >= 200 else 1.0


def crossed(values: Array, given: Array) -> Array:
    """Each of the values, and a constant, times each condition: (..., V), (..., C) -> (..., (V + 1) C)."""
    products = values[..., None] * given[..., None, :]
    return np.concatenate([products.reshape(*given.shape[:-1], -1), given], axis=-1)


def standing(scores: Array, evidence: Array, given: Array, chosen: Array, n_enrolled: int) -> tuple[Array, Array]:
    """Describe one `chosen` speaker for each of n clips, from scores (n, S), evidence (n, S, F) and conditions.

    The first result feeds a probability, and the second a threshold. When everyone scores high, as through a shared
    microphone, the rivals show it.
    """
    rows = np.arange(len(chosen))
    own, rivals = scores[rows, chosen], np.zeros((len(chosen), 1))
    if scores.shape[1] > 1:
        others = np.where(np.arange(scores.shape[1]) == chosen[:, None], -np.inf, scores)
        rivals = -np.sort(-others, axis=1)[:, : min(RIVALS, scores.shape[1] - 1)]
    values = np.column_stack([own, rivals[:, 0], rivals.mean(1), evidence[rows, chosen]])
    size = np.full((len(chosen), 1), np.log(n_enrolled))
    return np.hstack([crossed(values, given[rows, chosen]), size]), np.hstack([given[rows, chosen], size])


@dataclass(frozen=True, eq=False)
class Calibration:
    """For one band and one set of evidence. The first axis of `odds` and `thresholds` follows `SIZES`.

    `fusion` weighs the crossed evidence. `odds`, (sizes, 3, P), gives each question's log odds from a standing.
    `thresholds`, (sizes, 2, 2, 5), gives the log odds that strangers pass at `LEARNT_RATES`, for OPEN and CLAIM.
    `level` is the mean evidence of those strangers.
    """

    fusion: Array
    odds: Array
    thresholds: Array
    level: Array

    @property
    def n_columns(self) -> int:
        return len(self.fusion) // N_CONDITIONS - 1

    def check(self, *, embedded: bool) -> None:
        n_columns, n_sizes = 4 if embedded else 2, len(SIZES)
        wanted = (
            ((n_columns + 1) * N_CONDITIONS,),
            (n_sizes, 3, (n_columns + 4) * N_CONDITIONS + 1),
            (n_sizes, 2, 2, 5),
            (n_columns,),
        )
        if (self.fusion.shape, self.odds.shape, self.thresholds.shape, self.level.shape) != wanted:
            raise ValueError("its calibration has the wrong shape")

    def fused(self, evidence: Array, given: Array) -> Array:
        weights = given @ self.fusion.reshape(-1, N_CONDITIONS).T
        scores: Array = np.vecdot(evidence[..., : self.n_columns], weights[..., :-1]) + weights[..., -1]
        return scores

    def answer(
        self, question: Question, evidence: Array, given: Array, chosen: Array, n_enrolled: int
    ) -> tuple[Array, Array]:
        """The log odds for each clip's `chosen` speaker, and the share of strangers' clips that would do as well."""
        evidence, size = evidence[..., : self.n_columns], np.searchsorted(SIZES, n_enrolled, side="right") - 1
        features, setting = standing(self.fused(evidence, given), evidence, given, chosen, n_enrolled)
        odds = features @ self.odds[size, question]
        if question is Question.CLOSED:
            return odds if n_enrolled > 1 else np.full(len(odds), np.inf), np.zeros(len(odds))
        loose, strict = self.thresholds[size, question] @ setting.T
        steps = (odds - loose) / np.maximum(strict - loose, 0.5)
        return odds, np.exp(np.minimum(np.log(LEARNT_RATES[0]) + steps * np.log(LEARNT_RATES[1] / LEARNT_RATES[0]), 0))


def probability(log_odds: float) -> float:
    return float(0.5 + 0.5 * np.tanh(0.5 * log_odds))
