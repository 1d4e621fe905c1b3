"""Background training with one Dask worker and with two, each a process of one thread on this machine."""

import tempfile
from pathlib import Path

import numpy as np
from distributed import LocalCluster

from timing import SPEECH, Report, voxfactor
from voxfactor import Background

N_CLIPS = 120


def run(report: Report) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        header, *rows = (SPEECH / "background" / "all.csv").read_text().splitlines()
        source = Path(scratch, "some.csv")
        source.write_text("\n".join([header, *(f"{SPEECH / 'background'}/{row}" for row in rows[:N_CLIPS])]))
        seconds, means = {}, {}
        for count in (1, 2):
            with LocalCluster(
                n_workers=count, threads_per_worker=1, dashboard_address=None, memory_limit=None
            ) as cluster:
                out = Path(scratch, f"{count}.npz")
                seconds[count] = voxfactor(
                    "background", "train", source, "--out", out, "--scheduler", cluster.scheduler_address
                )[0]
                means[count] = Background.load(out).space.background.means
        report.at_least(
            f"Two workers ({seconds[2]:.0f} s) against one ({seconds[1]:.0f} s), on {N_CLIPS} clips",
            seconds[1] / seconds[2],
            1.7,
            "x",
        )
        report.at_most("The largest gap between their models' means", np.abs(means[1] - means[2]).max(), 1e-6)
