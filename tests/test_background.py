import csv
import json
import shutil

import numpy as np
import pytest
import scipy.signal

from signals import SAMPLE, VOICES, clip_path, records, speech, write_audio
from test_corpora import write_sphere
from voxfactor import Background, FactorMixture, ModelFileError, SettingsError, Speakers, evaluate, find_clips
from voxfactor.recognition.background import BUNDLED
from voxfactor.training.augment import augmented
from voxfactor.training.background import Plan, train_background
from voxfactor.training.channels import at_speed

SMALL = ("--components", "8", "--eigenvoices", "4")


def test_speed_moves_every_frequency_and_settings_keep_the_speech():
    faster = at_speed(np.sin(2 * np.pi * 1000 * np.arange(16000) / 16000).astype(np.float32), 1.1)
    assert np.fft.rfftfreq(len(faster), 1 / 16000)[abs(np.fft.rfft(faster)).argmax()] == pytest.approx(1100, abs=2)
    random, likenesses = np.random.default_rng(0), []
    for _ in range(60):
        changed = augmented(speech(), random)
        peak = scipy.signal.correlate(changed, speech()).max()
        likenesses.append(peak / np.linalg.norm(changed) / np.linalg.norm(speech()))
    assert 0.25 < min(likenesses) <= max(likenesses) < 0.9999


@pytest.mark.parametrize("reduction", ["pca", "lda", "mles", "mce", "total"])
def test_a_trained_background_serves_the_default_method_and_stays_in_the_database(command, tmp_path, reduction):
    model, database = tmp_path / "own.npz", tmp_path / "team.db"
    corpus = SAMPLE / ("enroll" if reduction == "total" else "test")  # the shorter is quicker
    assert command("background", "train", corpus, "--out", model, *SMALL, "--reduction", reduction).status == 0
    assert command("enroll", database, SAMPLE / "enroll", "--background", model).status == 0
    model.unlink()
    assert "method auto, background model" in command("speakers", "list", database).err
    assert json.loads(command("evaluate", database, SAMPLE / "test", "--format", "json").out)["n_errors"] == 0
    for method in ("auto", "gmm-diag", "eigendistance", "eigenvoice"):
        assert command("enroll", database, "--method", method).status == 0
        assert records(command("identify", database, clip_path(), "--format", "json").out)[0]["speaker"] == "john"
    assert "of 4 eigenvoices" in command("speakers", "list", database).err
    assert "of 200 eigenvoices" in command("enroll", database, "--background", "bundled").out


def test_a_small_corpus_adapts_the_model_without_letting_strangers_in(shared, tmp_path):
    """Thresholds that were fitted anew to these 30 speakers named 70% of these strangers."""
    clips = find_clips(shared / "speech" / "background-wild" / "all.csv")[:30]
    models = train_background(clips, Plan(n_components=16, augment=False)), Background.load()
    assert not np.allclose(*(each.models["wide"].ubm.means for each in models))
    assert (np.subtract(*(each.calibrations["builtin"].thresholds for each in models)) >= 0).all()
    enrolment, results = find_clips(shared / "speech" / "sessions" / "enroll.csv")[:8], []
    for background in models:
        with Speakers.open(tmp_path / "a.db", background=background) as team:
            list(team.enroll_clips(enrolment))
            results.append(evaluate(team, shared / "speech" / "sessions" / "test-3s.csv").open_set)
    assert results[0].strangers_named <= results[1].strangers_named + 0.02
    assert results[0].named_rightly > 0.7 * results[1].named_rightly


def test_a_large_corpus_is_fitted_anew(libri, shared, tmp_path, monkeypatch):
    monkeypatch.setattr("voxfactor.training.background._ENOUGH_SPEAKERS", 36)
    clips = find_clips(shared / "speech" / "background" / "all.csv")
    chosen = list(dict.fromkeys(clip.speaker for clip in clips))[:36]
    clips = [clip for clip in clips if clip.speaker in chosen]
    background = train_background(clips, Plan(n_components=16, augment=False))
    assert background.models["wide"].space.n_voices == 30  # five speakers are kept for the trials
    with Speakers.open(shutil.copy(libri, tmp_path), background=background) as team:
        result = evaluate(team, shared / "speech" / "librispeech" / "same-3s.csv")
    assert result.error_rate < 0.08
    assert result.open_set.named_rightly > 0.6
    assert result.open_set.strangers_named < 0.075


def test_training_follows_the_seed_and_not_the_threads(command, tmp_path, monkeypatch):
    def trained(seed, threads):
        monkeypatch.setenv("VOXFACTOR_THREADS", threads)
        command("background", "train", SAMPLE / "test", "--out", tmp_path / "own.npz", *SMALL, "--seed", seed)
        return (tmp_path / "own.npz").read_bytes()

    assert trained(1, "1") == trained(1, "3") != trained(2, "3")


