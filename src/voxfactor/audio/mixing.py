"""Several channels or tracks as one signal, in which no voice cancels."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clock import gap, is_gap

_HOP = 256
_TAPER = np.sin(np.pi * (np.arange(2 * _HOP) + 0.5) / (2 * _HOP)).astype(np.float32)
# A channel takes over the phase only where it is this much louder, so that equals do not take turns.
_TAKEOVER = 2.0
# The sum of n unrelated channels keeps about 1 / sqrt(n) of their magnitudes. Clearly less in a band is cancellation.
_LEAST_KEPT, _BAND_BINS = 0.7, 16


class Downmixer:
    """The channels' average, which also lessens their noise. Any chunking gives the same output.

    An average erases what they hold in opposite phase, as after a wiring fault, a delay or between two microphones.
    There each frequency gets their mean magnitude instead, with the phase of the loudest.
    """

    def __init__(self, n_channels: int) -> None:
        self._held = np.zeros((n_channels, _HOP), np.float32)

    def push(self, samples: Array, *, last: bool = False) -> Array:
        """(n_samples, n_channels) -> (n_samples,), up to 2 hops late unless these are the `last`."""
        if len(self._held) == 1:
            return samples[:, 0]
        n_held, n_channels = self._held.shape[1], len(self._held)
        channels = np.zeros((n_channels, n_held + len(samples) + (2 * _HOP - 1 if last else 0)), np.float32)
        channels[:, :n_held], channels[:, n_held : n_held + len(samples)] = self._held, samples.T
        n_hops = max(channels.shape[1] // _HOP - 2, 0)
        n_samples = n_held - _HOP + len(samples) if last else n_hops * _HOP
        self._held = channels[:, n_hops * _HOP :]
        if not n_hops or (channels[1:] == channels[0]).all():
            return channels[0, _HOP:][:n_samples]
        windows = np.lib.stride_tricks.sliding_window_view(channels, 2 * _HOP, axis=1)[:, ::_HOP]
        spectrum = _combined((np.fft.rfft(each * _TAPER, norm="ortho") for each in windows), n_channels) / n_channels
        frames = np.fft.irfft(spectrum, norm="ortho") * _TAPER
        mono: Array = (frames[:-1, _HOP:] + frames[1:, :_HOP]).ravel()[:n_samples]
        return mono


def _combined(spectra: Iterator[Array], n_channels: int) -> Array:
    """The sum of the channels' spectra, (T, bins), or in frames where it cancels, of their magnitudes."""
    plain = leading = next(spectra)
    total = loudest = np.abs(plain)
    for own in spectra:
        louder = (magnitudes := np.abs(own)) > _TAKEOVER * loudest
        leading, loudest = np.where(louder, own, leading), np.where(louder, magnitudes, loudest)
        plain, total = plain + own, total + magnitudes
    kept, whole = (each[:, 1:].reshape(len(each), -1, _BAND_BINS).sum(-1) for each in (np.abs(plain), total))
    cancels = (kept < _LEAST_KEPT / np.sqrt(n_channels) * whole).any(1, keepdims=True)
    return np.where(cancels, leading * (total / (loudest + 1e-30)), plain)


def mixed(tracks: Sequence[Iterable[Array]]) -> Iterator[Array]:
    """Mono tracks on one clock, as one. Where none of them has sound there is a gap."""
    sources, nothing = [filter(len, track) for track in tracks], np.empty(0, np.float32)
    heads, downmixer = [nothing] * len(tracks), Downmixer(len(tracks))
    while True:
        heads = [head if len(head) else next(source, nothing) for head, source in zip(heads, sources, strict=True)]
        n_samples = min(filter(None, map(len, heads)), default=0)
        if any(len(head) and not is_gap(head) for head in heads):
            yield downmixer.push(np.stack([head[:n_samples] if len(head) else gap(n_samples) for head in heads]).T)
        else:
            yield downmixer.push(np.empty((0, len(tracks)), np.float32), last=True)
            if not n_samples:
                return
            yield gap(n_samples)
            downmixer = Downmixer(len(tracks))
        heads = [head[n_samples:] for head in heads]
