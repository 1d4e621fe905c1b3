"""Adaptive symmetric score normalisation (AS-norm) against a cohort of background voices."""

import numpy as np

from voxfactor.arrays import Array

_NEAREST_SHARE = 0.2


def cohort_statistics(scores: Array) -> Array:
    """n voices' scores against the cohort, (n, C) -> the mean and deviation of each one's highest fifth, (n, 2).

    With no cohort they are 0 and 1, which leave scores as they are.
    """
    if not scores.shape[1]:
        return np.tile([0.0, 1.0], (len(scores), 1))
    nearest = np.sort(scores)[:, -max(round(_NEAREST_SHARE * scores.shape[1]), 2) :]
    return np.column_stack([nearest.mean(1), np.maximum(nearest.std(1), 1e-6)])


def pack_vector(vector: Array, cohort_scores: Array) -> bytes:
    """A voiceprint: a speaker's vector, and then the statistics of its scores against the cohort, (1, C)."""
    return bytes(np.r_[vector, cohort_statistics(cohort_scores)[0]].astype("<f4").tobytes())


def normalised(scores: Array, clips: Array, speakers: Array) -> Array:
    """Scores, (n, S), in deviations above the cohort: the mean of that as the clips and as the speakers have it."""
    of_speakers = (scores - speakers[:, 0]) / np.where(speakers[:, 1] > 0, speakers[:, 1], 1)
    halves: Array = ((scores - clips[:, :1]) / clips[:, 1:] + of_speakers) / 2
    return halves
