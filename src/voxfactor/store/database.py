"""The SQLite file: creating it, checking that it is ours, and transactions."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from voxfactor.corpus.lists import LIST_SUFFIXES
from voxfactor.corpus.sources import AUDIO_SUFFIXES
from voxfactor.errors import DatabaseError, system_cause
from voxfactor.store import migrations

FORMAT_VERSION = 3
_APPLICATION_ID = int.from_bytes(b"VOXF")
_LOCK_WAIT_SECONDS = 60
# A writer keeps up to 256 MB of pages in memory. Spilling them to the file would lock readers out until it commits.
_PRAGMAS = ("foreign_keys = ON", "secure_delete = ON", "trusted_schema = OFF", "cache_spill = 65536", "temp_store = 2")

_SCHEMA = """
CREATE TABLE state (
    settings TEXT NOT NULL,
    revision INTEGER NOT NULL,
    has_audio INTEGER NOT NULL,
    strangers TEXT
);
CREATE TABLE background (
    digest TEXT NOT NULL,
    archive BLOB NOT NULL
);
CREATE TABLE speakers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    name_key TEXT NOT NULL UNIQUE,
    digest BLOB
);
CREATE TABLE clips (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    speaker_id INTEGER NOT NULL REFERENCES speakers ON DELETE CASCADE,
    digest TEXT NOT NULL,
    path TEXT NOT NULL,
    start REAL,
    end REAL,
    seconds REAL NOT NULL,
    speech_seconds REAL NOT NULL,
    flac BLOB NOT NULL,
    UNIQUE (speaker_id, digest)
);
CREATE INDEX clips_by_digest ON clips (digest);
CREATE TABLE voiceprints (
    speaker_id INTEGER NOT NULL REFERENCES speakers ON DELETE CASCADE,
    backend TEXT NOT NULL,
    voiceprint BLOB NOT NULL,
    PRIMARY KEY (backend, speaker_id)
);
CREATE INDEX voiceprints_by_speaker ON voiceprints (speaker_id)
"""


class Database:
    """Nothing is created on disk until something is written.

    Each transaction has its own connection, so threads do not wait for each other, and a replaced file is read anew.
    """

    def __init__(self, path: str | os.PathLike[str], name: str | None = None) -> None:
        self.name = name or os.fspath(path)
        self.path = Path(path).absolute()
        self._closed = False

    @property
    def exists(self) -> bool:
        return self.path.exists()

    def close(self) -> None:
        self._closed = True

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """A consistent view, in the present format. Writes take effect together or not at all."""
        if self._closed:
            raise DatabaseError("the database has been closed", self.name)
        try:
            with closing(self._connect(create=write)) as connection, connection:
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                if not (version := self._format(connection)):
                    stamps = [f"PRAGMA application_id = {_APPLICATION_ID}", f"PRAGMA user_version = {FORMAT_VERSION}"]
                    for statement in [*_SCHEMA.split(";"), *stamps]:
                        connection.execute(statement)
                elif version < FORMAT_VERSION:
                    migrations.from_format_2(connection, self.name, upgrade=write)
                yield connection
        except sqlite3.Error as error:
            raise DatabaseError(_cause(error), self.name) from error

    def _connect(self, *, create: bool) -> sqlite3.Connection:
        try:
            if (create or self.exists) and Path(self.name).suffix.lower() in AUDIO_SUFFIXES | LIST_SUFFIXES:
                raise DatabaseError("is not a speaker database, by its name; the database comes first", self.name)
            if self.path.is_dir():
                raise DatabaseError("is a folder, not a speaker database; the database comes first", self.name)
            if create and not self.exists:
                # Voices are biometric data, so a new file is for its owner alone.
                self.path.touch(0o600)
        except OSError as error:
            raise DatabaseError(f"cannot be created: {system_cause(error)}", self.name) from error
        uri = f"{self.path.as_uri()}?mode=rw" if self.exists else ":memory:"
        connection = sqlite3.connect(uri, _LOCK_WAIT_SECONDS, isolation_level=None, uri=True)
        if not create and not connection.execute("PRAGMA page_count").fetchone()[0]:
            connection.close()
            connection = sqlite3.connect(":memory:", isolation_level=None)  # an empty file holds nobody
        for setting in _PRAGMAS:
            connection.execute(f"PRAGMA {setting}")
        return connection

    def _format(self, connection: sqlite3.Connection) -> int:
        """0 for a file that is still empty."""
        if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            if connection.execute("PRAGMA database_list").fetchone()[2] and self.path.stat().st_size:
                raise DatabaseError("is not a voxfactor speaker database", self.name)
            return 0
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise DatabaseError(f"has format {version}, from a newer voxfactor; upgrade to open it", self.name)
        if version < 2:
            raise DatabaseError(
                f"has format {version}, from before the first release; enrol into a new file", self.name
            )
        return int(version)


def _cause(error: sqlite3.Error) -> str:
    causes = {
        sqlite3.SQLITE_NOTADB: "is not a voxfactor speaker database",
        sqlite3.SQLITE_CORRUPT: "the database is damaged or cut short",
        sqlite3.SQLITE_READONLY: "the database or its folder is read-only",
        sqlite3.SQLITE_BUSY: f"another process has kept the database locked for {_LOCK_WAIT_SECONDS} s",
        sqlite3.SQLITE_FULL: "the disk is full; nothing of this step was stored",
        sqlite3.SQLITE_IOERR: "the disk failed or is full; nothing of this step was stored",
        sqlite3.SQLITE_CANTOPEN: "cannot be opened; check its permissions and its folder's",
    }
    if "user-defined function" in str(error):  # a migration's
        return "its models are damaged"
    return causes.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, str(error))
