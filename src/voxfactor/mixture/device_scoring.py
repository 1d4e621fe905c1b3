"""Scoring on a PyTorch device: the same kernel, in blocks that keep a GPU busy and not those that fit a cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from voxfactor.arrays import Array, namespace_of
from voxfactor.mixture.device import device_named
from voxfactor.mixture.kernel import Basis, log_likelihoods
from voxfactor.mixture.model import Mixture
from voxfactor.mixture.scoring import Scorer, packed
from voxfactor.parallel import spans

_ABSENT = -1e30  # the score of a component that only fills a smaller mixture up


class DeviceScorer:
    """Has the methods of `Scorer`."""

    def __init__(self, mixtures: Sequence[Mixture], device: str) -> None:
        self._device = device
        self._basis = basis = Basis.around(mixtures, dense=any(mixture.covariance.dense for mixture in mixtures))
        thetas = [basis.coefficients(mixture) for mixture in mixtures]
        self._narrowest = np.result_type(*map(basis.safe_dtype, mixtures, thetas))
        self._theta = np.zeros((len(thetas), max(map(len, thetas)), basis.n_terms))
        self._theta[:, :, 0] = _ABSENT
        for row, theta in zip(self._theta, thetas, strict=True):
            row[: len(theta)] = theta
        self._block_frames = device_named(device).block_frames(max(self._theta[:, :, 0].size, basis.n_terms))

    def _scores(self, frames: Array, theta: Any) -> Any:
        """(T, d) -> (n_mixtures, T), on the device."""
        phi = self._basis.expand(device_named(self._device).put(frames), np.result_type(frames, self._narrowest))
        products = theta.to(phi.dtype) @ phi
        return log_likelihoods(products.reshape(*self._theta.shape[:2], -1))

    def _placed_theta(self) -> Any:
        return device_named(self._device).put(self._theta.reshape(-1, self._basis.n_terms))

    def frame_scores(self, frames: Array) -> Array:
        theta, device = self._placed_theta(), device_named(self._device)
        blocks = [device.get(self._scores(frames[span], theta)) for span in spans(len(frames), self._block_frames)]
        return np.hstack(blocks, dtype=np.float64).T

    def mean_scores(self, utterances: Sequence[Array]) -> Array:
        theta, device = self._placed_theta(), device_named(self._device)
        xp, lots = namespace_of(theta), []
        for pieces in packed(utterances, self._block_frames):
            scores = self._scores(np.concatenate(list(pieces.values())), theta)
            ends = device.put(np.cumsum([*map(len, pieces.values())]) - 1)
            lots.append((list(pieces), xp.cumulative_sum(scores, axis=1, dtype=xp.float64)[:, ends]))
        totals = np.zeros((len(utterances), len(self._theta)))
        for owners, running in lots:  # fetched last, so that the device never waits for the host
            totals[owners] += np.diff(device.get(running), axis=1, prepend=0).T
        totals /= np.array([*map(len, utterances)])[:, None]
        return totals


def scorer_on(device: str | None, mixtures: Sequence[Mixture]) -> Scorer | DeviceScorer:
    return DeviceScorer(mixtures, device) if device else Scorer(mixtures)
