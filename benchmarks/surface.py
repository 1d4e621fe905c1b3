"""Every command and public call at a small, a usual and ten times the usual size, with time and peak memory.

The audio is WAV files of background speakers, on which no speed was tuned. Decoding it is the baseline.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from conversations import conversation
from speech import RATE, by_speaker, wav
from teams import enrolled, only
from timing import Report, best_seconds, process, voxfactor
from voxfactor import Clip, FactorMixture, GaussianMixture, Mfcc, SpeakerClassifier, Speakers, evaluate
from voxfactor.audio.decode import read_blocks

SIZES = (3, 50, 500)
ENROLLED_SECONDS, CLIPS_EACH = 18, 6
FROM_DISK = """
import numpy as np
from voxfactor import FactorMixture
random = np.random.default_rng(0)
FactorMixture(64, 6, max_iter=2).fit(random.standard_normal((100_000, 12), np.float32) for _ in range(200))
"""


def write_people(folder: Path, size: int) -> None:
    """`size` people, each with one enrolment and six clips of 3 s, and as many strangers' clips."""
    rows = ["path,speaker"]
    for name, (samples, *_) in list(by_speaker("background/all").items())[:size]:
        samples = np.resize(samples, 26 * RATE)
        (folder / "enroll" / name).mkdir(parents=True)
        (folder / "enroll" / name / "1.wav").write_bytes(wav(samples[: ENROLLED_SECONDS * RATE]))
        for index in range(CLIPS_EACH):
            (folder / f"{name}-{index}.wav").write_bytes(wav(samples[(ENROLLED_SECONDS + index) * RATE :][: 3 * RATE]))
            rows.append(f"{name}-{index}.wav,{name}")
    (folder / "clips.csv").write_text("\n".join(rows))
    (folder / "strangers.csv").write_text(
        "\n".join(["path", *(row.split(",")[0] for row in (rows[1:] * 2)[: max(len(rows) - 1, 24)])])
    )
    (folder / "pairs.txt").write_text(
        "".join(
            f"{int(a[:-6] == b[:-6])} {a} {b}\n"
            for a, b in zip(*([row.split(",")[0] for row in rows[first::3]] for first in (1, 3)), strict=True)
        )
    )


def scaling(report: Report, work: str, results: list[tuple[float, float]], baseline: str = "") -> None:
    each = "; ".join(f"{seconds:.3g} s" + (f", {memory:.0f} MB" if memory else "") for seconds, memory in results)
    growth = results[-1][0] / results[-2][0]
    report.row(work, each, baseline, f"{growth:.1f}x", "11x", growth <= 11)


def people(report: Report, scratch: Path) -> None:
    results: dict[str, list[tuple[float, float]]] = {}
    for size in SIZES:
        write_people(folder := scratch / str(size), size)
        database, clips, name = folder / "team.db", folder / "clips.csv", next(iter(by_speaker("background/all")))
        commands = {
            "`enroll`": ("enroll", database, folder / "enroll"),
            "`identify`": ("identify", database, clips, "--format", "json"),
            "`verify`": ("verify", database, name, clips, "--format", "json"),
            "`evaluate`": ("evaluate", database, clips),
            "`evaluate` of pairs": ("evaluate", database, folder / "pairs.txt"),
            "`calibrate`": ("calibrate", database, folder / "strangers.csv"),
            "`export`": ("export", database, folder / "models.db"),
            "`speakers list`": ("speakers", "list", database),
            "`speakers rename`": ("speakers", "rename", database, name, "renamed"),
            "`speakers remove`": ("speakers", "remove", database, "renamed"),
            "`enroll` of one more": ("enroll", database, folder / "enroll" / name, "--speaker", name),
        }
        for work, arguments in commands.items():
            results.setdefault(work, []).append(voxfactor(*arguments))
        with Speakers.open(database) as team:
            clip = folder / f"{name}-0.wav"
            calls = {
                "`Speakers.identify`": lambda team=team, clip=clip: team.identify(clip),
                "`Speakers.verify`": lambda team=team, clip=clip, name=name: team.verify(name, clip),
                "`Speakers.coordinates`": lambda team=team, clip=clip: team.coordinates(clip),
                "`Speakers.lookalikes`": team.lookalikes,
                "`evaluate` of one clip": lambda team=team, clip=clip, name=name: evaluate(team, [Clip(clip, name)]),
            }
            for work, call in calls.items():
                results.setdefault(work, []).append((best_seconds(call, 2), 0))
    paths = sorted(folder.glob("*.wav"))
    decoding = best_seconds(lambda: [list(read_blocks(path, RATE)) for path in paths[:300]], 1) * len(paths) / 300
    for work, each in results.items():
        scaling(
            report, f"{work}: 3; 50; 500 people", each, f"decoding {decoding:.1f} s" if work == "`identify`" else ""
        )
    report.at_least("Bulk enrolment, times real time", SIZES[-1] * ENROLLED_SECONDS / results["`enroll`"][-1][0], 500)
    report.at_least(
        "Bulk identification, times real time", SIZES[-1] * CLIPS_EACH * 3 / results["`identify`"][-1][0], 1500
    )
    report.limit("Adding one speaker to 500", results["`enroll` of one more"][-1][0], 2)
    small, usual = (voxfactor("tune", scratch / str(size) / "team.db") for size in SIZES[:2])
    report.note("`tune`: 3; 50 people", "; ".join("{:.3g} s, {:.0f} MB".format(*each) for each in (small, usual)))


