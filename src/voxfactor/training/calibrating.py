"""Learning the fusion weights, probabilities and thresholds from rehearsals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, softmax

from voxfactor.arrays import Array
from voxfactor.mce.loss import Loss
from voxfactor.recognition.calibration import (
    LEARNT_RATES,
    N_CONDITIONS,
    SIZES,
    Calibration,
    Question,
    conditions,
    crossed,
    standing,
)
from voxfactor.recognition.gallery import EIGENSPACE
from voxfactor.training.rehearsal import Rehearsal, Scene

_SCENE_WEIGHTS = {
    Scene.SAME_RECORDING: 1.0,
    Scene.ANOTHER_DAY: 2.0,
    Scene.NOISY_ROOM: 0.5,
    Scene.SHARED_MICROPHONE: 1.0,
}
_ODDS_WEIGHTS = _SCENE_WEIGHTS | {Scene.SHARED_MICROPHONE: 1.0}
_MCE = Loss(n_rivals=3, eta=1.0, gamma=0.7)
_MCE_STIFFNESS = 0.02
# The rehearsed speakers are of the corpora that the eigenspace learnt from, which flatters it. On clear speech it keeps
# this share of its weight, and in the worst noise all of it.
_EIGENSPACE_TRUST = 0.5
_DRAWS = 12
# Thresholds are set on strangers who share the microphone, and for a share of the rate asked: real rooms have voices
# more alike than the rehearsed ones, and few rivals cannot show that. By the evidence's columns, and by size.
_MARGINS = {2: (0.9, 1.2, 1.3, 1.4, 1.65, 1.15), 4: (0.9, 1.2, 1.4, 1.6, 1.7, 0.8)}
# Another language or microphone moves everyone's evidence together, by up to these shares of the spread between
# speakers: for the mixtures, the eigenspace and embeddings. Rehearsing that teaches reliance on the rivals.
_SHIFT_SPREADS = (0.4, 0.3, 0.9)
# Real short clips let more strangers in than rehearsed ones, by this many nats for each factor of e in length.
_SHORT_CLIP_NATS = 0.3
# Real strangers also come nearer than rehearsed ones, which takes this much off the log odds of a name.
_CAUTION_NATS = 0.6
_RIDGE = 1e-4
_LARGEST_SIZE = 60


def _given(rehearsal: Rehearsal) -> Array:
    return conditions(rehearsal.clip_frames[:, None], rehearsal.ranges_db[:, None], rehearsal.enrolled_frames)


def _minimum(objective: Callable[[Array], tuple[float, Array]], start: Array) -> Array:
    found: Array = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 200}).x
    return found


def _fusion(rehearsals: Sequence[Rehearsal], n_columns: int) -> Array:
    """Cross-entropy sets the scores' scale, which MCE alone would inflate. MCE then turns the weights to errors."""
    terms = [crossed(each.evidence[..., :n_columns], _given(each)) for each in rehearsals]
    spreads = np.sqrt(np.mean([part.var(1).mean(0) for part in terms], axis=0)) + 1e-3
    shares = np.array([_SCENE_WEIGHTS[each.scene] for each in rehearsals])

    def cross_entropy(scores: Array, truths: Array) -> tuple[Array, Array]:
        slopes, rows = softmax(scores, axis=1), np.arange(len(truths))
        losses = -np.log(slopes[rows, truths] + 1e-300)
        slopes[rows, truths] -= 1
        return losses, slopes

    def fitted(loss: Callable[[Array, Array], tuple[Array, Array]], start: Array, stiffness: float) -> Array:
        def objective(weights: Array) -> tuple[float, Array]:
            gap = (weights - start) / max(float(np.linalg.norm(start)), 1)
            value, slope = stiffness * gap @ (weights - start) / 2, stiffness * gap
            for part, each, share in zip(terms, rehearsals, shares / shares.sum(), strict=True):
                losses, slopes = loss(part @ (weights / spreads), each.truths)
                value += share * losses.mean()
                slope += share * np.tensordot(slopes, part, 2) / spreads / len(losses)
            return value, slope

        return _minimum(objective, start)

    weights: Array = fitted(_MCE, fitted(cross_entropy, np.zeros(len(spreads)), _RIDGE), _MCE_STIFFNESS) / spreads
    rows = weights.reshape(-1, N_CONDITIONS)
    noisiest, clearest = conditions(1, np.array([0, np.inf]), np.ones(1))[:, 2]
    lost = (1 - _EIGENSPACE_TRUST) * (rows[EIGENSPACE, 0] + clearest * rows[EIGENSPACE, 2]) / (clearest - noisiest)
    rows[EIGENSPACE] = rows[EIGENSPACE] * [1, _EIGENSPACE_TRUST, 1, _EIGENSPACE_TRUST] - lost * np.array(
        [-noisiest, 0, 1, 0]
    )
    return weights


