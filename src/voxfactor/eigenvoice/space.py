"""The eigenspace: every speaker's means are the mean voice plus a weighted sum of K eigenvoices."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from voxfactor.arrays import Array, row_products
from voxfactor.mixture.kernel import posteriors, triangle
from voxfactor.mixture.model import Mixture
from voxfactor.mixture.scoring import Stack, basis_for
from voxfactor.parallel import spans

_BLOCK_FRAMES = 512


@dataclass(frozen=True, eq=False)
class BaumWelch:
    """Of n utterances: occupancy N_m = sum_t h_tm, (n, M), and offsets F_m = sum_t h_tm (x_t - e0_m), (n, M, d)."""

    occupancy: Array
    offsets: Array

    @classmethod
    def from_rows(cls, rows: Array, n_components: int) -> "BaumWelch":
        sums = rows.reshape(len(rows), n_components, -1)
        return cls(sums[:, :, 0], sums[:, :, 1:])


class Aligner:
    """Gathers Baum-Welch statistics with a mixture's posteriors. There is no second order, since only means adapt."""

    def __init__(self, mixture: Mixture, mean_voice: Array | None = None) -> None:
        self._basis = basis_for([mixture])
        stack = Stack.of(mixture, self._basis)
        self._narrowest = self._basis.safe_dtype(mixture, stack.theta[0])
        self._stacks = {np.dtype(dtype): stack.astype(dtype) for dtype in (np.float32, np.float64)}
        self._centres = (mixture.means if mean_voice is None else mean_voice) - self._basis.origin

    def row(self, frames: Array, weights: Array | None = None) -> Array:
        """Frames, (T, d), with their weights -> [N_m, F_m] of every component in one row, (M (1 + d),)."""
        dtype, sums = np.result_type(frames, self._narrowest), np.zeros((len(self._centres), 1 + frames.shape[1]))
        for block in spans(len(frames), _BLOCK_FRAMES):
            phi = self._basis.expand(frames[block], dtype)
            (scores,) = self._stacks[dtype].component_scores(phi)
            sums += posteriors(scores, 1.0 if weights is None else weights[block])[0] @ phi[: sums.shape[1]].T
        sums[:, 1:] = sums[:, 1:] * self._basis.scale - sums[:, :1] * self._centres
        return sums.ravel()

    def statistics(self, *utterances: Array) -> BaumWelch:
        return BaumWelch.from_rows(np.array([self.row(frames) for frames in utterances]), len(self._centres))


@dataclass(frozen=True, eq=False)
class Eigenspace:
    """mu_m = e0_m + V_m w (eq 1, with the mean voice e0 that it lacks).

    `background` has the mean voice, and the weights and covariances that all speakers share. `voices` is V, (M, d, K),
    scaled so that speakers' weights w have about unit variance.
    """

    background: Mixture
    voices: Array

    def __reduce__(self) -> tuple[object, tuple[Mixture, Array]]:
        return Eigenspace, (self.background, self.voices)  # what is cached is several times as large

    @property
    def n_voices(self) -> int:
        return int(self.voices.shape[-1])

    def mixture(self, weights: Array) -> Mixture:
        """The speaker at `weights`, (K,)."""
        return self.adapted(self.voices @ weights)

    def adapted(self, offsets: Array) -> Mixture:
        """The background with its means moved by `offsets`, (M, d)."""
        return replace(self.background, means=self.background.means + offsets)

    @cached_property
    def aligner(self) -> Aligner:
        return Aligner(self.background)

    @cached_property
    def weighted_voices(self) -> Array:
        """P_m V_m, (M, d, K)."""
        weighted: Array = (self.background.covariance.precisions @ self.voices).astype(self.voices.dtype)
        return weighted

    @cached_property
    def grams(self) -> Array:
        """V_m' P_m V_m, (M, K, K)."""
        grams: Array = self.voices.mT @ self.weighted_voices
        return grams

    @cached_property
    def _packed_grams(self) -> tuple[Array, Array]:
        """Their upper triangles, and each (i, j)'s place. One estimate is mostly reading these from memory."""
        indices, _, entries = triangle(self.n_voices)
        return self.grams.reshape(len(self.grams), -1).take(indices, axis=1), entries

    def normal_equations(self, statistics: BaumWelch) -> tuple[Array, Array]:
        """A, (n, K, K), and b, (n, K): with the posteriors held, the log likelihood is b'w - w'Aw/2 and a constant."""
        occupancy, offsets = (part.astype(self.voices.dtype) for part in (statistics.occupancy, statistics.offsets))
        halves, entries = self._packed_grams
        vectors = row_products(offsets.reshape(len(offsets), -1), self.weighted_voices.reshape(-1, self.n_voices))
        return row_products(occupancy, halves).take(entries, axis=1), vectors

    def weight_gradient(self, first: Array) -> Array:
        """sum_m V_m' P_m f_m, for first moments (M, d) about a speaker's own means (eq 10, for log likelihoods)."""
        return np.tensordot(first, self.weighted_voices, 2)
