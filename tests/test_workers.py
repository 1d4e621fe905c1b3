import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, chdir

import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_allclose

from signals import SAMPLE, clip_path, speech, write_audio
from voxfactor import Background, FactorMixture, GaussianMixture, SettingsError, SpeakerClassifier, Speakers, workers
from voxfactor.mixture.frames import TrainingFrames
from voxfactor.mixture.scoring import Scorer
from voxfactor.parallel import ordered_map, worker_count

DASK = (sys.executable, "-m", "dask")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The address of a scheduler and its three workers, each a process on loopback. The last tests kill two."""
    folder = tmp_path_factory.mktemp("dask")
    with ExitStack() as stack:

        def start(*arguments):
            options = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
            process = subprocess.Popen(
                [*DASK, *arguments, *options, "--scheduler-file", "s.json"], cwd=folder, stderr=subprocess.DEVNULL
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        processes = [start("worker", "--no-nanny", "--nthreads", "1") for _ in range(3)]
        with Client(scheduler_file=folder / "s.json", timeout=90) as client:
            client.wait_for_workers(3, 90)
        yield json.loads((folder / "s.json").read_text())["address"], processes


def frames(count):
    random = np.random.default_rng(0)
    return (random.normal(size=(count, 6)) + 3 * random.integers(3, size=(count, 1))).astype(np.float32)


def test_enrolment_and_identification_match_the_serial_run(command, cluster, database, tmp_path):
    cut = write_audio(tmp_path / "cut.wav", speech())
    cut.write_bytes(cut.read_bytes()[:-9000])
    with chdir(SAMPLE):
        assert command("enroll", tmp_path / "dask.db", "enroll", "--scheduler", cluster[0]).status == 0
        for name, sources in (("identify", ["test", "gone.wav", cut]), ("evaluate", ["test"])):
            serial = command(name, database, *sources, "--format", "json", "--jobs", "1")
            remote = command(name, tmp_path / "dask.db", *sources, "--format", "json", "--scheduler", cluster[0])
            assert (remote.status, remote.out) == (serial.status, serial.out)
            assert sorted(remote.err.splitlines()) == sorted(serial.err.splitlines())  # a batch's notes come first
    with workers(scheduler=cluster[0]), Speakers.open(database) as team, clip_path().open("rb") as file:
        assert team.identify(file) == team.identify(clip_path())


def test_em_and_background_training_match_the_serial_run(command, cluster, tmp_path):
    data, model = frames(100_000), FactorMixture(4, 2, max_iter=5, tol=0)
    serial = model.fit(data).means_
    with workers(scheduler=cluster[0]):
        assert_allclose(model.fit(data).means_, serial, atol=1e-8)
    for name, options in (("serial", []), ("dask", ["--scheduler", cluster[0]])):
        sizes = ("--components", "8", "--eigenvoices", "4")
        assert command("background", "train", SAMPLE / "test", "--out", tmp_path / name, *sizes, *options).status == 0
    assert_allclose(*(Background.load(tmp_path / name).space.voices for name in ("serial", "dask")), atol=1e-3)


def test_an_experiment_grid_matches_the_serial_run(command, cluster, tmp_path):
    sources = (
        "--enroll",
        SAMPLE / "enroll",
        "--test",
        SAMPLE / "test",
        "--components",
        "2",
        "--factors",
        "2",
        "--paper-only",
    )
    for name, options in (("serial", []), ("dask", ["--scheduler", cluster[0]])):
        assert command("experiment", "mfa", *sources, "--out", tmp_path / name, *options).status == 0
    assert (tmp_path / "dask" / "results.csv").read_text() == (tmp_path / "serial" / "results.csv").read_text()


def test_killing_a_worker_midway_changes_nothing(cluster):
    def work(number):
        time.sleep(0.05)
        return number**2, os.getpid()

    address, processes = cluster
    with workers(scheduler=address):
        results = []
        for square, worker in ordered_map(work, range(60), portable=True):
            results.append((square, worker))
            if len(results) == 10:
                next(process for process in processes if process.pid == worker).kill()
    assert [square for square, _ in results] == [number**2 for number in range(60)]
    assert {worker for _, worker in results} == {process.pid for process in processes}


def test_a_lost_workers_frames_are_sent_again(cluster):
    mixture, data = GaussianMixture(4).fit(frames(2000)).mixture_, TrainingFrames(frames(200_000), dense=True)
    with workers(scheduler=cluster[0]):
        before = data.statistics(mixture)
        next(process for process in cluster[1] if process.poll() is None).kill()
        assert (data.statistics(mixture).second == before.second).all()


def test_jobs_hold_only_within_their_block_and_a_bad_address_is_refused():
    usual = worker_count()
    with workers(jobs=usual + 1):
        assert worker_count() == usual + 1
    assert worker_count() == usual
    with pytest.raises(SettingsError, match="no Dask scheduler"), workers(scheduler="nonsense://127.0.0.1"):
        pass


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "model",
    [GaussianMixture(5, covariance_type="diag"), GaussianMixture(5), FactorMixture(5, 2, share="noise")],
    ids=str,
)
def test_tensors_give_numpys_results(oracle, model, dtype):
    oracle("torch")
    data, weights = frames(50_000).astype(dtype), np.linspace(0, 2, 50_000)
    utterances, results = np.split(data, [7, 9000, 30_000]), []
    for device in (None, "cpu"):
        fitted = model.set_params(device=device, max_iter=4).fit(data, sample_weight=weights)
        scores = SpeakerClassifier(model).fit(utterances, [0, 0, 1, 2]).decision_function(utterances)
        results.append((fitted.means_, fitted.covariances_, fitted.history_, fitted.score_samples(data), scores))
    for ours, expected in zip(*results, strict=True):
        assert_allclose(ours, expected, atol=2e-3 if dtype is np.float32 else 1e-8)


def test_mixtures_of_different_sizes_share_a_device_and_a_wrong_one_is_refused(oracle):
    oracle("torch")
    mixtures = [
        model.fit(frames(2000)).mixture_ for model in (GaussianMixture(2, covariance_type="diag"), FactorMixture(5))
    ]
    assert_allclose(*(Scorer(mixtures, device).frame_scores(frames(99)) for device in (None, "cpu")), atol=1e-3)
    with pytest.raises(SettingsError, match="cannot use the device 'abacus'"):
        GaussianMixture(device="abacus").fit(frames(99))
