"""Changing who is enrolled. A speaker's clips and voiceprints are always written together.

Voiceprints are fitted outside any transaction, so that other processes are not kept waiting. A write first checks
that the clips and settings which it fitted on are still the stored ones, and otherwise fits again.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from voxfactor.audio.clips import Clip, map_batches
from voxfactor.corpus.sources import split_named
from voxfactor.enrolment.advice import Suspect, advice_on, doubts_about, suspects_among
from voxfactor.enrolment.loading import stored_settings
from voxfactor.enrolment.recordings import Recording, read_recordings, stored_utterances
from voxfactor.errors import DatabaseError, VoxfactorError
from voxfactor.names import name_key
from voxfactor.parallel import LONG_JOB_TASKS, ordered_map
from voxfactor.progress import tracked
from voxfactor.recognition.enrolled import voiceprints_of
from voxfactor.recognition.recogniser import Recogniser
from voxfactor.recognition.settings import Settings
from voxfactor.store.database import Database
from voxfactor.store.tables import StoredClip, Tables, tables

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
    """A speaker's next voiceprints, with the stored clips that they assume and the new ones that they need."""

    name: str
    stored: set[str]
    new: list[Recording]
    voiceprints: dict[str, bytes]
    advice: tuple[str, ...] = ()
    suspects: Sequence[Suspect] = ()


def _draft(settings: Settings, subject: str, name: str, audio: dict[str, bytes], given: Sequence[Recording]) -> _Draft:
    """This does not touch the database, so a cluster's worker can do it."""
    new: dict[str, Recording] = {}
    for recording in given:
        if recording.digest not in audio:
            new.setdefault(recording.digest, recording)
    if not new:
        return _Draft(name, set(audio), [], {})
    clips = stored_utterances(audio, settings.filterbanks, subject)
    fresh = {digest: recording.utterance(settings.filterbanks) for digest, recording in new.items()}
    labels, all_clips = [recording.clip.label for recording in new.values()], [*fresh.values(), *clips.values()]
    advice, suspects = advice_on(name, labels, all_clips), suspects_among(labels, all_clips, settings)
    clips |= fresh
    voiceprints = voiceprints_of(settings.backends, [clips[digest].speech for digest in sorted(clips)])
    return _Draft(name, set(audio), [*new.values()], voiceprints, advice, suspects)


def _refitted(settings: Settings, subject: str, audio: dict[str, bytes]) -> dict[str, bytes]:
    clips = stored_utterances(audio, settings.filterbanks, subject)
    return voiceprints_of(settings.backends, [clip.speech for clip in clips.values()]) if clips else {}


def _audio(database: Database, name: str) -> dict[str, bytes]:
    with tables(database) as view:
        return view.audio(name)


def store_settings(view: Tables, settings: Settings) -> None:
    """The file keeps its own copy of the background model, so that no other file or release changes its answers."""
    stored = stored_settings(view)
    if (
        stored
        and (stored.embedding, stored.background) != (settings.embedding, settings.background)
        and view.impostors()
    ):
        _log.warning("%s: this undoes the calibration; calibrate it again", view.subject)
        view.set_impostors(None)
    if not stored or stored.background != settings.background:
        view.set_background(settings.background.digest, settings.background.data)
    view.set_settings(settings.to_json())


def _commit(database: Database, settings: Settings, draft: _Draft) -> _Draft:
    while draft.new:
        with tables(database, write=True) as view:
            if not (stored := stored_settings(view)):
                store_settings(view, settings)
            elif stored != settings:
                raise DatabaseError("another process changed its settings; enrol again", database.name)
            if view.digests(draft.name) == draft.stored:
                for recording in draft.new:
                    for twin in view.clips_with(recording.digest)[:1]:
                        _log.warning("%s: the same audio is also enrolled as %s", recording.clip.label, twin.speaker)
                view.add_clips(draft.name, [recording.row for recording in draft.new])
                view.set_voiceprints(draft.name, draft.voiceprints)
                break
        draft = _draft(settings, database.name, draft.name, _audio(database, draft.name), draft.new)
    return draft


