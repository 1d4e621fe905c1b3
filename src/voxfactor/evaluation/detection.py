"""How well scores part a speaker's own clips from other people's, and whether probabilities hold up."""

from dataclasses import dataclass

import numpy as np

from voxfactor.arrays import Array

_TARGET_PRIOR = 0.01
_N_BINS = 10


@dataclass(frozen=True)
class Detection:
    """`min_dcf` is the least cost at a target prior of 0.01 and equal costs, as a share of always saying no.

    `cllr` is the log likelihood ratios' cross-entropy in bits: 0 is perfect, and 1 is no help.
    """

    equal_error_rate: float
    min_dcf: float
    cllr: float
    n_targets: int
    n_non_targets: int


def error_curve(targets: Array, non_targets: Array) -> tuple[Array, Array]:
    """The shares of targets missed and of non-targets accepted, at every threshold from the lowest up."""
    thresholds = np.append(np.union1d(targets, non_targets), np.inf)
    misses = np.searchsorted(np.sort(targets), thresholds) / len(targets)
    return misses, 1 - np.searchsorted(np.sort(non_targets), thresholds) / len(non_targets)


def detection(targets: Array, non_targets: Array) -> Detection | None:
    """From log likelihood ratios. None where either kind of trial is absent."""
    if not len(targets) or not len(non_targets):
        return None
    misses, accepts = error_curve(targets, non_targets)
    equal = np.interp(0, misses - accepts, misses)
    cost = (_TARGET_PRIOR * misses + (1 - _TARGET_PRIOR) * accepts).min() / _TARGET_PRIOR
    cllr = (np.logaddexp(0, -targets).mean() + np.logaddexp(0, non_targets).mean()) / (2 * np.log(2))
    return Detection(float(equal), float(cost), float(cllr), len(targets), len(non_targets))


def reliability(confidences: Array, right: Array) -> tuple[Array, Array, Array]:
    """For each tenth of confidence that has clips: their number, their mean confidence and the share that is right."""
    bins = np.minimum((confidences * _N_BINS).astype(int), _N_BINS - 1)
    counts = np.bincount(bins)
    used = counts > 0
    return (
        counts[used],
        np.bincount(bins, confidences)[used] / counts[used],
        np.bincount(bins, right)[used] / counts[used],
    )


def calibration_error(confidences: Array, right: Array) -> float:
    counts, stated, true = reliability(confidences, right)
    return float(counts @ np.abs(stated - true) / counts.sum())
