"""Everyday speech: other days, other moods and people's own devices, and then real noise, rooms and telephones.

Errors are closed-set, and those of the speakers on whom no setting was chosen are in brackets.
"""

import tempfile
from collections.abc import Callable
from functools import cache, partial
from statistics import geometric_mean

import numpy as np
from scipy.signal import fftconvolve

import peers
from accuracy import LIBRI, both_errors
from speech import RATE, by_speaker, by_telephone, changed, decoded, samples_of
from teams import ENGINES, enrolled, names_given, only
from timing import SHARED, SPEECH, Report, best_seconds
from voxfactor import Clip, Speakers
from voxfactor.backends.model_files import ModelFile
from voxfactor.backends.network import Network
from voxfactor.features.bands import Filterbanks
from voxfactor.recognition.background import BUNDLED

LISTS = [
    ("sessions/enroll", "sessions/test-3s"),
    ("sessions/enroll", "sessions/test-1s"),
    ("crowd/enroll", "crowd/test"),
    ("moods/enroll", "moods/test"),
]
READ_SPEECH = "librispeech/same-3s"
NETWORK = ModelFile.named(BUNDLED.with_name("network.onnx"))
TRAINING_NOISES_OF_A_KIND = 12


@cache
def our_network() -> Callable[[np.ndarray], np.ndarray]:
    network, front_end = Network(NETWORK), Filterbanks(taper="povey")
    return lambda samples: network.embed(front_end.extract(samples, RATE)["fbank"])


our_network.__name__ += NETWORK.digest[:8]  # embeddings are cached under this name
BY_COSINE = {"Resemblyzer": peers.resemblyzer, "sherpa-onnx": peers.sherpa, "our network alone": our_network}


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
    truths, members = decoded(trials)[0], list(by_speaker(enrolment))[1::2]
    with tempfile.TemporaryDirectory() as scratch, only(enrolled(enrolment), members, scratch) as team:
        given, known = names_given(team, SPEECH / f"{trials}.csv"), np.isin(truths, members)
    return 100 * np.mean(given[known] == truths[known]), 100 * np.mean(given[~known] != "")


def note(report: Report, work: str, found: dict[str, tuple[float, float]]) -> None:
    cells = {name: "{} {:.1f} ({:.1f})".format(name, *pair) for name, pair in found.items()}
    theirs = [cells.pop(peer) for peer in ("Resemblyzer", "sherpa-onnx")]
    report.note(work, ", ".join(cells.values()), ", ".join(theirs))


def run(report: Report) -> None:
    rows = [errors(enrolment, trials, decoded(trials)[1]) for enrolment, trials in LISTS]
    for (enrolment, trials), row in zip(LISTS, rows, strict=True):
        note(report, trials, row)
        report.note("Named rightly; strangers named, built in", "{:.1f}; {:.1f}%".format(*named(enrolment, trials)))
    means = {name: tuple(map(geometric_mean, np.transpose([row[name] for row in rows]))) for name in rows[0]}
    note(report, "Geometric mean", means)
    report.at_most("The same on the held-out speakers, built in", means["built in"][1], 14.3, "%")

    for condition, change in CONDITIONS.items():
        signals = changed(decoded(READ_SPEECH)[1], change)
        note(report, f"{READ_SPEECH}, {condition}", errors(LIBRI, READ_SPEECH, signals))
    seconds = best_seconds(partial(Network(NETWORK).embed, np.random.default_rng(0).normal(size=(300, 80))), 50)
    report.note("Our network on 3 s of filterbanks, one core", f"{1000 * seconds:.1f} ms")
