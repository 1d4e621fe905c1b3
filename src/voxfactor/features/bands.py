"""The recogniser's front end, which describes each frame both in full and as a telephone would pass it."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import ClassVar

import numpy as np

from voxfactor.arrays import Array
from voxfactor.features import detector
from voxfactor.features.front_end import FeatureStream, FrontEnd, deltas
from voxfactor.features.spectra import band_powers, cepstra, cosine_transform, filter_centres, triangular_filters
from voxfactor.features.speech import Frames

MASKING = 0.006
N_FBANKS = 80
FBANK_HERTZ = filter_centres(20, 8000, N_FBANKS)
# The output of a front end that the user chose. The bands name the other features that speakers are modelled on.
CUSTOM = "custom"

_TELEPHONE_HERTZ = (300.0, 3400.0)
_N_DELTAS = 16
_STEEPEST_DB = 15.0
_DEEPEST_DB = 70.0
# The loudest frame is sought over ten stretches of 0.1 s to each side.
_PEAK_FRAMES = 10
PEAK_REACH = 10
_TINY = 1e-30


class Band(StrEnum):
    WIDE = "wide"
    TELEPHONE = "telephone"


# Each band's lowest and highest frequency, and its numbers of filters and of cepstra.
_BANDS = {Band.WIDE: (20.0, 7800.0, 60, 30), Band.TELEPHONE: (*_TELEPHONE_HERTZ, 32, 20)}
N_FEATURES: dict[str, int] = {band: n_cepstra + _N_DELTAS + 2 for band, (*_, n_cepstra) in _BANDS.items()}


@dataclass(frozen=True)
class Filterbanks(FrontEnd):
    """Its frames are records, (T,), whose fields are the outputs:

    wide, telephone                 each band's cepstra
    wide_deltas, telephone_deltas   the deltas of their first 16
    level_db, level_delta           the level in the telephone band, which hum and rumble do not reach
    fbank                           Kaldi's 80 log filterbanks, with Povey's window
    hamming_fbank                   the same with Hamming's, if that is the `taper` of an embedding model
    chance, top_hertz, damage       the speech detector's, once `detect` has run
    custom, custom_level_db         the features and levels of a `custom` front end

    Before the cepstra are taken, each filter lends a share `masking` of its power to the others, less a decibel for
    each step. That fills the holes which codecs and low-pass filters leave where the ear does not notice them.
    """

    n_coefficients: int = 30
    sample_rate: int = 16000
    deltas: bool = True
    masking: float = MASKING
    taper: str | None = None
    custom: FrontEnd | None = None

    speech_range_db: ClassVar[float] = 55.0

    @cached_property
    def _dtype(self) -> np.dtype[np.void]:
        shapes: dict[str, int | tuple[()]] = dict.fromkeys(("level_db", "level_delta"), ())
        for band, (*_, n_cepstra) in _BANDS.items():
            shapes |= {band.value: n_cepstra, f"{band}_deltas": _N_DELTAS}
        shapes |= dict.fromkeys(detector.OUTPUTS, ()) | dict.fromkeys(self._kaldi_tapers, N_FBANKS)
        shapes |= {CUSTOM: self.custom.n_features, "custom_level_db": ()} if self.custom else {}
        return np.dtype([(name, np.float32, shape) for name, shape in shapes.items()])

    @cached_property
    def _kaldi_tapers(self) -> dict[str, Array]:
        size = self.window_samples
        tapers = {"fbank": np.hanning(size) ** 0.85} | (
            {"hamming_fbank": np.hamming(size)} if self.taper == "hamming" else {}
        )
        return {name: taper.astype(np.float32) for name, taper in tapers.items()}

    @cached_property
    def _matrices(self) -> tuple[Array, ...]:
        hertz, size = self.bin_hertz, self.window_samples
        filters = [triangular_filters(hertz, low, high, count, corner=1000) for low, high, count, _ in _BANDS.values()]
        for each in filters:
            places = np.arange(each.shape[1])
            each += each @ (self.masking * 10 ** (-np.abs(places[:, None] - places) / 10))
        box = (_TELEPHONE_HERTZ[0] <= hertz) & (hertz <= _TELEPHONE_HERTZ[1])
        matrices = (
            np.blackman(size),  # its low leakage keeps the spectrum's valleys, which say much about a voice
            np.column_stack([*filters, box]),
            triangular_filters(hertz, 20, 8000, N_FBANKS),
            *(cosine_transform(*sizes) for _, _, *sizes in _BANDS.values()),
        )
        return tuple(matrix.astype(np.float32) for matrix in matrices)

    def analyse(self, windows: Array) -> Array:
        taper, filters, kaldi_filters, *transforms = self._matrices
        frames, powers = np.zeros(len(windows), self._dtype), band_powers(windows, taper, self.fft_size, filters)
        for band, transform in zip(Band, transforms, strict=True):
            frames[band], powers = cepstra(powers[:, : len(transform)], transform), powers[:, len(transform) :]
        frames["level_db"] = 10 * np.log10(powers[:, 0] + _TINY)
        for name, kaldi_taper in self._kaldi_tapers.items():
            frames[name] = np.log(band_powers(windows, kaldi_taper, self.fft_size, kaldi_filters) + _TINY)
        return frames

    def with_context(self, static: Array) -> Array:
        for band in Band:
            static[f"{band}_deltas"] = deltas(static[band][:, :_N_DELTAS])
        static["level_delta"] = deltas(static["level_db"]).clip(-_STEEPEST_DB, _STEEPEST_DB)
        return static

    def sounding(self, frames: Frames) -> Array:
        detector.detect(frames.features)
        return super().sounding(frames)

    def speech_among(self, sounds: Array) -> Array:
        return sounds.compress(sounds["chance"] > detector.SPEECH_ABOVE)

    def stream(self, sample_rate: int) -> FeatureStream:
        return _StreamWithCustom(self, self.custom, sample_rate) if self.custom else super().stream(sample_rate)


class _StreamWithCustom(FeatureStream):
    """A custom front end has its own rate and context, so frames wait here until both parts have come."""

    def __init__(self, front_end: Filterbanks, custom: FrontEnd, sample_rate: int) -> None:
        super().__init__(front_end, sample_rate)
        self._custom = custom.stream(sample_rate)
        self._waiting: tuple[list[Frames], list[Frames]] = [], []

    def push(self, samples: Array, *, last: bool = False) -> Frames:
        frames = Frames.joined([*self._waiting[0], super().push(samples, last=last)])
        custom = Frames.joined([*self._waiting[1], self._custom.push(samples, last=last)])
        count = min(len(frames), len(custom))
        self._waiting = [frames[count:]], [custom[count:]]
        frames, custom = frames[:count], custom[:count]
        frames.features[CUSTOM], frames.features["custom_level_db"] = custom.features, custom.levels_db
        return frames


@dataclass(frozen=True)
class WideBand(Filterbanks):
    """The wide band's features alone, as a plain (T, 48) array."""

    n_features = N_FEATURES[Band.WIDE]
    context_frames = (PEAK_REACH + 2) * _PEAK_FRAMES
    sounding, speech_among = FrontEnd.sounding, FrontEnd.speech_among

    def with_context(self, static: Array) -> Array:
        return features_of(super().with_context(static), Band.WIDE) if len(static) else np.empty((0, 48), np.float32)


def features_of(speech: Array, output: str, most: int | None = None) -> Array:
    """What speakers are modelled on, (T, d), from consecutive frames, of which at most `most` are kept, evenly spaced.

    A band's features are its cepstra, their deltas, the level's delta, and the level below the loudest frame near by.
    """
    if output == CUSTOM:
        levels = speech["custom_level_db"]
        features = speech[CUSTOM][levels >= np.sort(levels)[-6:][0] - FrontEnd.speech_range_db]
    else:
        levels = speech["level_db"]
        peaks = np.maximum.reduceat(levels, np.arange(0, len(levels), _PEAK_FRAMES))
        near = np.add.outer(np.arange(len(peaks)), np.arange(-PEAK_REACH, PEAK_REACH + 1))
        peaks = peaks.take(near, mode="clip").max(1).repeat(_PEAK_FRAMES)[: len(levels)]
        below_peak = np.maximum(levels - peaks, -_DEEPEST_DB) / 2
        features = np.column_stack([speech[output], speech[f"{output}_deltas"], speech["level_delta"], below_peak])
    kept: Array = features[:: -(-len(features) // (most or len(features)))]
    return kept
