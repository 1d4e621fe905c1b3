"""The one scorer: frames against many mixtures at once, in blocks that fit a cache or that keep a GPU busy."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from voxfactor.arrays import Array, namespace_of
from voxfactor.mixture.device import device_named
from voxfactor.mixture.kernel import Basis, exponentiate, posteriors
from voxfactor.mixture.model import Factored, Mixture
from voxfactor.parallel import ordered_map, spans

Reduction = Callable[[Array], tuple[Array, Array]]

_BLOCK_SCORES = 2**17  # half of a 1 MB cache in float32
_FEWEST_BLOCK_FRAMES = 384
_MOST_BLOCK_FRAMES = 2048
_TASK_MULTIPLICATIONS = 2**29  # several milliseconds
_MOST_TASK_FRAMES = 2**13

# Numba takes half a second to load. It pays on large jobs where the exponentials rival the product.
_COMPILE_FROM_SCORES = 2**21
_COMPILE_BELOW_TERMS = 128


def basis_for(mixtures: Sequence[Mixture]) -> Basis:
    """One that is not dense, unless a mixture needs it or has so many factors that Woodbury's form saves nothing."""
    ranks = [each.covariance.loadings.shape[-1] if isinstance(each.covariance, Factored) else 0 for each in mixtures]
    n_features = mixtures[0].n_features
    # Squaring and adding a factor's product costs about as much as 24 multiplications.
    woodbury = min(ranks) > 0 and max(ranks) * (n_features + 25) < n_features * (n_features - 1) // 2
    return Basis.around(mixtures, dense=not woodbury and any(each.covariance.dense for each in mixtures))


@dataclass(frozen=True, eq=False)
class Stack:
    """n mixtures of one size in one basis: theta, (n, M, terms), and in Woodbury's form each one's B, (q, M, 1 + d).

    log(c_m N(x; mu_m, Sigma_m)) = theta_m' phi(x) + |B_m [1, x]|^2, in NumPy's arrays or PyTorch's tensors.
    """

    theta: Array
    corrections: Sequence[Array] = ()

    @classmethod
    def of(cls, mixture: Mixture, basis: Basis) -> "Stack":
        woodbury = mixture.covariance.dense and not basis.dense
        return cls(basis.coefficients(mixture)[None], [basis.corrections(mixture)] if woodbury else ())

    @classmethod
    def joined(cls, stacks: Sequence["Stack"]) -> "Stack":
        return cls(np.concatenate([each.theta for each in stacks]), [b for each in stacks for b in each.corrections])

    def astype(self, dtype: Any, put: Callable[[Array], Array] = np.asarray) -> "Stack":
        theta, *corrections = (put(each.astype(dtype, copy=False)) for each in (self.theta, *self.corrections))
        return Stack(theta, corrections)

    @property
    def shape(self) -> tuple[int, int]:
        """M, and the q of Woodbury's form or 0."""
        return self.theta.shape[1], len(self.corrections[0]) if self.corrections else 0

    def component_scores(self, phi: Array, scratch: Array | None = None) -> Array:
        """phi, (terms, T) -> log(c_m N(x_t)), (n, M, T), which is written into the flat `scratch` if there is one."""
        xp, (n_mixtures, n_components, n_terms), n_frames = namespace_of(phi), self.theta.shape, phi.shape[1]
        # BLAS rounds a row by its place in the matrix. Beside the corrections, a product for each mixture costs
        # little, and it keeps a speaker's score the same whoever else is scored.
        theta = self.theta if self.corrections else self.theta.reshape(-1, n_terms)
        size = n_mixtures * n_components * n_frames
        out = None if scratch is None else scratch[:size].reshape(*theta.shape[:-1], n_frames)
        scores: Array = xp.matmul(theta, phi, out=out).reshape(n_mixtures, -1)
        for row, correction in zip(scores, self.corrections, strict=False):
            linear = phi[: correction.shape[-1]]
            products = (correction.reshape(-1, len(linear)) @ linear).reshape(len(correction), -1)
            row += xp.einsum("qn,qn->n", products, products)
        return scores.reshape(len(scores), -1, n_frames)

    def log_likelihoods(self, phi: Array, scratch: Array | None = None, reduce: Reduction = exponentiate) -> Array:
        """phi, (terms, T) -> log p(x_t | mixture), (n, T)."""
        peaks, sums = reduce(self.component_scores(phi, scratch))
        scores: Array = peaks + namespace_of(sums).log(sums)
        return scores