def test_training_refuses_clearly_and_overwrites_nothing_foreign(command, tmp_path):
    train, notes = ("background", "train", SAMPLE / "test", "--out"), tmp_path / "notes.txt"
    notes.write_text("mine")
    assert "left alone" in command(*train, notes).err
    assert notes.read_text() == "mine"
    assert "at most 5 eigenvoices" in command(*train, tmp_path / "a.npz", "--eigenvoices", "50").err
    assert command(*train, tmp_path / "a.npz", "--method", "map").status == 2
    result = command(*train, tmp_path / "a.npz", *SMALL, write_audio(tmp_path / "silent.wav", np.zeros(9000)))
    assert (result.status, len(result.err.splitlines())) == (1, 1)
    assert Background.load(tmp_path / "a.npz").provenance["speakers"] == 3


def test_damaged_and_foreign_backgrounds_are_refused(tmp_path):
    path, arrays = tmp_path / "bad.npz", dict(np.load(BUNDLED))
    for name, value in [
        ("voices", arrays["extra.wide.voices"][:, :5]),
        ("axes", np.eye(3)),
        ("centre", np.full(200, np.nan)),
        ("cohort.plda", np.eye(3)),
    ]:
        np.savez(path, **arrays | {f"extra.wide.{name}": value})
        with pytest.raises(ModelFileError, match=r"bad\.npz"):
            Background.load(path)
    FactorMixture().fit(np.eye(4)).save(path)
    with pytest.raises(ModelFileError, match="not a background model"):
        Background.load(path)


def test_settings_that_a_background_overrides_are_refused(database):
    with pytest.raises(SettingsError, match="background"):
        Speakers.open(database, method="eigenvoice", n_components=4)


def test_eigenvoice_weights_are_tuned_and_the_method_can_be_left(team, database):
    before = team.identify(clip_path())
    with Speakers.open(database, method="eigenvoice") as placed:
        enrolled = placed.identify(clip_path())
        assert placed.tune(held_out=0).applied
        assert placed.identify(clip_path()) != enrolled
        assert [placed.identify(clip_path(voice)).speaker for voice in VOICES] == list(VOICES)
    Speakers.open(database, method="auto").close()
    assert team.identify(clip_path()) == before


def test_the_bundled_model_is_small_and_places_speakers_from_6_seconds(shared, tmp_path):
    assert BUNDLED.stat().st_size < 10e6
    folder = shared / "speech" / "librispeech"
    with Speakers.open(tmp_path / "six.db", method="eigendistance") as team:
        assert sum(result.n_added for result in team.enroll_clips(folder / "enroll-6s.csv")) == 73
        assert evaluate(team, folder / "same-3s.csv").error_rate <= 0.12
        assert evaluate(team, folder / "cross-3s.csv").error_rate <= 0.24


def test_the_experiment_runs_on_a_timit_tree_and_resumes(command, tmp_path):
    sentences = ["sa1", "sa2", "si1", "si2", "si3", "sx1", "sx2", "sx3", "sx4", "sx5"]
    for half, speeds in (("TRAIN", (0.85, 1.15)), ("TEST", (1.0,))):
        for number, (voice, speed) in enumerate((voice, speed) for voice in VOICES for speed in speeds):
            samples = at_speed(np.concatenate([speech(voice, part, "enroll") for part in (1, 2, 3, 4)]), speed)
            for sentence, part in zip(sentences, np.array_split(samples, 10), strict=True):
                write_sphere(tmp_path / "TIMIT" / half / "DR1" / f"F{half[1:4]}{number}" / f"{sentence}.WAV", part)
    timit, out = tmp_path / "TIMIT", tmp_path / "out"
    arguments = ("experiment", "eigenvoice", "--enroll", timit, "--test", timit, "--out", out, "--eigenvoices", "2,4")
    first = command(*arguments)
    assert first.status == 0
    with (out / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 9 * 3 * 2
    assert {(row["condition"][:11], row["trials"]) for row in rows} == {
        ("2 sentences", "9"),
        ("5 sentences", "3"),
        ("7 sentences", "3"),
    }
    assert all(float(row["error_rate"]) == 0 for row in rows if row["system"] == "GMM-UBM" and row["trials"] == "3")
    assert "Table 3" in (out / "report.html").read_text()
    cached = {path: path.stat().st_mtime_ns for path in out.glob("*/*.npz")}
    assert command(*arguments).out == first.out
    assert cached == {path: path.stat().st_mtime_ns for path in out.glob("*/*.npz")}
