"""Train the bundled background model. `make background` runs this.

The models learn from the three background sets alone. The few dozen numbers of the fusion and the calibration are
fitted on the trials of every other speaker of each test corpus, starting with the first; the rest are for reporting.
Each stage is kept in the work folder, so delete what you want made again.
"""

import json
import pickle
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import typer

from voxfactor import Background, find_clips
from voxfactor.audio.clips import Batch, map_batches
from voxfactor.backends.embedding import EmbeddingBackend
from voxfactor.backends.model_files import ModelFile
from voxfactor.backends.network import network_of
from voxfactor.backends.protocol import Backend
from voxfactor.features.bands import MASKING, Band, Filterbanks
from voxfactor.recognition.background import BUILTIN, BUNDLED, EMBEDDED, FORMAT_1_CALIBRATIONS
from voxfactor.recognition.calibration import Calibration
from voxfactor.recognition.settings import fused_backends
from voxfactor.training.background import Plan, fitted_models, with_cohorts
from voxfactor.training.calibrating import Corpora, calibrated
from voxfactor.training.corpus import read_segments
from voxfactor.training.sources import recorded_noises
from voxfactor.training.trials import Condition, Person, TrialSet, trial_sets

BACKGROUND_SETS = ("background", "background-wild", "background-words")
CORPORA = {
    "sessions/enroll": ("sessions/test-3s", "sessions/test-1s"),
    "moods/enroll": ("moods/test",),
    "crowd/enroll": ("crowd/test",),
    "librispeech/enroll-21s": ("librispeech/cross-3s", "librispeech/same-3s", "librispeech/cross-1s"),
    "an4/enroll": ("an4/test", "an4/test-0.7s"),
    "words/enroll-27": ("words/test",),
}
MOST_TESTS = 400
# By the condition of the enrolment, those of the tests.
CONDITIONS = {
    Condition.NOTHING: (Condition.NOTHING, Condition.SHORTENED, Condition.AUGMENTED, Condition.NARROWED),
    Condition.SHORTENED: (Condition.NOTHING,),
    Condition.AUGMENTED: (Condition.NOTHING, Condition.NARROWED),
    Condition.NARROWED: (Condition.NARROWED,),
    Condition.ENRICHED: (Condition.NOTHING,),
}
# An embedding model is slow.
FEWER_CONDITIONS = {
    Condition.NOTHING: (Condition.NOTHING, Condition.AUGMENTED, Condition.NARROWED),
    Condition.SHORTENED: (Condition.SHORTENED,),
}
# The exports of release 0.1 keep its mixtures, which this file holds, so those are calibrated too.
RELEASED = Path(__file__).parents[1] / "tests" / "stored" / "format-2.db"
PLAN = Plan()


def people_of(speech: Path, enrolment: str, tests: tuple[str, ...], *, fewer: bool) -> list[Person]:
    """Only the first half are tried. The others are enrolled as their rivals, unless the trials are to be `fewer`."""

    def by_speaker(lists: tuple[str, ...], names: list[str], most: int) -> list[list[np.ndarray]]:
        clips = [clip for clip in find_clips(*(speech / f"{name}.csv" for name in lists)) if clip.speaker in names]
        clips = [clips[index] for index in np.sort(np.random.default_rng(0).permutation(len(clips))[:most])]
        heard = list(zip(clips, map(np.concatenate, map_batches(Batch.samples, clips)), strict=True))
        return [[samples for clip, samples in heard if clip.speaker == name] for name in names]

    everyone = sorted({clip.speaker for clip in find_clips(speech / f"{enrolment}.csv")})
    tried, names = everyone[::2], everyone[:: 1 + fewer]
    own_tests = dict(zip(tried, by_speaker(tests, tried, MOST_TESTS // (1 + fewer)), strict=True))
    enrolments = by_speaker((enrolment,), names, 10**6)
    return [Person(own, own_tests.get(name, [])) for name, own in zip(names, enrolments, strict=True)]


def joined(corpora: Corpora, others: Corpora) -> Corpora:
    """The same trials, with the scores of both."""

    def both(one: TrialSet, other: TrialSet) -> TrialSet:
        return replace(one, scores=replace(one.scores, values={**other.scores.values, **one.scores.values}))

    return [[*map(both, *pair)] for pair in zip(corpora, others, strict=True)]


def main(shared: Path, work: Path) -> None:
    """The network is WORK/network.onnx if there is one, and else that of the bundled model."""

    def kept(name: str, make: Callable[[], Any]) -> Any:
        if not (path := work / f"{name}.pickle").exists():
            print(f"Making {path}", flush=True)
            path.write_bytes(pickle.dumps(make()))
        return pickle.loads(path.read_bytes())

    def first_stage() -> tuple:
        clips = find_clips(*(shared / "speech" / name / "all.csv" for name in BACKGROUND_SETS))
        speech = read_segments(clips, PLAN.augment, noises, PLAN.seed)
        provenance = {"speakers": len(speech.clips), "seconds": round(speech.seconds), "plan": repr(PLAN)}
        return fitted_models(speech, speech.speakers >= 0, PLAN), speech.clips, provenance

    def trials(name: str, backends: list[Backend], masking: float, *, fewer: bool) -> Corpora:
        conditions = FEWER_CONDITIONS if fewer else CONDITIONS
        corpora = (people_of(shared / "speech", *each, fewer=fewer) for each in CORPORA.items())
        of = partial(
            trial_sets, backends, Filterbanks(masking=masking), conditions=conditions, noises=noises, seed=PLAN.seed
        )
        return kept(f"{name}-{'fewer-' * fewer}trials", lambda: [[*of(people)] for people in corpora])

    def calibrations(name: str, backends: list[Backend], masking: float) -> dict[str, Calibration]:
        everything, fewer = (trials(name, backends, masking, fewer=each) for each in (False, True))
        return {BUILTIN: calibrated(everything, PLAN.seed), EMBEDDED: calibrated(joined(fewer, embedded), PLAN.seed)}

    work.mkdir(parents=True, exist_ok=True)
    noises = recorded_noises(shared / "acoustics" / "noise")
    network = (work / "network.onnx").read_bytes() if (work / "network.onnx").exists() else Background.load().network
    models, speakers, provenance = kept("models", first_stage)
    models = kept("cohorts", partial(with_cohorts, models, network, speakers, noises, PLAN.seed))
    with closing(sqlite3.connect(f"{RELEASED.absolute().as_uri()}?mode=ro", uri=True)) as connection:
        released = Background.from_bytes(connection.execute("SELECT archive FROM reference").fetchone()[0], "0.1")
    campplus = ModelFile.named(shared / "models" / "campplus.onnx")
    scales = released.familiar[campplus.digest]
    embedding = [EmbeddingBackend("embedding", band, network_of(campplus), scales[band]) for band in Band]
    embedded = trials("embedded", embedding, MASKING, fewer=True)
    fitted = calibrations("new", [*fused_backends(models, network, None)], MASKING)
    Background.of(models, network, fitted, released.familiar, provenance).save(BUNDLED)
    fitted = calibrations("released", [*fused_backends(released.models, b"", None)], released.masking)
    FORMAT_1_CALIBRATIONS.write_text(json.dumps({kind: each.to_plain() for kind, each in fitted.items()}) + "\n")


if __name__ == "__main__":
    typer.run(main)
