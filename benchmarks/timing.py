"""What the benchmarks share: a timer, and a table of results against their targets."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

SHARED = Path(os.environ.get("VOXFACTOR_SHARED", Path(__file__).parents[2] / "shared"))
SPEECH, CAMPPLUS = SHARED / "speech", SHARED / "models" / "campplus.onnx"
BUILD = Path(__file__).parents[1] / "build"


def best_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The quickest of several runs, after one to warm up."""
    time.sleep(0.3)  # lets the last library's threads stop spinning
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def process(*arguments: object, **environment: str) -> tuple[float, float]:
    """A whole process's seconds, and its peak memory in MB."""
    # A child's peak starts from its parent's, so a small one stands between.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    command = [sys.executable, "-c", measure, *map(str, arguments)]
    ended = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert not ended.returncode, ended.stderr
    seconds, megabytes = map(float, ended.stdout.split())
    return seconds, megabytes


voxfactor = partial(process, Path(sys.executable).with_name("voxfactor"))


class Report:
    """Prints a Markdown table row by row, and remembers whether every target was met."""

    def __init__(self) -> None:
        self.all_met = True
        print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
        print("| Work | voxfactor | Peers | Result | Target | Met |\n|---|---|---|---|---|---|")

    def row(self, work: str, ours: str, peers: str, result: str, target: str, met: bool) -> None:
        self.all_met &= met
        print(f"| {work} | {ours} | {peers} | {result} | {target} | {'yes' if met else 'NO'} |", flush=True)

    def race(self, work: str, unit: str, ours: float, peers: dict[str, float], targets: dict[str, float]) -> None:
        """Times against peers' times. The target named "fastest" applies to whichever peer that is."""
        times = peers | {"fastest": min(peers.values())}
        self.row(
            work,
            f"{ours:.3g} {unit}",
            ", ".join(f"{name} {seconds:.3g}" for name, seconds in peers.items()),
            ", ".join(f"{times[name] / ours:.1f}x {name}" for name in targets),
            ", ".join(f"{ratio:g}x" for ratio in targets.values()),
            all(times[name] / ours >= ratio for name, ratio in targets.items()),
        )

    def at_most(self, work: str, value: float, most: float, unit: str = "") -> None:
        self.row(work, f"{value:.3g}{unit}", "", "", f"{most:.3g}{unit}", value <= most)

    def at_least(self, work: str, value: float, least: float, unit: str = "") -> None:
        self.row(work, f"{value:.4g}{unit}", "", "", f"{least:.4g}{unit}", value >= least)

    def limit(self, work: str, seconds: float, most: float) -> None:
        self.at_most(work, seconds, most, " s")

    def note(self, work: str, ours: str, peers: str = "") -> None:
        print(f"| {work} | {ours} | {peers} | | | |", flush=True)
