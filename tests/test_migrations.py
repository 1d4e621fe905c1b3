"""Files that the first release wrote. Never rewrite those in `stored/`: every later release must open them.

`format-2-kinds.tar.xz` has a database and an export of each kind, with one synthetic clip of each demo voice, and
`answers.json` has what that release said of the voices' first test clips.
"""

import json
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import voxfactor
from signals import SAMPLE, VOICES, clip_path, query, records, speech, talk
from voxfactor import Background, EigenvoiceClassifier, SettingsError, Speakers
from voxfactor.choices import Method

STORED = Path(__file__).parent / "stored"
KINDS = [
    *(method.value for method in Method),
    *("mel-cepstrum", "own-background", "kept-background", "embedding", "telephone"),
    *("auto-tuned", "mfa-tuned", "eigenvoice-tuned", "auto-calibrated", "embedding-calibrated"),
]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(STORED / "format-2-kinds.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    for path in folder.glob("embedding*"):  # as if the model had been here all along
        query(path, f"UPDATE state SET settings = json_set(settings, '$.embedding.source', '{folder}/stand-in.onnx')")
    return folder


def matches(team):
    return [team.identify(clip_path(voice)) for voice in VOICES]


def version(path):
    return query(path, "PRAGMA user_version")[0][0]


@pytest.mark.parametrize("suffix", ["db", "export"])
@pytest.mark.parametrize("kind", KINDS)
def test_it_answers_as_it_did_both_before_and_after_its_upgrade(released, tmp_path, kind, suffix):
    path = Path(shutil.copy(released / f"{kind}.{suffix}", tmp_path))
    expected, content = json.loads((released / "answers.json").read_text())[kind], path.read_bytes()
    with Speakers.open(path) as team:
        found = matches(team)
        assert str(team.settings).partition(",")[0] == expected["settings"].partition(",")[0]
        assert (team.is_tuned, [each.n_clips for each in team.summary()]) == (kind.endswith("tuned"), [1, 1, 1])
        for match, old in zip(found, expected["matches"], strict=True):
            assert (match.speaker, match.confidence) == (old["speaker"], pytest.approx(old["confidence"], abs=1e-3))
            scores = {each["speaker"]: each["score"] for each in old["candidates"]}
            assert {each.speaker: each.score for each in match.candidates} == pytest.approx(scores, abs=0.03)
        assert [match.candidates[0].speaker for match in found] == list(VOICES)
        team.export(tmp_path / "again.export")
        assert path.read_bytes() == content
        team.rename("john", "john")
        assert (version(path), query(path, "PRAGMA integrity_check")) == (3, [("ok",)])
    for each in (path, tmp_path / "again.export"):
        with Speakers.open(each) as team:
            assert matches(team) == found


@pytest.mark.parametrize("kind", ["auto", "map", "eigendistance", "mel-cepstrum", "embedding", "mfa-tuned"])
def test_people_come_and_go_in_an_old_database(released, tmp_path, kind):
    with Speakers.open(shutil.copy(released / f"{kind}.db", tmp_path)) as team:
        assert team.enroll("john", SAMPLE / "enroll" / "john").n_duplicates == 1
        team.remove("cori")
        team.enroll("ada", SAMPLE / "enroll" / "cori")
        assert [match.speaker for match in matches(team)] == ["ada", "john", "ljspeech"]
        assert {turn.speaker for turn in team.timeline(talk()[0], sample_rate=16000).turns} == set(team)


def test_an_upgraded_file_has_the_tables_of_a_new_one(database, released, tmp_path):
    with Speakers.open(path := shutil.copy(released / "auto.db", tmp_path)) as team:
        team.untune()
        team.uncalibrate()
        assert version(path) == 2
        team.rename("john", "jon")
    parts = ("table_info(name)", "index_list(name)", "foreign_key_list(name)")
    for part in parts:
        sql = (
            f"SELECT m.name, p.* FROM sqlite_master m, pragma_{part.replace('name', 'm.name')} p WHERE m.type = 'table'"
        )
        assert sorted(query(path, sql), key=str) == sorted(query(database, sql), key=str)


def test_a_kill_or_a_failure_during_the_upgrade_leaves_the_old_file(released, tmp_path):
    script = """if True:
        import os, signal, sys
        from contextlib import nullcontext
        from voxfactor import Speakers, progress
        steps = iter(range(3))
        def advance(count):
            if next(steps) == 2:
                os.kill(os.getpid(), signal.SIGKILL)
        progress.display.set(lambda description, total: print(description, total, flush=True) or nullcontext(advance))
        import voxfactor.store.database as database
        database._PRAGMAS += ("cache_spill = 1", "cache_size = 10")  # so that the file itself is half written
        Speakers.open(sys.argv[1]).remove("john")
    """
    path = Path(shutil.copy(released / "eigenvoice-tuned.db", tmp_path))
    content = path.read_bytes()
    ended = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, path.read_bytes() != content) == (-signal.SIGKILL, "Upgrading 3\n", True)
    with Speakers.open(path) as team:
        assert (team.names, team.is_tuned, path.read_bytes() == content) == (list(VOICES), True, True)
        with pytest.raises(voxfactor.SpeakerError):
            team.remove("nobody")
        assert path.read_bytes() == content
        team.remove("john")
        assert (version(path), team.identify(clip_path("cori")).speaker) == (3, "cori")


