"""A clip's speech, found as its samples arrive."""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import Listener
from voxfactor.errors import NoSpeechError
from voxfactor.features.front_end import FrontEnd
from voxfactor.features.speech import FRAMES_PER_SECOND, SpeechGate

Heard = TypeVar("Heard")
Result = TypeVar("Result")

# All audio is decoded to this rate, and enrolment audio is kept at it.
SAMPLE_RATE = 16_000

# Audio that never reaches one step of 16 bits is a codec's rendering of silence.
QUIETEST_PEAK = 2.0**-15

_SHORTEST_CLIP_SECONDS = 0.2
_STRETCH_FRAMES = 2 * FRAMES_PER_SECOND
_FEWEST_SPEECH_FRAMES = FRAMES_PER_SECOND // 10


class SpeechFinder:
    """Passes the features of a clip's speech to `deliver`, one analysis window at a time."""

    def __init__(self, front_end: FrontEnd, deliver: Callable[[Array], object]) -> None:
        self._stream = front_end.stream(SAMPLE_RATE)
        self._gate = SpeechGate(front_end.n_features, front_end.speech_range_db)
        self._deliver = deliver
        self._n_samples = self._n_frames = 0
        self._audible = False

    def push(self, samples: Array) -> None:
        self._n_samples += len(samples)
        self._audible = self._audible or bool((abs(samples) >= QUIETEST_PEAK).any())
        self._found(self._gate.push(self._stream.push(samples)))

    def finish(self) -> int:
        """The number of speech frames. A clip with too few is refused."""
        self._found(self._gate.push(self._stream.flush()))
        self._found(self._gate.flush())
        seconds = self._n_samples / SAMPLE_RATE
        if seconds < _SHORTEST_CLIP_SECONDS:
            raise NoSpeechError(f"too short: {seconds:.3f} s of audio, and a clip needs {_SHORTEST_CLIP_SECONDS} s")
        if self._n_frames < _FEWEST_SPEECH_FRAMES or not self._audible:
            raise NoSpeechError(f"no speech found in {seconds:.1f} s of audio")
        return self._n_frames

    def _found(self, speech: Array) -> None:
        if len(speech):
            self._n_frames += len(speech)
            self._deliver(speech)


class Sample:
    """At most `most` frames, in stretches of 2 s that are evenly spread over all those added."""

    def __init__(self, most: int) -> None:
        self._most = most // _STRETCH_FRAMES
        self._stretches: list[Array] = []
        self._step = 1
        self.n_frames = 0

    def add(self, frames: Array) -> None:
        while len(frames):
            index, offset = divmod(self.n_frames, _STRETCH_FRAMES)
            part, frames = frames[: _STRETCH_FRAMES - offset], frames[_STRETCH_FRAMES - offset :]
            self.n_frames += len(part)
            if not offset and not index % self._step and len(self._stretches) >= self._most:
                self._stretches, self._step = self._stretches[::2], 2 * self._step
            if not index % self._step:
                self._stretches.append(np.concatenate([self._stretches.pop(), part]) if offset else part.copy())

    @property
    def frames(self) -> Array:
        return np.concatenate(self._stretches)


class SpeechSampler:
    """Listens to one clip, and keeps a `Sample` of its speech."""

    def __init__(self, front_end: FrontEnd, most: int) -> None:
        self._sample = Sample(most)
        self._finder = SpeechFinder(front_end, self._sample.add)

    def push(self, samples: Array) -> None:
        self._finder.push(samples)

    def finish(self) -> tuple[Array, int]:
        """The sample's features, and the number of frames that it stands for."""
        n_frames = self._finder.finish()
        return self._sample.frames, n_frames


class Concluding(Generic[Heard, Result]):
    """A listener whose result goes through `conclude` on the same worker, so that only the conclusion is kept."""

    def __init__(self, listener: Listener[Heard], conclude: Callable[[Heard], Result]) -> None:
        self._listener, self._conclude = listener, conclude

    def push(self, samples: Array) -> None:
        self._listener.push(samples)

    def finish(self) -> Result:
        return self._conclude(self._listener.finish())


class SpeechCollector:
    """Listens to one clip, and keeps the features of all its speech."""

    def __init__(self, front_end: FrontEnd) -> None:
        self._windows: list[Array] = []
        self._finder = SpeechFinder(front_end, self._windows.append)

    def push(self, samples: Array) -> None:
        self._finder.push(samples)

    def finish(self) -> Array:
        self._finder.finish()
        return np.concatenate(self._windows)
