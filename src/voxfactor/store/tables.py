"""What the database holds, read and written within one transaction."""

import hashlib
import logging
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from voxfactor.backends.protocol import TUNED
from voxfactor.errors import DatabaseError, SpeakerError
from voxfactor.names import clean_name, name_key
from voxfactor.parallel import batched
from voxfactor.store.database import Database

MOST_SPEAKERS = 100_000

_IS_TUNED = f"backend GLOB '{TUNED}*'"


@dataclass(frozen=True)
class StoredClip:
    """An enrolled clip. `id` is never reused; `path`, `start` and `end` say where the audio came from."""

    id: int
    speaker: str
    path: str
    start: float | None
    end: float | None
    seconds: float
    speech_seconds: float
    digest: str


@dataclass(frozen=True)
class Speaker:
    name: str
    n_clips: int
    speech_seconds: float


@contextmanager
def tables(database: Database, *, write: bool = False) -> Iterator["Tables"]:
    with database.transaction(write=write) as connection:
        changes = connection.total_changes
        yield Tables(connection, database.name)
        if connection.total_changes != changes:
            connection.execute("UPDATE state SET revision = revision + 1")


class Tables:
    def __init__(self, connection: sqlite3.Connection, subject: str) -> None:
        self._run = connection.execute
        self.subject = subject

    def revision(self) -> int:
        """A number that changes with every write."""
        return int(self._run("SELECT total(revision) FROM state").fetchone()[0])

    def settings(self) -> tuple[str, str] | None:
        """Their JSON, and the digest of the background model."""
        row: tuple[str, str] | None = self._run(
            "SELECT settings, (SELECT digest FROM background) FROM state"
        ).fetchone()
        return row

    def set_settings(self, text: str) -> None:
        if not self._run("UPDATE state SET settings = ?", [text]).rowcount:
            self._run("INSERT INTO state VALUES (?, 0, 1, NULL)", [text])

    def background(self) -> bytes:
        return bytes(self._run("SELECT (SELECT archive FROM background)").fetchone()[0])

    def set_background(self, digest: str, archive: bytes) -> None:
        self._run("DELETE FROM background")
        self._run("INSERT INTO background VALUES (?, ?)", [digest, archive])

    def impostors(self) -> str | None:
        text: str | None = self._run("SELECT (SELECT strangers FROM state)").fetchone()[0]
        return text

    def set_impostors(self, text: str | None) -> None:
        self._run("UPDATE state SET strangers = ?", [text])

    def has_audio(self) -> bool:
        return not self._run("SELECT 1 FROM state WHERE NOT has_audio").fetchone()

    def require_audio(self) -> None:
        if not self.has_audio():
            raise DatabaseError("is an export, which holds no audio; do this on the full database", self.subject)

    def names(self) -> list[str]:
        return [name for (name,) in self._run("SELECT name FROM speakers ORDER BY name_key")]

    def people(self) -> list[tuple[int, str, bytes]]:
        """Everyone's id, name and digest of their voiceprints, in an order that names and history have no part in."""
        return self._run("SELECT id, name, digest FROM speakers ORDER BY digest, name_key").fetchall()

    def speakers(self) -> list[Speaker]:
        rows = self._run(
            "SELECT name, count(*), round(total(speech_seconds), 2) FROM speakers"
            " JOIN clips ON speaker_id = speakers.id GROUP BY name_key ORDER BY name_key"
        )
        return [Speaker(*row) for row in rows]

    def spelling(self, name: str) -> str | None:
        """The name as it was enrolled, if it was."""
        row = self._run("SELECT name FROM speakers WHERE name_key = ?", [name_key(name)]).fetchone()
        return row[0] if row else None

    def _id(self, name: str) -> int:
        row = self._run("SELECT id FROM speakers WHERE name_key = ?", [name_key(name)]).fetchone()
        if not row:
            raise SpeakerError(f"nobody named {clean_name(name)!r} is enrolled", self.subject)
        return int(row[0])

    def _clips(self, condition: str, *values: object) -> list[StoredClip]:
        rows = self._run(
            "SELECT clips.id, name, path, start, end, seconds, speech_seconds, clips.digest FROM clips"
            f" JOIN speakers ON speaker_id = speakers.id WHERE {condition} ORDER BY name_key, clips.id",
            values,
        )
        return [StoredClip(*row) for row in rows]

    def clips(self, name: str | None = None) -> list[StoredClip]:
        return self._clips("1") if name is None else self._clips("speaker_id = ?", self._id(name))

    def clips_with(self, digest: str) -> list[StoredClip]:
        return self._clips("clips.digest = ?", digest)

    def clip(self, clip_id: int) -> StoredClip:
        if not 0 < clip_id < 2**63 or not (found := self._clips("clips.id = ?", clip_id)):
            raise SpeakerError(f"there is no clip {clip_id}", self.subject)
        return found[0]

    def digests(self, name: str) -> set[str]:
        return {clip.digest for clip in self.clips(name)} if self.spelling(name) else set()

    def audio(self, name: str) -> dict[str, bytes]:
        """A speaker's FLAC files by digest; none for a name that is not enrolled."""
        self.require_audio()
        query = "SELECT clips.digest, flac FROM clips JOIN speakers ON speaker_id = speakers.id WHERE name_key = ?"
        return dict(self._run(query, [name_key(name)]))

    def add_clips(
        self, name: str, clips: Iterable[tuple[str, str, float | None, float | None, float, float, bytes]]
    ) -> None:
        """Each is a digest, a path, a start, an end, its seconds, its seconds of speech and its FLAC file."""
        if not self.spelling(name):
            if self._run("SELECT count(*) FROM speakers").fetchone()[0] >= MOST_SPEAKERS:
                raise DatabaseError(f"already holds the limit of {MOST_SPEAKERS:,} speakers", self.subject)
            self._run("INSERT INTO speakers VALUES (NULL, ?, ?, NULL)", [clean_name(name), name_key(name)])
        for clip in clips:
            self._run("INSERT INTO clips VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", [self._id(name), *clip])

    def voiceprints(self, backend: str, ids: Sequence[int]) -> dict[int, bytes]:
        """Those that these speakers have."""
        query = "SELECT speaker_id, voiceprint FROM voiceprints WHERE backend = ? AND speaker_id IN ({})"
        lots = (self._run(query.format(",".join("?" * len(lot))), [backend, *lot]) for lot in batched(ids, 900))
        return {speaker_id: voiceprint for rows in lots for speaker_id, voiceprint in rows}

    def set_voiceprints(self, name: str, voiceprints: Mapping[str, bytes]) -> None:
        self.forget_tuning()
        self._run("DELETE FROM voiceprints WHERE speaker_id = ?", [self._id(name)])
        self._add_voiceprints(self._id(name), voiceprints)

    def set_everyone(self, voiceprints: Mapping[str, Mapping[str, bytes]]) -> None:
        """All the voiceprints, by name and then by key."""
        self._run("DELETE FROM voiceprints")
        for name, own in voiceprints.items():
            self._add_voiceprints(self._id(name), own)

    def _add_voiceprints(self, speaker_id: int, voiceprints: Mapping[str, bytes]) -> None:
        for row in voiceprints.items():
            self._run("INSERT INTO voiceprints VALUES (?, ?, ?)", [speaker_id, *row])
        rows = self._run("SELECT voiceprint FROM voiceprints WHERE speaker_id = ? ORDER BY backend", [speaker_id])
        digest = hashlib.sha256(b"".join(voiceprint for (voiceprint,) in rows)).digest()
        self._run("UPDATE speakers SET digest = ? WHERE id = ?", [digest, speaker_id])

    def tuned_backend(self) -> str | None:
        """The key of the tuned voiceprints, if there are any."""
        key: str | None = self._run(f"SELECT (SELECT backend FROM voiceprints WHERE {_IS_TUNED})").fetchone()[0]
        return key

    def set_tuned(self, voiceprints: Mapping[str, Mapping[str, bytes]]) -> None:
        """By name. Nobody else keeps one."""
        if self._run(f"DELETE FROM voiceprints WHERE {_IS_TUNED}").rowcount or voiceprints:
            for speaker_id, name, _ in self.people():
                self._add_voiceprints(speaker_id, voiceprints.get(name, {}))

    def forget_tuning(self) -> None:
        # Tuned models were fitted on everyone's voice, and their scores compare only with each other's.
        if self.tuned_backend():
            logging.getLogger(__name__).warning("%s: this change undoes the tuning; tune it again", self.subject)
            self.set_tuned({})

    def remove_clip(self, clip_id: int) -> None:
        self._run("DELETE FROM clips WHERE id = ?", [clip_id])

    def remove_speaker(self, name: str) -> None:
        self.forget_tuning()
        self._run("DELETE FROM speakers WHERE id = ?", [self._id(name)])

    def rename(self, old: str, new: str) -> None:
        speaker_id = self._id(old)
        if name_key(new) != name_key(old) and (taken := self.spelling(new)):
            raise SpeakerError(f"{taken!r} is already enrolled", self.subject)
        self._run(
            "UPDATE speakers SET name = ?, name_key = ? WHERE id = ?",
            [clean_name(new), name_key(new), speaker_id],
        )
