import csv
import re
import shutil

import numpy as np
import pytest
from scipy.stats import binomtest

from signals import SAMPLE, VOICES, clip_path, decoded
from voxfactor import FactorMixture, MelCepstrum, SpeakerClassifier, find_clips
from voxfactor.evaluation.intervals import compare
from voxfactor.experiments import corpus
from voxfactor.experiments.cells import Cell
from voxfactor.experiments.mfa import COMPONENTS, FACTORS
from voxfactor.experiments.mfa_design import Design

SMALL = ("--components", "1,2", "--factors", "2,3")
ODD_NAME = "=<b>$x_$.csv"


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def lists(tmp_path):
    """A small enrolment, and trials short enough for some to fail."""
    header = "path,speaker,start,end\n"
    (tmp_path / ODD_NAME).write_text(header + "".join(f"{clip_path(v, 1, 'enroll')},{v},0,1\n" for v in VOICES))
    trials = [f"{clip_path(v, n)},{v},{t / 4},{t / 4 + 0.25}\n" for v in VOICES for n in (1, 2) for t in range(1, 6)]
    (tmp_path / "test.csv").write_text(header + "".join(trials))
    return "--enroll", SAMPLE / "enroll", "--enroll", tmp_path / ODD_NAME, "--test", tmp_path / "test.csv"


def test_the_experiment_writes_everything_and_agrees_with_the_classifier(command, lists, tmp_path):
    out = tmp_path / "out"
    result = command("experiment", "mfa", *lists, "--out", out, *SMALL)
    assert (result.status, result.err) == (0, "")
    page = (out / "report.html").read_text()
    assert re.findall(r'(?:src|href)="([^,"]*)', page) == ["data:image/png;base64"] * 5
    assert "<b>" not in page
    assert all((out / f"figure-{number}.png").read_bytes().startswith(b"\x89PNG") for number in range(1, 6))
    results = rows(out / "results.csv")
    assert {row["training"] for row in results} == {"ML", "ML + MCE", "MAP", "MAP + MCE", "VB"}
    assert {row["finding"] for row in rows(out / "comparisons.csv")} <= {"better", "worse", "no clear difference"}

    def features(source):
        clips = find_clips(source)
        cuts = (decoded(clip.audio)[round(clip.start * 16000) : round(clip.end * 16000)] for clip in clips)
        return [MelCepstrum().extract(cut, 16000) for cut in cuts], [clip.speaker for clip in clips]

    model = FactorMixture(2, 2, share="noise", max_iter=40, variance_floor=0.01)
    accuracy = SpeakerClassifier(model).fit(*features(tmp_path / ODD_NAME)).score(*features(tmp_path / "test.csv"))
    wanted = (f"'{ODD_NAME}", "Psi-shared MFA", "2")
    (row,) = [row for row in results if (row["enrolment"], row["model"], row["components"]) == wanted]
    assert 0 < int(row["errors"]) == round(30 * (1 - accuracy))
    assert int(row["parameters"]) == 2 * 12 * 3 + 12 + 1


def test_a_second_run_repeats_only_what_is_missing(command, lists, tmp_path, monkeypatch):
    arguments = ("experiment", "mfa", *lists, "--out", tmp_path / "out", *SMALL, "--paper-only")
    command(*arguments)
    before = (tmp_path / "out" / "results.csv").read_text()
    lost, cut, *_ = (tmp_path / "out").glob("*/cell-*")
    lost.unlink()
    cut.write_bytes(cut.read_bytes()[:100])
    fits, fit = [], SpeakerClassifier.fit
    monkeypatch.setattr(SpeakerClassifier, "fit", lambda *given: fits.append(1) or fit(*given))
    monkeypatch.setattr(corpus, "map_batches", None)
    assert command(*arguments).status == 0
    assert len(fits) == 2
    assert (tmp_path / "out" / "results.csv").read_text() == before


def test_a_changed_list_is_not_served_from_the_cache(command, lists, tmp_path):
    arguments = ("experiment", "mfa", *lists, "--out", tmp_path / "out", *SMALL, "--paper-only")
    command(*arguments)
    with (tmp_path / "test.csv").open("a") as file:
        file.write("gone.wav,john,,\n")
    result = command(*arguments)
    assert result.status == 1
    assert "gone.wav: no such file" in result.err
    assert all(row["trials"] == "31" and int(row["errors"]) >= 1 for row in rows(tmp_path / "out" / "results.csv"))


def test_trials_that_were_enrolled_and_foreign_files_stop_the_run(command, tmp_path):
    sources = ("experiment", "mfa", "--enroll", SAMPLE / "enroll", "--out", tmp_path, "--test")
    assert "also enrolment audio" in command(*sources, SAMPLE).err
    (tmp_path / "results.csv").write_text("mine")
    (tmp_path / "eigenvoice-cache").mkdir()
    assert "not from this experiment" in command(*sources, SAMPLE / "test").err
    assert (tmp_path / "results.csv").read_text() == "mine"
    (tmp_path / "results.csv").unlink()
    assert (
        "12 of its clips are also in enroll"
        in command(*sources, shutil.copytree(SAMPLE / "enroll", tmp_path / "copy")).err
    )


def test_the_default_design_is_the_papers():
    design = Design(COMPONENTS, FACTORS, 3, 64, beyond_paper=False)
    assert len(design.grid()) == 5 * (2 + 3 * 5)
    assert len(design.cells()) == 85 + 2 * 5 * 4 + 5
    assert Cell(2, "Psi-shared MFA", 64, 6, mce=True) in design.cells()


@pytest.mark.parametrize(("n_fixed", "n_broken"), [(7, 0), (30, 18), (5, 5), (400, 480)])
def test_paired_tests_match_scipy(n_fixed, n_broken):
    ours = np.repeat([False, True, True, False], [n_fixed, n_broken, 50, 500])
    theirs = np.repeat([True, False, True, False], [n_fixed, n_broken, 50, 500])
    comparison = compare(ours, theirs, np.arange(len(ours)) % 25)
    assert comparison.p_value == pytest.approx(binomtest(n_fixed, n_fixed + n_broken).pvalue)
    assert comparison.gain == pytest.approx(1 - ours.sum() / theirs.sum())
    assert comparison.interval[0] <= comparison.gain <= comparison.interval[1]


def test_there_is_no_gain_over_a_baseline_without_errors():
    comparison = compare(np.arange(100) < 10, np.zeros(100, bool), np.arange(100) % 10)
    assert np.isnan(comparison.gain)
    assert comparison.finding == "worse"


def test_a_gain_from_one_speaker_alone_is_not_clear():
    speakers = np.repeat(np.arange(20), 100)
    ours = np.arange(2000) % 10 == 0
    comparison = compare(ours, ours | (speakers == 0), speakers)
    assert comparison.p_value < 1e-6
    assert comparison.interval[0] <= 0
