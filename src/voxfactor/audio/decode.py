"""Any audio as blocks of mono float32 samples at a chosen rate, on the clock that a player shows."""

import logging
import os
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any, TypeAlias

import av
import numpy as np
from av.container import InputContainer

from voxfactor.arrays import Array
from voxfactor.audio.clock import gap, is_gap, on_the_clock, while_counted_rightly
from voxfactor.audio.containers import PERHAPS_RAW, File, Source, source_of
from voxfactor.audio.mixing import mixed
from voxfactor.audio.resample import MOST_CHANNELS, check_channels, converted, interleaved
from voxfactor.audio.tracks import check_simultaneous, heard_tracks
from voxfactor.errors import AudioError, system_cause

Audio: TypeAlias = File | Array

LONGEST_HOURS = 100
LATEST_SECONDS = 1e10

_BLOCK_SAMPLES = 2**17
_FEWEST_BYTES_A_SECOND = 10  # a header that claims more time than this allows is wrong, even of silence
_UNTIMED = frozenset({"wav", "mp3", "aac", "loas", "ac3", "eac3", "amr"})
_GUESSED_LENGTHS = _UNTIMED | {"mpeg", "mpegts"}
_SHARED_LENGTHS = frozenset({"matroska,webm", "flv", "asf", "avi"})  # a track's may be the picture's
_ADVICE = dict.fromkeys(PERHAPS_RAW, "; headerless samples need their rate")
_ADVICE |= dict.fromkeys((".mp4", ".m4a", ".mov"), "; if it was cut short, it has lost the index that it needs")


def is_audio(item: object) -> bool:
    """Whether it is one piece of audio, and not a collection of them."""
    return isinstance(item, str | os.PathLike | bytes | bytearray | memoryview | np.ndarray) or hasattr(item, "read")


def describe(audio: Audio) -> str:
    """What to call the audio in a message."""
    if isinstance(audio, str | os.PathLike):
        return os.fspath(audio)
    if isinstance(audio, np.ndarray):
        return "<samples>"
    name = getattr(audio, "name", None)
    return name if isinstance(name, str) else "<bytes>"


def read_blocks(
    audio: Audio, target_rate: int, sample_rate: int | None = None, channel: int | None = None, track: int | None = None
) -> Generator[Array]:
    """Decode a path, bytes or a binary file, or take an array or headerless audio at `sample_rate`.

    `channel` and `track`, counted from 1, each pick one. Where the file has no packets, the block is a `gap`.
    """
    if not is_audio(audio):
        raise TypeError(f"audio is a path, bytes, a binary file or a NumPy array, not {type(audio).__name__}")
    if isinstance(audio, memoryview) and audio.itemsize > 1:  # a view of numbers, which knows their type
        audio = np.asarray(audio)
    try:
        if not isinstance(audio, np.ndarray):
            yield from _file_blocks(audio, target_rate, sample_rate, channel, track)
        elif sample_rate is None:
            raise AudioError("an array of samples needs its sample_rate")
        else:
            yield from converted(sample_blocks(_channels_last(audio)), sample_rate, target_rate, channel)
    except AudioError as error:
        error.subject = describe(audio)
        raise


def _channels_last(samples: Array) -> Array:
    if samples.ndim == 2 and 0 < len(samples) < samples.shape[1] and len(samples) <= MOST_CHANNELS:
        return samples.T
    return samples[:, None] if samples.ndim == 1 else samples


def sample_blocks(samples: Array) -> Iterator[Array]:
    """An array of (n_samples, n_channels) as blocks of float32."""
    if samples.ndim != 2 or samples.dtype.kind not in "iuf":
        raise AudioError(f"samples must be real numbers on 1 or 2 axes, not {samples.dtype} {samples.shape}")
    for start in range(0, len(samples) if samples.size else 0, _BLOCK_SAMPLES):
        with np.errstate(over="ignore"):
            block = samples[start : start + _BLOCK_SAMPLES].astype(np.float32, copy=False)
        if samples.dtype.kind == "u":
            block = block / 2 ** (8 * samples.itemsize - 1) - 1
        elif samples.dtype.kind == "i":
            # Wider integers often hold 16-bit values. Those that do not come out loud, and gain changes nothing.
            block = block / 2 ** (min(8 * samples.itemsize, 16) - 1)
        yield block


