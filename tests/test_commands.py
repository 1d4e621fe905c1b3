import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

from signals import SAMPLE, VOICES, clip_path, records, speech, write_audio
from voxfactor.evaluation.intervals import error_interval


@pytest.fixture
def bad_files(tmp_path):
    """Each bad file with the words that its message must have."""
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("not a recording\n" * 50)
    return {
        tmp_path / "missing.wav": "no such file",
        tmp_path / "empty.wav": "empty",
        tmp_path / "text.wav": "not an audio file",
        write_audio(tmp_path / "header.wav", []): "no samples",
        write_audio(tmp_path / "silent.wav", np.zeros(48000)): "no speech found in 3.0 s",
        write_audio(tmp_path / "faint.wav", 1e-5 * speech(), codec="pcm_f32le"): "no speech found",
        write_audio(tmp_path / "short.wav", speech()[8000:8200]): "too short",
        write_audio(tmp_path / "nan.wav", np.full(9000, np.nan), codec="pcm_f32le"): "NaN",
    }


def assert_one_line_each(messages, bad_files):
    for line, (path, cause) in zip(messages.splitlines(), bad_files.items(), strict=True):
        assert line.startswith(f"error: {path}: ")
        assert cause in line.removeprefix(f"error: {path}: ")


def test_the_demo_names_every_clip_and_says_that_it_is_synthetic(command):
    result = command("demo")
    rows = [line.split() for line in result.out.splitlines() if ".opus" in line]
    assert [row[1] for row in rows] == [Path(row[0]).parent.name for row in rows] == sorted(VOICES * 2)
    assert "synthetic" in result.out
    assert (result.status, result.err) == (0, "")
    assert sum(path.stat().st_size for path in SAMPLE.rglob("*") if path.is_file()) < 600_000


def test_identify_prints_one_object_an_input_in_order(command, database, bad_files):
    result = command("identify", database, *bad_files, clip_path(), "--format", "json", "--top", "2")
    *failures, match = records(result.out)
    assert result.status == 1
    assert [(each["path"], list(each)) for each in failures] == [
        (str(path), ["path", "start", "end", "error"]) for path in bad_files
    ]
    assert list(match) == ["path", "start", "end", "speaker", "confidence", "speech_seconds", "candidates"]
    assert (match["speaker"], len(match["candidates"]), match["start"]) == ("john", 2, None)
    assert_one_line_each(result.err, bad_files)


def test_enroll_reports_bad_files_and_keeps_the_good(command, tmp_path, bad_files):
    result = command("enroll", tmp_path / "new.db", *bad_files, clip_path(), "--speaker", "Ada")
    assert result.status == 1
    assert_one_line_each(result.err.partition("note: Ada has only")[0], bad_files)
    (ada,) = records(command("speakers", "list", tmp_path / "new.db", "--format", "json").out)
    assert (ada["name"], ada["n_clips"]) == ("Ada", 1)


def test_audio_without_a_name_is_not_enrolled(command, tmp_path):
    result = command("enroll", tmp_path / "new.db", clip_path())
    assert result.status == 1
    assert "--speaker" in result.err
    assert not (tmp_path / "new.db").exists()


def test_a_missing_source_is_called_missing_and_refits_nobody(command, database):
    before = database.read_bytes()
    result = command("enroll", database, "peple", "--method", "gmm-diag")
    assert (result.status, result.err) == (1, "error: peple: no such file or directory\n")
    assert database.read_bytes() == before


def test_settings_change_without_a_source_and_keep_the_rest(command, database):
    for options in (["--deltas", "--components", "2"], ["--front-end", "mel-cepstrum"], ["--components", "sized"]):
        assert command("enroll", database, *options).status == 0
    settings = command("speakers", "list", database).err
    assert "components sized, factors sized, front end mel-cepstrum with 12 coefficients and deltas" in settings


def test_a_forgotten_database_argument_creates_nothing(command, tmp_path):
    assert "database comes first" in command("enroll", tmp_path / "a.wav", clip_path(), "--speaker", "ada").err
    assert not list(tmp_path.iterdir())


