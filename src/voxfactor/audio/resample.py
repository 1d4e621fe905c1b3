"""Streaming conversion to mono float32 at a given rate, on FFmpeg's resampler."""

from collections.abc import Iterable, Iterator
from typing import Any

import av
import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.mixing import Downmixer
from voxfactor.errors import AudioError

LOWEST_RATE = 4_000
HIGHEST_RATE = 768_000
MOST_CHANNELS = 64
_LOUDEST = 1e12  # floats that hold 32-bit integers pass, and no power can overflow


def check_rate(sample_rate: float) -> int:
    if not LOWEST_RATE <= sample_rate <= HIGHEST_RATE:
        raise AudioError(f"its sample rate, {sample_rate} Hz, is outside {LOWEST_RATE} to {HIGHEST_RATE} Hz")
    return round(sample_rate)


def check_channels(n_channels: int) -> None:
    if n_channels > MOST_CHANNELS:
        raise AudioError(f"it has {n_channels} channels; the limit is {MOST_CHANNELS}")


def interleaved(frames: Iterable[av.AudioFrame], n_channels: int) -> Array:
    """The samples of packed float frames, (n_samples, n_channels)."""
    planes: list[tuple[Any, int]] = [(frame.planes[0], frame.samples) for frame in frames]
    parts = [np.frombuffer(plane, np.float32, length * n_channels) for plane, length in planes]
    return np.concatenate([np.empty(0, np.float32), *parts]).reshape(-1, n_channels)


class Resampler:
    """Changes the rate of a stream of (n_samples, n_channels). Any chunking of the input gives the same output."""

    def __init__(self, source_rate: int, target_rate: int) -> None:
        self._source_rate = check_rate(source_rate)
        self._filter = None
        if self._source_rate != target_rate:
            self._filter = av.AudioResampler("flt", rate=target_rate, threads=1)

    def push(self, samples: Array, *, last: bool = False) -> Array:
        if self._filter is None:
            return samples
        frames, n_channels = [], samples.shape[1]
        if len(samples):
            packed = np.ascontiguousarray(samples, np.float32).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(packed, "flt", f"{n_channels}C")
            frame.sample_rate = self._source_rate
            frames = self._filter.resample(frame)
        return interleaved(frames + (self._filter.resample(None) if last else []), n_channels)


class Converter:
    """Blocks of (n_samples, n_channels) to mono at another rate: all channels, or one counted from 1."""

    def __init__(self, source_rate: int, target_rate: int, channel: int | None = None) -> None:
        self._rates, self._channel = (check_rate(source_rate), target_rate), channel
        self._n_channels = 0  # until the first block

    def push(self, block: Array) -> Array:
        if self._channel is not None:
            if not 1 <= self._channel <= block.shape[1]:
                raise AudioError(f"it has no channel {self._channel}")
            block = block[:, self._channel - 1 : self._channel]
        check_channels(block.shape[1])
        if not np.abs(block).max(initial=0) < _LOUDEST:
            raise AudioError("it has NaN or infinite samples, or ones too large to be sound")
        earlier = self.flush() if block.shape[1] != self._n_channels else None
        if earlier is not None:
            self._n_channels = block.shape[1]
            self._resampler, self._downmixer = Resampler(*self._rates), Downmixer(self._n_channels)
        mono = self._downmixer.push(self._resampler.push(block))
        return mono if earlier is None or not len(earlier) else np.concatenate([earlier, mono])

    def flush(self) -> Array:
        n_channels, self._n_channels = self._n_channels, 0
        if not n_channels:
            return np.empty(0, np.float32)
        return self._downmixer.push(self._resampler.push(np.empty((0, n_channels), np.float32), last=True), last=True)


def converted(blocks: Iterable[Array], source_rate: int, target_rate: int, channel: int | None) -> Iterator[Array]:
    converter = Converter(source_rate, target_rate, channel)
    yield from map(converter.push, blocks)
    yield converter.flush()
