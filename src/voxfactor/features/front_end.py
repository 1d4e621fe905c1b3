"""What every front end shares: framing, levels and deltas, in streaming form."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voxfactor.arrays import Array
from voxfactor.audio.decode import Audio, read_blocks
from voxfactor.audio.resample import Resampler
from voxfactor.errors import AudioError, SettingsError
from voxfactor.features.speech import FRAMES_PER_SECOND, Frames, SpeechGate
from voxfactor.parallel import ordered_map, spans

_WINDOW_SECONDS = 0.025
_DELTA_REACH = 2


@dataclass(frozen=True)
class FrontEnd(ABC):
    """Turns 25 ms windows, 10 ms apart, into cepstra c1..c`n_coefficients`, and optionally their deltas.

    c0 and each window's mean are left out, so neither gain nor a constant offset changes anything.
    """

    n_coefficients: int
    sample_rate: int
    deltas: bool = False

    block_frames: ClassVar[int] = 160
    speech_range_db: ClassVar[float] = 40.0

    def __post_init__(self) -> None:
        if not 1 <= self.n_coefficients <= 40:
            raise SettingsError(f"a front end gives 1 to 40 coefficients, not {self.n_coefficients}")
        if not 8000 <= self.sample_rate <= 48000:
            raise SettingsError(f"a front end runs at 8000 to 48000 Hz, not {self.sample_rate}")

    @property
    def n_features(self) -> int:
        return self.n_coefficients * (2 if self.deltas else 1)

    @property
    def window_samples(self) -> int:
        return round(self.sample_rate * _WINDOW_SECONDS)

    @property
    def hop_samples(self) -> int:
        return round(self.sample_rate / FRAMES_PER_SECOND)

    @property
    def fft_size(self) -> int:
        return 1 << (self.window_samples - 1).bit_length()

    @property
    def bin_hertz(self) -> Array:
        return np.fft.rfftfreq(self.fft_size, 1 / self.sample_rate)

    @property
    def n_static(self) -> int:
        return self.n_coefficients

    @abstractmethod
    def analyse(self, windows: Array) -> Array:
        """Windows less their means, (T, window_samples), -> (T, n_static)."""

    def with_slopes(self, static: Array, slope_of: Callable[[slice], Array]) -> Array:
        """The features, (T, n_features), given a way to get the slopes of any static columns."""
        return np.hstack([static, slope_of(slice(None))])

    def stream(self, sample_rate: int) -> "FeatureStream":
        """A stream that takes mono samples at `sample_rate` in chunks of any size."""
        return FeatureStream(self, sample_rate)

    def extract(self, audio: Audio, sample_rate: int | None = None, *, speech_only: bool = True) -> Array:
        """The float32 features, (T, n_features), of a path, bytes, a file or an array at `sample_rate`."""
        stream = self.stream(self.sample_rate)
        parts = [*map(stream.push, read_blocks(audio, self.sample_rate, sample_rate)), stream.flush()]
        frames = Frames.joined(parts)
        if not speech_only:
            return frames.features
        gate = SpeechGate(self.n_features, self.speech_range_db)
        return np.concatenate([gate.push(frames), gate.flush()])


class FeatureStream:
    """One signal's way through a front end. Any chunking gives the same frames, to rounding."""

    def __init__(self, front_end: FrontEnd, sample_rate: int) -> None:
        self._front_end = front_end
        self._resampler = Resampler(sample_rate, front_end.sample_rate)
        self._samples = np.empty(0, np.float32)
        self._context = Frames.empty(front_end.n_static)

    @property
    def overhang(self) -> int:
        """The samples that a frame needs beyond its own 10 ms."""
        return self._front_end.window_samples - self._front_end.hop_samples

    def push(self, samples: Array) -> Frames:
        """The frames that these samples complete."""
        if samples.ndim != 1:
            raise AudioError(f"a stream takes mono samples on one axis, not {samples.shape}")
        return self._with_deltas(self._cepstra(self._resampler.push(samples)), last=False)

    def flush(self) -> Frames:
        """The frames still held back. A last, incomplete window is dropped."""
        return self._with_deltas(self._cepstra(self._resampler.flush()), last=True)

    def _cepstra(self, samples: Array) -> Frames:
        front_end = self._front_end
        self._samples = np.concatenate([self._samples, samples], dtype=np.float32)
        if len(self._samples) < front_end.window_samples:
            return Frames.empty(front_end.n_static)
        windows = sliding_window_view(self._samples, front_end.window_samples)[:: front_end.hop_samples]
        self._samples = self._samples[len(windows) * front_end.hop_samples :]
        averaging = np.full(front_end.window_samples, 1 / front_end.window_samples, np.float32)

        def analyse(block: slice) -> Frames:
            centred = windows[block] - windows[block, :1]  # leaves a constant signal exactly zero
            centred -= (centred @ averaging)[:, None]
            power = np.vecdot(centred, centred) / front_end.window_samples
            levels = 10 * np.log10(power, out=np.full_like(power, -np.inf), where=power > 0)
            return Frames(front_end.analyse(centred), levels)

        return Frames.joined(list(ordered_map(analyse, spans(len(windows), front_end.block_frames))))

    def _with_deltas(self, frames: Frames, *, last: bool) -> Frames:
        """Append the regression slope over five frames. The first and last frames stand in for missing ones."""
        if not self._front_end.deltas:
            return frames
        if not len(self._context) and len(frames):
            self._context = frames[np.zeros(_DELTA_REACH, int)]
        frames = Frames.joined([self._context, frames])
        if last and len(frames):
            frames = Frames.joined([frames, frames[np.full(_DELTA_REACH, -1)]])
        self._context = frames[-2 * _DELTA_REACH :]
        if len(frames) <= 2 * _DELTA_REACH:
            return Frames.empty(self._front_end.n_features)
        middle, static = frames[_DELTA_REACH:-_DELTA_REACH], frames.features

        def slope_of(columns: slice) -> Array:
            values = static[:, columns]
            slopes: Array = (values[3:-1] - values[1:-3] + 2 * (values[4:] - values[:-4])) / 10
            return slopes

        return Frames(self._front_end.with_slopes(middle.features, slope_of), middle.levels_db)