def test_names_stay_text_in_tables_and_spreadsheets(command, database):
    name = '=SUM(1,2) [bold]"x"'
    assert command("speakers", "rename", database, "john", name).status == 0
    assert name in command("identify", database, clip_path()).out
    (row,) = csv.DictReader(io.StringIO(command("identify", database, clip_path(), "--format", "csv").out))
    assert row["speaker"] == f"'{name}"
    assert float(row["score_1"]) > float(row["score_2"])
    assert "\x1b" not in command("identify", database, "a\x1b[2J.wav").err


def test_clips_and_people_are_removed(command, database):
    clip_ids = [each["id"] for each in records(command("speakers", "list", database, "john", "--format", "json").out)]
    assert command("speakers", "remove", database, "cori", "--clip", clip_ids[0]).status == 1
    assert command("speakers", "remove", database, "--clip", clip_ids[0]).status == 0
    assert command("speakers", "remove", database, "cori").status == 0
    left = records(command("speakers", "list", database, "--format", "json").out)
    assert [(each["name"], each["n_clips"]) for each in left] == [("john", 3), ("ljspeech", 4)]


@pytest.mark.parametrize(
    "options", [["--method", "magic"], ["--components", "0"], ["--factors", "99"], ["--speaker", ""], ["--top", "1"]]
)
def test_a_wrong_call_exits_with_2(command, tmp_path, options):
    assert command("enroll", tmp_path / "new.db", SAMPLE / "enroll", *options).status == 2
    assert not (tmp_path / "new.db").exists()


@pytest.mark.parametrize("name", ["identify", "evaluate"])
def test_a_mistyped_database_creates_nothing(command, tmp_path, name):
    result = command(name, tmp_path / "typo.db", SAMPLE / "test")
    assert result.status == 1
    assert result.err == f"error: {tmp_path / 'typo.db'}: no such database; enrol someone to create it\n"
    assert not list(tmp_path.iterdir())


def test_evaluate_counts_confusions_and_refusals_as_wrong(command, database, tmp_path):
    rows = [(clip_path(), "john"), (clip_path(), "cori"), (clip_path(number=2), "CORI"), ("gone.wav", "john")]
    rows += [(clip_path(), "stranger"), (clip_path(), "")]
    (tmp_path / "list.csv").write_text("path,speaker\n" + "".join(f"{path},{name}\n" for path, name in rows))
    result = command("evaluate", database, tmp_path / "list.csv", "--format", "json")
    report = json.loads(result.out)
    assert (report["error_rate"], report["n_trials"], report["n_refused"], report["n_left_out"]) == (0.75, 4, 1, 1)
    assert (report["open_set"]["strangers_named"], report["open_set"]["named_rightly"]) == (1, 0.25)
    assert report["confusions"] == [{"speaker": "cori", "taken_for": "john", "count": 2}]
    assert (result.status, len(result.err.splitlines())) == (1, 2)


@pytest.mark.parametrize("n_wrong", [0, 7, 100])
def test_the_interval_is_wilsons_for_independent_trials(n_wrong):
    expected = binomtest(n_wrong, 100).proportion_ci(method="wilson")
    assert error_interval(np.arange(100) < n_wrong, np.arange(100)) == pytest.approx(expected, abs=1e-3)


def test_the_interval_covers_the_truth_when_errors_cluster_by_speaker():
    random, speakers = np.random.default_rng(0), np.repeat(np.arange(40), 50)
    trials = (random.random(2000) < random.beta(1, 4, 40)[speakers] for _ in range(300))
    assert np.mean([low < 0.2 < high for low, high in (error_interval(wrong, speakers) for wrong in trials)]) > 0.9


def test_an4_word_length_clips_have_at_most_5_percent_error(command, shared, tmp_path):
    an4 = shared / "speech" / "an4"
    assert command("enroll", tmp_path / "an4.db", an4 / "enroll").status == 0
    report = json.loads(command("evaluate", tmp_path / "an4.db", an4 / "test-0.7s.csv", "--format", "json").out)
    assert (report["n_trials"], report["n_enrolled"]) == (717, 82)
    assert report["error_rate"] <= 0.05
