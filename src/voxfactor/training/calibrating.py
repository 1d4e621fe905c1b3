"""Learning the fusion weights, probabilities and thresholds from calibration trials."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, softmax

from voxfactor.arrays import Array
from voxfactor.mce.loss import Loss
from voxfactor.recognition.calibration import LEARNT_RATES, SIZES, Calibration, Question, cohort_of, regressors
from voxfactor.recognition.fusion import N_CONDITIONS, Fusion, Scores
from voxfactor.training.trials import Condition, TrialSet

_CONDITION_WEIGHTS = {
    Condition.SAME_RECORDING: 1.0,
    Condition.ANOTHER_DAY: 2.0,
    Condition.NOISY_ROOM: 0.5,
    Condition.SHARED_MICROPHONE: 1.0,
}
_MCE = Loss(n_rivals=3, eta=1.0, gamma=0.7)
_MCE_STIFFNESS = 0.02
# The trials' speakers are of the corpora that the eigenspace learnt from, which flatters it. On clear speech it keeps
# this share of its weight, and in the worst noise all of it.
_PLDA_TRUST = 0.5
_DRAWS = 12
# Thresholds are set on impostors who share the microphone, and for a share of the rate asked: real rooms have voices
# more alike than the trials do, and few rivals cannot show that. By the number of scores, and by size.
_MARGINS = {2: (0.9, 1.2, 1.3, 1.4, 1.65, 1.15), 4: (0.9, 1.2, 1.4, 1.6, 1.7, 0.8)}
# Another language or microphone moves everyone's scores together, by up to these shares of the spread between
# speakers. Training with such shifts teaches reliance on the rivals.
_SHIFT_SPREADS = {"mfa": 0.4, "plda": 0.3, "embedding": 0.9}
# Real short clips let more impostors in than the trials', by this many nats for each factor of e in length.
_SHORT_CLIP_NATS = 0.3
# Real impostors also come nearer than the trials', which takes this much off the log odds of a name.
_CAUTION_NATS = 0.6
_RIDGE = 1e-4
_LARGEST_SIZE = 60


def _minimum(objective: Callable[[Array], tuple[float, Array]], start: Array) -> Array:
    found: Array = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 200}).x
    return found


def _fusion(sets: Sequence[TrialSet], names: tuple[str, ...]) -> Fusion:
    """Cross-entropy sets the scores' scale, which MCE alone would inflate. MCE then turns the weights to errors."""
    terms = [each.scores.terms(*(each.scores.values[name] for name in names)) for each in sets]
    spreads = np.sqrt(np.mean([part.var(1).mean(0) for part in terms], axis=0)) + 1e-3
    shares = np.array([_CONDITION_WEIGHTS[each.condition] for each in sets])

    def cross_entropy(scores: Array, truths: Array) -> tuple[Array, Array]:
        slopes, rows = softmax(scores, axis=1), np.arange(len(truths))
        losses = -np.log(slopes[rows, truths] + 1e-300)
        slopes[rows, truths] -= 1
        return losses, slopes

    def fitted(loss: Callable[[Array, Array], tuple[Array, Array]], start: Array, stiffness: float) -> Array:
        def objective(weights: Array) -> tuple[float, Array]:
            gap = (weights - start) / max(float(np.linalg.norm(start)), 1)
            value, slope = stiffness * gap @ (weights - start) / 2, stiffness * gap
            for part, each, share in zip(terms, sets, shares / shares.sum(), strict=True):
                losses, slopes = loss(part @ (weights / spreads), each.truths)
                value += share * losses.mean()
                slope += share * np.tensordot(slopes, part, 2) / spreads / len(losses)
            return value, slope

        return _minimum(objective, start)

    weights = fitted(_MCE, fitted(cross_entropy, np.zeros(len(spreads)), _RIDGE), _MCE_STIFFNESS) / spreads
    fusion = Fusion(names, weights.reshape(-1, N_CONDITIONS))
    plda = fusion.weights[names.index("plda")]
    noisiest, clearest = Scores({}, np.ones(1), np.array([0, np.inf]), np.ones(1)).conditions[:, 2]
    lost = (1 - _PLDA_TRUST) * (plda[0] + clearest * plda[2]) / (clearest - noisiest)
    plda[:] = plda * [1, _PLDA_TRUST, 1, _PLDA_TRUST] - lost * np.array([-noisiest, 0, 1, 0])
    return fusion


