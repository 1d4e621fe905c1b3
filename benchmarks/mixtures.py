"""Scoring and EM beside scikit-learn, torchgmm and gmmx, on synthetic float32 frames and all cores."""

import logging
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import gmmx
import jax
import numpy as np
import sklearn.mixture
import torch

from synthetic import frames, torchgmm_module
from timing import Report, best_seconds
from voxfactor import FactorMixture, GaussianMixture, SpeakerClassifier

N_SPEAKERS = 80
WORD_FRAMES = 70
EM_FRAMES = 15_000
KINDS = {
    "diagonal": partial(GaussianMixture, covariance_type="diag"),
    "full": partial(GaussianMixture, covariance_type="full"),
    "MFA": partial(FactorMixture, n_factors=6),
    "MFA, shared noise": partial(FactorMixture, n_factors=6, share="noise"),
    "MFA, shared loadings": partial(FactorMixture, n_factors=6, share="loadings"),
}


def sgemm_flops() -> float:
    square = frames(3072, 3072, 0)
    return 2 * 3072**3 / best_seconds(lambda: square @ square)


def peer_scorers(covariance_type: str, n_components: int, training: np.ndarray) -> dict[str, Callable[..., Any]]:
    """Each peer's quickest way to score frames under one model."""
    fitted = sklearn.mixture.GaussianMixture(
        n_components, covariance_type=covariance_type, max_iter=1, reg_covar=1e-2, random_state=0
    ).fit(training)
    module = torchgmm_module(covariance_type, fitted.weights_, fitted.means_, fitted.precisions_cholesky_)
    in_jax = gmmx.GaussianMixtureModelJax.from_squeezed(
        fitted.means_, fitted.covariances_, fitted.weights_.astype(np.float32), covariance_type
    )
    return {
        "scikit-learn": fitted.score_samples,
        "torchgmm": torch.inference_mode()(lambda test: module(torch.from_numpy(test))),
        "gmmx": lambda test: jax.block_until_ready(in_jax.score_samples(test)),
    }


def scoring(report: Report, n_features: int, n_components: int, n_words: int, sgemm: float) -> None:
    paper_size = n_features == 12
    training = [frames(40 * n_components, n_features, seed) for seed in range(N_SPEAKERS)]
    test = frames(n_words * WORD_FRAMES, n_features, N_SPEAKERS)
    words = np.split(test, n_words)
    # A peer scores one model a call, so its time for one stands for all 80. It gets its better batch size.
    peers = {
        covariance_type: {
            name: min(best_seconds(partial(score, batch), 3) / len(batch) for batch in (test[:2000], test))
            * (1e9 / n_components)
            for name, score in peer_scorers(covariance_type, n_components, training[0]).items()
        }
        for covariance_type in ("diag", "full")
    }
    for name, kind in KINDS.items():
        classifier = SpeakerClassifier(kind(n_components, max_iter=2)).fit(training, range(N_SPEAKERS))
        seconds = best_seconds(partial(classifier.decision_function, words), 10 if paper_size else 1)
        ours = seconds * 1e9 / (len(test) * n_components * N_SPEAKERS)
        targets = {"torchgmm": 5.0} if name == "diagonal" else {"torchgmm": 12.0, "scikit-learn": 40.0}
        work = f"Score, {name}, {n_features} x {n_components}"
        rivals = peers["diag" if name == "diagonal" else "full"]
        report.race(work, "ns", ours, rivals, targets if paper_size else {"fastest": 3})
        if paper_size and name != "diagonal":
            flops = (n_features + 1) * (n_features + 2) / (ours * 1e-9)
            rate = f"{flops / 1e9:.0f} GFLOP/s", f"SGEMM {sgemm / 1e9:.0f}", f"{flops / sgemm:.0%}"
            report.row("The same, as a rate", *rate, "60%", flops >= 0.6 * sgemm)


def papers_test(report: Report) -> None:
    training = [frames(2560, 12, seed) for seed in range(N_SPEAKERS)]
    classifier = SpeakerClassifier(KINDS["MFA, shared noise"](64, max_iter=2)).fit(training, range(N_SPEAKERS))
    words = np.split(frames(41_600 * WORD_FRAMES, 12, N_SPEAKERS), 41_600)
    start = time.perf_counter()
    classifier.decision_function(words)
    report.limit("Score the MFA paper's test: 41,600 words, 80 speakers, 12 x 64", time.perf_counter() - start, 15)


def iteration_ms(fit: Callable[[int], object], extra: int, repeats: int) -> float:
    """One iteration, from the difference between a long fit and a short one. Starting is thus left out."""
    return 1e3 * (best_seconds(partial(fit, 1 + extra), repeats) - best_seconds(partial(fit, 1), repeats)) / extra


def em(report: Report, n_features: int, n_components: int) -> None:
    paper_size = n_features == 12
    data = frames(EM_FRAMES, n_features, 0)
    options = {"reg_covar": 1e-2, "init_params": "random_from_data", "tol": 0, "random_state": 0}
    start = sklearn.mixture.GaussianMixture(n_components, max_iter=1, **options).fit(data)
    in_jax = gmmx.GaussianMixtureModelJax.from_squeezed(
        start.means_, start.covariances_, start.weights_.astype(np.float32), "full"
    )

    def with_sklearn(n_iterations: int) -> None:
        sklearn.mixture.GaussianMixture(n_components, max_iter=n_iterations, **options).fit(data)

    def with_gmmx(n_iterations: int) -> None:
        result = gmmx.EMFitter(max_iter=n_iterations, tol=0, reg_covar=1e-2).fit(x=data, gmm=in_jax)
        assert int(result.n_iter) == n_iterations

    extra, repeats = (10, 3) if paper_size else (2, 1)
    peers = {"scikit-learn": iteration_ms(with_sklearn, extra, repeats)}
    if paper_size:  # at the larger size gmmx did not finish within several minutes
        peers["gmmx"] = iteration_ms(with_gmmx, extra, repeats)
    for name, kind in list(KINDS.items())[1:]:
        ours = iteration_ms(lambda n, kind=kind: kind(n_components, max_iter=n, tol=0).fit(data), 4 * extra, repeats)
        targets = {"scikit-learn": 20.0, "gmmx": 12.0} if paper_size else {"fastest": 3.0}
        report.race(f"EM iteration, {name}, {n_features} x {n_components}", "ms", ours, peers, targets)


def run(report: Report) -> None:
    warnings.simplefilter("ignore", sklearn.exceptions.ConvergenceWarning)
    logging.getLogger("gmmx").setLevel(logging.ERROR)
    sgemm = sgemm_flops()
    for n_features, n_components, n_words in ((12, 64, 500), (40, 256, 50)):
        scoring(report, n_features, n_components, n_words, sgemm)
        em(report, n_features, n_components)
    papers_test(report)
