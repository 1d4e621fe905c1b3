"""MCE on the speakers' weights: by GPD (eq 7), or in batch by L-BFGS."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from voxfactor.arrays import Array
from voxfactor.eigenvoice.space import Aligner, BaumWelch, Eigenspace
from voxfactor.mce.gpd import Push, Tokens
from voxfactor.mce.loss import Loss
from voxfactor.mixture.model import Mixture
from voxfactor.mixture.scoring import Scorer


def _step_roots(space: Eigenspace) -> Array:
    """R such that RR', eq 5's U, inverts one frame's Fisher information. Steps then ignore the voices' scale."""
    values, vectors = np.linalg.eigh(np.tensordot(space.background.weights, space.grams, 1))
    roots: Array = vectors / np.sqrt(np.maximum(values, 1e-9 * values[-1]))
    return roots


class Weights:
    """The trainable of each speaker's weights, (S, K). The paper updates the true speaker alone; rivals need it too."""

    def __init__(self, space: Eigenspace, weights: Array) -> None:
        self.space, self.weights = space, np.array(weights, np.float64)
        self._mixtures = [space.mixture(each) for each in self.weights]
        self._roots = _step_roots(space)

    def mixtures(self) -> Sequence[Mixture]:
        return self._mixtures

    def copy(self) -> Self:
        return type(self)(self.space, self.weights)

    def gradient(self, push: Push) -> Array:
        """dg/dw, (K,)."""
        statistics, means = push.statistics, self._mixtures[push.speaker].means
        first = statistics.first - statistics.occupancy[:, None] * (means - statistics.centres)
        return self.space.weight_gradient(first / statistics.total)

    def step(self, pushes: Sequence[Push]) -> Iterable[int]:
        for push in pushes:
            self.weights[push.speaker] += push.rate * self._roots @ (self.gradient(push) @ self._roots)
            self._mixtures[push.speaker] = self.space.mixture(self.weights[push.speaker])
        return [push.speaker for push in pushes]


def batch_loss(space: Eigenspace, weights: Array, tokens: Tokens, loss: Loss) -> tuple[float, Array]:
    """The tokens' mean loss, and its gradient in the weights, (S, K)."""
    mixtures, lengths = [space.mixture(each) for each in weights], np.array([len(each) for each in tokens.frames])
    losses, derivatives = loss(Scorer(mixtures).mean_scores(tokens.frames), tokens.speakers)
    gradients = np.zeros(weights.shape)
    for speaker, mixture in enumerate(mixtures):
        if len(moving := np.flatnonzero(derivatives[:, speaker])):
            frames = np.concatenate([tokens.frames[index] for index in moving.tolist()])
            frame_weights = np.repeat(derivatives[moving, speaker] / lengths[moving], lengths[moving])
            first = BaumWelch.from_rows(
                Aligner(mixture).row(frames, frame_weights)[None], mixture.n_components
            ).offsets[0]
            gradients[speaker] = space.weight_gradient(first)
    return float(losses.mean()), gradients / len(losses)


def minimise_in_batch(space: Eigenspace, weights: Array, tokens: Tokens, loss: Loss, stiffness: float) -> Array:
    """L-BFGS on the same loss, for enrolments too sparse for GPD's stochastic steps.

    Left free it would overfit, so each speaker pays `stiffness` times their divergence from the start, in nats a frame.
    """
    from scipy.optimize import minimize

    roots = _step_roots(space)

    def objective(moves: Array) -> tuple[float, Array]:
        value, gradients = batch_loss(space, weights + moves.reshape(weights.shape) @ roots.T, tokens, loss)
        penalty = stiffness * float(moves @ moves) / 2
        return len(weights) * value + penalty, len(weights) * (gradients @ roots).ravel() + stiffness * moves

    found = minimize(
        objective, np.zeros(weights.size), jac=True, method="L-BFGS-B", options={"maxiter": 15, "ftol": 1e-4}
    )
    moved: Array = weights + found.x.reshape(weights.shape) @ roots.T
    return moved
