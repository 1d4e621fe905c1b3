"""Clips, which are time ranges of audio, and reading many of them with one pass over each file."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from voxfactor.arrays import Array
from voxfactor.audio.decode import Audio, describe, read_blocks
from voxfactor.errors import AudioError, VoxfactorError
from voxfactor.parallel import active_cluster, ordered_map

Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)

# Times in lists are rounded, and codecs pad or trim a file's end.
_END_TOLERANCE_SECONDS = 0.1


@dataclass(frozen=True, eq=False)
class Clip:
    """Audio, or the part of it from `start` to `end` seconds, perhaps with its speaker's name.

    `sample_rate` is for arrays. `channel`, counted from 1, picks one in place of their average.
    `origin` says where the clip was named, such as a list's row.
    `problem` marks an entry that was found unusable while its source was read.
    """

    audio: Audio
    speaker: str | None = None
    start: float | None = None
    end: float | None = None
    sample_rate: int | None = None
    channel: int | None = None
    origin: str | None = None
    problem: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.start, str) or isinstance(self.end, str):
            raise TypeError("a clip's start and end are numbers of seconds")

    @property
    def path(self) -> str:
        return describe(self.audio)

    @property
    def label(self) -> str:
        """The path with the time range, if there is one."""
        return self.path + time_range(self.start, self.end)

    @property
    def subject(self) -> str:
        """What an error calls the clip."""
        return f"{self.origin}: {self.label}".removesuffix(": ") if self.origin else self.label


def time_range(start: float | None, end: float | None) -> str:
    if start is None and end is None:
        return ""
    return f" [{start or 0:g}-{'' if end is None else f'{end:g}'} s]"


class Listener(Protocol[Result_co]):
    """Takes one clip's samples as they are decoded."""

    def push(self, samples: Array) -> None: ...

    def finish(self) -> Result_co: ...


def read_clips(
    clips: Sequence[Clip], sample_rate: int, new_listener: Callable[[Clip], Listener[Result]]
) -> Iterator[Result | VoxfactorError]:
    """Yield each clip's result or error, in order. A file is decoded once, however many clips name it."""
    results: dict[int, Result | VoxfactorError] = {}
    following = 0

    folder = Path.cwd() if active_cluster() else Path()  # a cluster's workers start elsewhere

    def read(group: dict[int, Clip]) -> dict[int, Result | VoxfactorError]:
        return _Pass(group, sample_rate, new_listener, folder).run()

    groups = _group_by_audio(clips)
    has_open_file = any(hasattr(clip.audio, "read") for clip in clips)
    for finished in ordered_map(read, groups, portable=0 if has_open_file else min(1 + len(groups) // 200, 16)):
        results |= finished
        while following in results:
            yield results.pop(following)
            following += 1


def clip_blocks(clip: Clip, sample_rate: int) -> Iterator[Array]:
    """One clip's samples as they are decoded, for a caller that sets the pace."""
    blocks: deque[Array] = deque()
    reading = _Pass({0: clip}, sample_rate, lambda _: _Queue(blocks), Path())
    for _ in reading.steps():
        while blocks:
            yield blocks.popleft()
    if isinstance(result := reading.results[0], VoxfactorError):
        raise result


class _Queue:
    def __init__(self, blocks: deque[Array]) -> None:
        self._blocks = blocks

    def push(self, samples: Array) -> None:
        self._blocks.append(samples)

    def finish(self) -> None:
        pass


def _audio_key(clip: Clip) -> object:
    """Equal for clips of the same audio."""
    if isinstance(clip.audio, str | os.PathLike):
        return os.path.normpath(clip.audio), clip.channel
    return id(clip.audio), clip.sample_rate, clip.channel


def _group_by_audio(clips: Iterable[Clip]) -> list[dict[int, Clip]]:
    groups: dict[object, dict[int, Clip]] = {}
    for index, clip in enumerate(clips):
        groups.setdefault(_audio_key(clip), {})[index] = clip
    return list(groups.values())


def _problem(clip: Clip) -> str | None:
    start, end = clip.start or 0, math.inf if clip.end is None else clip.end
    if not clip.problem and not (0 <= start < end and start < 1e9 and (clip.end or 0) < 1e9):
        return "the start must be 0 or later, and before the end"
    return clip.problem


class _Pass(Generic[Result]):
    """One pass over one file. Only the clips under the current block are open, so memory stays flat."""

    def __init__(
        self, clips: dict[int, Clip], sample_rate: int, new_listener: Callable[[Clip], Listener[Result]], folder: Path
    ) -> None:
        self._folder = folder
        self._clips, self._rate, self._new_listener = clips, sample_rate, new_listener
        self.results: dict[int, Result | VoxfactorError] = {}
        self._open: dict[int, Listener[Result]] = {}
        self._position = 0
        for index, clip in clips.items():
            if problem := _problem(clip):
                self._fail(index, AudioError(problem))
        self._waiting = sorted(clips.keys() - self.results.keys(), key=self._first_sample, reverse=True)

    def run(self) -> dict[int, Result | VoxfactorError]:
        deque(self.steps(), 0)
        return self.results

    def steps(self) -> Iterator[None]:
        """Pauses after each block."""
        if self._waiting:
            first = self._clips[self._waiting[0]]
            audio = self._folder / first.audio if isinstance(first.audio, str | os.PathLike) else first.audio
            try:
                with closing(read_blocks(audio, self._rate, first.sample_rate, first.channel)) as blocks:
                    for block in blocks:
                        self._push(block)
                        yield
                        if not self._waiting and not self._open:
                            break
            except AudioError as error:
                for index in [*self._waiting, *self._open]:
                    self._fail(index, error)
            else:
                self._end()

    def _first_sample(self, index: int) -> int:
        return round((self._clips[index].start or 0) * self._rate)

    def _fail(self, index: int, error: VoxfactorError) -> None:
        self._open.pop(index, None)
        self.results[index] = type(error)(error.cause, self._clips[index].subject)

    def _feed(self, index: int, samples: Array | None, *, last: bool) -> None:
        try:
            if samples is not None:
                self._open[index].push(samples)
            if last:
                self.results[index] = self._open.pop(index).finish()
        except AudioError as error:
            self._fail(index, error)

    def _push(self, block: Array) -> None:
        start, self._position = self._position, self._position + len(block)
        while self._waiting and self._first_sample(self._waiting[-1]) < self._position:
            index = self._waiting.pop()
            self._open[index] = self._new_listener(self._clips[index])
        for index in list(self._open):
            end = self._clips[index].end
            stop = self._position + 1 if end is None else round(end * self._rate)
            part = block[max(self._first_sample(index) - start, 0) : stop - start]
            self._feed(index, part, last=stop <= self._position)

    def _end(self) -> None:
        seconds = self._position / self._rate
        outside = AudioError(f"the time range reaches outside the audio, which lasts {seconds:.2f} s")
        for index in self._waiting:
            self._fail(index, outside if self._position else AudioError("the audio has no samples"))
        for index in list(self._open):
            if (self._clips[index].end or 0) > seconds + _END_TOLERANCE_SECONDS:
                self._fail(index, outside)
            else:
                self._feed(index, None, last=True)
