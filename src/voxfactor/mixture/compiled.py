"""`kernel.exponentiate`'s reduction in one compiled pass, for large float32 scoring jobs."""

import logging
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.core import event

from voxfactor.arrays import Array

_LOG2_E = np.float32(math.log2(math.e))
_LOWEST_POWER = np.float32(-100)
# 2**f on [-0.5, 0.5], to 2e-7.
_P0, _P1, _P2, _P3, _P4, _P5 = (
    np.polynomial.Chebyshev.interpolate(np.exp2, 5, (-0.5, 0.5))
    .convert(kind=np.polynomial.Polynomial)
    .coef.astype(np.float32)
)


def _peaks_and_sums(scores: Array) -> tuple[Array, Array]:
    n_models, n_components, n_frames = scores.shape
    peaks, sums = np.empty((n_models, n_frames), np.float32), np.empty((n_models, n_frames), np.float32)
    for model in range(n_models):
        peak, total = peaks[model], sums[model]
        for frame in range(n_frames):
            peak[frame], total[frame] = scores[model, 0, frame], 0
        for component in range(1, n_components):
            row = scores[model, component]
            for frame in range(n_frames):
                peak[frame] = max(peak[frame], row[frame])
        for component in range(n_components):
            row = scores[model, component]
            for frame in range(n_frames):
                # libm's exp is a call that stops the loop from being vectorised.
                power = max((row[frame] - peak[frame]) * _LOG2_E, _LOWEST_POWER)
                whole = np.rint(power)
                f = power - whole
                fraction = _P0 + f * (_P1 + f * (_P2 + f * (_P3 + f * (_P4 + f * _P5))))
                total[frame] += fraction * np.int32(np.int32(whole + np.float32(127)) << 23).view(np.float32)
    return peaks, sums


class _Announcer(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func is _peaks_and_sums:
            logging.getLogger(__name__).warning("compiling voxfactor's scoring kernel for this machine")

    def on_end(self, ended: Any) -> None:
        pass


@cache
def reduction() -> Callable[[Array], tuple[Array, Array]]:
    """The compiled function, from Numba's cache beside the package or in the user's cache folder."""
    function: Any = numba.njit(nogil=True, fastmath={"contract", "nnan", "nsz"})(_peaks_and_sums)
    try:
        function.enable_caching()
    except RuntimeError:
        logging.getLogger(__name__).warning("nowhere to keep compiled code; set NUMBA_CACHE_DIR")
    with event.install_listener("numba:compile", _Announcer()):
        function.compile("(float32[:, :, ::1],)")
    return function  # type: ignore[no-any-return]