def _file_blocks(
    audio: File, target_rate: int, sample_rate: int | None, channel: int | None, track: int | None
) -> Iterator[Array]:
    name, n_samples = describe(audio), 0
    damage: list[Exception] = []
    try:
        with source_of(audio, name, sample_rate) as source, ExitStack() as stack:
            first = stack.enter_context(source.open())
            numbers, tracks = heard_tracks(first.streams.audio, track, name), []
            if numbers[1:] and first.format.name == "mpegts":
                check_simultaneous(first, numbers)
            for number in numbers:
                # A file may store its tracks one after the other, so each gets a reader of its own.
                format_name = first.format.name.partition(",")[0]
                container = stack.enter_context(source.open_again(format_name)) if numbers[1:] else first
                tracks.append(_track_blocks(source, container, number, target_rate, channel, damage))
            for block in mixed(tracks) if numbers[1:] else tracks[0]:
                n_samples += 0 if is_gap(block) else len(block)
                _check_length(n_samples / target_rate)
                yield block
            if n_samples and (damage or source.cut_short):
                logging.getLogger(__name__).warning(
                    "%s: part of the file is damaged or missing, and was left out", name
                )
    except av.FFmpegError as error:
        advice = _ADVICE.get(Path(name).suffix.lower(), "")
        raise AudioError(f"not an audio file, or in a format that cannot be decoded{advice}") from error
    except OSError as error:
        raise AudioError(system_cause(error)) from error
    except UnicodeEncodeError as error:
        raise AudioError("this system's locale cannot spell the file's name; use a UTF-8 one") from error


def _track_blocks(
    source: Source,
    container: InputContainer,
    number: int,
    target_rate: int,
    channel: int | None,
    damage: list[Exception],
) -> Iterator[Array]:
    stream = container.streams.audio[number - 1]
    origin = None if container.start_time is None else container.start_time / av.time_base
    stated = _stated_seconds(container, stream)
    _check_length(min(stated, (source.size or 0) / _FEWEST_BYTES_A_SECOND))
    position, decoded = 0, decoded_frames(stream, damage)
    if container.format.name in _UNTIMED:
        decoded = while_counted_rightly(decoded)
    runs: Iterator[tuple[Any, Any]] = groupby(on_the_clock(decoded, origin), key=_setup)
    for setup, frames in runs:
        if not isinstance(setup, float):
            blocks = converted(gathered(frames), setup[0], target_rate, channel)
        elif setup < LATEST_SECONDS:
            blocks = iter([gap(max(round(setup * target_rate) - position, 0))])
        else:
            raise AudioError(f"its timestamps jump to {setup:.3g} s")
        for block in blocks:
            position += len(block)
            yield block
    if container.format.name not in _GUESSED_LENGTHS and position / target_rate < stated - max(origin or 0, 0) - 0.25:
        damage.append(EOFError())


def _stated_seconds(container: InputContainer, stream: av.AudioStream) -> float:
    if container.format.name in _SHARED_LENGTHS:
        return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
    return float(stream.duration * stream.time_base) if stream.duration and stream.time_base else 0


def _setup(item: av.AudioFrame | float) -> tuple[int, str, av.AudioLayout] | float:
    """What must stay the same within one conversion. Joined files can change it midway. A gap's end stands alone."""
    return item if isinstance(item, float) else (item.sample_rate, item.format.name, item.layout)


def _check_length(seconds: float) -> None:
    if seconds > LONGEST_HOURS * 3600:
        raise AudioError(f"it lasts more than the limit of {LONGEST_HOURS} hours; split it")


def decoded_frames(stream: av.AudioStream, damage: list[Exception]) -> Iterator[av.AudioFrame]:
    """Every frame that can be decoded. An error is left in `damage`, and raised only where nothing decodes."""
    if stream.codec_context is None:
        raise AudioError("its audio is in a codec that cannot be decoded; convert it with the program that made it")
    check_channels(stream.codec_context.layout.nb_channels)
    decoded, failure = False, None
    container: Any = stream.container
    try:
        for packet in container.demux(stream):
            try:
                for frame in packet.decode():
                    decoded = True
                    yield frame
            except av.FFmpegError as error:
                failure = error
    except av.FFmpegError as error:
        failure = error
    if failure and not decoded:
        raise AudioError(f"its {stream.codec_context.name} audio is damaged, or cannot be decoded") from failure
    damage += [failure] if failure else []


@lru_cache(256)
def _float_converter(*thread_and_setup: object) -> av.AudioResampler:
    """It holds no samples back, so it can serve file after file. Starting one costs as much as using it."""
    return av.AudioResampler("flt", threads=1)


def gathered(frames: Iterable[av.AudioFrame], fewest: int = _BLOCK_SAMPLES) -> Iterator[Array]:
    """Codec frames of a few milliseconds, joined into (n_samples, n_channels) blocks."""
    queue = av.AudioFifo()

    def drain() -> Iterator[Array]:
        if block := queue.read():
            converter = _float_converter(threading.get_ident(), block.sample_rate, block.format.name, block.layout.name)
            yield interleaved(converter.resample(block), block.layout.nb_channels)

    for frame in frames:
        frame.pts = None  # the queue refuses the jitter that real timestamps have
        queue.write(frame)
        if queue.samples >= fewest:
            yield from drain()
    yield from drain()