def _trials(
    rehearsal: Rehearsal, fusion: Calibration, sizes: range, random: np.random.Generator
) -> Iterator[tuple[Question, Array, Array, Array, Array, Array]]:
    """Standings in databases drawn for each clip, with whether each is right, sets thresholds, and its weight."""
    given, evidence = _given(rehearsal), rehearsal.evidence[..., : fusion.n_columns]
    (n_clips, n_speakers), spreads = evidence.shape[:2], evidence.std(1).mean(0)
    rows, weights = np.arange(n_clips)[:, None], np.full(n_clips, _ODDS_WEIGHTS[rehearsal.scene])
    shared = rehearsal.scene is Scene.SHARED_MICROPHONE
    for draw in range(_DRAWS * (3 if shared else 1)):
        size, known = min(int(random.choice(sizes)), n_speakers - 1), draw % 2 == 0
        order = random.random((n_clips, n_speakers))
        order[rows[:, 0], rehearsal.truths] = -1 if known else 2
        members = order.argsort(1)[:, :size]
        shifts = random.normal(0, _SHIFT_SPREADS, (n_clips, 1, 3))[..., [0, 1, 2, 2][: len(spreads)]] * spreads
        shifted = evidence[rows, members] + shifts
        drawn = fusion.fused(shifted, given[rows, members]), shifted, given[rows, members]
        best, strangers = drawn[0].argmax(1), np.full(n_clips, shared and not known)
        described = standing(*drawn, best, size)
        yield Question.OPEN, *described, known & (best == 0), strangers, weights
        if known:
            yield Question.CLOSED, *described, best == 0, strangers, weights
        yield (
            Question.CLAIM,
            *standing(*drawn, np.zeros(n_clips, int), size),
            np.full(n_clips, known),
            strangers,
            weights,
        )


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


def _quantile_line(setting: Array, odds: Array, weights: Array, rate: float) -> Array:
    """The linear function of the setting that a share `rate` of the odds exceed, by a smoothed pinball loss."""
    weights = weights / weights.sum() / rate

    def objective(line: Array) -> tuple[float, Array]:
        excess = (odds - setting @ line) / 0.1
        value = 0.1 * weights @ (np.logaddexp(0, excess) - rate * excess) + 1e-3 * line[1:] @ line[1:]
        return value, setting.T @ (weights * (rate - expit(excess))) + 2e-3 * np.r_[0, line[1:]]

    return _minimum(objective, np.r_[np.quantile(odds, 1 - rate), np.zeros(setting.shape[1] - 1)])


def calibrated(rehearsals: Sequence[Rehearsal], n_columns: int, seed: int = 0) -> Calibration:
    """From the first `n_columns` of the evidence."""
    shared = [each for each in rehearsals if each.scene is Scene.SHARED_MICROPHONE]
    level = np.mean([np.median(each.evidence[..., :n_columns], axis=(0, 1)) for each in shared], axis=0)
    fusion = Calibration(_fusion(rehearsals, n_columns), np.empty(0), np.empty(0), level)
    random = np.random.default_rng(seed)
    odds, thresholds = [], []
    for (fewest, limit), margin in zip(pairwise((*SIZES, _LARGEST_SIZE)), _MARGINS[n_columns], strict=True):
        trials = [trial for each in rehearsals for trial in _trials(each, fusion, range(fewest, limit), random)]
        for question in Question:
            parts = zip(*(trial[1:] for trial in trials if trial[0] is question), strict=True)
            features, setting, right, stranger, weights = map(np.concatenate, parts)
            odds.append(_logistic(features, right, weights))
            if question is Question.OPEN:
                odds[-1][-1 - N_CONDITIONS] -= _CAUTION_NATS  # the constant's weight
            if question is not Question.CLOSED:
                strangers = setting[stranger], features[stranger] @ odds[-1], weights[stranger]
                lines = np.array([_quantile_line(*strangers, rate / margin) for rate in LEARNT_RATES])
                lines[:, 1] -= _SHORT_CLIP_NATS
                thresholds.append(lines)
    return replace(
        fusion, odds=np.reshape(odds, (len(SIZES), 3, -1)), thresholds=np.reshape(thresholds, (len(SIZES), 2, 2, -1))
    )