class Scorer:
    """Log likelihoods under each of several mixtures, of any kinds and sizes, on the CPU or a PyTorch `device`.

    float32 frames are scored in float32 where the mixtures allow it; all others in float64.
    """

    def __init__(self, mixtures: Sequence[Mixture], device: str | None = None) -> None:
        self._basis, self._device = basis_for(mixtures), device
        singles = [Stack.of(mixture, self._basis) for mixture in mixtures]
        order = sorted(range(len(singles)), key=lambda index: singles[index].shape)
        self._row_of = np.argsort(order)

        block_scores = device_named(device).block_numbers if device else _BLOCK_SCORES
        stacks, tallest = [], 1
        for (n_components, rank), group in groupby((singles[index] for index in order), lambda each: each.shape):
            alike, height = list(group), n_components * (1 + rank)
            for span in spans(len(alike), max(1, block_scores // _FEWEST_BLOCK_FRAMES // height)):
                stacks.append(Stack.joined(alike[span]))
                tallest = max(tallest, height * len(alike[span]))
        self._stacks: dict[type[np.floating], list[Stack]] = {np.float64: stacks}
        if np.float64 not in map(self._basis.safe_dtype, mixtures, (each.theta[0] for each in singles)):
            self._stacks[np.float32] = [stack.astype(np.float32) for stack in stacks]

        self._n_components = sum(mixture.n_components for mixture in mixtures)
        self._terms = self._basis.n_terms + max(each.shape[1] for each in singles) * (mixtures[0].n_features + 1)
        self._block_frames = min(max(block_scores // tallest, _FEWEST_BLOCK_FRAMES), _MOST_BLOCK_FRAMES) // 64 * 64
        if device:
            self._block_frames = device_named(device).block_frames(max(tallest, self._terms))
        self._scratch_size = self._block_frames * max(stack.theta[:, :, 0].size for stack in stacks)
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
        for owners, sums in ordered_map(total, _packed(utterances, self._task_frames)):
            totals[owners] += sums
        totals /= np.array([len(utterance) for utterance in utterances])[:, None]
        return totals

    def _span_scorer(self, job: Sequence[Array]) -> Callable[[Array], Array]:
        """(T, d) -> (n_mixtures, T), with the precision and the reduction that suit the whole job."""
        single = np.float32 in self._stacks and all(frames.dtype == np.float32 for frames in job)
        dtype = np.float32 if single else np.float64
        device = device_named(self._device) if self._device else None
        put, get = (device.put, device.get) if device else (np.asarray, np.asarray)
        stacks = [stack.astype(dtype, put) for stack in self._stacks[dtype]]
        reduce: Reduction = exponentiate
        large = sum(map(len, job)) * self._n_components >= _COMPILE_FROM_SCORES
        if single and large and self._terms < _COMPILE_BELOW_TERMS and not device:
            from voxfactor.mixture import compiled

            reduce = compiled.reduction()

        def score_block(frames: Array, scratch: Array | None) -> Array:
            phi = self._basis.expand(put(frames), dtype)
            return np.concatenate([get(stack.log_likelihoods(phi, scratch, reduce)) for stack in stacks])[self._row_of]

        def score(frames: Array) -> Array:
            scratch = None if device else _aligned_empty(self._scratch_size, dtype)
            return np.hstack([score_block(frames[block], scratch) for block in spans(len(frames), self._block_frames)])

        return score


def _aligned_empty(size: int, dtype: type[np.floating]) -> Array:
    """An array that starts on a cache line, so that no vector load straddles two."""
    spare = np.empty(size + 16, dtype)
    return spare[-spare.ctypes.data % 64 // spare.itemsize :][:size]


def posterior_blocks(mixture: Mixture, frames: Array) -> Iterator[tuple[Array, Array]]:
    """Consecutive blocks of the frames, each with its components' posteriors, (T, M), in float64."""
    basis = Basis.around([mixture], dense=mixture.covariance.dense)
    theta = basis.coefficients(mixture)

    def block(span: slice) -> tuple[Array, Array]:
        return frames[span], posteriors(theta @ basis.expand(frames[span], np.float64))[0].T

    return ordered_map(block, spans(len(frames), 1024))


def _packed(utterances: Sequence[Array], n_frames: int) -> Iterator[dict[int, Array]]:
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
