"""Changing who is enrolled. A speaker's clips and model are always written together.

Models are fitted outside any transaction, so that other processes are not kept waiting. A write first checks
that the clips and settings which it fitted on are still the stored ones, and otherwise fits again.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from voxfactor.audio.clips import Clip, read_clips
from voxfactor.corpus.sources import split_named
from voxfactor.errors import AudioError, DatabaseError, VoxfactorError
from voxfactor.names import name_key
from voxfactor.parallel import ordered_map
from voxfactor.recognition.engines import engine_for
from voxfactor.recognition.listening import SAMPLE_RATE
from voxfactor.recognition.reference import Reference
from voxfactor.recognition.settings import Settings
from voxfactor.recognition.voiceprints import speech_by_band
from voxfactor.store.advice import advice_on
from voxfactor.store.database import Database
from voxfactor.store.recordings import Features, Recorder, Recording, stored_speech
from voxfactor.store.tables import SpeakerModels, StoredClip, tables

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Enrolment:
    """What became of one speaker's clips. `speaker` is None for clips that had no usable name."""

    speaker: str | None
    n_added: int = 0
    n_duplicates: int = 0
    speech_seconds: float = 0.0
    errors: tuple[VoxfactorError, ...] = ()
    advice: tuple[str, ...] = ()

    @property
    def n_clips(self) -> int:
        return self.n_added + self.n_duplicates + len(self.errors)


@dataclass(frozen=True, eq=False)
class _Draft:
    """A speaker's next models, with the stored clips that they assume and the new ones that they need."""

    name: str
    stored: set[str]
    new: list[Recording]
    models: SpeakerModels | None
    advice: tuple[str, ...] = ()


def speech_of(subject: str, settings: Settings, audio: Mapping[str, bytes]) -> dict[str, Features]:
    """The features of stored clips, by digest."""
    try:
        return {digest: stored_speech(flac, settings) for digest, flac in audio.items()}
    except AudioError as error:
        raise DatabaseError(f"a stored clip cannot be used ({error.cause})", subject) from error


def in_order(speech: Mapping[str, Features]) -> list[Features]:
    """Sorted by digest, so that the order in which clips were enrolled changes nothing."""
    return [speech[digest] for digest in sorted(speech)]


@dataclass(frozen=True, eq=False)
class _Modeller:
    """Fits speakers without touching the database, so a cluster's worker can. `subject` names the database."""

    subject: str
    settings: Settings
    reference: Reference

    def models(self, speech: Mapping[str, Features]) -> SpeakerModels:
        clips = in_order(speech)
        voiceprints = {
            band: self.reference.bands[band].voiceprint(np.concatenate(parts), self.settings.network)
            for band, parts in speech_by_band([clip.voice for clip in clips]).items()
        }
        own = [clip.own for clip in clips if clip.own is not None]
        return SpeakerModels(voiceprints, engine_for(self.settings).fit(np.concatenate(own)) if own else None)

    def refit(self, audio: Mapping[str, bytes]) -> SpeakerModels | None:
        return self.models(speech_of(self.subject, self.settings, audio)) if audio else None

    def draft(self, name: str, audio: Mapping[str, bytes], recordings: Sequence[Recording]) -> _Draft:
        new: dict[str, Recording] = {}
        for recording in recordings:
            if recording.digest not in audio:
                new.setdefault(recording.digest, recording)
        if not new:
            return _Draft(name, set(audio), [], None)
        old = speech_of(self.subject, self.settings, audio)
        advice = advice_on(name, list(new.values()), list(old.values()), self.reference)
        models = self.models(old | {digest: each.speech for digest, each in new.items()})
        return _Draft(name, set(audio), list(new.values()), models, advice)


def _modeller(database: Database, settings: Settings) -> _Modeller:
    with tables(database) as view:
        view.require_audio()
        return _Modeller(database.name, settings, view.reference())


def _audio(database: Database, name: str) -> dict[str, bytes]:
    with tables(database) as view:
        return view.audio(name)


