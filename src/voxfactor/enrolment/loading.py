"""From the database to a recogniser, reading only the voiceprints that are new since the last time."""

import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from voxfactor.backends.mfa import KEPT_MIXTURES
from voxfactor.errors import DatabaseError
from voxfactor.features.bands import Band
from voxfactor.parallel import active_cluster
from voxfactor.recognition.background import Background
from voxfactor.recognition.enrolled import QUALITY
from voxfactor.recognition.impostors import Impostors
from voxfactor.recognition.recogniser import Recogniser
from voxfactor.recognition.settings import Settings
from voxfactor.store.database import Database
from voxfactor.store.tables import Tables, tables

# Among more speakers than this, a costly back end's voiceprint is read when its speaker is first shortlisted.
_MOST_READ_AT_ONCE = 256

_backgrounds: "weakref.WeakValueDictionary[str, Background]" = weakref.WeakValueDictionary()


def stored_settings(view: Tables) -> Settings | None:
    if not (row := view.settings()):
        return None
    text, digest = row
    try:
        if not (background := _backgrounds.get(digest)):
            background = _backgrounds[digest] = Background.from_bytes(
                view.background(), f"{view.subject}: its background"
            )
        return Settings.from_json(text, background)
    except (ValueError, KeyError, TypeError) as error:
        raise DatabaseError(f"its settings are damaged ({error})", view.subject) from error


@lru_cache(KEPT_MIXTURES)
def _read(database: Database, key: str, speaker_id: int, digest: bytes) -> bytes:
    """Someone who was removed meanwhile has none. `digest` tells the cache when they have changed."""
    with tables(database) as view:
        return view.voiceprints(key, [speaker_id]).get(speaker_id, b"")


@dataclass(frozen=True)
class _OnDemand(Sequence[bytes]):
    """Pickled for a process that cannot open the database, it takes all its voiceprints along."""

    database: Database
    key: str
    people: Sequence[tuple[int, str, bytes]]

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, index: Any) -> Any:
        speaker_id, _, digest = self.people[index]
        return _read(self.database, self.key, speaker_id, digest)

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        if active_cluster() or not self.database.path:
            return list, ([*self],)
        return _OnDemand, (self.database, self.key, self.people)


class Loader:
    """Threads may share one. With `builtin`, it leaves out any method, tuning and embedding model."""

    def __init__(self, database: Database, *, builtin: bool = False) -> None:
        self._database, self._builtin, self._lock = database, builtin, threading.Lock()
        self._latest: tuple[object, Recogniser] | None = None
        self._kept: dict[str, dict[bytes, bytes]] = {}  # by a back end's key, and then by a speaker's digest

    def recogniser(self, first_settings: Settings) -> Recogniser:
        """Of the file as it now stands, or of nobody with `first_settings`."""
        # Another file in its place may have the same revision.
        status = self._database.path.stat() if self._database.path and self._database.exists else None
        with self._lock, tables(self._database) as view:
            version = view.revision(), status and (status.st_ino, status.st_mtime_ns, status.st_size)
            if not self._latest or self._latest[0] != version:
                self._latest = version, self._load(view, stored_settings(view) or first_settings)
            return self._latest[1]

    def _load(self, view: Tables, settings: Settings) -> Recogniser:
        people, kept = view.people(), {}
        settings = Settings(background=settings.background) if self._builtin else settings
        voiceprints: dict[str, Sequence[bytes]] = {}
        backends = {each.key: each for each in settings.backends}
        for key in filter(None, [QUALITY, *backends, None if self._builtin else view.tuned_backend()]):
            if len(people) > _MOST_READ_AT_ONCE and key in backends and backends[key].costly:
                voiceprints[key] = _OnDemand(self._database, key, people)
                continue
            known = self._kept.get(key, {})
            fresh = view.voiceprints(key, [speaker_id for speaker_id, _, digest in people if digest not in known])
            voiceprints[key] = [fresh.get(speaker_id) or known.get(digest, b"") for speaker_id, _, digest in people]
            kept[key] = {digest: each for (_, _, digest), each in zip(people, voiceprints[key], strict=True)}
            if not key.endswith(Band.WIDE) and not all(voiceprints[key]):
                raise DatabaseError("its voiceprints are damaged (one is missing)", view.subject)
        try:
            impostors = Impostors.from_json(text) if (text := view.impostors()) else None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DatabaseError(f"its calibration is damaged ({error})", view.subject) from error
        self._kept = kept
        return Recogniser(settings, [name for _, name, _ in people], voiceprints, impostors, view.subject)
