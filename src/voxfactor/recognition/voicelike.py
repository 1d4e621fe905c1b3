"""Whether a sound is a voice at all. Music and noise can be so unlike speech that the speakers' scores are chance."""

import numpy as np

from voxfactor.arrays import Array
from voxfactor.features.bands import Band, envelope, level_slopes

_SMOOTHED_FRAMES = 5
_PHONE_FRAMES = 8
# Each bound lets through more than 99% of speech, also at 10 dB above noise.
_LEAST_MOVEMENT = 2.2
_LEAST_LIKELIHOOD = -2.35
_LEAST_LIVELINESS = 0.0


def is_voicelike(speech: Array, band: Band, baseline: Array) -> bool:
    """Speech fits the prior, whose frame scores are `baseline`, and its timbre and level change with every phone.

    Noise keeps its timbre, tones fit badly, and most music falls short on the three together.
    """
    likelihood = float(baseline.mean()) / band.n_features
    sums = np.cumsum(envelope(speech), axis=0, dtype=np.float64)
    smoothed = (sums[_SMOOTHED_FRAMES:] - sums[:-_SMOOTHED_FRAMES]) / _SMOOTHED_FRAMES
    lag = min(_PHONE_FRAMES, len(smoothed) // 2)
    movement = float(np.linalg.norm(smoothed[lag:] - smoothed[:-lag], axis=1).mean())
    liveliness = movement + 2 * float(np.abs(level_slopes(speech)).mean()) + 3 * likelihood
    return movement > _LEAST_MOVEMENT and likelihood > _LEAST_LIKELIHOOD and liveliness > _LEAST_LIVELINESS
