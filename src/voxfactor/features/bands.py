"""The default recogniser's front end, which describes each frame both in full and as a telephone would pass it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voxfactor.arrays import Array
from voxfactor.features.front_end import FrontEnd
from voxfactor.features.spectra import band_powers, cepstra, cosine_transform, triangular_filters

N_LOG_BANDS = 80

_TELEPHONE_HERTZ = (300.0, 3400.0)
# Above all that 11 kHz audio can hold, and below where codecs and resamplers roll off.
_HIGH_HERTZ = (5700.0, 6900.0)
_N_SLOPES = 16
_STEEPEST_DB = 15.0
_DEEPEST_DB = 70.0
# The loudest frame is sought over ten stretches of 0.1 s to each side.
_PEAK_FRAMES = 10
PEAK_REACH = 10
_TINY = 1e-30

# A frame's columns. Each band has its cepstra, the slopes of the first few, and the slope of the level.
_WIDE, _NARROW, _LEVEL, _HIGH_LEVEL, _LOG_BANDS = slice(0, 47), slice(47, 84), 84, 85, slice(86, None)


class Band(StrEnum):
    WIDE = "wide"
    TELEPHONE = "telephone"

    @property
    def _columns(self) -> slice:
        return _WIDE if self is Band.WIDE else _NARROW

    @property
    def n_features(self) -> int:
        return int(self._columns.stop - self._columns.start) + 1

    def cepstra(self, speech: Array) -> Array:
        """The band's features of consecutive frames. The last says how far each is below the loudest near it."""
        levels = levels_db(speech)
        peaks = np.maximum.reduceat(levels, np.arange(0, len(levels), _PEAK_FRAMES))
        peaks = np.concatenate([peaks[:1].repeat(PEAK_REACH), peaks, peaks[-1:].repeat(PEAK_REACH)])
        peaks = sliding_window_view(peaks, 2 * PEAK_REACH + 1).max(1).repeat(_PEAK_FRAMES)[: len(levels)]
        return np.column_stack([speech[:, self._columns], np.maximum(levels - peaks, -_DEEPEST_DB) / 2])


@dataclass(frozen=True)
class TwoBands(FrontEnd):
    """With a `taper`, "povey" or "hamming", frames also hold Kaldi's log filterbank for an embedding model."""

    n_coefficients: int = 30
    sample_rate: int = 16000
    deltas: bool = True
    taper: str | None = None

    speech_range_db: ClassVar[float] = 55.0

    @property
    def n_static(self) -> int:
        return self.n_features - 2 * (_N_SLOPES + 1)

    @property
    def n_features(self) -> int:
        return int(_LOG_BANDS.start) + (N_LOG_BANDS if self.taper else 0)

    @cached_property
    def _matrices(self) -> tuple[Array, ...]:
        hertz, size = self.bin_hertz, self.window_samples
        boxes = [(low <= hertz) & (hertz <= high) for low, high in (_TELEPHONE_HERTZ, _HIGH_HERTZ)]
        filters = [
            triangular_filters(hertz, 20, 7800, 60, corner=1000),
            triangular_filters(hertz, *_TELEPHONE_HERTZ, 32, corner=1000),
            np.stack(boxes, axis=1),
        ]
        # Blackman's low leakage keeps the spectrum's valleys, which say much about a voice.
        matrices = (
            np.blackman(size),
            np.hstack(filters).repeat(2, axis=0),
            cosine_transform(60, 30),
            cosine_transform(32, 20),
            np.hanning(size) ** 0.85 if self.taper == "povey" else np.hamming(size),
            triangular_filters(hertz, 20, 8000, N_LOG_BANDS).repeat(2, axis=0),
        )
        return tuple(matrix.astype(np.float32) for matrix in matrices)

    def analyse(self, windows: Array) -> Array:
        taper, filters, wide, narrow, kaldi_taper, kaldi_filters = self._matrices
        powers = band_powers(windows, taper, self.fft_size, filters)
        levels = 10 * np.log10(powers[:, 92:] + _TINY)
        parts = [cepstra(powers[:, :60], wide), cepstra(powers[:, 60:92], narrow), levels]
        if self.taper:
            parts.append(np.log(band_powers(windows, kaldi_taper, self.fft_size, kaldi_filters) + _TINY))
        return np.hstack(parts)

    def with_slopes(self, static: Array, slope_of: Callable[[slice], Array]) -> Array:
        level = slope_of(slice(50, 51)).clip(-_STEEPEST_DB, _STEEPEST_DB)
        wide, narrow = slope_of(slice(_N_SLOPES)), slope_of(slice(30, 30 + _N_SLOPES))
        return np.hstack([static[:, :30], wide, level, static[:, 30:50], narrow, level, static[:, 50:]])


def band_of(speech: Array) -> Band:
    """Wide if there is speech above 5.7 kHz. What upsampling leaves there is faint, and does not rise and fall."""
    high = np.sort(speech[:, _HIGH_LEVEL])
    swing = min(high[-1] - high[len(high) // 10], 15)
    return Band.WIDE if high[-1] - speech[:, _LEVEL].max() + swing > -47 else Band.TELEPHONE


def levels_db(frames: Array) -> Array:
    """Each frame's level in the telephone band, which hum and rumble do not reach."""
    return frames[:, _LEVEL]


def level_range_db(speech: Array) -> float:
    """How far the loud frames are above the quiet ones. Noise and reverberation shrink it."""
    levels = np.sort(levels_db(speech))
    return float(levels[-1 - len(levels) // 20] - levels[len(levels) // 10])


def log_bands(frames: Array) -> Array:
    return frames[:, _LOG_BANDS]


def envelope(frames: Array) -> Array:
    """The first cepstra of the telephone band, which follow the phones."""
    return frames[:, _NARROW][:, :6]


def level_slopes(frames: Array) -> Array:
    return frames[:, _NARROW][:, -1]
