"""Naming a clip's speaker, or checking a claim, with the chance of being right."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import Clip, read_clips
from voxfactor.errors import SettingsError, VoxfactorError
from voxfactor.features.bands import Band
from voxfactor.features.speech import FRAMES_PER_SECOND
from voxfactor.recognition.calibration import Question, probability
from voxfactor.recognition.listening import SAMPLE_RATE, SpeechFinder, SpeechSampler
from voxfactor.recognition.recogniser import Contest, Heard, Recogniser

Result = TypeVar("Result")

MOST_TRIAL_FRAMES = 60 * FRAMES_PER_SECOND


def check_rate(false_accept: float) -> None:
    if not 0 < false_accept <= 1:
        raise SettingsError(f"the false-accept rate is a share above 0 and at most 1, not {false_accept}")


@dataclass(frozen=True)
class Candidate:
    """Only differences of `score` within one clip mean anything."""

    speaker: str
    score: float


@dataclass(frozen=True)
class Match:
    """`speaker` is None for a voice that is not enrolled. `confidence` is the chance that the best candidate speaks."""

    speaker: str | None
    confidence: float
    speech_seconds: float
    candidates: tuple[Candidate, ...]


@dataclass(frozen=True)
class Verdict:
    """`score` is the log likelihood ratio of `speaker` against a stranger, and `confidence` its chance at even odds."""

    speaker: str
    accepted: bool
    confidence: float
    score: float
    speech_seconds: float

    def __bool__(self) -> bool:
        return self.accepted


class Assessment:
    """One clip against everyone present, each in the widest band that both have. `people` are sorted best first."""

    def __init__(self, recogniser: Recogniser, heard: Heard, top: int = 1, own_scores: Array | None = None) -> None:
        self.heard, self._recogniser, self._top = heard, recogniser, top
        n_wide = len(recogniser.members[Band.WIDE]) if heard.band is Band.WIDE else 0
        self._wide_share = n_wide / len(recogniser.members[Band.TELEPHONE])
        wanted = {Band.WIDE: self._wide_share > 0, Band.TELEPHONE: self._wide_share < 1}
        self._contests = [Contest(recogniser, heard, band, top) for band in Band if wanted[band]]
        people, scores = self._ranked() if own_scores is None else (np.arange(len(own_scores)), own_scores)
        order = np.argsort(-scores, kind="stable")
        order = order[recogniser.present[people[order]]]
        self.people, self.scores = people[order], scores[order]

    def _ranked(self) -> tuple[Array, Array]:
        wide, narrow = self._contests[0], self._contests[-1]
        if wide is narrow:
            return wide.people, wide.scores
        # Some were enrolled by telephone. Only the narrow band, which everyone has, can say that it is one of them.
        others = ~wide.includes(narrow.people)
        if others[narrow.scores.argmax()]:
            return narrow.people, narrow.scores
        behind = narrow.scores[others] - narrow.scores.max() + wide.scores.max()
        return np.r_[wide.people, narrow.people[others]], np.r_[wide.scores, behind]

    def answer(self, question: Question, people: Array, offset: Array | float = 0.0) -> tuple[Array, Array]:
        """For each of some people, the log odds, and the share of strangers' clips that would do as well.

        `offset` is what the recording adds to everyone's evidence, where other clips of it have shown that.
        """
        odds, rates, open_places = np.empty(len(people)), np.empty(len(people)), np.ones(len(people), bool)
        for contest in self._contests:
            if (places := open_places & contest.includes(people)).any():
                odds[places], rates[places] = contest.answer(question, people[places], offset)
                open_places &= ~places
                if question is Question.OPEN and contest is not self._contests[-1]:
                    rates[places] /= self._wide_share  # the narrow band lets in its own share of strangers
        if question is not Question.CLOSED and not self.heard.is_voice:
            return np.minimum(odds, -20), np.full(len(people), np.inf)
        return odds, rates

    @property
    def offset(self) -> Array | None:
        return self._contests[0].offset

    @property
    def _speech_seconds(self) -> float:
        return self.heard.n_frames / FRAMES_PER_SECOND

    def match(self, false_accept: float | None) -> Match:
        """With no `false_accept`, the voice is taken to be an enrolled one."""
        names = self._recogniser.names
        pairs = zip(self.people[: self._top], self.scores[: self._top], strict=True)
        candidates = tuple(Candidate(names[person], float(score)) for person, score in pairs)
        question = Question.CLOSED if false_accept is None else Question.OPEN
        (odds,), (rate,) = self.answer(question, self.people[:1])
        named = false_accept is None or self._recogniser.passes(question, rate, false_accept)
        return Match(candidates[0].speaker if named else None, probability(odds), self._speech_seconds, candidates)

    def verdict(self, person: int, false_accept: float) -> Verdict:
        (odds,), (rate,) = self.answer(Question.CLAIM, np.array([person]))
        accepted = bool(self._recogniser.passes(Question.CLAIM, rate, false_accept))
        return Verdict(self._recogniser.names[person], accepted, probability(odds), float(odds), self._speech_seconds)


class _Trial(Generic[Result]):
    """Listens to one clip, and gives its assessment to `conclude`. Memory does not grow with the clip's length."""

    def __init__(self, recogniser: Recogniser, top: int, conclude: Callable[[Assessment], Result]) -> None:
        self._recogniser, self._top, self._conclude = recogniser, top, conclude
        self._sampler = SpeechSampler(recogniser.front_end, MOST_TRIAL_FRAMES)
        self._own: SpeechFinder | None = None
        if recogniser.own:
            front_end, score = recogniser.own
            self._totals = totals = np.zeros(len(recogniser.names))
            self._own = SpeechFinder(front_end, lambda speech: np.add(totals, len(speech) * score(speech), out=totals))

    def push(self, samples: Array) -> None:
        self._sampler.push(samples)
        if self._own:
            self._own.push(samples)

    def finish(self) -> Result:
        heard = self._recogniser.hear(*self._sampler.finish())
        own_scores = None
        if self._own:
            n_frames = self._own.finish()
            own_scores = self._totals / n_frames
        return self._conclude(Assessment(self._recogniser, heard, self._top, own_scores))


def assess_clips(
    recogniser: Recogniser, clips: Sequence[Clip], conclude: Callable[[Assessment, Clip], Result], top: int = 1
) -> Iterator[Result | VoxfactorError]:
    """Yield what `conclude` makes of each clip, or the clip's error, in order."""
    return read_clips(clips, SAMPLE_RATE, lambda clip: _Trial(recogniser, top, lambda each: conclude(each, clip)))
