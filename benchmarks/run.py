"""Run every speed benchmark, or the benchmarks named. The exit status says whether all targets were met."""

import sys
from importlib import import_module

from timing import Report

BENCHMARKS = ("commands", "surface", "crowd", "workers", "front_ends", "estimation", "mixtures")

if __name__ == "__main__":
    report = Report()
    for name in sys.argv[1:] or BENCHMARKS:
        import_module(name).run(report)
    sys.exit(not report.all_met)
