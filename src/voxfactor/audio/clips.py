"""Clips, which are time ranges of audio, and reading many of them with one pass over each file."""

import math
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias, TypeVar

from voxfactor.arrays import Array
from voxfactor.audio.clock import is_gap
from voxfactor.audio.decode import LATEST_SECONDS, Audio, describe, read_blocks
from voxfactor.errors import AudioError, NoSpeechError
from voxfactor.parallel import LONG_JOB_TASKS, active_cluster, batched, ordered_map, worker_count

Result = TypeVar("Result")
# A clip's index, with its next samples, or at last with None or with the error that ends it.
Piece: TypeAlias = tuple[int, Array | AudioError | None]

# Recognition decodes all audio to this rate, and enrolment audio is kept at it.
SAMPLE_RATE = 16_000
BATCH_CLIPS = 16
NO_SAMPLES = "the audio has no samples"

# Times in lists are rounded, and codecs pad or trim a file's end.
_END_TOLERANCE_SECONDS = 0.1
# Clips that overlap share the decoded blocks, until they end or have this many samples. Only a few longer ones are
# handed on at once, since each then needs memory of its own, and the rest wait for another pass over the file.
_HELD_SAMPLES = 120 * SAMPLE_RATE
_MOST_LONG_CLIPS = 16