def test_a_read_only_old_file_answers(released, read_only):
    assert read_only(released / "eigenvoice-tuned.db") == ["john", "the database or its folder is read-only"]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE voiceprints SET point = x'00'",
        "UPDATE voiceprints SET n_frames = 'many'",
        "UPDATE mixtures SET packed = x'ffff'",
        "UPDATE reference SET digest = '', archive = substr(archive, 1, 99999)",
    ],
)
def test_a_damaged_old_file_is_refused(released, tmp_path, damage):
    query(path := shutil.copy(released / "auto.db", tmp_path), damage)
    with pytest.raises(voxfactor.VoxfactorError, match=r"auto\.db.*damaged"), Speakers.open(path) as team:
        team.identify(clip_path())


def test_the_first_stored_database_opens_whole(command, tmp_path):
    path = shutil.copy(STORED / "format-2.db", tmp_path)
    found = records(command("identify", path, SAMPLE / "test", "--format", "json").out)
    assert [each["speaker"] for each in found] == sorted(VOICES * 2)
    assert "upgrading it from format 2" in command("enroll", path, SAMPLE / "enroll").err


def test_an_old_background_model_serves_what_it_served(released, database):
    background = Background.load(released / "background.npz")
    utterances = [background.front_end.extract(speech(voice, 1, "enroll"), 16000) for voice in VOICES]
    classifier = EigenvoiceClassifier(background.space).fit(utterances, VOICES)
    assert classifier.predict([background.front_end.extract(clip_path())]) == ["john"]
    with Speakers.open(database, background=released / "background.npz") as team:
        assert (team.settings.method, [match.speaker for match in matches(team)]) == ("eigendistance", list(VOICES))
    for method in ("auto", "gmm-diag"):
        with pytest.raises(SettingsError, match="format 1"):
            Speakers.open(database, background=background, method=method)
    with Speakers.open(released / "own-background.export", background=background) as export:  # nothing to refit
        assert export.identify(clip_path()).speaker == "john"


@pytest.mark.parametrize("name", ["GaussianMixture", "FactorMixture", "SpeakerClassifier"])
def test_a_saved_estimator_scores_as_it_did(released, name):
    model = getattr(voxfactor, name).load(released / f"{name}.npz")
    scores = model.decision_function([np.eye(4)]) if name == "SpeakerClassifier" else model.score_samples(np.eye(4))
    np.testing.assert_allclose(scores, json.loads((released / "answers.json").read_text())[name], rtol=1e-9)
