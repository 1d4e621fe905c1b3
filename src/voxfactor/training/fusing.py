"""Learning the fusion's weights from calibration trials."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, softmax

from voxfactor.arrays import Array
from voxfactor.mce.loss import Loss
from voxfactor.recognition.fusion import N_CONDITIONS, Fusion
from voxfactor.training.trials import TrialSet

# Scores, (n, S), and each clip's speaker -> the clips' losses, and their slopes by the scores.
_Loss: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]

_MCE = Loss(n_rivals=3, eta=1.0, gamma=0.7)
_MCE_STIFFNESS = 0.05
# What the conditions do to the weights carries over to another corpus less well than the weights themselves.
_RIDGE, _SLOPES_RIDGE = 2e-4, 5e-3
# Ranking leaves each clip's level free. A little of the loss of verifying single claims makes it a likelihood ratio.
_CLAIMS_WEIGHT, _CLAIMS_PRIOR = 0.03, 0.05


def minimum(objective: Callable[[Array], tuple[float, Array]], start: Array) -> Array:
    found: Array = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 200}).x
    return found


def _tying(names: Sequence[str]) -> Array:
    """From the free numbers to the weights, ((V + 1) 7, P). A back end's bands depend on the conditions alike."""
    owners = [
        (name.partition("/")[0].partition("-")[0] if condition else name, condition)
        for name in (*names, "")
        for condition in range(N_CONDITIONS)
    ]
    return np.array([[owner == each for each in dict.fromkeys(owners)] for owner in owners], np.float32)


def _cross_entropy(scores: Array, truths: Array) -> tuple[Array, Array]:
    is_own, chances = np.eye(scores.shape[1], dtype=bool)[truths], softmax(scores, axis=1)
    signs, shares = np.where(is_own, 1, -1), np.where(is_own, 1, (1 / _CLAIMS_PRIOR - 1) / (scores.shape[1] - 1))
    margins = signs * (scores - np.log(1 / _CLAIMS_PRIOR - 1))
    losses = -np.log(chances[is_own] + 1e-30) - _CLAIMS_WEIGHT * (shares * log_expit(margins)).sum(1)
    return losses, chances - is_own - _CLAIMS_WEIGHT * shares * signs * expit(-margins)


def fitted_fusion(sets: Sequence[TrialSet]) -> Fusion:
    """Cross-entropy sets the scores' scale, which MCE alone would inflate. MCE then turns the weights to errors."""
    names = tuple(sorted({name for each in sets for name in each.scores.values}))
    tying, terms = _tying(names), []
    for each in sets:
        columns = [*(each.scores.counted(name)[..., None] for name in names), 1]
        terms.append(np.dstack([column * each.scores.conditions for column in columns]) @ tying)
    spreads = np.sqrt(np.mean([np.square(part).mean((0, 1)) for part in terms], axis=0)) + 1e-3
    shares = np.array([each.weight for each in sets]) / sum(each.weight for each in sets)

    def fitted(loss: _Loss, start: Array, stiffness: Array | float) -> Array:
        def objective(weights: Array) -> tuple[float, Array]:
            value, slope = (stiffness * np.square(weights - start)).sum() / 2, stiffness * (weights - start)
            for part, each, share in zip(terms, sets, shares, strict=True):
                losses, slopes = loss(part @ (weights / spreads), each.truths)
                value += share * losses.mean()
                slope += share * np.tensordot(slopes, part, 2) / spreads / len(losses)
            return value, slope

        return minimum(objective, start)

    # The last condition is the bandwidth, on which a band's weight has to depend.
    is_slope = tying.reshape(-1, N_CONDITIONS, len(spreads))[:-1, 1:-1].any((0, 1))
    ridges = np.where(is_slope, _SLOPES_RIDGE, _RIDGE)
    weights = fitted(_MCE, fitted(_cross_entropy, np.zeros(len(spreads)), ridges), _MCE_STIFFNESS)
    return Fusion(names, (tying @ (weights / spreads)).reshape(-1, N_CONDITIONS))
