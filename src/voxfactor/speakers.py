"""The facade: audio in, decisions out."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, replace
from difflib import get_close_matches
from functools import cache, partial
from typing import Any, Self, TypeVar

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import Clip, clip_of
from voxfactor.audio.decode import Audio, is_audio
from voxfactor.backends.model_files import ModelFile
from voxfactor.choices import FALSE_ACCEPT
from voxfactor.corpus.sources import Clips, as_clips, sides_of
from voxfactor.diarization.live import Stream
from voxfactor.diarization.turns import Timeline, timeline_of
from voxfactor.enrolment import changes, tuning
from voxfactor.enrolment.changes import Enrolment
from voxfactor.enrolment.loading import Loader, stored_settings
from voxfactor.enrolment.lookalikes import lookalikes
from voxfactor.enrolment.recalibration import recalibrate
from voxfactor.enrolment.upgrading import renewed, upgrade
from voxfactor.errors import AudioError, DatabaseError, SettingsError, SpeakerError, VoxfactorError
from voxfactor.features.front_end import FrontEnd
from voxfactor.features.quality import main_band
from voxfactor.features.utterances import map_utterances
from voxfactor.mce.tuning import Options, Tuning
from voxfactor.names import clean_name, name_key
from voxfactor.parallel import batched
from voxfactor.progress import Advance
from voxfactor.recognition.background import Background
from voxfactor.recognition.pipeline import MOST_TRIAL_FRAMES, Decision, Match, Verdict, check_rate, recognise
from voxfactor.recognition.recogniser import Recogniser
from voxfactor.recognition.settings import Settings, Size
from voxfactor.store.database import Database
from voxfactor.store.export import export
from voxfactor.store.tables import Speaker, StoredClip, tables

Result = TypeVar("Result")

_CLIPS_AT_A_TIME = 256


class Speakers:
    """The people enrolled in one database file. Threads may share it, and processes the file."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._first_settings, self._loader = database, settings, Loader(database)
        self._quick_recogniser = partial(Loader(database, builtin=True).recogniser, settings)

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        *,
        method: str | None = None,
        front_end: FrontEnd | str | None = None,
        background: Background | str | os.PathLike[str] | None = None,
        embedding: str | os.PathLike[str] | None = None,
        n_components: Size | None = None,
        n_factors: Size | None = None,
    ) -> Self:
        """Open a database, which the first enrolment creates.

        The database remembers its settings. Giving others refits everyone from the stored audio.
        """
        with tables(database := Database(path)) as view:
            stored, latest = stored_settings(view), renewed(view)
        if isinstance(background, str | os.PathLike):
            background = Background.load() if background == "bundled" else Background.load(background)
        sizes = {"n_components": n_components, "n_factors": n_factors}
        model = "none" if embedding == "none" else None if embedding is None else ModelFile.named(embedding)
        wanted = (latest or stored or Settings()).changed(method, front_end, background, model, **sizes)  # type: ignore[arg-type]
        if model:
            _ = wanted.network  # refuses what is no embedding model, before anything is changed
        if stored and (latest or stored) != wanted:
            changes.rebuild(database, wanted)
        elif stored:
            if stored.to_json() != wanted.to_json():  # the same embedding model, in a new place
                with tables(database, write=True) as view:
                    changes.store_settings(view, replace(stored, embedding=wanted.embedding))
            if latest:
                upgrade(database)
        return cls(database, wanted)

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def settings(self) -> Settings:
        with tables(self._database) as view:
            return stored_settings(view) or self._first_settings

    def enroll(self, name: str, audio: Clips, *, sample_rate: int | None = None) -> Enrolment:
        """Add audio to a person: one or several of a path, folder, list, bytes, file, `Clip` or array.

        Arrays and headerless audio need `sample_rate`. Audio that the person already has is passed over.
        If any clip is unusable, its error is raised and nothing is stored.
        """
        name = clean_name(name)
        clips = [replace(clip, speaker=name) for clip in as_clips(audio, sample_rate, enrolled=self)]
        if not clips:
            raise SpeakerError(f"no audio was given for {name!r}")
        (result,) = changes.enroll(self._database, self.settings, clips, self._quick_recogniser, strict=True)
        return result

    def enroll_clips(self, clips: Clips, *, sample_rate: int | None = None) -> Iterator[Enrolment]:
        """Enrol many named clips, or a folder or list of them. Each speaker is stored as their result is yielded.

        A bad clip is reported in its speaker's `errors`, and stops nothing.
        """
        found = as_clips(clips, sample_rate, enrolled=self)
        return changes.enroll(self._database, self.settings, found, self._quick_recogniser, strict=False)

    def lookalikes(self, *names: str) -> list[tuple[str, str]]:
        """Pairs of names that seem to be one voice: of anyone, or with one of `names`."""
        recogniser = self.recogniser()
        return lookalikes(self._database, recogniser, [self._index(recogniser, name) for name in names or self.names])

    def identify(
        self,
        audio: Audio | Clip,
        *,
        sample_rate: int | None = None,
        top: int = 3,
        false_accept: float = FALSE_ACCEPT,
        closed_set: bool = False,
        speakers: Iterable[str] | None = None,
    ) -> Match:
        """Name the speaker of a path, bytes, a binary file, a `Clip`, or an array at `sample_rate`.

        `false_accept` is the share of strangers' clips that may get a name. With `closed_set`, every clip gets one.
        Only `speakers`, if given, can be named.
        """
        clips = [clip_of(audio, sample_rate)]
        return _only(
            self.identify_clips(clips, top=top, false_accept=false_accept, closed_set=closed_set, speakers=speakers)
        )

    def identify_clips(
        self,
        clips: Clips,
        *,
        sample_rate: int | None = None,
        top: int = 3,
        false_accept: float = FALSE_ACCEPT,
        closed_set: bool = False,
        speakers: Iterable[str] | None = None,
    ) -> Iterator[Match | VoxfactorError]:
        """Yield each clip's match, with its `top` candidates, or its error, in order."""
        if top < 1:
            raise SettingsError(f"top is at least 1, not {top}")
        check_rate(false_accept)
        recogniser = self._some(speakers)
        results = (each for lot in _lots(clips, sample_rate) for each in recognise(recogniser, lot, false_accept, top))
        return (
            (each.closed_set if closed_set else each.open_set) if isinstance(each, Decision) else each
            for each in results
        )

    def verify(
        self, name: str, audio: Audio | Clip, *, sample_rate: int | None = None, false_accept: float = FALSE_ACCEPT
    ) -> Verdict:
        """Whether this is the person named. `false_accept` is the share of other people's clips that may pass."""
        return _only(self.verify_clips(name, [clip_of(audio, sample_rate)], false_accept=false_accept))

    def verify_clips(
        self, name: str | None, clips: Clips, *, sample_rate: int | None = None, false_accept: float = FALSE_ACCEPT
    ) -> Iterator[Verdict | VoxfactorError]:
        """Yield each clip's verdict or error, in order. With a `name` of None, each claims its own `speaker`."""
        check_rate(false_accept)
        recogniser = self.recogniser()
        named = None if name is None else self._index(recogniser, name)

        @cache
        def person_of(claim: str | None) -> int | str:
            """Or why there is none."""
            try:
                return (
                    self._index(recogniser, claim) if claim else "it claims nobody; give a name, or a 'speaker' column"
                )
            except SpeakerError as error:
                return error.cause

        def verdicts(lot: list[Clip]) -> Iterator[Verdict | VoxfactorError]:
            people = [person_of(clip.speaker) if named is None else named for clip in lot]
            usable = {index: person for index, person in enumerate(people) if isinstance(person, int)}
            claims = np.array([*usable.values()], int)[:, None]
            results = recognise(recogniser, [lot[index] for index in usable], false_accept, 1, claims)
            for clip, person in zip(lot, people, strict=True):
                if isinstance(person, str):
                    yield AudioError(clip.problem, clip.subject) if clip.problem else SpeakerError(person, clip.subject)
                else:
                    result = next(results)
                    yield result.verdict(recogniser.names[person]) if isinstance(result, Decision) else result

        return (each for lot in _lots(clips, sample_rate) for each in verdicts(lot))

    def timeline(
        self,
        audio: Audio | Clip,
        *,
        sample_rate: int | None = None,
        speakers: Iterable[str] | None = None,
        false_accept: float = FALSE_ACCEPT,
        channel: int | Sequence[int] | None = None,
        track: int | Sequence[int] | None = None,
        on_progress: Advance = lambda seconds: None,
    ) -> Timeline:
        """Who spoke when. Only `speakers`, if given, can be named; it also works with nobody enrolled.

        Each of several channels or tracks is heard alone, so their turns may overlap.
        """
        check_rate(false_accept)
        clip, recogniser = clip_of(audio, sample_rate), self._among(self.recogniser(allow_nobody=True), speakers)
        return timeline_of(recogniser, sides_of(clip, channel, track), false_accept, on_progress)

    def stream(
        self, sample_rate: int, *, speakers: Iterable[str] | None = None, false_accept: float = FALSE_ACCEPT
    ) -> Stream:
        """An object whose `push(samples)` returns an event for each change of speaker."""
        check_rate(false_accept)
        return Stream(self._some(speakers), sample_rate, false_accept)

    def _some(self, names: Iterable[str] | None) -> Recogniser:
        recogniser = self._among(self.recogniser(), names)
        if not recogniser.present.any():
            raise SettingsError("give at least one of the speakers")
        return recogniser

    def _among(self, recogniser: Recogniser, names: Iterable[str] | None) -> Recogniser:
        if names is None:
            return recogniser
        return recogniser.among(
            [self._index(recogniser, name) for name in ([names] if isinstance(names, str) else names)]
        )

    def coordinates(self, audio: Audio | Clip, *, sample_rate: int | None = None) -> Array:
        """A clip's place in the eigenspace, on axes along which one voice varies by about 1."""
        recogniser = self.recogniser()
        backend = recogniser.enrolled.plda(recogniser.enrolled.common_band)
        ivector: Array = backend.extract([_speech(recogniser, clip_of(audio, sample_rate))])[0]
        return ivector

    def speaker_coordinates(self) -> dict[str, Array]:
        """Everyone's place in the same space."""
        recogniser = self.recogniser()
        ivectors = recogniser.enrolled.gallery(recogniser.enrolled.plda(recogniser.enrolled.common_band)).ivectors
        return {recogniser.names[person]: ivectors[person].copy() for _, person in sorted(recogniser.indices.items())}

    def embedding(self, audio: Audio | Clip, *, sample_rate: int | None = None) -> Array:
        """A clip's vector of unit length, from the database's embedding model."""
        if not self.settings.embedding:
            raise SettingsError("has no embedding model; open it with embedding=", self._database.name)
        speech = _speech(recogniser := self.recogniser(), clip_of(audio, sample_rate))
        vector: Array = recogniser.enrolled.backends[f"embedding/{main_band(speech)}"].extract([speech])[0]
        return vector

    def calibrate(self, strangers: Clips, *, sample_rate: int | None = None) -> int:
        """Fit the thresholds to your own recordings of people who are not enrolled, and count the stretches used."""
        return recalibrate(self._database, self.recogniser(), as_clips(strangers, sample_rate))

    def uncalibrate(self) -> None:
        self._require_file()
        with tables(self._database) as view:
            calibrated = view.impostors()
        if calibrated:  # a write would upgrade an old file
            with tables(self._database, write=True) as view:
                view.set_impostors(None)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a database that gives the same answers, but holds no audio."""
        self.recogniser()
        export(self._database, path)

    def recogniser(self, *, allow_nobody: bool = False) -> Recogniser:
        """Everyone's models as they now stand, for the package's own use."""
        if not allow_nobody:
            self._require_file()
        recogniser = self._loader.recogniser(self._first_settings)
        if not allow_nobody and not recogniser.names:
            raise DatabaseError("nobody is enrolled yet", self._database.name)
        return recogniser

    def _index(self, recogniser: Recogniser, name: str) -> int:
        if (index := recogniser.indices.get(name_key(name))) is None:
            near = "".join(f"; did you mean {each!r}?" for each in get_close_matches(name, recogniser.names, 1))
            raise SpeakerError(f"nobody named {clean_name(name)!r} is enrolled{near}", self._database.name)
        return index

    def _require_file(self) -> None:
        if not self._database.exists:
            raise DatabaseError("no such database; enrol someone to create it", self._database.name)

    def tune(self, on_progress: Callable[[float], object] = lambda share: None, **options: Any) -> Tuning:
        """Train everyone's models against each other by MCE, if that helps on held-out enrolment audio.

        `options` are those of `voxfactor.mce.tuning.Options`. `on_progress` hears of each share of the work done.
        Tuning always starts from the enrolled models, and any later change to the enrolment undoes it.
        """
        self._require_file()
        if unknown := options.keys() - (known := [field.name for field in fields(Options)]):
            raise SettingsError(f"tune takes {', '.join(known)}, not {', '.join(sorted(unknown))}")
        with tables(self._database) as view:
            view.require_audio()
            revision = view.revision()
        return tuning.tune(
            self._database, revision, self.recogniser(allow_nobody=True), Options(**options), on_progress
        )

    def untune(self) -> None:
        """Go back to the models as they were enrolled."""
        self._require_file()
        if self.is_tuned:
            with tables(self._database, write=True) as view:
                view.set_tuned({})

    @property
    def is_tuned(self) -> bool:
        with tables(self._database) as view:
            return bool(view.tuned_backend())

    def summary(self) -> list[Speaker]:
        """Everyone enrolled, in order of name, with how much speech they have."""
        with tables(self._database) as view:
            return view.speakers()

    @property
    def names(self) -> list[str]:
        with tables(self._database) as view:
            return view.names()

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, name: str) -> bool:
        with tables(self._database) as view:
            return view.spelling(name) is not None

    def clips(self, name: str | None = None) -> list[StoredClip]:
        """One person's enrolled clips, or everyone's."""
        with tables(self._database) as view:
            return view.clips(name)

    def remove(self, *names: str) -> None:
        """Erase people with their audio and models. If a name is unknown, nobody is erased."""
        self._require_file()
        with tables(self._database, write=True) as view:
            for name in {view.clips(name)[0].speaker for name in names}:
                view.remove_speaker(name)

    def remove_clip(self, clip_id: int) -> StoredClip:
        """Erase one clip, by its `id` in `clips`, and refit its speaker. A speaker's last clip takes them too."""
        self._require_file()
        return changes.remove_clip(self._database, clip_id)

    def rename(self, old: str, new: str) -> None:
        self._require_file()
        with tables(self._database, write=True) as view:
            view.rename(old, new)


def _only(results: Iterable[Result | VoxfactorError]) -> Result:
    (result,) = results
    if isinstance(result, VoxfactorError):
        raise result
    return result


def _lots(clips: Clips, sample_rate: int | None) -> Iterable[list[Clip]]:
    """An iterator's clips may hold their samples, so only some of them are taken at a time."""
    if isinstance(clips, Iterator) and not is_audio(clips):
        return (as_clips(some, sample_rate) for some in batched(clips, _CLIPS_AT_A_TIME))
    return [as_clips(clips, sample_rate)]


def _speech(recogniser: Recogniser, clip: Clip) -> Array:
    return _only(
        map_utterances(lambda _, found: found, [clip], recogniser.settings.filterbanks, MOST_TRIAL_FRAMES)
    ).speech
