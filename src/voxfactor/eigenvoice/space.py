"""The eigenspace: every speaker's means are the mean voice plus a weighted sum of K eigenvoices."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from voxfactor.arrays import Array
from voxfactor.mixture.kernel import Basis, posteriors, triangle
from voxfactor.mixture.model import Mixture
from voxfactor.parallel import spans

_BLOCK_FRAMES = 512


@dataclass(frozen=True, eq=False)
class BaumWelch:
    """Of n stretches of speech: occupancy (n, M), and the frames' summed offsets from the mean voice (n, M, d)."""

    occupancy: Array
    offsets: Array

    @classmethod
    def from_rows(cls, rows: Array, n_components: int) -> "BaumWelch":
        sums = rows.reshape(len(rows), n_components, -1)
        return cls(sums[:, :, 0], sums[:, :, 1:])


class Aligner:
    """Shares frames among a mixture's components. Only first moments are gathered, since only means adapt."""

    def __init__(self, mixture: Mixture, mean_voice: Array | None = None) -> None:
        self.basis = Basis.around([mixture], dense=mixture.covariance.dense)
        theta = self.basis.coefficients(mixture)
        self._narrowest = self.basis.safe_dtype(mixture, theta)
        self._thetas = {np.dtype(dtype): theta.astype(dtype) for dtype in (np.float32, np.float64)}
        self._centres = (mixture.means if mean_voice is None else mean_voice) - self.basis.origin

    def row(self, frames: Array, weights: Array | None = None) -> Array:
        """One row for `BaumWelch.from_rows`."""
        dtype, row = np.result_type(frames, self._narrowest), np.zeros(self._centres.size + len(self._centres))
        for block in spans(len(frames), _BLOCK_FRAMES):
            phi = self.basis.expand(frames[block], dtype)
            row += self.summed(self.shares(phi, 1.0 if weights is None else weights[block]), phi)
        return row

    def shares(self, phi: Array, weights: Array | float) -> Array:
        """Weighted posteriors, (M, T), of frames that are expanded in `basis`."""
        return posteriors(self._thetas[phi.dtype], phi, weights)[0]

    def summed(self, shares: Array, phi: Array) -> Array:
        """The row of those frames."""
        sums: Array = (shares @ phi[: 1 + self._centres.shape[1]].T).astype(np.float64)
        sums[:, 1:] = sums[:, 1:] * self.basis.scale - sums[:, :1] * self._centres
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
        """Their upper triangles, and each (i, j)'s place. Placing one clip is mostly reading these from memory."""
        indices, _, entries = triangle(self.n_voices)
        return self.grams.reshape(len(self.grams), -1).take(indices, axis=1), entries

    def normal_equations(self, statistics: BaumWelch) -> tuple[Array, Array]:
        """A, (n, K, K), and b, (n, K): with the posteriors held, the log likelihood is b'w - w'Aw/2 and a constant."""
        occupancy, offsets = (part.astype(self.voices.dtype) for part in (statistics.occupancy, statistics.offsets))
        halves, entries = self._packed_grams
        return (occupancy @ halves).take(entries, axis=1), np.tensordot(offsets, self.weighted_voices, 2)

    def weight_gradient(self, first: Array) -> Array:
        """sum_m V_m' P_m f_m, for first moments (M, d) about a speaker's own means (eq 10, for log likelihoods)."""
        return np.tensordot(first, self.weighted_voices, 2)
