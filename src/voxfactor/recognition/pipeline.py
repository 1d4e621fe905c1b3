"""The way of a clip: decoding, features, the back ends' scores, fusion, calibration and the decision."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import Clip
from voxfactor.errors import AudioError, SettingsError
from voxfactor.features.speech import FRAMES_PER_SECOND
from voxfactor.features.utterances import Utterance, map_utterances
from voxfactor.recognition.calibration import Question, probability
from voxfactor.recognition.recogniser import Recogniser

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


@dataclass(frozen=True, eq=False)
class Decision:
    """One clip's match with an open and with a closed set, and each claim's log likelihood ratio and acceptance."""

    open_set: Match
    closed_set: Match
    ratios: Array
    accepted: Array

    def verdict(self, name: str) -> Verdict:
        """On the first claim."""
        ratio = float(self.ratios[0])
        return Verdict(name, bool(self.accepted[0]), probability(ratio), ratio, self.open_set.speech_seconds)


def recognise(
    recogniser: Recogniser, clips: Sequence[Clip], false_accept: float, top: int = 1, claims: Array | None = None
) -> Iterator[Decision | AudioError]:
    """Yield each clip's decision or error, in order. `claims`, (clips, C), has whom each is claimed to be."""
    check_rate(false_accept)
    all_claims = np.empty((len(clips), 0), int) if claims is None else claims

    def decide(indices: list[int], utterances: list[Utterance]) -> Iterator[Decision]:
        claimed = all_claims[indices]
        trials = recogniser.score([each.speech for each in utterances], top, claimed)
        people, scores = trials.best(top)
        open_odds, open_rates = trials.calibrated(Question.OPEN, people[:, :1])
        closed_odds, _ = trials.calibrated(Question.CLOSED, people[:, :1])
        ratios, claim_rates = trials.calibrated(Question.CLAIM, claimed)
        named = recogniser.accepts(Question.OPEN, open_rates, false_accept)
        accepted = recogniser.accepts(Question.CLAIM, claim_rates, false_accept)
        for clip, utterance in enumerate(utterances):
            pairs = zip(people[clip].tolist(), scores[clip].tolist(), strict=True)
            candidates = tuple(Candidate(recogniser.names[person], score) for person, score in pairs if score > -np.inf)
            best, rest = candidates[0].speaker, (utterance.seconds, candidates)
            open_set = Match(best if named[clip, 0] else None, probability(open_odds[clip, 0]), *rest)
            yield Decision(
                open_set, Match(best, probability(closed_odds[clip, 0]), *rest), ratios[clip], accepted[clip]
            )

    return map_utterances(decide, clips, recogniser.settings.filterbanks, MOST_TRIAL_FRAMES)
