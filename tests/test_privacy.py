import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from signals import SAMPLE, VOICES, clip_path, query
from voxfactor import Speakers
from voxfactor.store.tables import Tables

posix = pytest.mark.skipif(os.name != "posix", reason="Windows has no file modes")


def traces(path, name):
    """Pieces of a person's audio, each short enough to lie within one page."""
    rows = query(path, f"SELECT flac FROM clips JOIN speakers ON speaker_id = speakers.id WHERE name = '{name}'")
    return [flac[start : start + 32] for (flac,) in rows for start in range(9000, len(flac) - 32, 5000)]


def test_a_database_in_memory_writes_nothing(team, tmp_path, monkeypatch):
    (folder := tmp_path / "empty").mkdir()
    monkeypatch.chdir(folder)
    with Speakers.open(":memory:") as own, ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda name: own.enroll(name, SAMPLE / "enroll" / name), VOICES))
        assert own.identify(clip_path()) == team.identify(clip_path())
        assert not Speakers.open(":memory:").names
        own.rename("john", "Jo")
        own.remove_clip(own.clips("cori")[0].id)
        own.tune(n_epochs=1)
        own.export(tmp_path / "models.db")
    assert not list(folder.iterdir())
    assert Speakers.open(tmp_path / "models.db").identify(clip_path()).speaker == "Jo"


def test_the_command_does_not_enrol_into_memory(command):
    result = command("enroll", ":memory:", SAMPLE / "enroll")
    assert (result.status, "would be lost" in result.err) == (2, True)


@posix
def test_an_empty_file_becomes_private_and_a_shared_database_stays_shared(tmp_path):
    (path := tmp_path / "team.db").touch()
    for name, before, after in (("john", 0o644, 0o600), ("cori", 0o640, 0o640)):
        path.chmod(before)
        Speakers.open(path).enroll(name, clip_path(name))
        assert path.stat().st_mode & 0o777 == after


@posix
def test_what_holds_names_is_private(command, database, meeting, tmp_path):
    paths = [tmp_path / name for name in ("report.html", "scores.csv", "turns.png", "models.db")]
    command("evaluate", database, SAMPLE / "test", "--report", paths[0], "--scores", paths[1])
    command("timeline", database, meeting, "--picture", paths[2])
    command("export", database, paths[3])
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o600] * 4


@posix
def test_removal_overwrites_the_journal_before_it_is_unlinked(team, database, tmp_path, monkeypatch):
    pieces, journal, kept = traces(database, "john"), Path(f"{database}-journal"), tmp_path / "its blocks"
    remove_speaker = Tables.remove_speaker

    def remove_and_link(view, name):
        remove_speaker(view, name)
        kept.hardlink_to(journal)
        assert any(piece in kept.read_bytes() for piece in pieces)

    monkeypatch.setattr(Tables, "remove_speaker", remove_and_link)
    team.remove("john")
    assert not journal.exists()
    assert not any(piece in path.read_bytes() for path in (kept, database) for piece in pieces)


def test_removal_empties_a_write_ahead_log(team, database):
    with closing(sqlite3.connect(database)) as viewer:
        viewer.execute("PRAGMA journal_mode = WAL")
        viewer.execute("SELECT * FROM speakers").fetchall()
        team.enroll("ada", clip_path())
        pieces = traces(database, "ada") + traces(database, "john")
        team.remove("ada", "john")
        files = [path.read_bytes() for path in (database, Path(f"{database}-wal"))]
    assert pieces
    assert not any(piece in data for data in files for piece in pieces)


@pytest.mark.parametrize("name", ["a b#c%20.db", "file;é.db"])
def test_a_path_is_never_taken_for_a_uri(tmp_path, name):
    # Two slashes start a share's path, which SQLite's URIs refuse. On Windows, every drive is a share too.
    share = f"/{tmp_path}" if os.name == "posix" else f"//localhost/{str(tmp_path).replace(':', '$')}"
    Speakers.open(f"{share}/{name}").enroll("john", clip_path())
    assert Speakers.open(tmp_path / name).names == ["john"]
