"""Verification on a list of pairs in VoxCeleb's form: 1 or 0 for one voice or two, and two paths."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TypeVar

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import Clip, Listener, read_clips
from voxfactor.corpus.lists import read_text
from voxfactor.embedding.network import front_end_for
from voxfactor.errors import SourceError
from voxfactor.evaluation.detection import Detection, detection
from voxfactor.features.bands import Band
from voxfactor.progress import OnError, log_error, reporting
from voxfactor.recognition.assembly import assemble
from voxfactor.recognition.decision import MOST_TRIAL_FRAMES, Assessment
from voxfactor.recognition.gallery import Prints
from voxfactor.recognition.listening import SAMPLE_RATE, Concluding, SpeechSampler
from voxfactor.recognition.voiceprints import Voiceprint, speech_by_band
from voxfactor.speakers import Speakers

Result = TypeVar("Result")


@dataclass(frozen=True)
class Pair:
    same: bool
    first: str
    second: str


@dataclass(frozen=True)
class PairEvaluation:
    """`scores` has the log likelihood ratio of each pair whose two files could be used."""

    verification: Detection | None
    n_pairs: int
    n_refused: int
    scores: dict[Pair, float] = field(repr=False, compare=False)


def read_pairs(path: Path) -> list[Pair]:
    pairs = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        match line.replace("\\", "/").split():
            case [("0" | "1") as label, first, second]:
                pairs.append(Pair(label == "1", first, second))
            case [_, *_]:
                raise SourceError(
                    "a line of a pair list is 1 or 0, and two paths without spaces", f"{path}, line {number}"
                )
    if not pairs:
        raise SourceError("the list has no pairs", str(path))
    return pairs


def evaluate_pairs(
    speakers: Speakers,
    path: str | os.PathLike[str],
    root: str | os.PathLike[str] | None = None,
    on_error: OnError = log_error,
) -> PairEvaluation:
    """Enrol each first file alone, and verify the second against it. The database gives only its embedding model.

    Paths are relative to `root`, or to the list.
    """
    pairs, folder = read_pairs(Path(path)), Path(path).parent if root is None else Path(root)
    reference, network = speakers.reference, speakers.settings.network

    def measured(names: Iterable[str], measure: Callable[[str, Array], Result]) -> dict[str, Result]:
        """What `measure` makes of each usable file's speech."""

        def listener(clip: Clip) -> Listener[Result]:
            sampler = SpeechSampler(front_end_for(network), MOST_TRIAL_FRAMES)
            return Concluding(sampler, lambda sample: measure(clip.speaker or "", sample[0]))

        clips = [Clip(folder / name, name) for name in dict.fromkeys(names)]
        results = zip(clips, reporting(read_clips(clips, SAMPLE_RATE, listener), on_error), strict=True)
        return {clip.speaker or "": result for clip, result in results if result is not None}

    def voiceprints(name: str, speech: Array) -> dict[Band, Voiceprint]:
        return {band: reference.bands[band].voiceprint(speech, network) for band in speech_by_band([speech])}

    enrolled, bands = measured((pair.first for pair in pairs), voiceprints), {}
    for band, model in reference.bands.items():
        people = np.flatnonzero([band in own for own in enrolled.values()])
        bands[band] = people, Prints.of(model, [own[band] for own in enrolled.values() if band in own])
    recogniser, places = assemble(list(enrolled), bands, reference, network), dict(zip(enrolled, count()))
    claims: dict[str, list[Pair]] = {}
    for pair in pairs:
        if pair.first in places:
            claims.setdefault(pair.second, []).append(pair)

    def ratios(name: str, speech: Array) -> dict[Pair, float]:
        heard, people = recogniser.hear(speech), {pair: places[pair.first] for pair in claims[name]}
        return {pair: Assessment(recogniser.among([own]), heard).verdict(own, 1).score for pair, own in people.items()}

    found = {pair: ratio for own in measured(claims, ratios).values() for pair, ratio in own.items()}
    scored = [pair for pair in pairs if pair in found]
    targets, others = (np.array([found[pair] for pair in scored if pair.same is same]) for same in (True, False))
    scores = {pair: found[pair] for pair in scored}
    return PairEvaluation(detection(targets, others), len(scored), len(pairs) - len(scored), scores)