@dataclass(frozen=True, eq=False)
class Clip:
    """Audio, or the part of it from `start` to `end` seconds, perhaps with its speaker's name.

    `sample_rate` is for arrays and headerless audio. `channel` and `track`, counted from 1, each pick one.
    `origin` says where the clip was named, such as a list's row, and `columns` has that row's other cells.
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
    track: int | None = None
    columns: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.start, str) or isinstance(self.end, str):
            raise TypeError("a clip's start and end are numbers of seconds")
        if isinstance(self.channel, str) or isinstance(self.track, str):
            raise TypeError("a clip's channel and track are numbers, counted from 1")

    @property
    def path(self) -> str:
        return describe(self.audio)

    @property
    def side(self) -> dict[str, int]:
        """The `track` and `channel`, where they were chosen."""
        return {name: number for name, number in (("track", self.track), ("channel", self.channel)) if number}

    @property
    def label(self) -> str:
        """The path, with any track, channel and time range."""
        side = "".join(f" [{name} {number}]" for name, number in self.side.items())
        return self.path + side + time_range(self.start, self.end)

    @property
    def subject(self) -> str:
        """What an error calls the clip."""
        return f"{self.origin}: {self.label}".removesuffix(": ") if self.origin else self.label

    def blamed(self, error: AudioError) -> AudioError:
        """The same error, naming this clip."""
        return type(error)(error.cause, self.subject)


def clip_of(audio: Audio | Clip, sample_rate: int | None) -> Clip:
    if not isinstance(audio, Clip):
        return Clip(audio, sample_rate=sample_rate)
    return audio if audio.sample_rate or sample_rate is None else replace(audio, sample_rate=sample_rate)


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
        """The clips' sound as it is decoded, without any gaps. Few clips are open at once, so memory stays flat."""
        for file in self.files:
            sides: dict[object, dict[int, Clip]] = {}
            for index, clip in file.items():
                sides.setdefault((clip.sample_rate, clip.channel, clip.track), {})[index] = clip
            for clips in sides.values():
                while clips:
                    clips = yield from _file_pieces(clips, self.folder, most_hours)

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
        files.setdefault(os.path.normpath(clip.path) if named else id(clip.audio), {})[index] = clip
    n_files = min(most * len(files) // max(len(clips), 1), len(files) // (4 * worker_count())) or 1
    folder = Path.cwd() if active_cluster() else Path()  # a cluster's workers start elsewhere
    batches = (Batch(some, folder) for some in batched(files.values(), n_files))
    # Another process has neither our open files nor our /dev/stdin.
    portable = not any(
        hasattr(clip.audio, "read")
        or isinstance(clip.audio, memoryview)
        or clip.path.startswith(("/dev/fd", "/dev/std", "/proc/"))
        for clip in clips
    )
    long = processes and len(clips) >= LONG_JOB_TASKS * most
    results: dict[int, Result] = {}
    following = 0
    for finished in ordered_map(lambda batch: dict(work(batch)), batches, portable=portable, long=long):
        results |= finished
        while following in results:
            yield results.pop(following)
            following += 1


def clip_blocks(clip: Clip, rate: int = SAMPLE_RATE, *, gaps: bool = False) -> Iterator[Array]:
    """One clip's samples as they are decoded, and with `gaps` those too, which keeps its times. Raises its error."""
    for _, piece in _file_pieces({0: clip}, Path(), math.inf, rate, gaps):
        if isinstance(piece, AudioError):
            raise piece
        if piece is not None:
            yield piece


def _problem(clip: Clip) -> str | None:
    start, end = clip.start or 0, math.inf if clip.end is None else clip.end
    if not clip.problem and not (0 <= start < end and max(start, clip.end or 0) < LATEST_SECONDS):
        return "the start must be 0 or later, and before the end"
    return clip.problem


@dataclass
class _Reading:
    """A clip that the decoder has reached. `held` has the samples that have not been handed on."""

    held: list[Array] = field(default_factory=list)
    n_samples: int = 0
    is_long: bool = False


def _file_pieces(
    clips: Mapping[int, Clip], folder: Path, most_hours: float, rate: int = SAMPLE_RATE, gaps: bool = False
) -> Generator[Piece, None, dict[int, Clip]]:
    """One pass over the audio that these clips share. Returns the clips that need another."""
    starts = {}
    for index, clip in clips.items():
        if problem := _problem(clip):
            yield index, AudioError(problem, clip.subject)
        else:
            starts[index] = round((clip.start or 0) * rate)
    if not starts:
        return {}
    waiting = sorted(starts, key=starts.__getitem__, reverse=True)
    clip, position = clips[waiting[0]], 0
    audio = folder / clip.audio if isinstance(clip.audio, str | os.PathLike) else clip.audio
    begun: dict[int, _Reading] = {}
    put_off: dict[int, Clip] = {}

    def ending(index: int) -> Iterator[Piece]:
        reading = begun.pop(index)
        yield from ((index, piece) for piece in reading.held)
        silent = not reading.n_samples and not gaps
        yield index, NoSpeechError("the file has no sound in this time range", clips[index].subject) if silent else None

    try:
        with closing(read_blocks(audio, rate, clip.sample_rate, clip.channel, clip.track)) as blocks:
            for block in blocks:
                offset, position = position, position + len(block)
                while waiting and starts[waiting[-1]] < position:
                    begun[waiting.pop()] = _Reading(is_long=len(clips) == 1)
                for index, reading in list(begun.items()):
                    end = clips[index].end
                    stop = position + 1 if end is None else round(end * rate)
                    if gaps or not is_gap(block):
                        reading.held.append(block[max(starts[index] - offset, 0) : stop - offset])
                        reading.n_samples += len(reading.held[-1])
                    if reading.n_samples > most_hours * 3600 * rate:
                        del begun[index]
                        cause = f"an enrolment clip lasts at most {most_hours} hours; give a part of it"
                        yield index, AudioError(cause, clips[index].subject)
                    elif stop <= position:
                        yield from ending(index)
                    elif reading.is_long or reading.n_samples > _HELD_SAMPLES:
                        if reading.is_long or sum(each.is_long for each in begun.values()) < _MOST_LONG_CLIPS:
                            yield from ((index, piece) for piece in reading.held)
                            reading.held, reading.is_long = [], True
                        else:
                            del begun[index]
                            put_off[index] = clips[index]
                if not waiting and not begun:
                    return put_off
    except AudioError as error:
        yield from [(index, clips[index].blamed(error)) for index in [*waiting, *begun]]
        return put_off
    seconds = position / rate
    outside = f"the time range reaches outside the audio, which lasts {seconds:.2f} s"
    for index in [*waiting, *begun]:
        if index in begun and (clips[index].end or 0) <= seconds + _END_TOLERANCE_SECONDS:
            yield from ending(index)
        else:
            yield index, AudioError(outside if position else NO_SAMPLES, clips[index].subject)
    return put_off
