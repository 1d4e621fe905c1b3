"""Training frames, in memory or spooled to disk, and their statistics under a mixture."""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from voxfactor.arrays import Array, namespace_of
from voxfactor.mixture.device import device_named
from voxfactor.mixture.kernel import Basis, posteriors
from voxfactor.mixture.model import Mixture
from voxfactor.mixture.statistics import Statistics
from voxfactor.parallel import Cluster, active_cluster, ordered_map, spans

_SPOOL_IN_MEMORY_BYTES = 2**25
_KEPT_EXPANSION_BYTES = 2**27
_READ_FRAMES = 2**14
_PART_FRAMES = 2**15
_BLOCK_SCORES = 2**17
_TASK_MULTIPLICATIONS = 2**24


class Spool:
    """Chunks of frames, read once into an unnamed temporary file, since EM passes over them many times."""

    def __init__(self, chunks: Iterable[Array]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._n_frames = 0
        for chunk in chunks:
            if not self._n_frames:
                self.dtype, self._n_features = chunk.dtype, chunk.shape[1]
            self._file.write(chunk.astype(self.dtype, copy=False).tobytes())
            self._n_frames += len(chunk)
        if not self._n_frames:
            raise ValueError("the chunks hold no frames")

    def __len__(self) -> int:
        return self._n_frames

    def __getitem__(self, span: slice) -> Array:
        frame_bytes = self._n_features * self.dtype.itemsize
        with self._lock:
            self._file.seek(span.start * frame_bytes)
            data = self._file.read((span.stop - span.start) * frame_bytes)
        return np.frombuffer(data, self.dtype).reshape(-1, self._n_features)


class TrainingFrames:
    """Weighted frames, (T, d), with the basis that standardises them. Expansions are kept while small."""

    def __init__(
        self, frames: Array | Spool, weights: Array | None = None, *, dense: bool, device: str | None = None
    ) -> None:
        self._frames = frames
        self._weights = weights
        self.total_weight = float(len(frames) if weights is None else weights.sum())
        self.basis = Basis(*self._mean_and_scale(), dense)
        self._device = device_named(device) if device else None
        self._parts: list[object] = []
        self._expansions: dict[tuple[int, int, DTypeLike], tuple[Array, Array]] = {}

    def __len__(self) -> int:
        return len(self._frames)

    def _weights_of(self, span: slice) -> Array:
        return np.ones(span.stop - span.start) if self._weights is None else self._weights[span]

    def _mean_and_scale(self) -> tuple[Array, Array]:
        # Moments about one of the frames leave a constant feature a variance of exactly zero.
        first = 0 if self._weights is None else int(self._weights.argmax())
        anchor = self._frames[first : first + 1][0].astype(np.float64)
        moments = np.zeros((2, len(anchor)))
        for span in spans(len(self), _READ_FRAMES):
            offsets, weights = self._frames[span] - anchor, self._weights_of(span)
            moments += weights @ offsets, weights @ offsets**2
        offset, square = moments / self.total_weight
        variances = square - offset**2
        return anchor + offset, np.sqrt(np.where(variances > 0, variances, 1.0))

    def subsample(self, most: int) -> tuple[Array, Array]:
        """At most `most` evenly spaced frames of positive weight, and their weights."""
        usable = None if self._weights is None else np.flatnonzero(self._weights)
        count = len(self) if usable is None else len(usable)
        chosen = np.arange(min(count, most)) * count // min(count, most)
        chosen = chosen if usable is None else usable[chosen]
        frames = [
            self._frames[span][chosen[slice(*np.searchsorted(chosen, [span.start, span.stop]))] - span.start]
            for span in spans(len(self), _READ_FRAMES)
        ]
        return np.concatenate(frames), np.ones(len(chosen)) if self._weights is None else self._weights[chosen]

    def _expanded(self, span: slice, dtype: DTypeLike) -> tuple[Array, Array]:
        """phi of some frames and their weights, where they will be used."""
        key = (span.start, span.stop, dtype)
        if key in self._expansions:
            return self._expansions[key]
        frames, weights, room = self._frames[span], self._shares_of(span), _KEPT_EXPANSION_BYTES
        if self._device:
            frames, weights, room = self._device.put(frames), self._device.put(weights), self._device.kept_bytes
        phi = self.basis.expand(frames, dtype)
        if span.stop * len(phi) * np.dtype(dtype).itemsize <= room:
            self._expansions[key] = phi, weights
        return phi, weights

    def _shares_of(self, span: slice) -> Array:
        return self._weights_of(span) / (self.total_weight / len(self))

    def statistics(self, mixture: Mixture) -> Statistics:
        """The E-step. Blocks are summed in float64 and in a fixed order, whatever the number of workers."""
        theta = self.basis.coefficients(mixture)
        dtype = self.basis.safe_dtype(mixture, theta) if self._frames.dtype == np.float32 else np.float64
        theta = theta.astype(dtype)
        block_frames = int(np.clip(_BLOCK_SCORES // len(theta), 256, 2048))
        parts: Iterable[tuple[Array, Array]]
        if self._device:
            blocks = spans(len(self), self._device.block_frames(max(theta.shape)))
            sums, total = _sums(self._device.put(theta), (self._expanded(block, dtype) for block in blocks))
            parts = [(self._device.get(sums), self._device.get(total))]
        elif (cluster := active_cluster()) and len(self) > 2 * _PART_FRAMES:
            parts = self._on_cluster(cluster, theta, block_frames)
        else:
            blocks = spans(len(self), block_frames)
            tasks = spans(len(blocks), -(-_TASK_MULTIPLICATIONS // (theta.size * block_frames)))
            parts = ordered_map(
                lambda task: _sums(theta, (self._expanded(each, dtype) for each in blocks[task])), tasks
            )
        sums, log_likelihood, mean_weight = np.zeros(theta.shape), 0.0, self.total_weight / len(self)
        for part_sums, part_log_likelihood in parts:
            sums += part_sums
            log_likelihood += float(part_log_likelihood)
        return self.basis.statistics(sums * mean_weight, log_likelihood * mean_weight)

    def _on_cluster(self, cluster: Cluster, theta: Array, block_frames: int) -> Iterator[tuple[Array, Array]]:
        """The frames travel once. After that only the model goes out, and its statistics come back."""
        self._parts = self._parts or [
            cluster.resident((self._frames[span], self._shares_of(span))) for span in spans(len(self), _PART_FRAMES)
        ]
        return ordered_map(
            partial(_part_sums, self.basis, theta, block_frames), self._parts, len(self._parts), portable=True
        )


def _part_sums(basis: Basis, theta: Array, block_frames: int, part: Any) -> tuple[Array, Array]:
    frames, weights = part
    blocks = spans(len(frames), block_frames)
    return _sums(theta, ((basis.expand(frames[block], theta.dtype), weights[block]) for block in blocks))


def _sums(theta: Array, blocks: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Posteriors times phi', and the log likelihood, over blocks of expanded frames with their weights."""
    xp = namespace_of(theta)
    sums, total = (xp.zeros(shape, dtype=xp.float64, device=theta.device) for shape in (theta.shape, ()))
    for phi, weights in blocks:
        weighted, frame_scores = posteriors(theta @ phi, weights)
        sums += (phi @ weighted.T).T  # twice as fast as its transpose, where the components are few
        total += xp.sum(weights * frame_scores)
    return sums, total