def _drawn(
    trials: TrialSet, fusion: Fusion, sizes: range, random: np.random.Generator
) -> Iterator[tuple[Question, Array, Array, Array, Array, Array]]:
    """Regressors in databases drawn for each clip, with whether each is right and sets thresholds, and its weight."""
    n_clips, n_speakers = trials.scores.values["plda"].shape
    spreads = {name: trials.scores.values[name].std(1).mean() for name in fusion.names}
    weights, shared = (
        np.full(n_clips, _CONDITION_WEIGHTS[trials.condition]),
        trials.condition is Condition.SHARED_MICROPHONE,
    )
    for draw in range(_DRAWS * (3 if shared else 1)):
        # Where the speakers are too few for these sizes, the largest that they allow show the trend.
        size = int(random.integers(max(min(sizes.start, n_speakers // 2), 1), min(sizes.stop, n_speakers)))
        order, known = random.random((n_clips, n_speakers)), draw % 2 == 0
        order[np.arange(n_clips), trials.truths] = -1 if known else 2
        shifts = {backend: random.normal(0, spread, (n_clips, 1)) for backend, spread in _SHIFT_SPREADS.items()}
        scores = trials.scores.of(order.argsort(1)[:, :size])
        scores = scores.less({name: shifts[name.partition("-")[0]] * spread for name, spread in spreads.items()})
        fused = fusion(scores)
        best, first, cohort = fused.argmax(1), np.zeros(n_clips, int), cohort_of(fused, size)
        of_best, of_first = (
            [part[:, 0] for part in regressors(fusion, scores, each[:, None], cohort, size)] for each in (best, first)
        )
        sets_thresholds = np.full(n_clips, shared and not known)
        yield Question.OPEN, of_best[0], of_best[1], known & (best == 0), sets_thresholds, weights
        yield Question.CLAIM, of_first[0], of_first[1], np.full(n_clips, known), sets_thresholds, weights
        if known:
            yield Question.CLOSED, of_best[0], of_best[1], best == 0, sets_thresholds, weights


def _logistic(features: Array, right: Array, weights: Array) -> Array:
    """Newton's method, with a ridge that also settles the features that repeat others."""
    scales = np.sqrt(np.mean(features**2, axis=0)) + 1e-6
    features, weights, found = features / scales, weights / weights.sum(), np.zeros(len(scales))

    def loss(candidate: Array) -> float:
        return float(_RIDGE * candidate @ candidate / 2 - weights @ log_expit((2 * right - 1) * (features @ candidate)))

    for _ in range(30):
        chances = expit(features @ found)
        curvature = (features.T * (weights * chances * (1 - chances))) @ features + _RIDGE * np.eye(len(found))
        step = np.linalg.solve(curvature, features.T @ (weights * (right - chances)) - _RIDGE * found)
        found = min((found + share * step for share in (1, 0.3)), key=loss)
        if np.abs(step).max() < 1e-3:
            break
    return np.asarray(found / scales)


def _quantile_line(conditions: Array, odds: Array, weights: Array, rate: float) -> Array:
    """The linear function of the conditions that a share `rate` of the odds exceed, by a smoothed pinball loss."""
    weights = weights / weights.sum() / rate

    def objective(line: Array) -> tuple[float, Array]:
        excess = (odds - conditions @ line) / 0.1
        value = 0.1 * weights @ (np.logaddexp(0, excess) - rate * excess) + 1e-3 * line[1:] @ line[1:]
        return value, conditions.T @ (weights * (rate - expit(excess))) + 2e-3 * np.r_[0, line[1:]]

    return _minimum(objective, np.r_[np.quantile(odds, 1 - rate), np.zeros(conditions.shape[1] - 1)])


def _regressions(
    sets: Sequence[TrialSet], fusion: Fusion, seed: int
) -> Iterator[tuple[int, Question, Array, Iterator[Array]]]:
    """For each size and question: the rates at which to set thresholds, and the columns of `_drawn`."""
    random, sizes = np.random.default_rng(seed), [range(*bounds) for bounds in pairwise((*SIZES, _LARGEST_SIZE))]
    for size, margin in enumerate(_MARGINS[len(fusion.names)]):
        drawn = [row for each in sets for row in _drawn(each, fusion, sizes[size], random)]
        for question in Question:
            parts = zip(*(row[1:] for row in drawn if row[0] is question), strict=True)
            yield size, question, np.divide(LEARNT_RATES, margin), map(np.concatenate, parts)


def calibrated(sets: Sequence[TrialSet], names: tuple[str, ...], seed: int) -> Calibration:
    """Of the scores with these `names`."""
    shared = [each.scores.values for each in sets if each.condition is Condition.SHARED_MICROPHONE]
    level = np.mean([[np.median(values[name]) for name in names] for values in shared], axis=0)
    fusion, odds, thresholds = _fusion(sets, names), [], []
    for _, question, rates, (terms, conditions, right, impostor, weights) in _regressions(sets, fusion, seed):
        odds.append(_logistic(terms, right, weights))
        if question is Question.OPEN:
            odds[-1][-1 - N_CONDITIONS] -= _CAUTION_NATS  # the constant's weight
        if question is not Question.CLOSED:
            impostors = conditions[impostor], terms[impostor] @ odds[-1], weights[impostor]
            thresholds.append(np.array([_quantile_line(*impostors, rate) for rate in rates]))
            thresholds[-1][:, 1] -= _SHORT_CLIP_NATS
    shape = len(SIZES), len(Question), -1
    return Calibration(fusion, np.reshape(odds, shape), np.reshape(thresholds, (len(SIZES), 2, 2, -1)), level)


def adapted(base: Calibration, sets: Sequence[TrialSet], trust: float, seed: int) -> Calibration:
    """Raise the thresholds that these trials' impostors pass too often, by the share `trust` of what they need."""
    thresholds = base.thresholds.copy()
    for size, question, rates, (terms, conditions, _, impostor, _) in _regressions(sets, base.fusion, seed):
        for line, rate in (
            zip(thresholds[size, question], rates, strict=True) if question is not Question.CLOSED else ()
        ):
            excess = terms[impostor] @ base.odds[size, question] - conditions[impostor] @ line
            line[0] += trust * max(np.quantile(excess, 1 - rate), 0)
    return replace(base, thresholds=thresholds)
