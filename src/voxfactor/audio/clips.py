"""Clips, which are time ranges of audio, and reading many of them with one pass over each file."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias, TypeVar

from voxfactor.arrays import Array
from voxfactor.audio.decode import Audio, describe, read_blocks
from voxfactor.errors import AudioError
from voxfactor.parallel import LONG_JOB_TASKS, active_cluster, batched, ordered_map, worker_count

Result = TypeVar("Result")
# A clip's index, with its next samples, or at last with None or with the error that ends it.
Piece: TypeAlias = tuple[int, Array | AudioError | None]

# Recognition decodes all audio to this rate, and enrolment audio is kept at it.
SAMPLE_RATE = 16_000
BATCH_CLIPS = 16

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

    def blamed(self, error: AudioError) -> AudioError:
        """The same error, naming this clip."""
        return type(error)(error.cause, self.subject)


def time_range(start: float | None, end: float | None) -> str:
    if start is None and end is None:
        return ""
    return f" [{start or 0:g}-{'' if end is None else f'{end:g}'} s]"


@dataclass(frozen=True)
class Batch:
    """The clips of a few files, each by its index in the whole job. Relative paths start in `folder`."""

    files: Sequence[Mapping[int, Clip]]
    folder: Path = Path()

    @property
    def clips(self) -> dict[int, Clip]:
        return {index: clip for file in self.files for index, clip in file.items()}

    def pieces(self, most_hours: float = math.inf) -> Iterator[Piece]:
        """The clips' samples as they are decoded. Only those under one block are open, so memory stays flat."""
        for file in self.files:
            yield from _file_pieces(file, self.folder, most_hours)

    def samples(self, most_hours: float = math.inf) -> Iterator[tuple[int, list[Array] | AudioError]]:
        """Each whole clip's blocks of samples, or its error."""
        blocks: dict[int, list[Array]] = {}
        for index, piece in self.pieces(most_hours):
            if piece is None or isinstance(piece, AudioError):
                whole = blocks.pop(index, [])
                yield index, piece or whole
            elif len(piece):
                blocks.setdefault(index, []).append(piece)


def map_batches(
    work: Callable[[Batch], Iterable[tuple[int, Result]]],
    clips: Sequence[Clip],
    most: int = BATCH_CLIPS,
    *,
    processes: bool = True,
) -> Iterator[Result]:
    """Share the clips among the workers, in batches of about `most`, and yield what `work` makes of each, in order.

    All the clips of one file go in one batch, so that it is decoded once. A long job may use local `processes`.
    """
    files: dict[object, dict[int, Clip]] = {}
    for index, clip in enumerate(clips):
        named = isinstance(clip.audio, str | os.PathLike)
        audio = os.path.normpath(clip.path) if named else (id(clip.audio), clip.sample_rate)
        files.setdefault((audio, clip.channel), {})[index] = clip
    n_files = min(most * len(files) // max(len(clips), 1), len(files) // (4 * worker_count())) or 1
    folder = Path.cwd() if active_cluster() else Path()  # a cluster's workers start elsewhere
    batches = (Batch(some, folder) for some in batched(files.values(), n_files))
    # Another process has neither our open files nor our /dev/stdin.
    portable = not any(
        hasattr(clip.audio, "read") or clip.path.startswith(("/dev/fd", "/dev/std", "/proc/")) for clip in clips
    )
    long = processes and len(clips) >= LONG_JOB_TASKS * most
    results: dict[int, Result] = {}
    following = 0
    for finished in ordered_map(lambda batch: dict(work(batch)), batches, portable=portable, long=long):
        results |= finished
        while following in results:
            yield results.pop(following)
            following += 1


def clip_blocks(clip: Clip) -> Iterator[Array]:
    """One clip's samples as they are decoded. Raises its error."""
    for _, piece in Batch([{0: clip}]).pieces():
        if isinstance(piece, AudioError):
            raise piece
        if piece is not None:
            yield piece


def _problem(clip: Clip) -> str | None:
    start, end = clip.start or 0, math.inf if clip.end is None else clip.end
    if not clip.problem and not (0 <= start < end and start < 1e9 and (clip.end or 0) < 1e9):
        return "the start must be 0 or later, and before the end"
    return clip.problem


def _file_pieces(clips: Mapping[int, Clip], folder: Path, most_hours: float) -> Iterator[Piece]:
    starts = {}
    for index, clip in clips.items():
        if problem := _problem(clip):
            yield index, AudioError(problem, clip.subject)
        else:
            starts[index] = round((clip.start or 0) * SAMPLE_RATE)
    if not starts:
        return
    waiting = sorted(starts, key=starts.__getitem__, reverse=True)
    clip, begun, position = clips[waiting[0]], [], 0
    audio = folder / clip.audio if isinstance(clip.audio, str | os.PathLike) else clip.audio
    try:
        with closing(read_blocks(audio, SAMPLE_RATE, clip.sample_rate, clip.channel)) as blocks:
            for block in blocks:
                offset, position = position, position + len(block)
                while waiting and starts[waiting[-1]] < position:
                    begun.append(waiting.pop())
                for index in begun.copy():
                    end = clips[index].end
                    stop = position + 1 if end is None else round(end * SAMPLE_RATE)
                    yield index, block[max(starts[index] - offset, 0) : stop - offset]
                    too_long = min(stop, position) - starts[index] > most_hours * 3600 * SAMPLE_RATE
                    if too_long or stop <= position:
                        begun.remove(index)
                        cause = f"an enrolment clip lasts at most {most_hours} hours; give a part of it"
                        yield index, AudioError(cause, clips[index].subject) if too_long else None
                if not waiting and not begun:
                    return
    except AudioError as error:
        yield from [(index, clips[index].blamed(error)) for index in waiting + begun]
        return
    seconds = position / SAMPLE_RATE
    outside = f"the time range reaches outside the audio, which lasts {seconds:.2f} s"
    for index in waiting + begun:
        inside = starts[index] < position and (clips[index].end or 0) <= seconds + _END_TOLERANCE_SECONDS
        refusal = AudioError(outside if position else "the audio has no samples", clips[index].subject)
        yield index, None if inside else refusal
