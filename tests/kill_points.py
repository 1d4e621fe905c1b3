"""Run as a script: kills enroll, tune and remove at random moments, and prints what each left behind."""

import json
import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

from signals import clip_path, query
from voxfactor import Speakers

CHANGES = {
    "enroll": (lambda team: team.enroll("ada", clip_path()), 90),
    "remove": (lambda team: team.remove("john", "cori"), 80),
    "tune": (lambda team: team.tune(held_out=0, n_epochs=1), 30),
}


def state(path):
    with Speakers.open(path) as team:
        answers = team.names, team.is_tuned, team.identify(clip_path())
    return answers, query(path, "PRAGMA integrity_check"), query(path, "SELECT count(*) FROM clips")


def attempt(original, path, change, wait):
    """Seconds until the change ended or was killed. A wait of None never kills, and one below 0 waits for a journal."""
    journal = Path(f"{path}-journal")
    journal.unlink(missing_ok=True)
    shutil.copy(original, path)
    start = time.perf_counter()
    if not (child := os.fork()):
        change(Speakers.open(path))
        os._exit(0)
    if wait is not None:
        while (
            wait < 0 and not journal.exists() and not os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        ):
            pass
        time.sleep(abs(wait))
        os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    return time.perf_counter() - start, journal.exists()


def main(original):
    path, chance, outcomes = Path(original).with_name("killed.db"), random.Random(0), []
    before = state(original)
    for name, (change, count) in CHANGES.items():
        seconds, _ = attempt(original, path, change, None)
        after = state(path)
        for index in range(count):
            _, midway = attempt(
                original, path, change, chance.uniform(0, 1.3 * seconds) if index % 2 else -chance.uniform(1e-6, 2e-3)
            )
            left = state(path)
            outcomes.append((name, "before" if left == before else "after" if left == after else "neither", midway))
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(sys.argv[1])
