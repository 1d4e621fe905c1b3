"""The SQLite file: creating it, checking that it is ours, and transactions."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from voxfactor.corpus.lists import LIST_SUFFIXES
from voxfactor.corpus.sources import AUDIO_SUFFIXES
from voxfactor.errors import DatabaseError, system_cause

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"VOXF")
_LOCK_WAIT_SECONDS = 60

_SCHEMA = """
CREATE TABLE state (
    settings TEXT NOT NULL,
    revision INTEGER NOT NULL,
    has_audio INTEGER NOT NULL,
    strangers TEXT
);
CREATE TABLE reference (
    digest TEXT NOT NULL,
    archive BLOB NOT NULL
);
CREATE TABLE background (
    archive BLOB NOT NULL
);
CREATE TABLE speakers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    name_key TEXT NOT NULL UNIQUE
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
    band TEXT NOT NULL,
    n_frames INTEGER NOT NULL,
    point BLOB NOT NULL,
    vectors BLOB,
    PRIMARY KEY (speaker_id, band)
);
CREATE TABLE mixtures (
    speaker_id INTEGER NOT NULL REFERENCES speakers ON DELETE CASCADE,
    band TEXT NOT NULL,
    residuals BLOB,
    packed BLOB NOT NULL,
    PRIMARY KEY (speaker_id, band)
);
CREATE TABLE models (
    speaker_id INTEGER PRIMARY KEY REFERENCES speakers ON DELETE CASCADE,
    archive BLOB NOT NULL
);
CREATE TABLE tuned_models (
    speaker_id INTEGER PRIMARY KEY REFERENCES speakers ON DELETE CASCADE,
    archive BLOB NOT NULL
)
"""


class Database:
    """One connection that threads take in turn. Nothing is created on disk until something is written."""

    def __init__(self, path: str | os.PathLike[str], name: str | None = None) -> None:
        self.name = name or os.fspath(path)
        self._path = Path(path).absolute()
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._closed = False

    @property
    def exists(self) -> bool:
        return self._path.exists()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._connection:
                self._connection.close()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """A consistent view. Writes take effect together or not at all."""
        with self._lock:
            if self._closed:
                raise DatabaseError("the database has been closed", self.name)
            try:
                if self._connection is None and (write or self.exists):
                    self._connection = self._connect(create=write)
                if self._connection is None:
                    yield _empty_database()
                    return
                with self._connection as connection:
                    connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    if self._check_format(connection):
                        yield connection
                    elif write:
                        yield _create_tables(connection)
                    else:
                        yield _empty_database()
            except sqlite3.Error as error:
                raise DatabaseError(_cause(error), self.name) from error

    def _connect(self, *, create: bool) -> sqlite3.Connection:
        try:
            # Voices are biometric data, so a new file is for its owner alone. Opening it first also
            # gives a better reason than SQLite's "unable to open".
            if Path(self.name).suffix.lower() in AUDIO_SUFFIXES | LIST_SUFFIXES:
                raise DatabaseError("is not a speaker database, by its name; the database comes first", self.name)
            if create and not self.exists:
                self._path.touch(0o600)
            elif self._path.is_dir():
                raise DatabaseError("is a folder, not a speaker database; the database comes first", self.name)
        except OSError as error:
            raise DatabaseError(f"cannot be created: {system_cause(error)}", self.name) from error
        uri = f"{self._path.as_uri()}?mode=rw"
        connection = sqlite3.connect(
            uri, timeout=_LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        for setting in ("foreign_keys = ON", "secure_delete = ON", "trusted_schema = OFF"):
            connection.execute(f"PRAGMA {setting}")
        return connection

    def _check_format(self, connection: sqlite3.Connection) -> bool:
        """Whether the file has our tables. Only an empty one may lack them."""
        if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            if self._path.stat().st_size:
                raise DatabaseError("is not a voxfactor speaker database", self.name)
            return False
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise DatabaseError(f"has format {version}, from a newer voxfactor; upgrade to open it", self.name)
        if version < FORMAT_VERSION:
            raise DatabaseError(
                f"has format {version}, from before the first release; enrol into a new file", self.name
            )
        return True


def _create_tables(connection: sqlite3.Connection) -> sqlite3.Connection:
    stamps = [f"PRAGMA application_id = {_APPLICATION_ID}", f"PRAGMA user_version = {FORMAT_VERSION}"]
    for statement in [*_SCHEMA.split(";"), *stamps]:
        connection.execute(statement)
    return connection


def _empty_database() -> sqlite3.Connection:
    return _create_tables(sqlite3.connect(":memory:"))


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
    return causes.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, str(error))
