"""Learning the probabilities and thresholds from calibration trials, in databases that are drawn from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeAlias

import numpy as np
from scipy.special import expit, log_expit, logit

from voxfactor.arrays import Array
from voxfactor.choices import FALSE_ACCEPT
from voxfactor.recognition.background import BUILTIN
from voxfactor.recognition.calibration import (
    N_REGRESSORS,
    N_SETTING,
    Calibration,
    Question,
    leaders_of,
    prior_odds,
    rate_regressors,
    regressors,
)
from voxfactor.recognition.fusion import Fusion
from voxfactor.training.fusing import fitted_fusion, minimum
from voxfactor.training.trials import TrialSet

Corpora: TypeAlias = Sequence[Sequence[TrialSet]]

_SIZES = (1, 2, 4, 7, 12, 20, 36, 70)
# A set of trials with the weight 1 gives about this many for each size of database.
_TRIALS_A_SIZE = 600
# The rates at which thresholds are fitted, with their weights.
_RATES = {0.01: 0.1, FALSE_ACCEPT: 1.0, 0.2: 0.3}
# What it costs, in shares of people missed, that one corpus at one size lets in e times the impostors asked for.
_EXCESS_COST = 0.2
_SOFTNESS = 0.1
_SHORT_FRAMES = 150
# A smaller group's share of impostors is mostly chance.
_FEWEST_IMPOSTORS = 300


@dataclass(frozen=True, eq=False)
class _Drawn:
    """Trials of one question: their regressors, whether each is right or is a stranger's, its weight and prior.

    A group is one corpus at one size of database, either as it was recorded or changed, and its short or long clips.
    """

    terms: Array
    right: Array
    stranger: Array
    weights: Array
    priors: Array
    groups: Array

    @classmethod
    def of(cls, table: Array) -> "_Drawn":
        right, stranger, weights, priors, groups = table[:, N_REGRESSORS:].T
        groups = np.unique(groups, return_inverse=True)[1]
        return cls(table[:, :N_REGRESSORS], right > 0, stranger > 0, weights, priors, groups)

    def rate_terms(self, odds: Array) -> Array:
        return rate_regressors(self.terms @ odds + self.priors, self.terms)


def _drawn(corpora: Corpora, fusion: Fusion, seed: int) -> dict[Question, _Drawn]:
    """Each clip meets random databases of each size, with and without its speaker."""
    random = np.random.default_rng(seed)

    def draws(trials: TrialSet, size: int, known: bool, group: int) -> Iterator[tuple[Question, Array]]:
        n_clips, n_speakers = len(trials.truths), trials.scores.speakers.shape[1]
        groups = 2 * group + (trials.scores.clips[:, 0, 0] > _SHORT_FRAMES)
        for _ in range(n_draws := -(-trials.weight * _TRIALS_A_SIZE // n_clips)):
            order = random.random((n_clips, n_speakers))
            order[np.arange(n_clips), trials.truths] = -1 if known else 2
            scores = trials.scores.of(order.argsort(1)[:, :size])
            fused, first = fusion(scores), np.zeros((n_clips, 1), int)
            best, leaders = fused.argmax(1, keepdims=True), leaders_of(fused, size)
            asked = [(Question.OPEN, best, 1), (Question.CLAIM, first, 1 + (size > 1) * known)]
            if known and size > 1:  # half of all false claims are by other people who are enrolled
                asked += [(Question.CLOSED, best, 1), (Question.CLAIM, first + 1, 1)]
            for question, chosen, share in asked:
                facts = [not known, share * trials.weight / n_draws / n_clips, prior_odds(question, size)]
                terms = regressors(fusion, scores, chosen, leaders, size)[:, 0]
                yield question, np.c_[terms, known & (chosen == 0), np.tile(facts, (n_clips, 1)), groups]

    parts = [
        part
        for group, (sets, size) in enumerate(product(corpora, _SIZES))
        for trials, known in product(sets, (False, True))
        if size < trials.scores.speakers.shape[1]
        for part in draws(trials, size, known, 2 * group + trials.is_as_recorded)
    ]
    tables = {question: [rows for its, rows in parts if its is question] for question in Question}
    return {question: _Drawn.of(np.concatenate(rows)) for question, rows in tables.items() if rows}


def _logistic(question: Question, drawn: _Drawn) -> Array:
    """In a closed set, only the lead over the rivals and a constant count."""
    used = [0, N_REGRESSORS - N_SETTING] if question is Question.CLOSED else list(range(N_REGRESSORS))
    signs, shares, weights = 2 * drawn.right - 1, drawn.weights / drawn.weights.sum(), np.zeros(N_REGRESSORS)
    # Whitening makes the search quick.
    whitening = np.linalg.inv(np.linalg.cholesky((drawn.terms[:, used].T * shares) @ drawn.terms[:, used])).T
    terms = drawn.terms[:, used] @ whitening

    def objective(whitened: Array) -> tuple[float, Array]:
        margins = signs * (terms @ whitened + drawn.priors)
        return -shares @ log_expit(margins), -(shares * signs * expit(-margins)) @ terms

    weights[used] = whitening @ minimum(objective, np.zeros(len(used)))
    return weights


def _thresholds(drawn: _Drawn, odds: Array) -> Array:
    """Those that miss the fewest people, while no group lets in more impostors than were asked for."""
    terms = drawn.rate_terms(odds)
    targets, shares = terms[drawn.right], drawn.weights[drawn.right] / drawn.weights[drawn.right].sum()
    impostors, groups, weights = (each[drawn.stranger] for each in (terms, drawn.groups, drawn.weights))
    weights = weights / np.bincount(groups, weights)[groups] * (np.bincount(groups) >= _FEWEST_IMPOSTORS)[groups]

    def objective(line: Array) -> tuple[float, Array]:
        # The steps are soft on the scale of the odds, which the line's own scale must not change.
        value, slope, softness = 0.0, np.zeros(len(line)), -_SOFTNESS * line[0]

        def passing(rows: Array, rate: float) -> tuple[Array, Array, Array]:
            margins = (logit(rate) - rows @ line) / softness
            passed = expit(margins)
            return passed, margins, passed * (1 - passed) / softness

        for rate, importance in _RATES.items():
            passed, margins, steepness = passing(impostors, rate)
            rates = np.bincount(groups, weights * passed) + 1e-9
            excess = np.maximum(np.log(rates / rate), 0)
            pulls = (2 * _EXCESS_COST * excess / rates)[groups] * weights * steepness
            named, own_margins, own_steepness = passing(targets, rate)
            value += importance * (_EXCESS_COST * excess @ excess - shares @ named)
            slope += importance * ((shares * own_steepness) @ targets - pulls @ impostors)
            slope[0] += importance * _SOFTNESS * (pulls @ margins - (shares * own_steepness) @ own_margins)
        return value, slope

    start = np.zeros(1 + N_SETTING)
    start[:2] = -1, logit(FALSE_ACCEPT) + np.quantile(impostors[:, 0], 1 - FALSE_ACCEPT)
    return minimum(objective, start)


def calibrated(corpora: Corpora, seed: int) -> Calibration:
    """Of all the scores that the trials have."""
    fusion = fitted_fusion([each for sets in corpora for each in sets])
    drawn = _drawn(corpora, fusion, seed)
    odds = np.array([_logistic(question, drawn[question]) for question in Question])
    return Calibration(
        fusion, odds, np.array([_thresholds(drawn[each], odds[each]) for each in (Question.OPEN, Question.CLAIM)])
    )


def adapted(
    calibrations: Mapping[str, Calibration], sets: Sequence[TrialSet], trust: float, seed: int
) -> dict[str, Calibration]:
    """Raise the thresholds that these trials' impostors pass too often, by the share `trust` of what they need."""
    base = calibrations[BUILTIN]
    drawn, raised = _drawn([sets], base.fusion, seed), np.zeros(base.thresholds.shape)
    for question in (Question.OPEN, Question.CLAIM):
        own = drawn[question]
        rates, groups = (
            (own.rate_terms(base.odds[question]) @ base.thresholds[question])[own.stranger],
            own.groups[own.stranger],
        )
        large = np.flatnonzero(np.bincount(groups) >= _FEWEST_IMPOSTORS)
        lowest = min((np.quantile(rates[groups == group], FALSE_ACCEPT) for group in large), default=np.inf)
        raised[question, 1] = trust * max(logit(FALSE_ACCEPT) - lowest, 0)
    return {name: replace(each, thresholds=each.thresholds + raised) for name, each in calibrations.items()}
