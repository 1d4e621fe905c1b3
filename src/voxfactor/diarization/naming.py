"""Naming a recording's voices together, which tells more than naming each alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxfactor.arrays import Array
from voxfactor.diarization.voices import Affinity, Voice
from voxfactor.features.quality import is_voice
from voxfactor.parallel import ordered_map
from voxfactor.recognition.calibration import Question, probability
from voxfactor.recognition.recogniser import Recogniser
from voxfactor.recognition.trials import Trials

_LOOSEST_RATE = 0.5
# A second voice that is nearest to someone already found is theirs if it sounds like the first, and else is judged
# more strictly.
_LIKE_ENOUGH = 5.0
_UNLIKE_SHARE = 0.5


@dataclass(frozen=True)
class Guess:
    """The nearest enrolled `person`, if any, and the share of impostors that would do as well."""

    is_voice: bool
    person: int | None = None
    rate: float = 1.0
    confidence: float = 0.0


def guess_of(trials: Trials) -> Guess:
    """From the trials of one stretch of speech."""
    odds, rates = trials.calibrated(Question.OPEN, best := trials.best(1)[0])
    return Guess(trials.is_voice[0], best.item(), rates.item(), probability(odds.item()))


def guesses_of(recogniser: Recogniser, samples: Sequence[Array]) -> list[Guess]:
    if not recogniser.present.any():
        return [Guess(is_voice(speech)) for speech in samples]
    return list(ordered_map(lambda speech: guess_of(recogniser.score([speech])), samples))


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
