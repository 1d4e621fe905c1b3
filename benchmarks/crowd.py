"""Ten thousand speakers: the 73 of LibriSpeech, whose trials are scored, among distractors.

A distractor is 6 s of a background speaker at another speed, which moves pitch and formants, through a random filter.
"""

import shutil
import tempfile
import time
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np

from speech import RATE, by_speaker, decoded, wav
from teams import cached_path, enrolled, only
from timing import Report, best_seconds, voxfactor
from voxfactor import Clip, Speakers
from voxfactor.backends import mfa
from voxfactor.enrolment import loading
from voxfactor.training.channels import at_speed, through_microphone

LIBRI = "librispeech/enroll-21s"
N_SPEAKERS = 10_000
N_COMPARED = 200


def distractors(count: int):
    sources = [own[0] for own in by_speaker("background/all").values()]
    speeds = np.random.default_rng(0).permutation(np.linspace(0.8, 1.25, 21).round(3))
    for index in range(count):
        random, samples = np.random.default_rng(index), sources[index % len(sources)]
        start = random.integers(max(len(samples) - 6 * RATE, 1))
        voice = at_speed(samples[start : start + 6 * RATE], speeds[index // len(sources)])
        yield Clip(through_microphone(voice, random), f"distractor {index}", sample_rate=RATE)


def crowd() -> Path:
    path = cached_path("crowd")
    if not path.exists():
        clips = distractors(N_SPEAKERS - 73)
        with Speakers.open(shutil.copy(enrolled(LIBRI), path.with_suffix(".part"))) as team:
            while lot := list(islice(clips, 500)):
                list(team.enroll_clips(lot))
        path.with_suffix(".part").rename(path)
    return path


def seconds_of(call, *arguments) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def run(report: Report) -> None:
    lists = [decoded(f"librispeech/{name}") for name in ("same-3s", "cross-3s")]
    truths, signals = np.concatenate([each[0] for each in lists]), [samples for each in lists for samples in each[1]]
    with Speakers.open(crowd()) as team, tempfile.TemporaryDirectory() as scratch:
        times, answers = [], []
        team.identify(signals[0], sample_rate=RATE)
        for samples in signals:
            start = time.perf_counter()
            answers.append(team.identify(samples, sample_rate=RATE, closed_set=True).speaker)
            times.append(time.perf_counter() - start)
        report.at_most(
            f"One 3 s clip among {len(team):,}: mean; 99% are under {1e3 * np.quantile(times, 0.99):.0f} ms",
            1e3 * np.mean(times),
            20,
            " ms",
        )
        wrong = np.array(answers) != truths
        report.note(
            "Closed-set error among them, same / cross",
            " / ".join(f"{part.mean():.1%}" for part in np.split(wrong, [len(lists[0][0])])),
        )

        chosen = np.linspace(0, len(signals) - 1, N_COMPARED).astype(int)
        compared = [Clip(signals[index], sample_rate=RATE) for index in chosen]
        mfa._kept_stack, loading._read = cache(mfa._stack), cache(loading._read)  # or each clip would read all again
        best = team.identify_clips(compared, top=N_SPEAKERS, closed_set=True)
        same = np.mean([match.speaker == answers[index] for match, index in zip(best, chosen, strict=True)])
        report.at_least(f"The same first answer as exhaustive scoring, of {N_COMPARED}", 100 * same, 99.5, "%")

        clip, newcomer = Path(scratch, "clip.wav"), Path(scratch, "newcomer.wav")
        clip.write_bytes(wav(signals[0]))
        newcomer.write_bytes(wav(np.concatenate(by_speaker("an4/enroll")["fbbh"])))
        only(enrolled(LIBRI), list(by_speaker(LIBRI))[:10], scratch).close()
        few = best_seconds(lambda: voxfactor("identify", Path(scratch, "some.db"), clip))
        many = best_seconds(lambda: voxfactor("identify", crowd(), clip))
        report.at_most("A cold `identify`, against one among 10", many / few, 1.5, "x")
        report.at_most("Its peak memory", voxfactor("identify", crowd(), clip)[1], 500, " MB")
        report.limit("`enroll` one more", voxfactor("enroll", crowd(), newcomer, "--speaker", "newcomer")[0], 2)
        report.note("The open database's next answer after that", f"{1e3 * seconds_of(team.identify, clip):.0f} ms")
        report.limit("`speakers remove` one", voxfactor("speakers", "remove", crowd(), "newcomer")[0], 2)
