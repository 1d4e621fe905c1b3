"""Errors on clips whose speakers are known: of ranking, of naming strangers, and of probabilities."""

import logging
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import Clip
from voxfactor.choices import FALSE_ACCEPT
from voxfactor.corpus.sources import Clips, as_clips, split_named
from voxfactor.errors import SourceError
from voxfactor.evaluation.detection import Detection, calibration_error, detection
from voxfactor.evaluation.intervals import error_interval
from voxfactor.names import name_key
from voxfactor.progress import log_error, reporting, tracked
from voxfactor.recognition.pipeline import Match, recognise
from voxfactor.speakers import Speakers

_TOP_KS = (1, 3, 5)
_MOST_CLAIMS = 100


@dataclass(frozen=True)
class Confusion:
    speaker: str
    taken_for: str
    count: int


@dataclass(frozen=True, eq=False)
class Trial:
    """One scored clip. `ratios` has the log likelihood ratio that it is each of the enrolled people in `claims`."""

    clip: Clip
    speaker: str
    enrolled: bool
    match: Match
    closed_set_confidence: float
    claims: Sequence[str]
    ratios: Array

    @property
    def right(self) -> bool:
        return self.match.candidates[0].speaker == self.speaker


@dataclass(frozen=True)
class OpenSet:
    """Shares at the rate asked for: of enrolled people's clips, and then of strangers'. None where there were none."""

    false_accept: float
    named_rightly: float | None
    named_wrongly: float | None
    called_unknown: float | None
    strangers_named: float | None
    n_stranger_trials: int


@dataclass(frozen=True)
class Evaluation:
    """`error_rate`, its 95% `interval` and `top_k_errors` are shares of the `n_trials` clips of enrolled people.

    They are closed-set errors, in which a refused clip counts as wrong. Clips with no name are `n_left_out`.
    `calibration_error` is of the open-set confidence where there are strangers, and else of the closed-set one.
    `confusions` has every confused pair, commonest first.
    """

    error_rate: float | None
    interval: tuple[float, float] | None
    top_k_errors: dict[int, float]
    open_set: OpenSet
    verification: Detection | None
    calibration_error: float | None
    n_trials: int
    n_errors: int
    n_refused: int
    n_left_out: int
    n_speakers: int
    n_enrolled: int
    confusions: tuple[Confusion, ...]
    trials: tuple[Trial, ...] = field(repr=False, compare=False)


def split_ratios(trials: Sequence[Trial]) -> tuple[Array, Array]:
    """The log likelihood ratios of true claims, and of false ones."""
    ratios = np.concatenate([np.empty(0), *(trial.ratios for trial in trials)])
    true = np.array([name == trial.speaker for trial in trials for name in trial.claims], bool)
    return ratios[true], ratios[~true]


def confidences(trials: Sequence[Trial]) -> tuple[Array, Array]:
    """Each trial's confidence, and whether its best candidate was right."""
    closed = all(trial.enrolled for trial in trials)
    stated = [trial.closed_set_confidence if closed else trial.match.confidence for trial in trials]
    return np.array(stated), np.array([trial.right for trial in trials])


def evaluate(
    speakers: Speakers, clips: Clips, *, false_accept: float = FALSE_ACCEPT, sample_rate: int | None = None
) -> Evaluation:
    """Identify named clips, of whom any not enrolled are strangers. Why a clip was not scored is logged."""
    recogniser, clips = speakers.recogniser(), as_clips(clips, sample_rate)
    named, left_out = split_named(clips)
    if not named:
        raise left_out[0] if left_out else SourceError("there are no clips to evaluate")
    for reason in left_out:
        log_error(reason)
    stored = {(clip.path, clip.start, clip.end) for clip in speakers.clips()}
    if n_seen := sum((clip.path, clip.start, clip.end) in stored for _, clip in named):
        logging.getLogger(__name__).warning("%d of these clips were enrolled, which makes the error too low", n_seen)
    names, by_name = recogniser.names, np.array([person for _, person in sorted(recogniser.indices.items())])
    people = [recogniser.indices.get(name_key(name)) for name, _ in named]

    def claims_on(clip: Clip, person: int | None) -> Array:
        if len(names) <= _MOST_CLAIMS:
            return by_name
        drawn = np.random.default_rng(zlib.crc32(ascii(clip.label).encode())).choice(
            len(names), _MOST_CLAIMS + 1, False
        )
        return drawn if person is None or person in drawn else np.r_[person, drawn[1:]]

    truths: list[str] = []
    answers: list[list[str]] = []
    trials = []
    claims = np.array([claims_on(clip, person) for (_, clip), person in zip(named, people, strict=True)])
    results = recognise(recogniser, [clip for _, clip in named], false_accept, max(_TOP_KS), claims)
    decisions = reporting(tracked("Evaluating", results, len(named)))
    for (name, clip), person, claimed, decision in zip(named, people, claims, decisions, strict=True):
        speaker = name if person is None else names[person]
        if decision:
            found = (
                decision.open_set,
                decision.closed_set.confidence,
                [names[each] for each in claimed],
                decision.ratios,
            )
            trials.append(Trial(clip, speaker, person is not None, *found))
        if person is not None:
            truths.append(speaker)
            answers.append([each.speaker for each in decision.open_set.candidates] if decision else [])

    pairs = list(zip(truths, answers, strict=True))
    wrong = {k: np.array([truth not in answer[:k] for truth, answer in pairs]) for k in _TOP_KS}
    confused = Counter((truth, answer[0]) for truth, answer in pairs if answer and answer[0] != truth)
    return Evaluation(
        error_rate=float(wrong[1].mean()) if pairs else None,
        interval=error_interval(wrong[1], np.array(truths)) if pairs else None,
        top_k_errors={k: float(each.mean()) for k, each in wrong.items() if pairs},
        open_set=_open_set(trials, len(pairs), false_accept),
        verification=detection(*split_ratios(trials)),
        calibration_error=calibration_error(*confidences(trials)) if trials else None,
        n_trials=len(pairs),
        n_errors=int(wrong[1].sum()),
        n_refused=len(named) - len(trials),
        n_left_out=len(clips) - len(named),
        n_speakers=len(set(truths)),
        n_enrolled=len(names),
        confusions=tuple(Confusion(*pair, count) for pair, count in confused.most_common()),
        trials=tuple(trials),
    )


def _open_set(trials: Sequence[Trial], n_known: int, false_accept: float) -> OpenSet:
    named = [trial.right for trial in trials if trial.enrolled and trial.match.speaker]
    strangers = [trial.match.speaker is not None for trial in trials if not trial.enrolled]
    counts = (sum(named), len(named) - sum(named), n_known - len(named))
    right, wrong, unknown = (count / n_known if n_known else None for count in counts)
    return OpenSet(
        false_accept, right, wrong, unknown, sum(strangers) / len(strangers) if strangers else None, len(strangers)
    )
