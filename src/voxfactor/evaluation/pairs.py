"""Verification on a list of pairs in VoxCeleb's form: 1 or 0 for one voice or two, and two paths."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import Clip, read_clips
from voxfactor.audio.lists import read_text
from voxfactor.embedding.network import Network
from voxfactor.errors import SourceError, VoxfactorError
from voxfactor.evaluation.detection import Detection, detection
from voxfactor.features.bands import Band
from voxfactor.progress import OnError, log_error
from voxfactor.recognition.calibration import Question
from voxfactor.recognition.decision import MOST_TRIAL_FRAMES, Assessment
from voxfactor.recognition.gallery import Gallery, Prints
from voxfactor.recognition.listening import SAMPLE_RATE, Concluding, SpeechSampler
from voxfactor.recognition.recogniser import Recogniser, Roster
from voxfactor.recognition.reference import Reference
from voxfactor.recognition.voiceprints import Voiceprint, speech_by_band
from voxfactor.speakers import Speakers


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
    reference, network, front_end = speakers.reference, speakers.settings.network, speakers.settings.voice_front_end

    def voiceprints(sample: tuple[Array, int]) -> dict[Band, Voiceprint]:
        return {band: reference.bands[band].voiceprint(sample[0], network) for band in speech_by_band([sample[0]])}

    enrolled, firsts = {}, list(dict.fromkeys(pair.first for pair in pairs))
    results = read_clips(
        [Clip(folder / name) for name in firsts],
        SAMPLE_RATE,
        lambda _: Concluding(SpeechSampler(front_end, MOST_TRIAL_FRAMES), voiceprints),
    )
    for name, prints in zip(firsts, results, strict=True):
        if isinstance(prints, VoxfactorError):
            on_error(prints)
        else:
            enrolled[name] = prints
    recogniser = _recogniser(list(enrolled.values()), reference, network)
    claims: dict[Clip, dict[Pair, int]] = {}
    clips, places = (
        {pair.second: Clip(folder / pair.second) for pair in pairs},
        dict(zip(enrolled, range(len(enrolled)), strict=True)),
    )
    for pair in pairs:
        if pair.first in places:
            claims.setdefault(clips[pair.second], {})[pair] = places[pair.first]
    by_path = {clip.path: own for clip, own in claims.items()}

    def ratios(sample: tuple[Array, int], clip: Clip) -> dict[Pair, float]:
        heard = recogniser.hear(*sample)
        return {
            pair: float(Assessment(recogniser.among([person]), heard).answer(Question.CLAIM, np.array([person]))[0][0])
            for pair, person in by_path[clip.path].items()
        }

    found: dict[Pair, float] = {}
    for result in read_clips(
        list(claims),
        SAMPLE_RATE,
        lambda clip: Concluding(SpeechSampler(front_end, MOST_TRIAL_FRAMES), lambda sample: ratios(sample, clip)),
    ):
        if isinstance(result, VoxfactorError):
            on_error(result)
        else:
            found |= result
    scored = [pair for pair in pairs if pair in found]
    targets, others = (np.array([found[pair] for pair in scored if pair.same is same]) for same in (True, False))
    return PairEvaluation(
        detection(targets, others), len(scored), len(pairs) - len(scored), {pair: found[pair] for pair in scored}
    )


def _recogniser(
    everyone: Sequence[dict[Band, Voiceprint]], reference: Reference, network: Network | None
) -> Recogniser:
    scales, rosters = reference.familiar.get(network.file.digest, {}) if network else {}, {}
    for band, model in reference.bands.items():
        people = [index for index, prints in enumerate(everyone) if band in prints]
        prints = Prints.of(model, [everyone[index][band] for index in people])
        rosters[band] = Roster(Gallery(model, prints, scales.get(band)), np.array(people, int))
    return Recogniser(
        [""] * len(everyone), rosters, reference, np.ones(len(everyone), bool), network, network is not None
    )
