"""A source's speech as features, cached on disk."""

import hashlib
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import Clip, map_batches
from voxfactor.corpus.sources import split_named
from voxfactor.errors import SourceError, VoxfactorError
from voxfactor.experiments.cache import Cache
from voxfactor.features.front_end import FrontEnd
from voxfactor.features.utterances import read_utterances
from voxfactor.names import name_key
from voxfactor.progress import log_error, tracked

_TEST_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Corpus:
    """Each clip's speaker and features. A clip that was refused has no frames."""

    name: str
    speakers: Array
    utterances: list[Array]

    @cached_property
    def usable(self) -> Array:
        return np.flatnonzero([len(frames) for frames in self.utterances])

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr((self.speakers.tolist(), [len(each) for each in self.utterances])).encode())
        for frames in self.utterances:
            digest.update(frames.tobytes())
        return digest.hexdigest()

    @property
    def frames_per_speaker(self) -> int:
        return sum(map(len, self.utterances)) // len(self.heard)

    @property
    def heard(self) -> set[str]:
        """The speakers who have a usable clip."""
        return set(self.speakers[self.usable].tolist())

    def training_set(self) -> tuple[list[Array], Array]:
        return [self.utterances[index] for index in self.usable], self.speakers[self.usable]

    def require_other_audio(self, other: "Corpus", subject: str) -> None:
        """Copies under another name give the very same features."""
        ours = {hashlib.sha256(self.utterances[index].tobytes()).digest() for index in self.usable}
        if count := sum(hashlib.sha256(other.utterances[index].tobytes()).digest() in ours for index in other.usable):
            raise SourceError(
                f"{count} of its clips are also in {self.name}, so the results would mean nothing", subject
            )

    def of_speakers(self, speakers: Array) -> "Corpus":
        kept = np.flatnonzero(np.isin(self.speakers, speakers))
        return Corpus(self.name, self.speakers[kept], [self.utterances[index] for index in kept])


def place(clip: Clip) -> tuple[str, tuple[int | None, int | None], float, float]:
    """Where a clip's audio lies: its file, track and channel, start and end."""
    return os.path.realpath(clip.path), (clip.track, clip.channel), clip.start or 0.0, clip.end or math.inf


def clips_by_speaker(clips: Sequence[Clip]) -> list[list[Clip]]:
    groups: dict[str | None, list[Clip]] = {}
    for clip in clips:
        groups.setdefault(clip.speaker, []).append(clip)
    return list(groups.values())


def split(clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
    """Each speaker's clips, with the last fifth kept for trials. In TIMIT, those are two of the sx sentences."""
    cuts = [(own, max(1, len(own) - math.ceil(_TEST_SHARE * len(own)))) for own in clips_by_speaker(clips)]
    return [clip for own, cut in cuts for clip in own[:cut]], [clip for own, cut in cuts for clip in own[cut:]]


def require_disjoint(enrolment: Sequence[Clip], trials: Sequence[Clip]) -> None:
    enrolled: dict[tuple[str, object], list[tuple[float, float]]] = {}
    for path, channel, start, end in map(place, enrolment):
        enrolled.setdefault((path, channel), []).append((start, end))
    for clip in trials:
        path, channel, start, end = place(clip)
        if not clip.problem and any(start < stop and begin < end for begin, stop in enrolled.get((path, channel), [])):
            raise SourceError("this trial is also enrolment audio, so its result would mean nothing", clip.subject)


@dataclass(frozen=True)
class Loader:
    """Reads sources through one front end and one cache."""

    front_end: FrontEnd
    cache: Cache

    def load(self, name: str, clips: Sequence[Clip]) -> Corpus:
        named, errors = split_named(clips)
        if not named:
            raise errors[0] if errors else SourceError("there are no clips", name)
        clips = [clip for _, clip in named]
        key = (self.front_end, [(place(clip), clip.problem, _version(clip)) for clip in clips])
        stored = self.cache.read("features", key) or self.cache.write("features", key, self._extract(clips))
        causes = zip(clips, stored["causes"].tolist(), strict=True)
        for error in [*errors, *(SourceError(cause, clip.subject) for clip, cause in causes if cause)]:
            log_error(error)
        if not len(stored["frames"]):
            raise SourceError("none of its clips can be used", name)
        speakers = np.array([name_key(speaker) for speaker, _ in named])
        return Corpus(name, speakers, np.split(stored["frames"], np.cumsum(stored["lengths"])[:-1]))

    def _extract(self, clips: Sequence[Clip]) -> dict[str, Array]:
        utterances, causes, nothing = [], [], np.empty((0, self.front_end.n_features), np.float32)
        results = map_batches(partial(read_utterances, front_end=self.front_end), clips)
        for result in tracked("Extracting features", results, len(clips)):
            utterances.append(nothing if isinstance(result, VoxfactorError) else result.speech)
            causes.append(result.cause if isinstance(result, VoxfactorError) else "")
        lengths = np.array([len(frames) for frames in utterances])
        return {"frames": np.concatenate(utterances), "lengths": lengths, "causes": np.array(causes)}

    def paired(
        self, enroll: Mapping[str, Sequence[Clip]], test: str, clips: Sequence[Clip]
    ) -> tuple[list[Corpus], Corpus]:
        """The enrolments, smallest first, and the trials of those speakers who are in all of them."""
        for enrolled_clips in enroll.values():
            require_disjoint(enrolled_clips, clips)
        names = [Path(source).resolve().name for source in enroll]
        names = names if len(set(names)) == len(names) else list(enroll)
        enrolments = sorted(map(self.load, names, enroll.values()), key=lambda each: each.frames_per_speaker)
        everyone = self.load(Path(test).resolve().name, clips)
        for enrolment in enrolments:
            enrolment.require_other_audio(everyone, test)
        enrolled = set.intersection(*(each.heard for each in enrolments))
        trials = everyone.of_speakers(np.array(sorted(enrolled)))
        if len(enrolled) < 2 or not len(trials.usable):
            raise SourceError("an experiment needs two or more enrolled speakers, and trials of the same people", test)
        if strangers := sorted(set(everyone.speakers.tolist()) - enrolled):
            cause = f"left out {len(strangers)} speaker(s) who are not enrolled, such as {strangers[0]!r}"
            log_error(SourceError(cause, test))
        return enrolments, trials


def _version(clip: Clip) -> tuple[int, int, int] | None:
    try:
        status = Path(clip.path).stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_mode
