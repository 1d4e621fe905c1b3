"""Scoring frames against many mixtures at once, in blocks that fit the cache."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from voxfactor.arrays import Array
from voxfactor.mixture.kernel import Basis, exponentiate, posteriors
from voxfactor.mixture.model import Factored, Mixture
from voxfactor.parallel import ordered_map, spans

Reduction = Callable[[Array, Array, Array], object]

_BLOCK_SCORES = 2**17  # half of a 1 MB cache in float32
_FEWEST_BLOCK_FRAMES = 384
_MOST_BLOCK_FRAMES = 2048
_TASK_MULTIPLICATIONS = 2**29  # several milliseconds
_MOST_TASK_FRAMES = 2**13

# Numba takes half a second to load. It pays on large jobs where the exponentials rival the product.
_COMPILE_FROM_SCORES = 2**21
_COMPILE_BELOW_TERMS = 128


def _woodbury_ranks(mixtures: Sequence[Mixture]) -> list[int]:
    """Each mixture's factors where Woodbury's form is cheaper than the dense one for all, and else zeros."""
    ranks = [each.covariance.loadings.shape[-1] if isinstance(each.covariance, Factored) else 0 for each in mixtures]
    n_features = mixtures[0].n_features
    # Squaring and adding a factor's product costs about as much as 24 multiplications.
    cheaper = min(ranks) > 0 and max(ranks) * (n_features + 25) < n_features * (n_features - 1) // 2
    return ranks if cheaper else [0] * len(mixtures)


@dataclass(frozen=True)
class _Tile:
    """The stacked coefficients of a few mixtures of one size, and their rows among the results."""

    rows: slice
    theta: Array
    corrections: Array | None

    def astype(self, dtype: type[np.floating]) -> "_Tile":
        corrections = None if self.corrections is None else self.corrections.astype(dtype, copy=False)
        return _Tile(self.rows, self.theta.astype(dtype, copy=False), corrections)

    def scores(self, phi: Array, scratch: Array) -> Array:
        """log(c_m N(x_t)), (mixtures, M, T), written into `scratch`."""
        n_frames = phi.shape[1]
        scores = scratch[: len(self.theta) * n_frames].reshape(-1, n_frames)
        np.matmul(self.theta, phi, out=scores)
        if self.corrections is not None:
            linear = phi[: self.corrections.shape[-1]]
            products = (self.corrections.reshape(-1, len(linear)) @ linear).reshape(len(scores), -1, n_frames)
            scores += np.einsum("mqt,mqt->mt", products, products)
        return scores.reshape(self.rows.stop - self.rows.start, -1, n_frames)


class Scorer:
    """Log likelihoods under each of several mixtures, of any kinds and sizes.

    float32 frames are scored in float32 where the mixtures allow it; all others in float64.
    """

    def __init__(self, mixtures: Sequence[Mixture]) -> None:
        ranks = _woodbury_ranks(mixtures)
        dense = not any(ranks) and any(mixture.covariance.dense for mixture in mixtures)
        self._basis = basis = Basis.around(mixtures, dense=dense)
        thetas = [basis.coefficients(mixture) for mixture in mixtures]
        sizes = [(mixture.n_components, rank) for mixture, rank in zip(mixtures, ranks, strict=True)]
        order = sorted(range(len(mixtures)), key=sizes.__getitem__)
        self._row_of = np.argsort(order)

        tiles, row, tallest = [], 0, 1
        for (n_components, rank), group in groupby(order, key=sizes.__getitem__):
            alike, height = list(group), n_components * (1 + rank)
            for span in spans(len(alike), max(1, _BLOCK_SCORES // _FEWEST_BLOCK_FRAMES // height)):
                members = alike[span]
                theta = np.concatenate([thetas[index] for index in members])
                corrections = np.concatenate([basis.corrections(mixtures[i]) for i in members]) if rank else None
                tiles.append(_Tile(slice(row, row + len(members)), theta, corrections))
                row, tallest = row + len(members), max(tallest, height * len(members))
        self._tiles: dict[type[np.floating], list[_Tile]] = {np.float64: tiles}
        if np.float64 not in map(basis.safe_dtype, mixtures, thetas):
            self._tiles[np.float32] = [tile.astype(np.float32) for tile in tiles]

        self._n_components = sum(map(len, thetas))
        self._terms = basis.n_terms + max(ranks) * (mixtures[0].n_features + 1)
        self._block_frames = min(max(_BLOCK_SCORES // tallest, _FEWEST_BLOCK_FRAMES), _MOST_BLOCK_FRAMES) // 64 * 64
        self._scratch_size = self._block_frames * max(len(tile.theta) for tile in tiles)
        task_frames = min(_TASK_MULTIPLICATIONS // (self._terms * self._n_components), _MOST_TASK_FRAMES)
        self._task_frames = max(1, task_frames // self._block_frames) * self._block_frames

    def frame_scores(self, frames: Array) -> Array:
        """(T, d) -> log p(x_t | mixture), (T, n_mixtures)."""
        score = self._span_scorer([frames])
        scores = np.empty((len(frames), len(self._row_of)))
        tasks = spans(len(frames), self._task_frames)
        for span, result in zip(tasks, ordered_map(lambda span: score(frames[span]), tasks), strict=True):
            scores[span] = result.T
        return scores

    def mean_scores(self, utterances: Sequence[Array]) -> Array:
        """The mean log likelihood of each utterance's frames, (n_utterances, n_mixtures)."""
        score = self._span_scorer(utterances)

        def total(pieces: dict[int, Array]) -> tuple[list[int], Array]:
            starts = np.cumsum([0, *map(len, pieces.values())])[:-1]
            scores = score(np.concatenate(list(pieces.values())))
            return list(pieces), np.add.reduceat(scores, starts, axis=1, dtype=np.float64).T

        totals = np.zeros((len(utterances), len(self._row_of)))
        for owners, sums in ordered_map(total, packed(utterances, self._task_frames)):
            totals[owners] += sums
        totals /= np.array([len(utterance) for utterance in utterances])[:, None]
        return totals

    def _span_scorer(self, job: Sequence[Array]) -> Callable[[Array], Array]:
        """(T, d) -> (n_mixtures, T), with the precision and the reduction that suit the whole job."""
        single = np.float32 in self._tiles and all(frames.dtype == np.float32 for frames in job)
        dtype = np.float32 if single else np.float64
        reduction: Reduction = _reduce
        large = sum(map(len, job)) * self._n_components >= _COMPILE_FROM_SCORES
        if single and large and self._terms < _COMPILE_BELOW_TERMS:
            from voxfactor.mixture import compiled

            reduction = compiled.reduction()

        def score_block(frames: Array, scratch: Array) -> Array:
            phi = self._basis.expand(frames, dtype)
            peaks, sums = np.empty((2, len(self._row_of), len(frames)), dtype)
            for tile in self._tiles[dtype]:
                reduction(tile.scores(phi, scratch), peaks[tile.rows], sums[tile.rows])
            scores: Array = (peaks + np.log(sums))[self._row_of]
            return scores

        def score(frames: Array) -> Array:
            scratch = _aligned_empty(self._scratch_size, dtype)
            return np.hstack([score_block(frames[block], scratch) for block in spans(len(frames), self._block_frames)])

        return score