def _by_speaker(database: Database, named: Sequence[tuple[str, Clip]]) -> dict[str, list[Clip]]:
    """The clips under each person's one spelling."""
    spellings: dict[str, str] = {}
    with tables(database) as view:
        view.require_audio()
        for name in dict.fromkeys(name for name, _ in named):
            spelling = spellings.setdefault(name_key(name), view.spelling(name) or name)
            if spelling != name:
                _log.warning("%r and %r are taken to be one person", name, spelling)
    groups: dict[str, list[Clip]] = {}
    for name, clip in named:
        groups.setdefault(spellings[name_key(name)], []).append(clip)
    return groups


def enroll(
    database: Database, settings: Settings, clips: Sequence[Clip], load: Callable[[], Recogniser], *, strict: bool
) -> Iterator[Enrolment]:
    """Enrol named clips, one speaker at a time. With `strict`, a bad clip is raised before its speaker is stored.

    `load` gives those enrolled so far, with whom doubtful clips are compared.
    """
    subject, (named, unnamed) = database.name, split_named(clips)
    groups = _by_speaker(database, named)
    if unnamed:
        if strict:
            raise unnamed[0]
        yield Enrolment(None, errors=tuple(unnamed))
    long = len(groups) >= LONG_JOB_TASKS and not settings.embedding
    ordered = [clip for group in groups.values() for clip in group]
    results = map_batches(partial(read_recordings, front_end=settings.filterbanks), ordered, most=1, processes=long)

    def prepare(task: tuple[str, dict[str, bytes], Sequence[Recording | VoxfactorError]]) -> tuple[_Draft, Enrolment]:
        name, audio, outcomes = task
        errors = tuple(each for each in outcomes if isinstance(each, VoxfactorError))
        if errors and strict:
            raise errors[0]
        recordings = [each for each in outcomes if isinstance(each, Recording)]
        return _draft(settings, subject, name, audio, recordings), Enrolment(name, len(recordings), errors=errors)

    tasks = ((name, _audio(database, name), list(islice(results, len(group)))) for name, group in groups.items())
    for draft, report in ordered_map(prepare, tasks, portable=True, long=long):
        draft = _commit(database, settings, draft)
        n_added, seconds = len(draft.new), sum(recording.speech_seconds for recording in draft.new)
        # Loading everyone after each speaker would make a long job quadratic, so it does that only for strays.
        suspects = [each for each in draft.suspects if each.is_stray or len(groups) < LONG_JOB_TASKS]
        advice = (*draft.advice, *doubts_about(draft.name, suspects, load))
        yield Enrolment(report.speaker, n_added, report.n_added - n_added, seconds, report.errors, advice)


def remove_clip(database: Database, clip_id: int) -> StoredClip:
    """Erase one clip and refit its speaker, who goes too if it was their last."""
    while True:
        with tables(database) as view:
            clip, settings = view.clip(clip_id), stored_settings(view) or Settings()
            audio = view.audio(clip.speaker)
        rest = {digest: flac for digest, flac in audio.items() if digest != clip.digest}
        voiceprints = _refitted(settings, database.name, rest)
        with tables(database, write=True) as view:
            if stored_settings(view) == settings and view.digests(clip.speaker) == set(audio):
                if rest:
                    view.remove_clip(clip_id)
                    view.set_voiceprints(clip.speaker, voiceprints)
                else:
                    view.remove_speaker(clip.speaker)
                return clip


def refit_everyone(database: Database, settings: Settings, names: Sequence[str]) -> dict[str, dict[str, bytes]]:
    """Their voiceprints from the stored audio, by name. Nothing is written."""
    _log.info("%s: refitting %d speaker(s) with the new models", database.name, len(names))
    audio, long = (_audio(database, name) for name in names), len(names) >= LONG_JOB_TASKS and not settings.embedding
    refitted = ordered_map(partial(_refitted, settings, database.name), audio, portable=True, long=long)
    return dict(zip(names, tracked("Refitting", refitted, len(names)), strict=True))


def rebuild(database: Database, settings: Settings) -> None:
    """Refit everyone under new settings."""
    while True:
        with tables(database) as view:
            view.require_audio()
            revision, names = view.revision(), view.names()
        refitted = refit_everyone(database, settings, names)
        with tables(database, write=True) as view:
            if view.revision() == revision:
                store_settings(view, settings)
                view.forget_tuning()
                view.set_everyone(refitted)
                return
