"""Streaming conversion to mono float32 at a given rate, on FFmpeg's resampler."""

from collections.abc import Iterable
from typing import Any

import av
import numpy as np

from voxfactor.arrays import Array
from voxfactor.errors import AudioError

LOWEST_RATE = 4_000
HIGHEST_RATE = 768_000
MOST_CHANNELS = 64
_LOUDEST = 1e12  # floats that hold 32-bit integers pass, and no power can overflow


def check_rate(sample_rate: float) -> int:
    if not LOWEST_RATE <= sample_rate <= HIGHEST_RATE:
        raise AudioError(f"its sample rate, {sample_rate} Hz, is outside {LOWEST_RATE} to {HIGHEST_RATE} Hz")
    return round(sample_rate)


def interleaved(frames: Iterable[av.AudioFrame], n_channels: int) -> Array:
    """The samples of packed float frames, (n_samples, n_channels)."""
    planes: list[tuple[Any, int]] = [(frame.planes[0], frame.samples) for frame in frames]
    parts = [np.frombuffer(plane, np.float32, length * n_channels) for plane, length in planes]
    return np.concatenate([np.empty(0, np.float32), *parts]).reshape(-1, n_channels)


class Downmixer:
    """Averages channels. One wired in opposite phase to the loudest is turned over first, or they would cancel."""

    def __init__(self) -> None:
        self._products: Array | None = None

    def push(self, samples: Array) -> Array:
        """(n_samples, n_channels) -> (n_samples,)."""
        n_channels = samples.shape[1]
        if n_channels > MOST_CHANNELS:
            raise AudioError(f"it has {n_channels} channels; the limit is {MOST_CHANNELS}")
        if not np.abs(samples).max(initial=0) < _LOUDEST:
            raise AudioError("it has NaN or infinite samples, or ones too large to be sound")
        if n_channels == 1 or not len(samples):
            return samples[:, 0]
        if self._products is None or len(self._products) != n_channels:
            self._products = np.zeros((n_channels, n_channels))
        centred = samples.T.astype(np.float64, order="C")
        centred -= centred.mean(1, keepdims=True)
        self._products += centred @ centred.T
        powers = self._products.diagonal()
        loudest = powers.argmax()
        opposed = self._products[loudest] < -0.5 * np.sqrt(powers * powers[loudest])
        mono: Array = samples @ (np.where(opposed, -1, 1) / n_channels).astype(np.float32)
        return mono


class Resampler:
    """Changes the rate of a mono stream. Any chunking of the input gives the same output."""

    def __init__(self, source_rate: int, target_rate: int) -> None:
        self._source_rate = check_rate(source_rate)
        self._filter = None
        if self._source_rate != target_rate:
            self._filter = av.AudioResampler("flt", "mono", target_rate, threads=1)

    def push(self, samples: Array) -> Array:
        if self._filter is None or not len(samples):
            return samples
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples, np.float32)[None], "flt", "mono")
        frame.sample_rate = self._source_rate
        return interleaved(self._filter.resample(frame), 1)[:, 0]

    def flush(self) -> Array:
        return interleaved(self._filter.resample(None) if self._filter else [], 1)[:, 0]
