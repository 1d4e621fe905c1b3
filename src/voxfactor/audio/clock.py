"""Placing decoded frames at the times that a player shows."""

import math
from collections import deque
from collections.abc import Iterable, Iterator

import av
import numpy as np

from voxfactor.arrays import Array

# Containers round their timestamps, and recorders jitter.
_TOLERANCE_SECONDS = 0.05
# A jump that is over within this much sound was a damaged timestamp, or a late packet.
_LOOKAHEAD_SECONDS = 6.0
# A clock that falls further back than this has started again, as in files that were joined.
_RESTART_SECONDS = 1.0
_FRAMES_BETWEEN_DROPS = 50


def gap(n_samples: int) -> Array:
    """Silence where a file has no packets. It takes no memory, so check with `is_gap` before you copy a block."""
    return np.broadcast_to(np.float32(0), (n_samples,))


def is_gap(block: Array) -> bool:
    return bool(block.strides == (0,) and len(block) and not block[0])


def on_the_clock(frames: Iterable[av.AudioFrame], origin: float | None) -> Iterator[av.AudioFrame | float]:
    """The frames, and before any that follows a gap, its time in seconds after `origin`, or after the first frame."""
    leads = _leads(frames)
    ahead: deque[tuple[av.AudioFrame, float, float]] = deque()
    added, since_drop = 0.0, 0  # the seconds of silence put in, less those of sound left out
    while current := ahead.popleft() if ahead else next(leads, None):
        frame, played, lead = current
        origin = lead if origin is None else origin
        if abs(lead - origin - added) > _TOLERANCE_SECONDS:
            while (not ahead or ahead[-1][1] < played + _LOOKAHEAD_SECONDS) and (following := next(leads, None)):
                ahead.append(following)
            late = min((each - origin - added for _, _, each in (current, *ahead)), key=abs)
            if late > _TOLERANCE_SECONDS:
                added += late
                yield played + added
            elif late < -_RESTART_SECONDS:
                origin += late
            elif late < -_TOLERANCE_SECONDS and since_drop >= _FRAMES_BETWEEN_DROPS:
                # The sound card ran faster than the recorder's clock.
                added, since_drop = added - frame.samples / frame.sample_rate, 0
                continue
        since_drop += 1
        yield frame


def while_counted_rightly(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Where a format has no timestamps, FFmpeg counts samples, and goes on at the first rate when that changes."""
    rates = set()
    for frame in frames:
        rates.add(frame.sample_rate)
        if len(rates) > 1:
            frame.pts = None
        yield frame


def _leads(frames: Iterable[av.AudioFrame]) -> Iterator[tuple[av.AudioFrame, float, float]]:
    """Each frame, the seconds of sound before it, and how far its timestamp is ahead of those."""
    played = 0.0
    for frame in frames:
        time = frame.time
        yield frame, played, math.nan if time is None else time - played
        played += frame.samples / frame.sample_rate
