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


def assert_whole(team, released, kind):
    expected = json.loads((released / "answers.json").read_text())[kind]
    assert str(team.settings).partition(",")[0] == expected["settings"].partition(",")[0]
    assert (team.is_tuned, [each.n_clips for each in team.summary()]) == (kind.endswith("tuned"), [1, 1, 1])
    found = matches(team)
    assert [match.candidates[0].speaker for match in found] == list(VOICES)
    if kind != "embedding-calibrated":  # its stand-in model is noise, and its calibration asks for 0.7%
        assert all(
            old["speaker"] in (match.speaker, None) for match, old in zip(found, expected["matches"], strict=True)
        )
    return found, expected["matches"]


@pytest.mark.parametrize("kind", KINDS)
def test_an_export_keeps_its_models_and_answers_alike_before_and_after_a_change(released, tmp_path, kind):
    content = (path := Path(shutil.copy(released / f"{kind}.export", tmp_path))).read_bytes()
    with Speakers.open(path) as team:
        found, expected = assert_whole(team, released, kind)
        if team.settings.method != "auto":  # the fused score has other weights now, and the detector drops pauses
            for match, old in zip(found, expected, strict=True):
                assert match.candidates[0].score == pytest.approx(old["candidates"][0]["score"], abs=3, rel=0.2)
        assert not team.settings.background.network
        team.export(tmp_path / "again.export")
        assert path.read_bytes() == content
        team.rename("john", "john")
        assert (version(path), query(path, "PRAGMA integrity_check")) == (3, [("ok",)])
    for each in (path, tmp_path / "again.export"):
        with Speakers.open(each) as team:
            assert matches(team) == found


@pytest.mark.parametrize("kind", KINDS)
def test_a_database_gains_the_new_models_when_it_is_opened_and_loses_nothing(released, tmp_path, kind):
    path = Path(shutil.copy(released / f"{kind}.db", tmp_path))
    stored = "SELECT * FROM clips", "SELECT id, name FROM speakers", "SELECT strangers NOTNULL FROM state"
    before = [query(path, sql) for sql in stored]
    with Speakers.open(path) as team:
        found, _ = assert_whole(team, released, kind)
        assert team.settings.background.network == Background.load().network
    assert (version(path), query(path, "PRAGMA integrity_check")) == (3, [("ok",)])
    assert [query(path, sql) for sql in stored] == before
    content = path.read_bytes()
    with Speakers.open(path) as team:
        assert (matches(team), path.read_bytes() == content) == (found, True)


def test_an_upgraded_database_answers_as_a_new_one_of_the_same_audio(released, tmp_path):
    with Speakers.open(path := shutil.copy(released / "auto.db", tmp_path)) as old, Speakers.open(":memory:") as new:
        for name, flac in query(path, "SELECT name, flac FROM clips JOIN speakers ON speaker_id = speakers.id"):
            new.enroll(name, flac)
        assert matches(old) == matches(new)


def test_an_old_calibration_can_only_make_the_thresholds_stricter(released, tmp_path):
    for rates, passes in (([1e-12] * 99, False), ([1.0] * 99, True)):
        path = shutil.copy(released / "auto-calibrated.export", tmp_path)
        text = json.dumps({"rates": {"OPEN": rates, "CLAIM": rates}, "scales": {}})
        query(path, f"UPDATE state SET strangers = '{text}'")
        with Speakers.open(path) as team:
            assert [bool(team.verify(name, clip_path())) for name in ("john", "cori")] == [passes, False]


def test_a_database_whose_embedding_model_has_moved_is_upgraded_once_it_is_found(released, tmp_path, caplog):
    path = Path(shutil.copy(released / "embedding.db", tmp_path))
    query(path, "UPDATE state SET settings = json_set(settings, '$.embedding.source', 'gone.onnx')")
    with Speakers.open(path) as team:
        assert (team.names, version(path), "keeps the models" in caplog.text) == (list(VOICES), 2, True)
    with Speakers.open(path, embedding=released / "stand-in.onnx") as team:
        assert (bool(team.settings.background.network), team.identify(clip_path()).speaker) == (True, "john")


@pytest.mark.parametrize("kind", ["auto", "map", "eigendistance", "mel-cepstrum", "embedding", "mfa-tuned"])
def test_people_come_and_go_in_an_old_database(released, tmp_path, kind):
    with Speakers.open(shutil.copy(released / f"{kind}.db", tmp_path)) as team:
        assert team.enroll("john", SAMPLE / "enroll" / "john").n_duplicates == 1
        team.remove("cori")
        team.enroll("ada", SAMPLE / "enroll" / "cori")
        assert [match.speaker for match in matches(team)] == ["ada", "john", "ljspeech"]
        assert {turn.speaker for turn in team.timeline(talk()[0], sample_rate=16000).turns} == set(team)


def test_an_upgraded_file_has_the_tables_of_a_new_one(database, released, tmp_path):
    Speakers.open(path := shutil.copy(released / "auto.db", tmp_path)).close()
    parts = ("table_info(name)", "index_list(name)", "foreign_key_list(name)")
    for part in parts:
        sql = (
            f"SELECT m.name, p.* FROM sqlite_master m, pragma_{part.replace('name', 'm.name')} p WHERE m.type = 'table'"
        )
        assert sorted(query(path, sql), key=str) == sorted(query(database, sql), key=str)


def test_a_kill_during_the_upgrade_leaves_the_old_file(released, tmp_path):
    script = """if True:
        import os, signal, sys
        from contextlib import nullcontext
        from voxfactor import Speakers, progress
        steps = iter(range(6))
        def advance(count):
            if next(steps) == 5:
                os.kill(os.getpid(), signal.SIGKILL)
        progress.display.set(lambda description, total: print(description, total, flush=True) or nullcontext(advance))
        import voxfactor.store.database as database
        database._PRAGMAS += ("cache_spill = 1", "cache_size = 10")  # so that the file itself is half written
        Speakers.open(sys.argv[1])
    """
    path = Path(shutil.copy(released / "eigenvoice-tuned.db", tmp_path))
    content = path.read_bytes()
    ended = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, path.read_bytes() != content) == (
        -signal.SIGKILL,
        "Refitting 3\nUpgrading 3\n",
        True,
    )
    assert (version(path), path.read_bytes() == content) == (2, True)
    with Speakers.open(path) as team:
        assert (team.names, team.is_tuned) == (list(VOICES), True)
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
    query(path := shutil.copy(released / "auto.export", tmp_path), damage)
    with pytest.raises(voxfactor.VoxfactorError, match=r"auto\.export.*damaged"), Speakers.open(path) as team:
        team.identify(clip_path())


def test_the_first_stored_database_opens_whole(command, tmp_path):
    path = shutil.copy(STORED / "format-2.db", tmp_path)
    result = command("identify", path, SAMPLE / "test", "--format", "json")
    assert [each["speaker"] for each in records(result.out)] == sorted(VOICES * 2)
    assert "upgrading it from format 2" in result.err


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
