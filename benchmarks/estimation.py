"""Placing a speaker in the bundled eigenspace, after features."""

import numpy as np

from timing import Report, best_seconds
from voxfactor import Background
from voxfactor.cli.demo import SAMPLE
from voxfactor.recognition.engines import engine_for
from voxfactor.recognition.settings import Settings


def run(report: Report) -> None:
    settings = Settings().changed("eigendistance", background=Background.load())
    frames = np.concatenate([settings.front_end.extract(path) for path in sorted(SAMPLE.rglob("*.opus"))])
    for seconds in (6, 21):
        speech = frames[: 100 * seconds]
        took = best_seconds(lambda speech=speech: engine_for(settings).fit(speech), 20)
        report.limit(f"Place a speaker from {seconds} s", took, 0.02)
