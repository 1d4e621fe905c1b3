"""The steps that filterbank front ends share."""

import numpy as np

from voxfactor.arrays import Array

_PRE_EMPHASIS = 0.97
_FLOOR = 1e-9  # of the frame's strongest band
_SMALLEST = np.finfo(np.float32).tiny


def filter_centres(lowest: float, highest: float, count: int) -> Array:
    """Those of `triangular_filters` on the mel scale, in Hz."""
    centres: Array = 700 * np.expm1(np.linspace(np.log1p(lowest / 700), np.log1p(highest / 700), count + 2))[1:-1]
    return centres


def triangular_filters(bin_hertz: Array, lowest: float, highest: float, count: int, corner: float = 700.0) -> Array:
    """(bins, count), evenly spaced on a scale that is linear below `corner` Hz. 700 gives the mel scale."""
    edges = np.linspace(np.log1p(lowest / corner), np.log1p(highest / corner), count + 2)
    distances = np.abs(np.log1p(bin_hertz / corner)[:, None] - edges[1:-1]) / (edges[1] - edges[0])
    filters: Array = np.maximum(1 - distances, 0).astype(np.float32)
    return filters


def cosine_transform(n_filters: int, n_coefficients: int) -> Array:
    """The orthonormal DCT without c0, (n_filters, n_coefficients)."""
    angles = np.outer(np.arange(n_filters) + 0.5, np.arange(1, n_coefficients + 1))
    transform: Array = (np.sqrt(2 / n_filters) * np.cos(np.pi / n_filters * angles)).astype(np.float32)
    return transform


def band_powers(windows: Array, taper: Array, fft_size: int, filters: Array) -> Array:
    """Pre-emphasis, the taper and the power spectrum through `filters`, (bins, bands)."""
    emphasised = np.empty(windows.shape, np.float32)
    np.multiply(windows.ravel()[:-1], -_PRE_EMPHASIS, out=emphasised.ravel()[1:])  # all at once, which is quicker
    emphasised[:, 0] = -_PRE_EMPHASIS * windows[:, 0]
    emphasised += windows
    # Padding here, and not in rfft, lets NumPy transform several frames at once.
    padded = np.zeros((len(windows), fft_size), np.float32)
    np.einsum("ti,i->ti", emphasised, taper, out=padded[:, : len(taper)])
    # The scaled transform is the one that NumPy keeps in float32 throughout.
    magnitudes = np.abs(np.fft.rfft(padded, norm="ortho"))
    powers: Array = np.square(magnitudes, out=magnitudes) @ filters
    return powers


def cepstra(powers: Array, transform: Array) -> Array:
    """The transform of the bands' log powers, (T, bands), floored below each frame's strongest."""
    bands = np.array(powers.T, order="C")  # frames along the last axis keep each step one vector operation
    bands /= np.maximum(bands.max(0), _SMALLEST)
    bands += _FLOOR
    coefficients: Array = np.log(bands, out=bands).T @ transform
    return coefficients
