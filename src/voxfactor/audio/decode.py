"""Any audio as blocks of mono float32 samples at a chosen rate."""

import io
import logging
import os
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import nullcontext
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import IO, Any, TypeAlias

import av
import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.resample import MOST_CHANNELS, Downmixer, Resampler, interleaved
from voxfactor.errors import AudioError, system_cause

Audio: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes] | Array

LONGEST_HOURS = 100

_BLOCK_SAMPLES = 2**17
_FEWEST_BYTES_A_SECOND = 10  # a header that claims more time than this allows is wrong, even of silence
# FFmpeg would otherwise try every other format on a WAV file's samples, which takes longer than naming the speaker.
_WAV_OPTIONS = {"max_probe_packets": "1", "probesize": "32", "max_size": "8192"}
_MOST_TRAILING_BYTES = 4096
_UNKNOWN_RIFF_SIZE = 0x7FFF_0000  # writers to a pipe put this or more
_GUESSED_LENGTHS = frozenset({"wav", "mp3", "aac", "ac3", "eac3", "amr", "mpeg", "mpegts"})
# With no protocol allowed, a playlist inside a file cannot open other files or the network.
OPEN_OPTIONS: dict[str, Any] = {"container_options": {"protocol_whitelist": "none"}}
if av.__version__.startswith("18."):  # the last for Python 3.11; it would otherwise fail on tags that are not UTF-8
    OPEN_OPTIONS["metadata_errors"] = "replace"


def describe(audio: Audio) -> str:
    """What to call the audio in a message."""
    if isinstance(audio, str | os.PathLike):
        return os.fspath(audio)
    if isinstance(audio, np.ndarray):
        return "<samples>"
    name = getattr(audio, "name", None)
    return name if isinstance(name, str) else "<bytes>"


def read_blocks(
    audio: Audio, target_rate: int, sample_rate: int | None = None, channel: int | None = None
) -> Generator[Array]:
    """Decode a path, bytes, a binary file, or an array at `sample_rate`: all channels, or one counted from 1."""
    try:
        if isinstance(audio, np.ndarray):
            if sample_rate is None:
                raise AudioError("an array of samples needs its sample_rate")
            yield from converted(sample_blocks(_channels_last(audio)), sample_rate, target_rate, channel)
        elif isinstance(audio, str | os.PathLike | bytes) or hasattr(audio, "read"):
            yield from _file_blocks(audio, target_rate, channel)
        else:
            raise TypeError(f"audio is a path, bytes, a binary file or a NumPy array, not {type(audio).__name__}")
    except AudioError as error:
        error.subject = describe(audio)
        raise


class Converter:
    """Blocks of (n_samples, n_channels) to mono at another rate: all channels, or one counted from 1."""

    def __init__(self, source_rate: int, target_rate: int, channel: int | None = None) -> None:
        self._resampler, self._channel = Resampler(source_rate, target_rate), channel
        self._downmixer = Downmixer()
        self.flush = self._resampler.flush

    def push(self, block: Array) -> Array:
        if self._channel is not None:
            if not 1 <= self._channel <= block.shape[1]:
                raise AudioError(f"it has no channel {self._channel}")
            block = block[:, self._channel - 1 : self._channel]
        return self._resampler.push(self._downmixer.push(block))


def converted(blocks: Iterable[Array], source_rate: int, target_rate: int, channel: int | None) -> Iterator[Array]:
    converter = Converter(source_rate, target_rate, channel)
    yield from map(converter.push, blocks)
    yield converter.flush()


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
        if samples.dtype.kind != "f":
            # Python's own integers arrive as int64, and are nearly always 16-bit values.
            bits = 16 if samples.itemsize == 8 else 8 * samples.itemsize
            block = block / 2 ** (bits - 1) - (samples.dtype.kind == "u")
        yield block