def _reduce(scores: Array, peaks: Array, sums: Array) -> None:
    peaks[:], sums[:] = exponentiate(scores)


def _aligned_empty(size: int, dtype: type[np.floating]) -> Array:
    """An array that starts on a cache line, so that no vector load straddles two."""
    spare = np.empty(size + 16, dtype)
    return spare[-spare.ctypes.data % 64 // spare.itemsize :][:size]


def posterior_blocks(mixture: Mixture, frames: Array) -> Iterator[tuple[Array, Array]]:
    """Consecutive blocks of the frames, each with its components' posteriors, (T, M), in float64."""
    basis = Basis.around([mixture], dense=mixture.covariance.dense)
    theta = basis.coefficients(mixture)

    def block(span: slice) -> tuple[Array, Array]:
        return frames[span], posteriors(theta, basis.expand(frames[span], np.float64))[0].T

    return ordered_map(block, spans(len(frames), 1024))


def packed(utterances: Sequence[Array], n_frames: int) -> Iterator[dict[int, Array]]:
    """The utterances, cut and joined into lots of `n_frames`. A lot maps an utterance's index to its piece."""
    lot: dict[int, Array] = {}
    room = n_frames
    for index, rest in enumerate(utterances):
        while len(rest):
            lot[index], rest = rest[:room], rest[room:]
            room -= len(lot[index])
            if not room:
                yield lot
                lot, room = {}, n_frames
    if lot:
        yield lot
