"""Training the eigenspace itself by MCE, which the paper leaves as future work.

The space must serve people whom it never saw, whose weights come from MLED. So training does the same: an episode
enrols a group of background speakers from one stretch each, and classifies their other stretches by eigenGMM decoding.
The gradient runs through MLED as well as the scoring. Posteriors are the background's throughout, which makes
a score quadratic in the means.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from voxfactor.arrays import Array
from voxfactor.eigenvoice.building import Population, all_weights
from voxfactor.eigenvoice.estimation import posterior_precisions
from voxfactor.eigenvoice.space import BaumWelch, Eigenspace
from voxfactor.errors import SettingsError
from voxfactor.mce.loss import Loss

_GROUP_SPEAKERS = 128
_TRIAL_ROWS = 4
_MOST_EPISODES = 60
_MOST_EPISODE_BYTES = 2**28
_HELD_OUT_SHARE = 0.15
_MOST_ITERATIONS = 40
_PATIENCE = 6
_GAMMA_SPREADS = 4.0


@dataclass(frozen=True, eq=False)
class Episode:
    enrolment: BaumWelch
    trials: BaumWelch
    speakers: Array


def _forward(space: Eigenspace, episode: Episode) -> tuple[Array, Array, Array, Array]:
    """MLED's matrices, the weights (S, K), the means' offsets (S, M, d), and the trials' scores (trials, S)."""
    matrices, vectors = posterior_precisions(space, episode.enrolment, 0)
    weights = np.linalg.solve(matrices, vectors[:, :, None])[:, :, 0]
    offsets, pulls = (np.tensordot(weights, each, (1, 2)) for each in (space.voices, space.weighted_voices))
    trials = episode.trials
    scores = np.tensordot(trials.offsets, pulls, ((1, 2), (1, 2))) - trials.occupancy @ (offsets * pulls).sum(-1).T / 2
    return matrices, weights, offsets, scores / trials.occupancy.sum(1, keepdims=True)


def episode_loss(space: Eigenspace, episodes: Sequence[Episode], loss: Loss) -> tuple[float, Array]:
    """The mean MCE loss, and its gradient in the eigenvoices, (M, d, K)."""
    total, gradient = 0.0, np.zeros(space.voices.shape)
    for episode in episodes:
        enrolment, trials = episode.enrolment, episode.trials
        matrices, weights, offsets, scores = _forward(space, episode)
        losses, derivatives = loss(scores, episode.speakers)
        derivatives /= len(losses) * trials.occupancy.sum(1, keepdims=True)
        # Each speaker's first moments about their own means, summed over the trials by dl/dg.
        first = (
            np.tensordot(derivatives, trials.offsets, (0, 0)) - (derivatives.T @ trials.occupancy)[..., None] * offsets
        )
        adjoints = np.linalg.solve(matrices, space.weight_gradient(first)[:, :, None])[:, :, 0]
        occupancy = enrolment.occupancy[:, :, None]
        first -= occupancy * np.tensordot(adjoints, space.voices, (1, 2))
        gradient += np.tensordot(first, weights, (0, 0))
        gradient += np.tensordot(enrolment.offsets - occupancy * offsets, adjoints, (0, 0))
        total += float(losses.mean())
    return total / len(episodes), space.background.covariance.precisions @ gradient / len(episodes)


def _episodes(
    population: Population, rows_of: Sequence[Array], count: int, random: np.random.Generator
) -> list[Episode]:
    episodes = []
    for _ in range(count):
        enrolled, tried, speakers = [], [], []
        for index, speaker in enumerate(random.permutation(len(rows_of))[:_GROUP_SPEAKERS]):
            chosen = random.permutation(rows_of[speaker])[: 1 + _TRIAL_ROWS]
            rows = np.concatenate([population.rows[row : row + 1] for row in chosen.tolist()])
            enrolled.append(rows[0])
            tried += list(rows[1:])
            speakers += [index] * (len(rows) - 1)
        statistics = (
            BaumWelch.from_rows(np.array(part), population.background.n_components) for part in (enrolled, tried)
        )
        episodes.append(Episode(next(statistics), next(statistics), np.array(speakers)))
    return episodes


def train_voices(start: Eigenspace, population: Population, speakers: Array, seed: int) -> Eigenspace:
    """L-BFGS on the episodes' loss. A trial run finds the number of iterations that does best on held-out speakers."""
    from scipy.optimize import minimize

    random, background = np.random.default_rng(seed), start.background
    rows_of = np.split(np.argsort(speakers, kind="stable"), np.cumsum(np.bincount(speakers))[:-1])
    rows_of = [rows_of[speaker] for speaker in random.permutation(len(rows_of)) if len(rows_of[speaker]) > 1]
    if len(rows_of) < 4:
        raise SettingsError("training the space by MCE needs at least four speakers with 5 s of speech each")
    n_held_out = max(2, round(_HELD_OUT_SHARE * len(rows_of)))
    episode_bytes = _GROUP_SPEAKERS * (1 + _TRIAL_ROWS) * population.rows[0:1].nbytes
    count = int(np.clip(_MOST_EPISODE_BYTES // episode_bytes, 4, _MOST_EPISODES))
    training = _episodes(population, rows_of[n_held_out:], count, random)
    held_out = _episodes(population, rows_of[:n_held_out], count // 4, random)
    measures = [Loss().measure(_forward(start, episode)[-1], episode.speakers)[0] for episode in training]
    slope = _GAMMA_SPREADS / (float(np.concatenate(measures).std()) or 1.0)
    loss = Loss(3, slope, slope)

    # Only the span matters, so the search runs on orthonormal axes in whitened units.
    roots = np.linalg.cholesky(background.covariances) / np.sqrt(background.weights)[:, None, None]
    axes = np.linalg.qr(np.linalg.solve(roots, start.voices).reshape(-1, start.n_voices))[0].ravel()

    def space_at(point: Array) -> Eigenspace:
        return Eigenspace(background, roots @ point.reshape(start.voices.shape))

    def descend(episodes: Sequence[Episode], n_iterations: int, check: Callable[[Array], None] | None = None) -> Array:
        def objective(point: Array) -> tuple[float, Array]:
            value, gradient = episode_loss(space_at(point), episodes, loss)
            return value, (roots.mT @ gradient).ravel()

        options = {"maxiter": n_iterations}
        return np.asarray(minimize(objective, axes, jac=True, method="L-BFGS-B", callback=check, options=options).x)

    held_out_losses: list[float] = []

    def check(point: Array) -> None:
        held_out_losses.append(episode_loss(space_at(point), held_out, loss)[0])
        if len(held_out_losses) - np.argmin(held_out_losses) > _PATIENCE:
            raise StopIteration

    check(axes)
    descend(training, _MOST_ITERATIONS, check)
    if not (n_iterations := int(np.argmin(held_out_losses))):
        return start
    space = space_at(descend(_episodes(population, rows_of, count, random), n_iterations))
    weights = all_weights(space, population.by_speaker(speakers), 0)
    return Eigenspace(background, space.voices @ np.linalg.cholesky(weights.T @ weights / len(weights)))
