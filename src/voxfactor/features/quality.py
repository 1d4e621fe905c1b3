"""How much speech there is and how well it is heard, from the detector's outputs."""

import numpy as np

from voxfactor.arrays import Array
from voxfactor.features.bands import Band

# The wide band counts for nothing up to the first bandwidth, and for everything from the second. A network can leave
# out the filterbanks that are missing, but each cepstrum depends on all of them.
_WIDE_HERTZ = {"cepstra": (5800, 7000), "fbank": (4500, 7000)}
_VOICE_ABOVE = 0.6


def top_hertz(speech: Array) -> float:
    """The frequency up to which the spectrum can be trusted."""
    return float(np.sort(speech["top_hertz"])[len(speech) // 2])


def quality_of(speech: Array) -> Array:
    """The number of frames, the bandwidth in Hz, and the damage in nats."""
    return np.array([len(speech), top_hertz(speech), speech["damage"].mean()], np.float32)


def wide_share(hertz: Array | float, features: str = "cepstra") -> Array:
    """How far the wide band counts at these bandwidths, from 0 to 1. The rest is the telephone band's."""
    return np.asarray(np.interp(hertz, _WIDE_HERTZ[features], (0, 1)))


def main_band(speech: Array) -> Band:
    """For work that is done in one band only."""
    return Band.WIDE if wide_share(top_hertz(speech)) > 0.5 else Band.TELEPHONE


def is_voice(speech: Array) -> bool:
    """A clip in which the detector finds no speech is still scored, on whatever sounds it has."""
    return bool(speech["chance"].mean() > _VOICE_ABOVE)
