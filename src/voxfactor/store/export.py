"""A copy of a database that can name people but holds none of their audio."""

import os
import secrets
from pathlib import Path

from voxfactor.errors import DatabaseError, SettingsError
from voxfactor.store.database import Database
from voxfactor.store.tables import tables

# What is left of a clip says how much speech it had, and not where it came from.
_COPIES = {
    "state": "settings, revision, 0, strangers",
    "reference": "*",
    "background": "*",
    "speakers": "*",
    "clips": "id, speaker_id, id, '', NULL, NULL, seconds, speech_seconds, x''",
    "voiceprints": "*",
    "mixtures": "*",
    "models": "*",
    "tuned_models": "*",
}


def export(database: Database, path: str | os.PathLike[str]) -> None:
    """Write a new file, so that no freed page can hold audio. Only an earlier export is overwritten."""
    target = Path(path)
    if target.exists() and not _is_export(target):
        raise SettingsError("exists and is not an export, so it is left alone", os.fspath(path))
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    copy = Database(draft, os.fspath(path))
    try:
        with database.transaction() as source, copy.transaction(write=True) as destination:
            for table, columns in _COPIES.items():
                rows = source.execute(f"SELECT {columns} FROM {table}")
                destination.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows.description))})", rows)
        copy.close()
        draft.replace(target)
    finally:
        copy.close()
        for leftover in (draft, Path(f"{draft}-journal")):
            leftover.unlink(missing_ok=True)


def _is_export(path: Path) -> bool:
    existing = Database(path)
    try:
        with tables(existing) as view:
            return not view.has_audio()
    except DatabaseError:
        return False
    finally:
        existing.close()
