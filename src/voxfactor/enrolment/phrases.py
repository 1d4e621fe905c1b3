"""Whether clips have the same words, by dynamic time warping (DTW)."""

from collections.abc import Sequence

import numpy as np

from voxfactor.arrays import Array, unit_length
from voxfactor.features.bands import Band

_STEP_FRAMES = 3
_N_CEPSTRA = 12
_RANGE_DB = 25
_MOST_STRETCH, _MOST_SLACK_STEPS = 1.25, 8
_LONGEST_FRAMES = 800
_FEWEST_CLIPS, _MOST_CLIPS = 2, 6
# Two short clips can be alike by chance, so the bar is higher for few.
_SAME_ABOVE, _DOUBT = 0.47, 0.15


def _outline(speech: Array) -> Array:
    """The course of the spectrum's envelope through the loud frames, as unit vectors 30 ms apart."""
    speech = speech[speech["level_db"] > speech["level_db"].max() - _RANGE_DB]
    cepstra, slopes = (speech[name][:, :_N_CEPSTRA] for name in (Band.TELEPHONE, f"{Band.TELEPHONE}_deltas"))
    features = np.column_stack([cepstra - cepstra.mean(0), _STEP_FRAMES * slopes, speech["level_delta"]])
    return unit_length(np.add.reduceat(features, np.arange(0, len(features), _STEP_FRAMES)))


def likeness(one: Array, other: Array) -> float:
    """The mean cosine along the best path, on which the shorter speech moves on by at most two steps at a time."""
    shorter, longer = sorted(map(_outline, (one, other)), key=len)
    if len(longer) > _MOST_STRETCH * len(shorter) + _MOST_SLACK_STEPS:
        return 0.0
    totals = np.where(np.arange(len(shorter)) <= len(shorter) // 8, 0, -np.inf)
    for cosines in longer @ shorter.T:
        totals[2:] = np.maximum(np.maximum(totals[2:], totals[1:-1]), totals[:-2])
        totals += cosines
    return float(totals[-1 - len(shorter) // 8 :].max() / len(longer))


def are_one_phrase(clips: Sequence[Array]) -> bool:
    if len(clips) < _FEWEST_CLIPS or max(map(len, clips)) > _LONGEST_FRAMES:
        return False
    first, *others = clips[:: -(-len(clips) // _MOST_CLIPS)]
    return bool(np.median([likeness(first, other) for other in others]) > _SAME_ABOVE + _DOUBT / len(others))
