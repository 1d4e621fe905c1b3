"""What the database holds, read and written within one transaction."""

import io
import json
import logging
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from voxfactor.errors import DatabaseError, SpeakerError
from voxfactor.features.bands import Band
from voxfactor.mixture.archive import read_mixtures, write_mixtures
from voxfactor.mixture.model import Mixture
from voxfactor.names import clean_name, name_key
from voxfactor.recognition.background import Background
from voxfactor.recognition.engines import Model
from voxfactor.recognition.reference import Reference, bundled_reference
from voxfactor.recognition.settings import Settings
from voxfactor.recognition.strangers import Strangers
from voxfactor.recognition.voiceprints import Voiceprint
from voxfactor.release import __version__
from voxfactor.store.database import Database
from voxfactor.store.recordings import Recording
from voxfactor.store.voiceprints import VoiceprintTables

MOST_SPEAKERS = 100_000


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


@dataclass(frozen=True, eq=False)
class SpeakerModels:
    """All that is derived from one speaker's audio. `own` is the model of a method other than the default."""

    voiceprints: Mapping[Band, Voiceprint]
    own: Model | None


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
        self._subject = subject
        self.voiceprints = VoiceprintTables(connection)

    def revision(self) -> int:
        """A number that changes with every write."""
        return int(self._run("SELECT total(revision) FROM state").fetchone()[0])

    def settings(self) -> Settings | None:
        row = self._run("SELECT settings FROM state").fetchone()
        try:
            return Settings.from_json(row[0], self._background) if row else None
        except (ValueError, KeyError, TypeError) as error:
            raise DatabaseError(f"its settings are damaged ({error})", self._subject) from error

    def _background(self, digest: str) -> Background:
        return Background.already_loaded(digest) or Background.from_bytes(
            self._run("SELECT archive FROM background").fetchone()[0], f"{self._subject}: its background model"
        )

    def set_settings(self, settings: Settings) -> None:
        """The file keeps its own copy of a background model, so that it never depends on another file."""
        stored = self.settings()
        if stored and settings.to_json() == stored.to_json():
            return
        if stored and stored.embedding != settings.embedding and self.strangers():
            logging.getLogger(__name__).warning("%s: this undoes the calibration; calibrate it again", self._subject)
            self.set_strangers(None)
        self._run("DELETE FROM background")
        if settings.background:
            self._run("INSERT INTO background VALUES (?)", [settings.background.data])
        if not self._run("UPDATE state SET settings = ?", [settings.to_json()]).rowcount:
            self._run("INSERT INTO state VALUES (?, 0, 1, NULL)", [settings.to_json()])
            self._run("INSERT INTO reference VALUES (?, ?)", [bundled_reference().digest, bundled_reference().data])

    def reference(self) -> Reference:
        """The file keeps the reference model that its voiceprints came from, so a new release changes no answer."""
        if not (row := self._run("SELECT digest FROM reference").fetchone()):
            return bundled_reference()
        return Reference.already_loaded(row[0]) or Reference.from_bytes(
            self._run("SELECT archive FROM reference").fetchone()[0], f"{self._subject}: its reference model"
        )

    def strangers(self) -> Strangers | None:
        row = self._run("SELECT strangers FROM state").fetchone()
        try:
            return Strangers.from_json(row[0]) if row and row[0] else None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DatabaseError(f"its calibration is damaged ({error})", self._subject) from error

    def set_strangers(self, strangers: Strangers | None) -> None:
        self._run("UPDATE state SET strangers = ?", [strangers and strangers.to_json()])

    def has_audio(self) -> bool:
        return not self._run("SELECT 1 FROM state WHERE NOT has_audio").fetchone()

    def require_audio(self) -> None:
        if not self.has_audio():
            raise DatabaseError("is an export, which holds no audio; do this on the full database", self._subject)

    def names(self) -> dict[int, str]:
        """Everyone's name by their id, in order of name."""
        return dict(self._run("SELECT id, name FROM speakers ORDER BY name_key"))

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
            raise SpeakerError(f"nobody named {clean_name(name)!r} is enrolled", self._subject)
        return int(row[0])

    def _clips(self, condition: str, *values: object) -> list[StoredClip]:
        rows = self._run(
            "SELECT clips.id, name, path, start, end, seconds, speech_seconds, digest FROM clips"
            f" JOIN speakers ON speaker_id = speakers.id WHERE {condition} ORDER BY name_key, clips.id",
            values,
        )
        return [StoredClip(*row) for row in rows]

    def clips(self, name: str | None = None) -> list[StoredClip]:
        return self._clips("1") if name is None else self._clips("speaker_id = ?", self._id(name))

    def clips_with(self, digest: str) -> list[StoredClip]:
        return self._clips("digest = ?", digest)

    def clip(self, clip_id: int) -> StoredClip:
        if not 0 < clip_id < 2**63 or not (found := self._clips("clips.id = ?", clip_id)):
            raise SpeakerError(f"there is no clip {clip_id}", self._subject)
        return found[0]

    def digests(self, name: str) -> set[str]:
        return {clip.digest for clip in self.clips(name)} if self.spelling(name) else set()

    def audio(self, name: str) -> dict[str, bytes]:
        """A speaker's FLAC files by digest; none for a name that is not enrolled."""
        self.require_audio()
        query = "SELECT digest, flac FROM clips JOIN speakers ON speaker_id = speakers.id WHERE name_key = ?"
        return dict(self._run(query, [name_key(name)]))

    def is_tuned(self) -> bool:
        return bool(self._run("SELECT 1 FROM tuned_models").fetchone())

    def models(self, *, tuned: bool) -> dict[str, Model]:
        table = "tuned_models" if tuned else "models"
        query = f"SELECT name, archive FROM speakers JOIN {table} ON speaker_id = id ORDER BY name_key"
        models: dict[str, Model] = {}
        for name, blob in self._run(query).fetchall():
            mixtures, _, arrays = read_mixtures(io.BytesIO(blob), f"{self._subject}: the model of {name}")
            models[name] = mixtures[0] if mixtures else arrays.get("speaker", np.empty(0))
        return models

    def add_clips(self, name: str, recordings: Sequence[Recording]) -> None:
        self._run("INSERT OR IGNORE INTO speakers VALUES (NULL, ?, ?)", [clean_name(name), name_key(name)])
        speaker_id = self._id(name)
        if not self._run("SELECT 1 FROM clips WHERE speaker_id = ?", [speaker_id]).fetchone() and (
            self._run("SELECT count(*) FROM speakers").fetchone()[0] > MOST_SPEAKERS
        ):
            raise DatabaseError(f"already holds the limit of {MOST_SPEAKERS:,} speakers", self._subject)
        for each in recordings:
            path = each.clip.path.encode(errors="replace").decode()
            times = (each.clip.start, each.clip.end, each.seconds, each.speech_seconds)
            self._run(
                "INSERT INTO clips VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                [speaker_id, each.digest, path, *(time and float(time) for time in times), each.flac],
            )

    def set_models(self, name: str, models: SpeakerModels) -> None:
        self._forget_tuning()
        self._run("DELETE FROM models WHERE speaker_id = ?", [self._id(name)])
        if models.own is not None:
            self._write_model("models", name, models.own, {})
        self.voiceprints.put(self._id(name), models.voiceprints)

    def set_tuned_models(self, models: Mapping[str, Model], stamp: Mapping[str, object]) -> None:
        """Store everyone's MCE model, or nobody's."""
        self._run("DELETE FROM tuned_models")
        for name, model in models.items():
            self._write_model("tuned_models", name, model, stamp)

    def _write_model(self, table: str, name: str, model: Model, stamp: Mapping[str, object]) -> None:
        """A model is stamped with the release and the settings that made it."""
        file, (settings,) = io.BytesIO(), self._run("SELECT settings FROM state").fetchone()
        stamp = {"release": __version__, "settings": json.loads(settings), **stamp}
        if isinstance(model, Mixture):
            write_mixtures(file, [model], stamp)
        else:
            write_mixtures(file, [], stamp, speaker=model)
        self._run(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", [self._id(name), file.getvalue()])

    def _forget_tuning(self) -> None:
        # Tuned models were fitted on everyone's voice, and their scores compare only with each other's.
        if self._run("DELETE FROM tuned_models").rowcount:
            logging.getLogger(__name__).warning("%s: this change undoes the tuning; tune it again", self._subject)

    def remove_clip(self, clip_id: int) -> None:
        self._run("DELETE FROM clips WHERE id = ?", [clip_id])

    def remove_speaker(self, name: str) -> None:
        self._forget_tuning()
        self._run("DELETE FROM speakers WHERE id = ?", [self._id(name)])

    def rename(self, old: str, new: str) -> None:
        speaker_id = self._id(old)
        if name_key(new) != name_key(old) and (taken := self.spelling(new)):
            raise SpeakerError(f"{taken!r} is already enrolled", self._subject)
        self._run(
            "UPDATE speakers SET name = ?, name_key = ? WHERE id = ?",
            [clean_name(new), name_key(new), speaker_id],
        )
