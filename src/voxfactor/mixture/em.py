"""The one EM loop, for maximum likelihood and MAP alike."""

from dataclasses import dataclass

from voxfactor.arrays import Array
from voxfactor.mixture.frames import Spool, TrainingFrames
from voxfactor.mixture.kinds import Kind
from voxfactor.mixture.maximise import maximise
from voxfactor.mixture.model import Mixture
from voxfactor.mixture.priors import background_prior, pooled_prior
from voxfactor.mixture.start import initial_mixture
from voxfactor.parallel import single_threaded_blas


@dataclass(frozen=True)
class Recipe:
    """How to fit a mixture.

    `tol` is in nats a frame, `variance_floor` is a share of each feature's variance,
    and `prior_strength` is in frames a component, where 0 is maximum likelihood.
    `device` names a PyTorch device for the E-step.
    """

    kind: Kind
    n_components: int
    max_iter: int = 100
    tol: float = 1e-4
    variance_floor: float = 1e-2
    prior_strength: float = 0.0
    seed: int = 0
    device: str | None = None


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted mixture. `history` has the objective, in nats a frame, before each iteration's update."""

    mixture: Mixture
    history: list[float]
    converged: bool
    n_floored: int


def fit(
    frames: Array | Spool,
    recipe: Recipe,
    weights: Array | None = None,
    background: Mixture | None = None,
    *,
    start: Mixture | None = None,
) -> Fit:
    """Fit a mixture to frames (T, d). The result depends only on the arguments.

    A `background` of the recipe's kind is both the start and the prior; a `start` only replaces LBG's.
    Components keep their order.
    """
    with single_threaded_blas():
        data = TrainingFrames(frames, weights, dense=recipe.kind.dense, device=recipe.device)
        floors = recipe.variance_floor * data.basis.scale**2
        mixture = background or start or initial_mixture(data, recipe.kind, recipe.n_components, floors, recipe.seed)
        prior = None
        if strength := recipe.prior_strength:
            prior = background_prior(mixture, strength) if background else pooled_prior(mixture, data, strength)

        history: list[float] = []
        converged, n_floored = False, 0
        while len(history) < recipe.max_iter and not converged:
            statistics = data.statistics(mixture)
            objective = statistics.log_likelihood
            if prior:
                objective += prior.expected_log_likelihood(mixture)
                statistics += prior
            history.append(objective / data.total_weight)
            mixture, n_floored = maximise(mixture, statistics, floors)
            converged = len(history) > 1 and abs(history[-1] - history[-2]) < recipe.tol
        return Fit(mixture, history, converged, n_floored)
