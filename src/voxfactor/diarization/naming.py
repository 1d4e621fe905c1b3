"""Naming a recording's voices together, which tells more than naming each alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxfactor.arrays import Array
from voxfactor.diarization.voices import Likeness, Voice
from voxfactor.parallel import ordered_map
from voxfactor.recognition.calibration import Question, probability
from voxfactor.recognition.decision import Assessment
from voxfactor.recognition.recogniser import Recogniser

# A little more than the whole offset, since the mean is shrunk towards 0.
_OFFSET_SHARE = 1.1
_FULL_WEIGHT_FRAMES = 300
_MOST_WEIGHT = 60.0
_LOOSEST_RATE = 0.5
# A second voice that is nearest to someone already found is theirs if it sounds like the first, and else is judged
# more strictly.
_LIKE_ENOUGH = 12.0
_UNLIKE_SHARE = 0.5


@dataclass(frozen=True)
class Guess:
    """The nearest enrolled `person`, if any, and the share of strangers that would do as well."""

    is_voice: bool
    person: int | None = None
    rate: float = 1.0
    confidence: float = 0.0


class Offset:
    """A room and its noise move everyone's evidence alike. The rivals of each stretch of speech show by how much."""

    def __init__(self) -> None:
        self._total: Array | float = 0.0
        self._weight = 0.0

    def add(self, assessment: Assessment) -> None:
        if assessment.heard.is_voice and (offset := assessment.offset) is not None:
            weight = min(assessment.heard.n_frames / _FULL_WEIGHT_FRAMES, 1)
            kept = min(1.0, _MOST_WEIGHT / (self._weight + weight))  # a stream's room can change
            self._total, self._weight = kept * (self._total + weight * offset), kept * (self._weight + weight)

    @property
    def value(self) -> Array | float:
        return _OFFSET_SHARE * self._total / (1 + self._weight)


def guesses_of(recogniser: Recogniser, samples: Sequence[Array]) -> list[Guess]:
    if not recogniser.present.any():
        return [Guess(recogniser.hear(speech).is_voice) for speech in samples]
    assessments, offset = (
        list(ordered_map(lambda speech: Assessment(recogniser, recogniser.hear(speech)), samples)),
        Offset(),
    )
    for each in assessments:
        offset.add(each)
    guesses = []
    for each in assessments:
        (odds,), (rate,) = each.answer(Question.OPEN, each.people[:1], offset.value)
        guesses.append(Guess(each.heard.is_voice, int(each.people[0]), float(rate), probability(odds)))
    return guesses


def people_of(
    guesses: Sequence[Guess], voices: Sequence[Voice], likeness: Likeness, recogniser: Recogniser, false_accept: float
) -> tuple[list[int | None], dict[int, float]]:
    """Each voice's person, and each person's confidence.

    The surest voices go first. A stranger is seldom nearest to one of the few people left, so as in Holm's procedure
    the bar can fall with each person found.
    """
    people: list[int | None] = [None] * len(guesses)
    found: dict[int, Voice] = {}
    confidences: dict[int, float] = {}
    n_present = int(recogniser.present.sum())
    for index in np.argsort([guess.rate for guess in guesses], kind="stable").tolist():
        guess, voice = guesses[index], voices[index]
        if guess.person is None or not guess.is_voice:
            continue
        if guess.person not in found:
            wanted = min(false_accept * n_present / (n_present - len(found)), _LOOSEST_RATE)
        elif likeness(voice, [found[guess.person]])[0] > _LIKE_ENOUGH:
            wanted = 1
        else:
            wanted = _UNLIKE_SHARE * false_accept
        if recogniser.passes(Question.OPEN, guess.rate, wanted if false_accept < _LOOSEST_RATE else false_accept):
            people[index] = guess.person
            found[guess.person] = found[guess.person].joined(voice) if guess.person in found else voice
            confidences.setdefault(guess.person, guess.confidence)
    return people, confidences
