"""Naming a recording's voices together, which tells more than naming each alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxfactor.arrays import Array
from voxfactor.diarization.voices import Affinity, Voice
from voxfactor.parallel import ordered_map
from voxfactor.recognition.calibration import Question, probability
from voxfactor.recognition.recogniser import Recogniser
from voxfactor.recognition.trials import Trials
from voxfactor.recognition.voicelike import sounds_like_a_voice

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
    """The nearest enrolled `person`, if any, and the share of impostors that would do as well."""

    is_voice: bool
    person: int | None = None
    rate: float = 1.0
    confidence: float = 0.0


class Offset:
    """A room and its noise move everyone's scores alike. The rivals of each stretch of speech show by how much."""

    def __init__(self) -> None:
        self._totals: dict[str, float] = {}
        self._weight = 0.0

    def add(self, trials: Trials) -> None:
        """Learn from the trials of one stretch."""
        if trials.is_voice[0] and (offsets := trials.offsets()):
            weight = min(len(trials.batch[0]) / _FULL_WEIGHT_FRAMES, 1)
            kept = min(1.0, _MOST_WEIGHT / (self._weight + weight))  # a stream's room can change
            self._totals = {name: kept * (self._totals.get(name, 0) + weight * each) for name, each in offsets.items()}
            self._weight = kept * (self._weight + weight)

    def guess(self, trials: Trials) -> Guess:
        offsets = {name: _OFFSET_SHARE * total / (1 + self._weight) for name, total in self._totals.items()}
        odds, rates = trials.calibrated(Question.OPEN, best := trials.best(1)[0], offsets)
        return Guess(trials.is_voice[0], best.item(), rates.item(), probability(odds.item()))


def guesses_of(recogniser: Recogniser, samples: Sequence[Array]) -> list[Guess]:
    if not recogniser.present.any():
        return [Guess(sounds_like_a_voice(recogniser.settings.background, speech)) for speech in samples]
    scored, offset = list(ordered_map(lambda speech: recogniser.score([speech]), samples)), Offset()
    for trials in scored:
        offset.add(trials)
    return [*map(offset.guess, scored)]


def people_of(
    guesses: Sequence[Guess], voices: Sequence[Voice], affinity: Affinity, recogniser: Recogniser, false_accept: float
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
        elif affinity(voice, [found[guess.person]])[0] > _LIKE_ENOUGH:
            wanted = 1
        else:
            wanted = _UNLIKE_SHARE * false_accept
        if recogniser.accepts(Question.OPEN, guess.rate, wanted if false_accept < _LOOSEST_RATE else false_accept):
            people[index] = guess.person
            found[guess.person] = found[guess.person].joined(voice) if guess.person in found else voice
            confidences.setdefault(guess.person, guess.confidence)
    return people, confidences
