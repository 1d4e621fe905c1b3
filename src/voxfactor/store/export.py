"""A copy of a database that can name people but holds none of their audio."""

import os
from pathlib import Path

from voxfactor.errors import DatabaseError, SettingsError
from voxfactor.files import drafting
from voxfactor.store.database import Database
from voxfactor.store.tables import tables

# What is left of a clip says how much speech it had, and not where it came from.
_COPIES = {
    "state": "settings, revision, 0, strangers",
    "background": "digest, archive",
    "speakers": "id, name, name_key, digest",
    "clips": "id, speaker_id, id, '', NULL, NULL, seconds, speech_seconds, x''",
    "voiceprints": "speaker_id, backend, voiceprint",
}


def export(database: Database, path: str | os.PathLike[str]) -> None:
    """Write a new file, so that no freed page can hold audio. Only an earlier export is overwritten."""
    if Path(path).exists() and not _is_export(path):
        raise SettingsError("exists and is not an export, so it is left alone", os.fspath(path))
    with drafting(path) as draft, database.transaction() as source:
        try:
            with Database(draft, os.fspath(path)).transaction(write=True) as copy:
                copy.execute("PRAGMA cache_spill = 1")  # nobody is reading it
                for table, columns in _COPIES.items():
                    rows = source.execute(f"SELECT {columns} FROM {table}")
                    copy.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows.description))})", rows)
        finally:
            Path(f"{draft}-journal").unlink(missing_ok=True)


def _is_export(path: str | os.PathLike[str]) -> bool:
    try:
        with tables(Database(path)) as view:
            return not view.has_audio()
    except DatabaseError:
        return False
