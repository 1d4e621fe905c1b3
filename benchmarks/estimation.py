"""Estimating a speaker's eigenvoice weights in the bundled space, after features."""

import numpy as np

from timing import Report, best_seconds
from voxfactor import Background
from voxfactor.cli.demo import SAMPLE
from voxfactor.eigenvoice.estimation import mled
from voxfactor.parallel import single_threaded_blas


@single_threaded_blas()
def run(report: Report) -> None:
    background = Background.load()
    frames = np.concatenate([background.front_end.extract(path) for path in sorted(SAMPLE.rglob("*.opus"))])
    for seconds in (6, 21):
        took = best_seconds(lambda speech=frames[: 100 * seconds]: mled(background.space, speech, 1, 1), 20)
        report.limit(f"Estimate a speaker's weights from {seconds} s", took, 0.02)
