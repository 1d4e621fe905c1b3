"""Whether a sound is a voice at all. Music and noise can be so unlike speech that the speakers' scores are chance."""

import numpy as np

from voxfactor.arrays import Array
from voxfactor.backends.mfa import MfaBackend
from voxfactor.backends.plda import scored_frames
from voxfactor.features.bands import N_FEATURES, Band, band_of
from voxfactor.recognition.background import Background

_ENVELOPE_CEPSTRA = 6
_SMOOTHED_FRAMES = 5
_PHONE_FRAMES = 8
# Each bound lets through more than 99% of speech, also at 10 dB above noise.
_LEAST_MOVEMENT = 2.2
_LEAST_LIKELIHOOD = -2.35
_LEAST_LIVELINESS = 0.0


def is_voicelike(speech: Array, band: Band, ubm_likelihood: float) -> bool:
    """Speech has a high mean log likelihood under the UBM, and its timbre and level change with every phone.

    Noise keeps its timbre, tones fit badly, and most music falls short on the three together.
    """
    likelihood = ubm_likelihood / N_FEATURES[band]
    sums = np.cumsum(speech[Band.TELEPHONE][:, :_ENVELOPE_CEPSTRA], axis=0, dtype=np.float64)
    smoothed = (sums[_SMOOTHED_FRAMES:] - sums[:-_SMOOTHED_FRAMES]) / _SMOOTHED_FRAMES
    lag = min(_PHONE_FRAMES, len(smoothed) // 2)
    movement = float(np.linalg.norm(smoothed[lag:] - smoothed[:-lag], axis=1).mean())
    liveliness = movement + 2 * float(np.abs(speech["level_delta"]).mean()) + 3 * likelihood
    return movement > _LEAST_MOVEMENT and likelihood > _LEAST_LIKELIHOOD and liveliness > _LEAST_LIVELINESS


def sounds_like_a_voice(background: Background, speech: Array) -> bool:
    """The same, for speech that has not been scored."""
    band = band_of(speech)
    _, ubm_scores = MfaBackend("mfa", band, background.models[band]).frame_ratios(scored_frames(speech, band), [])
    return is_voicelike(speech, band, float(ubm_scores.mean()))
