"""Verification on a list of pairs in VoxCeleb's form: 1 or 0 for one voice or two, and two paths."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import Clip
from voxfactor.corpus.text_files import Folder, read_text
from voxfactor.errors import SourceError
from voxfactor.evaluation.detection import Detection, detection
from voxfactor.features.utterances import Utterance, map_utterances
from voxfactor.progress import reporting
from voxfactor.recognition.calibration import Question
from voxfactor.recognition.enrolled import QUALITY, voiceprints_of
from voxfactor.recognition.pipeline import MOST_TRIAL_FRAMES
from voxfactor.recognition.recogniser import Recogniser
from voxfactor.recognition.settings import Settings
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
    *,
    sample_rate: int | None = None,
) -> PairEvaluation:
    """Enrol each first file alone, and verify the second against it. The database gives only its background and
    embedding models.

    Paths are relative to `root`, or to the list.
    """
    pairs, folder = read_pairs(Path(path)), Folder(Path(path).parent if root is None else Path(root))
    settings = Settings(background=speakers.settings.background, embedding=speakers.settings.embedding)
    front_end, firsts = settings.filterbanks, [*dict.fromkeys(pair.first for pair in pairs)]

    def clips(names: Iterable[str]) -> list[Clip]:
        return [Clip(folder.file(name), sample_rate=sample_rate) for name in names]

    def enroll(_: list[int], utterances: list[Utterance]) -> list[dict[str, bytes]]:
        return [voiceprints_of(settings.backends, [each.speech]) for each in utterances]

    results = map_utterances(enroll, clips(firsts), front_end, MOST_TRIAL_FRAMES)
    enrolled = {name: each for name, each in zip(firsts, reporting(results), strict=True) if each}
    keys = [QUALITY, *(backend.key for backend in settings.backends)]
    voiceprints = {key: [each.get(key, b"") for each in enrolled.values()] for key in keys}
    recogniser = Recogniser(settings, [*map(str, range(len(enrolled)))], voiceprints)
    people = {name: person for person, name in enumerate(enrolled)}
    claims: dict[str, list[Pair]] = {}
    for pair in pairs:
        if pair.first in people:
            claims.setdefault(pair.second, []).append(pair)
    claimed = [[people[pair.first] for pair in some] for some in claims.values()]

    def verify(indices: list[int], utterances: list[Utterance]) -> Array:
        width = max(len(claimed[index]) for index in indices)
        padded = np.array([np.resize(claimed[index], width) for index in indices])
        return recogniser.score([each.speech for each in utterances], 0, padded).calibrated(Question.CLAIM, padded)[0]

    found: dict[Pair, float] = {}
    rows = map_utterances(verify, clips(claims), front_end, MOST_TRIAL_FRAMES)
    for some, ratios in zip(claims.values(), reporting(rows), strict=True):
        found |= zip(some, [] if ratios is None else ratios.tolist(), strict=False)
    scored = [pair for pair in pairs if pair in found]
    targets, others = (np.array([found[pair] for pair in scored if pair.same is same]) for same in (True, False))
    scores = {pair: found[pair] for pair in scored}
    return PairEvaluation(detection(targets, others), len(scored), len(pairs) - len(scored), scores)
