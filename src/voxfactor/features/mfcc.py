"""Mel-frequency cepstral coefficients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxfactor.arrays import Array
from voxfactor.errors import SettingsError
from voxfactor.features.front_end import FrontEnd
from voxfactor.features.spectra import band_powers, cepstra, cosine_transform, triangular_filters

_LOWEST_HZ = 20.0


@dataclass(frozen=True)
class Mfcc(FrontEnd):
    """Pre-emphasis, a Hamming window, triangular mel filters, log and an orthonormal DCT."""

    n_coefficients: int = 24
    sample_rate: int = 16000
    n_filters: int = 48

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.n_coefficients < self.n_filters <= 128:
            raise SettingsError(
                f"{self.n_coefficients} coefficients need {self.n_coefficients + 1} to 128 filters, "
                f"not {self.n_filters}"
            )

    @cached_property
    def _matrices(self) -> tuple[Array, ...]:
        filters = triangular_filters(self.bin_hertz, _LOWEST_HZ, self.sample_rate / 2, self.n_filters)
        taper = np.hamming(self.window_samples).astype(np.float32)
        return taper, filters, cosine_transform(self.n_filters, self.n_coefficients)

    def analyse(self, windows: Array) -> Array:
        taper, filters, transform = self._matrices
        return cepstra(band_powers(windows, taper, self.fft_size, filters), transform)
