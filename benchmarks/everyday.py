"""Everyday speech: other days, other moods and people's own devices, and then real noise, rooms and telephones.

Errors are closed-set, and those of the speakers on whom no setting was chosen are in brackets.
"""

import shutil
import tempfile
from collections.abc import Callable
from statistics import geometric_mean

import numpy as np
from scipy.signal import fftconvolve

import peers
from accuracy import LIBRI, both_errors
from speech import RATE, by_speaker, by_telephone, changed, decoded, half_of, samples_of
from teams import ENGINES, enrolled, names_given, only, speech_of
from timing import SHARED, SPEECH, Report
from voxfactor import Clip, Speakers, evaluate, find_clips
from voxfactor.parallel import batched, ordered_map

LISTS = [
    ("sessions/enroll", "sessions/test-3s"),
    ("sessions/enroll", "sessions/test-1s"),
    ("crowd/enroll", "crowd/test"),
    ("moods/enroll", "moods/test"),
]
READ_SPEECH = "librispeech/same-3s"
TRAINING_NOISES_OF_A_KIND = 12


BY_COSINE = {"Resemblyzer": peers.resemblyzer, "sherpa-onnx": peers.sherpa}
BACK_ENDS = ("network", "mfa", "plda")


def with_real_noise(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One of the noises that were held back from training, 10 dB below the clip."""
    kinds = sorted((SHARED / "acoustics" / "noise").glob("*/"))
    paths = [path for kind in kinds for path in sorted(kind.iterdir())[TRAINING_NOISES_OF_A_KIND:]]
    noise = np.resize(np.trim_zeros(samples_of(paths[random.integers(len(paths))])), len(samples))
    return samples + noise * (samples.std() / noise.std() * np.float32(10 ** (-10 / 20)))


def in_a_measured_room(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    paths = sorted((SHARED / "acoustics" / "rooms").glob("*.flac"))
    response = samples_of(paths[random.integers(len(paths))])
    heard = fftconvolve(samples, response)[np.abs(response).argmax() :][: len(samples)]
    return heard * (samples.std() / heard.std())


CONDITIONS = {
    "as it is": lambda samples, _: samples,
    "real noise at 10 dB": with_real_noise,
    "measured rooms": in_a_measured_room,
    "by telephone": lambda samples, _: samples_of(by_telephone(samples)),
}


def errors(enrolment: str, trials: str, signals: list[np.ndarray]) -> dict[str, tuple[float, float]]:
    people = by_speaker(enrolment)
    given = {
        name: np.array([*people])[peers.cosine_scores(embedder, [*people.values()], signals).argmax(1)]
        for name, embedder in BY_COSINE.items()
    }
    for engine, embedding in ENGINES.items():
        with Speakers.open(enrolled(enrolment, embedding)) as team:
            given[engine] = names_given(team, [Clip(each, sample_rate=RATE) for each in signals], closed_set=True)
    return {name: both_errors(each != decoded(trials)[0], enrolment, trials) for name, each in given.items()}


def named(enrolment: str, trials: str) -> tuple[float, float]:
    """With the held-out speakers enrolled, built in: the shares of their clips named rightly, and of others' named."""
    truths, members = decoded(trials)[0], half_of(enrolment)
    with tempfile.TemporaryDirectory() as scratch, only(enrolled(enrolment), members, scratch) as team:
        given, known = names_given(team, SPEECH / f"{trials}.csv"), np.isin(truths, members)
    return 100 * np.mean(given[known] == truths[known]), 100 * np.mean(given[~known] != "")


def note(report: Report, work: str, found: dict[str, tuple[float, float]]) -> None:
    cells = {name: "{} {:.1f} ({:.1f})".format(name, *pair) for name, pair in found.items()}
    theirs = [cells.pop(peer) for peer in ("Resemblyzer", "sherpa-onnx")]
    report.note(work, ", ".join(cells.values()), ", ".join(theirs))


def errors_by_part(enrolment: str, trials: str) -> dict[str, tuple[float, float]]:
    """With each back end left out of the fusion, whose other weights stay as they are."""
    with Speakers.open(enrolled(enrolment)) as team:
        recogniser, clips = team.recogniser(), speech_of(team, decoded(trials)[1])

    def best(batch: list[np.ndarray]) -> np.ndarray:
        found = recogniser.score(batch, top=len(recogniser.names))
        fusion = found.calibration.fusion
        parts = {name: fusion.part(found.scores, name) for name in BACK_ENDS}
        return np.argmax([*(fusion(found.scores) - each for each in parts.values()), parts["network"]], axis=2)

    given = np.array(recogniser.names)[np.hstack(list(ordered_map(best, batched(clips, 16))))]
    labels = [*(f"without {name}" for name in BACK_ENDS), "the network alone"]
    return {
        label: both_errors(each != decoded(trials)[0], enrolment, trials)
        for label, each in zip(labels, given, strict=True)
    }


def with_more_enrolled(report: Report, enrolment: str, trials: str, is_added: Callable[[str], bool]) -> None:
    """Some of the trials' files are enrolled too, and the held-out speakers' others are tried before and after."""
    clips = find_clips(SPEECH / f"{trials}.csv")
    tests = [clip for clip in clips if not is_added(clip.path) and clip.speaker in half_of(enrolment)]
    with tempfile.TemporaryDirectory() as scratch, Speakers.open(shutil.copy(enrolled(enrolment), scratch)) as team:
        before = evaluate(team, tests)
        list(team.enroll_clips([clip for clip in clips if is_added(clip.path)]))
        found = [
            f"{100 * each.error_rate:.1f} ({100 * each.open_set.named_rightly:.0f})"
            for each in (before, evaluate(team, tests))
        ]
    report.note(f"{trials}: error (and named) before and after enrolling more", " and ".join(found))


def means_of(rows: list[dict[str, tuple[float, float]]]) -> dict[str, tuple[float, float]]:
    return {name: tuple(map(geometric_mean, np.transpose([row[name] for row in rows]))) for name in rows[0]}


def run(report: Report) -> None:
    rows = [errors(*pair, decoded(pair[1])[1]) | errors_by_part(*pair) for pair in LISTS]
    shares = [named(*pair) for pair in LISTS]
    for (_, trials), row, share in zip(LISTS, rows, shares, strict=True):
        note(report, trials, row)
        report.note("Named rightly; strangers named, built in", "{:.1f}; {:.1f}%".format(*share))
    note(report, "Geometric mean", means_of(rows))
    report.at_most("The same on the held-out speakers, built in", means_of(rows)["built in"][1], 14.3, "%")
    report.at_most("Other days, 3 s: the held-out speakers' error", rows[0]["built in"][1], 11, "%")
    report.at_least("Other days, 3 s: named", shares[0][0], 55, "%")
    with_more_enrolled(report, *LISTS[0], lambda path: "_02_" in path)
    with_more_enrolled(report, *LISTS[3], lambda path: "_DFA_" not in path)

    for condition, change in CONDITIONS.items():
        found = errors(LIBRI, READ_SPEECH, changed(decoded(READ_SPEECH)[1], change))
        note(report, f"{READ_SPEECH}, {condition}", found)
        if change in (with_real_noise, in_a_measured_room):
            report.at_most("The held-out speakers', built in", found["built in"][1], found["Resemblyzer"][1] / 2, "%")
