"""The SQLite file: creating it, checking that it is ours, and transactions."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path

from voxfactor.corpus.sources import AUDIO_SUFFIXES
from voxfactor.errors import DatabaseError, system_cause
from voxfactor.parallel import spans
from voxfactor.store import migrations

FORMAT_VERSION = 3
IN_MEMORY = ":memory:"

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


def _connection(path: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
    for setting in _PRAGMAS:
        connection.execute(f"PRAGMA {setting}")
    return connection


class _InMemory:
    """One connection holds it all, so threads take turns."""

    def __init__(self) -> None:
        self._connection, self._lock = _connection(IN_MEMORY), threading.Lock()
        weakref.finalize(self, self._connection.close)

    @contextmanager
    def taken(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            yield self._connection


class Database:
    """Nothing is created on disk until something is written.

    Each transaction on a file has its own connection, so threads do not wait for each other and a replaced file is
    read anew.
    """

    def __init__(self, path: str | os.PathLike[str], name: str | None = None) -> None:
        self.name = name or os.fspath(path)
        self.path = None if path == IN_MEMORY else Path(path).absolute()
        self._memory = None if self.path else _InMemory()
        self._closed = False

    @property
    def exists(self) -> bool:
        return self.path.exists() if self.path else True

    def close(self) -> None:
        self._closed, self._memory = True, None

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """A consistent view, in the present format. Writes take effect together or not at all."""
        if self._closed:
            raise DatabaseError("the database has been closed", self.name)
        try:
            with self._memory.taken() if self._memory else self._connected(write) as connection, connection:
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                with _wiping_the_journal(connection, self.path) if write and self.path else nullcontext():
                    if not (version := self._format(connection)):
                        stamps = [f"application_id = {_APPLICATION_ID}", f"user_version = {FORMAT_VERSION}"]
                        for statement in [*_SCHEMA.split(";"), *(f"PRAGMA {stamp}" for stamp in stamps)]:
                            connection.execute(statement)
                    elif version < FORMAT_VERSION:
                        migrations.from_format_2(connection, self.name, upgrade=write)
                    yield connection
        except sqlite3.Error as error:
            raise DatabaseError(_cause(error), self.name) from error

    def _connected(self, write: bool) -> AbstractContextManager[sqlite3.Connection]:
        assert self.path
        try:
            if (write or self.exists) and Path(self.name).suffix.lower() in AUDIO_SUFFIXES | {".csv", ".tsv"}:
                raise DatabaseError("is not a speaker database, by its name; the database comes first", self.name)
            if self.path.is_dir():
                raise DatabaseError("is a folder, not a speaker database; the database comes first", self.name)
            if write:
                _make_private(self.path, self.name)
        except OSError as error:
            raise DatabaseError(f"cannot be created: {system_cause(error)}", self.name) from error
        # A plain path and no URI, which SQLite would refuse for a Windows share.
        connection = _connection(self.path if self.exists else IN_MEMORY)
        if not write and not connection.execute("PRAGMA page_count").fetchone()[0]:
            connection.close()
            connection = _connection(IN_MEMORY)  # an empty file holds nobody
        return closing(connection)

    def _format(self, connection: sqlite3.Connection) -> int:
        """0 for a file that is still empty."""
        if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            if connection.execute("PRAGMA database_list").fetchone()[2] and self.path and self.path.stat().st_size:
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


def _make_private(path: Path, name: str) -> None:
    """Voices are biometric data, so a file that is new or still empty is for its owner alone."""
    if not path.exists():
        path.touch(0o600)
    elif path.is_file() and not (status := path.stat()).st_size and status.st_mode & 0o077:
        try:
            path.chmod(0o600)
        except OSError as error:
            raise DatabaseError("is an empty file that cannot be made private; give a new name", name) from error


@contextmanager
def _wiping_the_journal(connection: sqlite3.Connection, path: Path) -> Iterator[None]:
    """Ends a write. Its journal has the pages as they were, audio included, and SQLite would only unlink that."""
    is_logged = connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal"  # another program can set that
    yield
    if is_logged:
        connection.commit()
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the journal, and the lock, past the commit
    connection.commit()
    with suppress(OSError), Path(f"{path.resolve()}-journal").open("r+b") as journal:
        for span in spans(os.fstat(journal.fileno()).st_size, 2**20):
            journal.write(bytes(span.stop - span.start))
        journal.flush()
        os.fsync(journal.fileno())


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
