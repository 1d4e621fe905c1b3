"""Calibration trials: people are enrolled from some of their recordings, and tried on others in several conditions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import BATCH_CLIPS, SAMPLE_RATE, Clip, clip_blocks
from voxfactor.backends.protocol import Backend
from voxfactor.errors import SourceError
from voxfactor.features.bands import Filterbanks
from voxfactor.features.utterances import Utterance, utterance_of
from voxfactor.mce.tuning import even_pieces
from voxfactor.parallel import batched, ordered_map
from voxfactor.recognition.enrolled import QUALITY, Enrolled, voiceprints_of
from voxfactor.recognition.fusion import Scores
from voxfactor.training.augment import augmented
from voxfactor.training.channels import narrowed, through_equipment

_MOST_SAMPLES = 40 * SAMPLE_RATE
_TEST_SAMPLES = 3 * SAMPLE_RATE
_CROP_LOG_SECONDS = (np.log(0.5), np.log(4))
_BRIEF_LOG_SECONDS = (np.log(3), np.log(20))


class Condition(IntEnum):
    """What is done to a recording."""

    NOTHING = 0
    SHORTENED = 1
    AUGMENTED = 2
    NARROWED = 3
    # Of an enrolment: it takes in the first half of the tests.
    ENRICHED = 4


@dataclass(frozen=True, eq=False)
class Person:
    """The samples of their recordings."""

    enrolment: Sequence[Array]
    tests: Sequence[Array]

    def enriched(self) -> "Person":
        half = len(self.tests) // 2
        return Person([*self.enrolment, *self.tests[:half]], self.tests[half:])

    @classmethod
    def split(cls, clips: Sequence[Clip]) -> "Person":
        """The first half of the start of someone's clips is enrolled, and the second is tried in pieces."""
        samples = np.empty(0, np.float32)
        for block in (block for clip in clips for block in clip_blocks(clip)):
            if len(samples := np.concatenate([samples, block])) >= _MOST_SAMPLES:
                break
        enrolment, rest = np.array_split(samples[:_MOST_SAMPLES], 2)
        return cls([enrolment], even_pieces(rest, _TEST_SAMPLES))


@dataclass(frozen=True, eq=False)
class TrialSet:
    """n clips of one corpus against its S speakers, with each clip's speaker."""

    enrolment: Condition
    tests: Condition
    scores: Scores
    truths: Array

    @property
    def is_as_recorded(self) -> bool:
        return self.tests is Condition.NOTHING and self.enrolment in (Condition.NOTHING, Condition.ENRICHED)

    @property
    def weight(self) -> int:
        """Real conditions count for more than simulated ones."""
        return 3 if self.enrolment is self.tests is Condition.NOTHING else 1


def changed(samples: Array, condition: Condition, noises: Sequence[Array], random: np.random.Generator) -> Array:
    match condition:
        case Condition.SHORTENED:
            length = int(SAMPLE_RATE * np.exp(random.uniform(*_CROP_LOG_SECONDS)))
            return samples[random.integers(max(len(samples) - length, 0) + 1) :][:length]
        case Condition.AUGMENTED:
            return augmented(samples, random, noises)
        case Condition.NARROWED:
            channel = narrowed if random.random() < 0.65 else through_equipment
            return channel(samples * np.float32(0.5 / max(np.abs(samples).max(), 1e-9)), random)[0]
    return samples


def _speech_of(recordings: Sequence[Array], front_end: Filterbanks) -> list[Array]:
    heard = (utterance_of([samples], front_end) for samples in recordings)
    return [each.speech for each in heard if isinstance(each, Utterance)]


def _enrolment(
    person: Person, condition: Condition, noises: Sequence[Array], random: np.random.Generator
) -> Sequence[Array]:
    if condition is Condition.SHORTENED:
        return [np.concatenate(person.enrolment)[: int(SAMPLE_RATE * np.exp(random.uniform(*_BRIEF_LOG_SECONDS)))]]
    if condition in (Condition.AUGMENTED, Condition.NARROWED):
        return [changed(np.concatenate(person.enrolment), condition, noises, random)]
    return person.enrolment


def trial_sets(
    backends: Sequence[Backend],
    front_end: Filterbanks,
    people: Sequence[Person],
    conditions: Mapping[Condition, Sequence[Condition]],
    noises: Sequence[Array],
    seed: int,
) -> Iterator[TrialSet]:
    """Everyone is enrolled in each of the `conditions`, and tried against everyone in those that it lists."""

    def person(index: int, condition: Condition) -> Person:
        return people[index].enriched() if condition is Condition.ENRICHED else people[index]

    def enrol(condition: Condition, index: int) -> dict[str, bytes]:
        recordings = _enrolment(
            person(index, condition), condition, noises, np.random.default_rng([seed, condition, index])
        )
        return voiceprints_of(backends, clips) if (clips := _speech_of(recordings, front_end)) else {}

    def hear(of_enrolment: Condition, condition: Condition, index: int) -> list[Array]:
        random = np.random.default_rng([seed, of_enrolment, condition, index])
        return _speech_of(
            [changed(each, condition, noises, random) for each in person(index, of_enrolment).tests], front_end
        )

    for of_enrolment, of_tests in conditions.items():
        voiceprints = ordered_map(partial(enrol, of_enrolment), range(len(people)))
        speakers = {index: each for index, each in enumerate(voiceprints) if each}
        if len(speakers) < 2:
            raise SourceError("calibrating a background model needs speakers with a few seconds of speech each")
        keys = [QUALITY, *(backend.key for backend in backends)]
        enrolled = Enrolled(backends, {key: [each.get(key, b"") for each in speakers.values()] for key in keys})
        for condition in of_tests:
            tests = list(ordered_map(partial(hear, of_enrolment, condition), speakers))
            truths = np.arange(len(tests)).repeat([*map(len, tests)])
            yield TrialSet(of_enrolment, condition, _scores(enrolled, [each for own in tests for each in own]), truths)


def _scores(enrolled: Enrolled, clips: Sequence[Array]) -> Scores:
    def values(batch: list[Array]) -> Scores:
        everyone = np.ones((len(batch), len(enrolled.qualities)), bool)
        quick = enrolled.scored(enrolled.conditions(batch), batch, everyone, costly=False)
        return enrolled.scored(quick, batch, everyone, costly=True)

    parts = list(ordered_map(values, batched(clips, BATCH_CLIPS)))
    names = sorted({name for part in parts for name in part.values})
    joined = {name: np.concatenate([part.values.get(name, 0 * part.counted(name)) for part in parts]) for name in names}
    return replace(enrolled.conditions(clips), values=joined)
