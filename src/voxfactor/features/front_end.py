"""What every front end shares: framing, levels and deltas, in streaming form."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import NO_SAMPLES, Clip, clip_blocks, clip_of
from voxfactor.audio.clock import is_gap
from voxfactor.audio.decode import LONGEST_HOURS, Audio
from voxfactor.audio.resample import Resampler
from voxfactor.errors import AudioError, SettingsError
from voxfactor.features.speech import FRAMES_PER_SECOND, Frames, Gate, sounding_mask
from voxfactor.parallel import ordered_map, spans

_WINDOW_SECONDS = 0.025
_DELTA_REACH = 2
_PUSHED_SAMPLES = 2**20


@dataclass(frozen=True)
class FrontEnd(ABC):
    """Turns 25 ms windows, 10 ms apart, into cepstra c1..c`n_coefficients`, and optionally their deltas.

    c0 and each window's mean are left out, so neither gain nor a constant offset changes anything.
    """

    n_coefficients: int
    sample_rate: int
    deltas: bool = False

    block_frames: ClassVar[int] = 320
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
    def context_frames(self) -> int:
        """How many frames to each side `with_context` reads."""
        return _DELTA_REACH if self.deltas else 0

    @abstractmethod
    def analyse(self, windows: Array) -> Array:
        """Windows less their means, (T, window_samples), -> each one's static features."""

    def with_context(self, static: Array) -> Array:
        """The static features of consecutive frames -> their features, (T, n_features)."""
        return np.hstack([static, deltas(static)]) if self.deltas else static

    def sounding(self, frames: Frames) -> Array:
        """Which frames of one analysis window are not silent."""
        return sounding_mask(frames.levels_db, self.speech_range_db)

    def speech_among(self, sounds: Array) -> Array:
        """The papers' front ends take every sound for speech."""
        return sounds

    def stream(self, sample_rate: int) -> "FeatureStream":
        """A stream that takes mono samples at `sample_rate` in chunks of any size."""
        return FeatureStream(self, sample_rate)

    def extract(self, audio: Audio | Clip, sample_rate: int | None = None, *, speech_only: bool = True) -> Array:
        """The float32 features, (T, n_features), of a path, bytes, a file, a `Clip`, or samples at `sample_rate`."""
        clip, stream, parts = clip_of(audio, sample_rate), self.stream(self.sample_rate), []
        try:
            for block in clip_blocks(clip, self.sample_rate, gaps=not speech_only):
                if is_gap(block) and len(block) > LONGEST_HOURS * 3600 * self.sample_rate:
                    raise AudioError(f"it has a gap of more than the limit of {LONGEST_HOURS} hours", clip.subject)
                parts += [stream.push(block[span]) for span in spans(len(block), _PUSHED_SAMPLES)]
        except AudioError as error:
            if error.cause != NO_SAMPLES:  # those have no frames
                raise
        frames = Frames.joined([*parts, stream.flush()])
        return Gate(self.sounding).push(frames, last=True) if speech_only else frames.features


def deltas(values: Array) -> Array:
    """The regression slope over five frames, along the first axis. The first and last stand in for missing ones."""
    padded = np.concatenate([values[:1], values[:1], values, values[-1:], values[-1:]])
    slopes: Array = (padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10
    return slopes


class FeatureStream:
    """One signal's way through a front end. Any chunking gives the same frames, to rounding."""

    def __init__(self, front_end: FrontEnd, sample_rate: int) -> None:
        self._front_end = front_end
        self._resampler = Resampler(sample_rate, front_end.sample_rate)
        self._samples = np.empty(0, np.float32)
        self._context: list[Frames] = []
        self._n_context_given = 0

    def push(self, samples: Array, *, last: bool = False) -> Frames:
        """The frames that these samples complete, and with `last` those still held back."""
        if samples.ndim != 1:
            raise AudioError(f"a stream takes mono samples on one axis, not {samples.shape}")
        resampled = self._resampler.push(samples[:, None], last=last)[:, 0]
        static = Frames.joined(self._context + self._analysed(np.concatenate([self._samples, resampled], dtype="f4")))
        start, reach = self._n_context_given, self._front_end.context_frames
        stop = len(static) if last else max(len(static) - reach, start)
        dropped = max(stop // reach - 1, 0) * reach if reach else stop
        self._context, self._n_context_given = [static[dropped:]], stop - dropped
        return Frames(self._front_end.with_context(static.features), static.levels_db)[start:stop]

    def flush(self) -> Frames:
        """The frames still held back. A last, incomplete window is dropped."""
        return self.push(self._samples[:0], last=True)

    def _analysed(self, samples: Array) -> list[Frames]:
        front_end, size = self._front_end, self._front_end.window_samples
        hop, n_frames = front_end.hop_samples, max((len(samples) - size) // front_end.hop_samples + 1, 0)
        windows = np.ndarray(
            (n_frames, size), samples.dtype, samples, strides=(hop * samples.itemsize, samples.itemsize)
        )
        self._samples = samples[n_frames * hop :]
        averaging = np.full(size, 1 / size, np.float32)

        def analyse(block: slice) -> Frames:
            centred = windows[block] - windows[block, :1]  # leaves a constant signal exactly zero
            centred -= (centred @ averaging)[:, None]
            power = np.vecdot(centred, centred) / size
            levels = 10 * np.log10(power, out=np.full_like(power, -np.inf), where=power > 0)
            return Frames(front_end.analyse(centred), levels)

        return list(ordered_map(analyse, spans(len(windows), front_end.block_frames) or [slice(0)]))