def recordings(report: Report, scratch: Path) -> None:
    talk = conversation("same", 0, reported=True, seconds=3600)
    only(enrolled("librispeech/enroll-21s"), talk.enrolled, str(scratch)).close()
    paths = [scratch / f"{name}.wav" for name in ("minute", "hour", "ten-hours")]
    for path, seconds in zip(paths, (60, 3600), strict=False):
        path.write_bytes(wav(talk.samples[: seconds * RATE]))
    with Path(shutil.copy(paths[1], paths[2])).open("ab") as file:
        for _ in range(9):  # the header now counts too little, which the reader sees
            file.write(paths[1].read_bytes()[-3600 * 2 * RATE :])
    decoding = f"decoding an hour {best_seconds(lambda: sum(map(len, read_blocks(paths[1], RATE))), 1):.2g} s"
    for command in ("identify", "timeline"):
        results = [voxfactor(command, scratch / "some.db", path, "--format", "json") for path in paths]
        scaling(report, f"`{command}`: 1 min; 1 h; 10 h", results, decoding)
    report.limit("The timeline of one hour, with 10 enrolled", results[1][0], 6)
    report.at_most("Its peak memory on ten hours", results[2][1], min(400, 1.1 * results[1][1]), " MB")
    with Speakers.open(scratch / "some.db") as team:
        heard = [
            (best_seconds(lambda n=n: team.stream(RATE).push(talk.samples[: n * RATE]), 1), 0) for n in (3, 30, 300)
        ]
    scaling(report, "`Speakers.stream`: 3; 30; 300 s", heard)


def estimators(report: Report) -> None:
    frames = np.concatenate([Mfcc().extract(own[0], RATE) for own in list(by_speaker("background/all").values())[:130]])
    results: dict[str, list[tuple[float, float]]] = {}
    for size in (2000, 20_000, 200_000):
        data, model = frames[:size], FactorMixture(16, 6, max_iter=10, tol=0)
        calls = {
            "`FactorMixture.fit`": lambda model=model, data=data: model.fit(data),
            "`score_samples`": lambda model=model, data=data: model.score_samples(data),
            "`predict_proba`": lambda model=model, data=data: model.predict_proba(data),
            "`transform`": lambda model=model, data=data: model.transform(data),
            "`GaussianMixture.fit`": lambda data=data: GaussianMixture(16, max_iter=10, tol=0).fit(data),
            "`SpeakerClassifier.fit`": lambda model=model, data=data: SpeakerClassifier(model).fit(
                np.array_split(data, len(data) // 1000), range(len(data) // 1000)
            ),
        }
        for work, call in calls.items():
            results.setdefault(work, []).append((best_seconds(call, 1), 0))
    for work, each in results.items():
        scaling(report, f"{work}: 2; 20; 200 thousand frames", each)
    seconds, memory = process(sys.executable, "-c", FROM_DISK)
    report.at_most(
        f"Peak memory of EM on 20 million frames from disk ({seconds:.0f} s for 2 iterations)", memory, 1000, " MB"
    )


def run(report: Report) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        people(report, Path(scratch))
        recordings(report, Path(scratch))
    estimators(report)