def _commit(database: Database, modeller: _Modeller, draft: _Draft) -> _Draft:
    settings = modeller.settings
    while draft.models is not None:
        with tables(database, write=True) as view:
            if view.settings() not in (None, settings):
                raise DatabaseError("another process changed its settings; enrol again", database.name)
            if view.digests(draft.name) == draft.stored:
                for recording in draft.new:
                    for twin in view.clips_with(recording.digest)[:1]:
                        _log.warning("%s: the same audio is also enrolled as %s", recording.clip.label, twin.speaker)
                view.set_settings(settings)
                view.add_clips(draft.name, draft.new)
                view.set_models(draft.name, draft.models)
                break
        draft = modeller.draft(draft.name, _audio(database, draft.name), draft.new)
    return draft


def _by_speaker(database: Database, named: Sequence[tuple[str, Clip]]) -> dict[str, list[Clip]]:
    """The clips under each person's one spelling."""
    spellings: dict[str, str] = {}
    with tables(database) as view:
        for name in dict.fromkeys(name for name, _ in named):
            spelling = spellings.setdefault(name_key(name), view.spelling(name) or name)
            if spelling != name:
                _log.warning("%r and %r are taken to be one person", name, spelling)
    groups: dict[str, list[Clip]] = {}
    for name, clip in named:
        groups.setdefault(spellings[name_key(name)], []).append(clip)
    return groups


def enroll(database: Database, settings: Settings, clips: Sequence[Clip], *, strict: bool) -> Iterator[Enrolment]:
    """Enrol named clips, one speaker at a time. With `strict`, a bad clip is raised before its speaker is stored."""
    modeller, (named, unnamed) = _modeller(database, settings), split_named(clips)
    groups = _by_speaker(database, named)
    if unnamed:
        if strict:
            raise unnamed[0]
        yield Enrolment(None, errors=tuple(unnamed))
    ordered = [clip for group in groups.values() for clip in group]
    results = read_clips(ordered, SAMPLE_RATE, lambda clip: Recorder(clip, settings))

    def prepare(task: tuple[str, dict[str, bytes], list[Recording | VoxfactorError]]) -> tuple[_Draft, Enrolment]:
        name, audio, outcomes = task
        errors = tuple(each for each in outcomes if isinstance(each, VoxfactorError))
        if errors and strict:
            raise errors[0]
        recordings = [each for each in outcomes if isinstance(each, Recording)]
        return modeller.draft(name, audio, recordings), Enrolment(name, len(recordings), errors=errors)

    tasks = ((name, _audio(database, name), list(islice(results, len(group)))) for name, group in groups.items())
    for draft, report in ordered_map(prepare, tasks, portable=1):
        draft = _commit(database, modeller, draft)
        n_added, seconds = len(draft.new), sum(recording.speech_seconds for recording in draft.new)
        yield Enrolment(report.speaker, n_added, report.n_added - n_added, seconds, report.errors, draft.advice)


def remove_clip(database: Database, clip_id: int) -> StoredClip:
    """Erase one clip and refit its speaker, who goes too if it was their last."""
    while True:
        with tables(database) as view:
            clip, settings = view.clip(clip_id), view.settings() or Settings()
            audio = view.audio(clip.speaker)
        rest = {digest: flac for digest, flac in audio.items() if digest != clip.digest}
        models = _modeller(database, settings).refit(rest)
        with tables(database, write=True) as view:
            if view.settings() == settings and view.digests(clip.speaker) == set(audio):
                if models is not None:
                    view.remove_clip(clip_id)
                    view.set_models(clip.speaker, models)
                else:
                    view.remove_speaker(clip.speaker)
                return clip


def rebuild(database: Database, settings: Settings) -> None:
    """Refit everyone from the stored audio under new settings."""
    modeller = _modeller(database, settings)
    while True:
        with tables(database) as view:
            revision, names = view.revision(), list(view.names().values())
        _log.info("%s: refitting %d speaker(s) with the new settings", database.name, len(names))
        refitted = list(ordered_map(modeller.refit, (_audio(database, name) for name in names), portable=1))
        with tables(database, write=True) as view:
            if view.revision() == revision:
                view.set_settings(settings)
                for name, models in zip(names, refitted, strict=True):
                    assert models is not None
                    view.set_models(name, models)
                return