def _file_blocks(
    audio: str | os.PathLike[str] | bytes | IO[bytes], target_rate: int, channel: int | None
) -> Iterator[Array]:
    if isinstance(audio, io.TextIOBase):
        raise AudioError("the file is open as text; open it with 'rb'")
    name = describe(audio)
    source = io.BytesIO(audio) if isinstance(audio, bytes) else audio
    try:
        # FFmpeg gets an open file, so that no name is ever taken for a URL.
        with Path(source).open("rb") if isinstance(source, str | os.PathLike) else nullcontext(source) as file:
            size, riff_size = _sizes(file)
            if size == 0:
                raise AudioError("the file is empty")
            # A recorder that was stopped short leaves a WAV header that counts too little.
            stale = size is not None and riff_size is not None and riff_size + _MOST_TRAILING_BYTES < size
            options = {} if riff_size is None else _WAV_OPTIONS | {"ignore_length": str(int(stale))}
            with av.open(file, "r", None if riff_size is None else "wav", options, **OPEN_OPTIONS) as container:
                if not container.streams.audio:
                    raise AudioError("the file has no audio track")
                stream = container.streams.audio[0]
                stated = float(stream.duration * stream.time_base) if stream.duration and stream.time_base else 0
                _check_length(min(stated, (size or 0) / _FEWEST_BYTES_A_SECOND))
                damage: list[av.FFmpegError] = []
                n_samples = 0
                for (rate, *_), frames in groupby(decoded_frames(container, damage), key=_setup):
                    for block in converted(gathered(frames), rate, target_rate, channel):
                        n_samples += len(block)
                        _check_length(n_samples / target_rate)
                        yield block
                cut_short = size is not None and size + 1 < (riff_size or 0) < _UNKNOWN_RIFF_SIZE
                cut_short |= container.format.name not in _GUESSED_LENGTHS and n_samples / target_rate < stated - 0.25
                if n_samples and (damage or cut_short):
                    logging.getLogger(__name__).warning(
                        "%s: part of the file is damaged or missing, and was left out", name
                    )
    except av.FFmpegError as error:
        raise AudioError("not an audio file, or in a format that cannot be decoded") from error
    except OSError as error:
        raise AudioError(system_cause(error)) from error
    except UnicodeEncodeError as error:
        raise AudioError("this system's locale cannot spell the file's name; use a UTF-8 one") from error


def _setup(frame: av.AudioFrame) -> tuple[int, str, av.AudioLayout]:
    """What must stay the same within one conversion. Joined files can change it midway."""
    return frame.sample_rate, frame.format.name, frame.layout


def _sizes(file: IO[bytes]) -> tuple[int | None, int | None]:
    """A file's bytes, unless it is a pipe, and what a WAV header says that they are."""
    if not getattr(file, "seekable", bool)():
        return None, None
    start, header = file.tell(), file.read(12)
    size = file.seek(0, os.SEEK_END) - start
    file.seek(start)
    return size, 8 + int.from_bytes(header[4:8], "little") if header[:4] + header[8:] == b"RIFFWAVE" else None


def _check_length(seconds: float) -> None:
    if seconds > LONGEST_HOURS * 3600:
        raise AudioError(f"it lasts more than the limit of {LONGEST_HOURS} hours; split it")


def decoded_frames(container: av.container.InputContainer, damage: list[av.FFmpegError]) -> Iterator[av.AudioFrame]:
    """Every frame that can be decoded. The last error is left in `damage`, and raised only where nothing decodes."""
    stream, decoded = container.streams.audio[0], False
    if stream.codec_context is None:
        raise AudioError("its audio is in a format that cannot be decoded")
    try:
        for packet in container.demux(stream):
            try:
                for frame in packet.decode():
                    decoded = True
                    yield frame
            except av.FFmpegError as error:
                damage[:] = [error]
    except av.FFmpegError as error:
        damage[:] = [error]
    if damage and not decoded:
        raise damage[0]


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
        frame.pts = None  # the queue refuses the gaps that real timestamps have
        queue.write(frame)
        if queue.samples >= fewest:
            yield from drain()
    yield from drain()
