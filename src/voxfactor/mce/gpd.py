"""The one loop of generalised probabilistic descent (Yamamoto et al., eq 23)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from voxfactor.arrays import Array
from voxfactor.mce.loss import Loss
from voxfactor.mixture.kernel import Basis, posteriors
from voxfactor.mixture.model import Mixture
from voxfactor.mixture.scoring import Scorer
from voxfactor.mixture.statistics import Statistics
from voxfactor.parallel import single_threaded_blas

# Beyond the loss's rivals, this many runners-up at the start of an epoch are rescored for each token.
_SPARE_RIVALS = 1
# On the flat of the sigmoid, under this share of its steepest slope, a token moves nothing.
_FLAT = 0.1


@dataclass(frozen=True, eq=False)
class Tokens:
    """Stretches of frames, and the index of each one's speaker."""

    frames: Sequence[Array]
    speakers: Array


@dataclass(frozen=True, eq=False)
class Push:
    """Raise g, the mean log likelihood of a token under `speaker`, by `rate` times its gradient."""

    speaker: int
    statistics: Statistics
    rate: float


class Trainable(Protocol):
    """Whatever yields the speakers' mixtures."""

    def mixtures(self) -> Sequence[Mixture]: ...

    def copy(self) -> Self: ...

    def step(self, pushes: Sequence[Push]) -> Iterable[int]:
        """Apply one token's pushes, and say whose mixtures changed."""


def token_scores(trainable: Trainable, tokens: Tokens) -> Array:
    """g of every token under every speaker, (tokens, S)."""
    return Scorer(trainable.mixtures()).mean_scores(tokens.frames)


def epoch(trainable: Trainable, tokens: Tokens, scores: Array, loss: Loss, steps: Array, seed: int) -> None:
    """Update after each token, in random order, with one of `steps` each.

    The present `token_scores` pick the tokens that have a gradient, and the rivals worth rescoring for them.
    """
    rows, steep = np.arange(len(scores)), _FLAT * loss.gamma / 4
    slopes = -loss(scores, tokens.speakers)[1][rows, tokens.speakers]
    ranked = scores.copy()
    ranked[rows, tokens.speakers] = np.inf
    shortlists = np.argsort(-ranked, axis=1, kind="stable")[:, : 1 + loss.n_rivals + _SPARE_RIVALS]
    first_column = np.zeros(1, int)

    mixtures = trainable.mixtures()
    basis = Basis.around(mixtures, dense=mixtures[0].covariance.dense)
    thetas = {speaker: basis.coefficients(mixture) for speaker, mixture in enumerate(mixtures)}
    dtype = np.result_type(tokens.frames[0], *set(map(basis.safe_dtype, mixtures, thetas.values())))
    thetas = {speaker: theta.astype(dtype) for speaker, theta in thetas.items()}

    with single_threaded_blas():
        for token, step in zip(np.random.default_rng(seed).permutation(len(scores)), steps, strict=True):
            if slopes[token] < steep:
                continue
            phi, shortlist = basis.expand(tokens.frames[token], dtype), shortlists[token].tolist()
            for speaker in shortlist:
                if speaker not in thetas:
                    thetas[speaker] = basis.coefficients(trainable.mixtures()[speaker]).astype(dtype)
            results = [posteriors(thetas[speaker] @ phi) for speaker in shortlist]
            current = np.array([[frame_scores.sum() for _, frame_scores in results]]) / phi.shape[1]
            (derivatives,) = loss(current, first_column)[1]
            pushes = [
                Push(speaker, basis.statistics(weighted @ phi.T), -step * derivative)
                for speaker, (weighted, _), derivative in zip(shortlist, results, derivatives, strict=True)
                if abs(derivative) * loss.n_rivals >= steep
            ]
            for speaker in trainable.step(pushes):
                thetas.pop(speaker, None)
