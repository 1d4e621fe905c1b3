import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import voxfactor
from models import KINDS, draw, log_densities, random_mixture, responsibilities
from voxfactor.mixture import compiled
from voxfactor.mixture.frames import TrainingFrames
from voxfactor.mixture.model import Diagonal, Mixture
from voxfactor.mixture.scoring import Scorer


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_features", [1, 5, 40])  # 40 takes Woodbury's form
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-4)])
def test_scores_match_scipy(kind, n_features, dtype, tolerance):
    mixtures = [random_mixture(kind, size, n_features, seed) for seed, size in enumerate([3, 1, 7, 3])]
    frames = draw(mixtures[0], 2500).astype(dtype)
    expected = np.array([log_densities(mixture, frames) for mixture in mixtures]).T
    assert_allclose(Scorer(mixtures).frame_scores(frames), expected, rtol=tolerance, atol=tolerance)


def test_utterances_of_any_length_get_their_mean_under_mixed_kinds():
    mixtures = [random_mixture(kind, seed=seed) for seed, kind in enumerate(KINDS)]
    utterances = [draw(mixtures[0], length, seed=length) for length in (1, 70, 20_000, 8192, 3)]
    expected = [[log_densities(mixture, frames).mean() for mixture in mixtures] for frames in utterances]
    assert_allclose(Scorer(mixtures).mean_scores(utterances), expected, rtol=1e-10)


@pytest.mark.parametrize("kind", ["diag", "full", "shared-noise"])
def test_float32_stays_accurate_far_from_the_origin(kind):
    mixture = random_mixture(kind)
    mixture = replace(mixture, means=mixture.means + 1000)
    frames = draw(mixture, 200).astype(np.float32)
    assert_allclose(Scorer([mixture]).frame_scores(frames)[:, 0], log_densities(mixture, frames), atol=1e-4)


def test_tight_distant_components_are_scored_in_float64():
    mixture = Mixture(np.full(2, 0.5), np.array([[-100.0], [100.0]]), Diagonal(np.full((2, 1), 1e-4)))
    frames = draw(mixture, 100).astype(np.float32)
    assert_allclose(Scorer([mixture]).frame_scores(frames)[:, 0], log_densities(mixture, frames), atol=1e-6)


def test_compiled_reduction_matches_scipy():
    random = np.random.default_rng(0)
    scores = (random.normal(size=(4, 9, 133)) * np.array([0.1, 3, 100, 1e30])[:, None, None]).astype(np.float32)
    peaks, sums = compiled.reduction()(scores)
    assert_allclose(peaks + np.log(sums), logsumexp(scores.astype(float), axis=1), rtol=2e-6, atol=1e-6)


def test_a_large_job_matches_scipy_whatever_the_threads(monkeypatch):
    mixtures = [random_mixture("shared-noise", 64, 12, seed) for seed in range(12)]
    frames = draw(mixtures[0], 20_000).astype(np.float32)
    results = []
    for threads in "13":
        monkeypatch.setenv("VOXFACTOR_THREADS", threads)
        results.append(Scorer(mixtures).frame_scores(frames))
    assert_array_equal(*results)
    assert_allclose(results[0][:, -1], log_densities(mixtures[-1], frames), rtol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_statistics_match_their_definition_and_add(kind):
    mixture, dense = random_mixture(kind), KINDS[kind].dense
    frames, weights = draw(mixture, 5000), np.random.default_rng(0).uniform(0, 3, 5000)
    left, right = (
        TrainingFrames(frames[part], weights[part], dense=dense).statistics(mixture)
        for part in (slice(100), slice(100, None))
    )
    total = (left + right).about(mixture.means)
    shares, offsets = responsibilities(mixture, frames) * weights[:, None], frames[:, None] - mixture.means
    assert_allclose(total.occupancy, shares.sum(0))
    assert_allclose(total.first, np.einsum("tm,tmi->mi", shares, offsets))
    formula = "tm,tmi,tmj->mij" if dense else "tm,tmi,tmi->mi"
    assert_allclose(total.second, np.einsum(formula, shares, offsets, offsets))
    assert total.log_likelihood == pytest.approx(weights @ log_densities(mixture, frames))


@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache folder is set the Linux way")
def test_compilation_is_announced_once_and_cached_outside_a_read_only_install(tmp_path):
    package = tmp_path / "site" / "voxfactor"
    shutil.copytree(Path(voxfactor.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "mixture" / "__pycache__").touch()  # a file in the folder's place stops even root
    environment = os.environ | {"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    environment.pop("NUMBA_CACHE_DIR", None)
    code = "from voxfactor.mixture import compiled; compiled.reduction()"
    first, second = (
        subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert first.stderr.count("compiling") == 1
    assert second.stderr == ""
    assert list((tmp_path / "cache").rglob("*.nbc"))
