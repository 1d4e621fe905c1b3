"""Scoring and EM with device="cuda", beside torchgmm on the same card. Both start and end with NumPy arrays."""

import logging
import time
import warnings
from functools import partial

import numpy as np
import torch
import torchgmm.bayes

from synthetic import frames, torchgmm_module
from timing import Report, best_seconds
from voxfactor import FactorMixture, GaussianMixture, SpeakerClassifier

N_SPEAKERS = 80
EM_FRAMES = 1_000_000


def scoring(report: Report, n_features: int, n_components: int, n_frames: int) -> None:
    test = frames(n_frames, n_features, N_SPEAKERS)
    training = [frames(40 * n_components, n_features, seed) for seed in range(N_SPEAKERS)]
    model = FactorMixture(n_components, 6, max_iter=2, device="cuda")
    classifier, utterances = SpeakerClassifier(model).fit(training, range(N_SPEAKERS)), np.split(test, n_frames // 250)
    modules = [
        torchgmm_module("full", each.weights_, each.means_, np.linalg.cholesky(np.linalg.inv(each.covariances_))).cuda()
        for each in classifier.estimators_
    ]

    @torch.inference_mode()
    def theirs() -> np.ndarray:
        placed = torch.from_numpy(test).cuda()
        return (
            torch.stack([module(placed)[1].reshape(len(utterances), -1).mean(1) for module in modules]).T.cpu().numpy()
        )

    ours, work = partial(classifier.decision_function, utterances), f"{n_features} x {n_components}"
    report.race(
        f"Score {n_frames:,} frames, 80 speakers, {work}",
        "s",
        best_seconds(ours, 3),
        {"torchgmm": best_seconds(theirs, 2)},
        {"torchgmm": 5},
    )
    on_cpu = classifier.estimators_[0].set_params(device=None).score_samples(test).reshape(len(utterances), -1).mean(1)
    gap = max(np.abs(ours()[:, 0] - on_cpu).max(), np.abs(ours() - theirs()).max())
    report.row(f"Largest gap from the CPU's and torchgmm's scores, {work}", f"{gap:.1e}", "", "", "1e-3", gap < 1e-3)


def iteration_seconds(fit, n_iterations: int) -> float:
    """The difference between a long and a short fit leaves the start out."""
    times = []
    for count in (2, 2, 2 + n_iterations):
        start = time.perf_counter()
        fit(count)
        times.append(time.perf_counter() - start)
    return (times[2] - times[1]) / n_iterations


def fitting(report: Report, n_features: int, n_components: int) -> None:
    training, work = frames(EM_FRAMES, n_features, 0), f"{n_features} x {n_components}"

    def ours(count: int, device: str | None = "cuda") -> GaussianMixture:
        return GaussianMixture(n_components, max_iter=count, tol=0, device=device).fit(training)

    means = torch.from_numpy(ours(1).means_).float()

    def theirs(count: int) -> None:
        trainer = {"accelerator": "gpu", "devices": 1, "max_epochs": count, "enable_progress_bar": False}
        options = {"init_means": means, "convergence_tolerance": 0, "covariance_regularization": 1e-2}
        torchgmm.bayes.GaussianMixture(n_components, covariance_type="full", trainer_params=trainer, **options).fit(
            training
        )

    peer = {"torchgmm": 1e3 * iteration_seconds(theirs, 10)}
    report.race(
        f"One EM iteration, {EM_FRAMES:,} frames, {work}",
        "ms",
        1e3 * iteration_seconds(ours, 100),
        peer,
        {"torchgmm": 5},
    )
    gap = np.abs(ours(5).means_ - ours(5, None).means_).max()
    report.row(f"Largest gap from the CPU's means after 5 iterations, {work}", f"{gap:.1e}", "", "", "1e-3", gap < 1e-3)


def run(report: Report) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print(f"| {torch.cuda.get_device_name()}, PyTorch {torch.__version__} | | | | | |")
    for n_features, n_components, n_frames in ((12, 64, 2_000_000), (40, 256, 250_000)):
        scoring(report, n_features, n_components, n_frames)
        fitting(report, n_features, n_components)
