"""The default recogniser beside its peers on nine lists of real speech, and what it does with strangers.

Settings were chosen on the trials of every other speaker, in order of name and starting with the first.
The error on the other speakers is in brackets. With a method's name, only its closed-set errors are measured.
"""

import sys
import tempfile
from functools import cache
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import peers
from speech import by_speaker, decoded, half_of
from teams import ENGINES, enrolled, only, speech_of
from timing import SPEECH, Report
from voxfactor import Match, Speakers
from voxfactor.backends.network import Network
from voxfactor.evaluation.detection import calibration_error
from voxfactor.evaluation.intervals import compare
from voxfactor.parallel import batched, ordered_map
from voxfactor.recognition.calibration import Question, probability

LIBRI = "librispeech/enroll-21s"
LISTS = [
    *((LIBRI, f"librispeech/{name}") for name in ("same-3s", "same-1s", "cross-3s", "cross-1s")),
    *(("librispeech/enroll-6s", f"librispeech/{name}") for name in ("same-3s", "cross-3s")),
    ("an4/enroll", "an4/test"),
    ("an4/enroll", "an4/test-0.7s"),
    ("words/enroll-27", "words/test"),
]
PEERS = {
    "scikit-learn": peers.scikit_learn_scores,
    "Resemblyzer": lambda *sets: peers.cosine_scores(peers.resemblyzer, *sets),
    "sherpa-onnx": lambda *sets: peers.cosine_scores(peers.sherpa, *sets),
}
SIZES, RATES, N_DRAWS, MOST_STRANGERS = (1, 3, 10, 36), (0.05, 0.01), 20, 250


def closed_set_matches(database: Path, trials: str) -> list[Match]:
    """Through the public interface. A refused clip gets no name."""
    with Speakers.open(database) as team:
        found = team.identify_clips(SPEECH / f"{trials}.csv", closed_set=True)
        return [each if isinstance(each, Match) else Match("", 0, 0, ()) for each in found]


def embed_each_clip_once() -> None:
    """The open-set draws set the same clips against many databases."""
    embed, known = Network.embed, {}

    def remembered(network: Network, fbank: np.ndarray, kept: slice) -> np.ndarray:
        if (key := (id(network), hash(fbank.tobytes()), kept.start, kept.stop)) not in known:
            known[key] = embed(network, fbank, kept)
        return known[key]

    Network.embed = remembered


@cache
def features(engine: str, trials: str) -> list[np.ndarray]:
    with Speakers.open(enrolled(LIBRI, ENGINES[engine])) as team:
        return speech_of(team, decoded(trials)[1])


def open_set_answers(team: Speakers, clips: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each clip's best candidate, their confidence, and the false-accept rate from which they are named."""
    recogniser = team.recogniser()

    def answers(batch: list[np.ndarray]) -> np.ndarray:
        trials = recogniser.score(batch)
        return np.hstack([best := trials.best(1)[0], *trials.calibrated(Question.OPEN, best)])

    best, odds, rates = np.vstack(list(ordered_map(answers, batched(clips, 16)))).T
    return np.array(recogniser.names)[best.astype(int)], np.array([*map(probability, odds)]), rates


@cache
def peer_scores(peer: str, enrolment: str, trials: str) -> np.ndarray:
    return PEERS[peer](list(by_speaker(enrolment).values()), decoded(trials)[1])


def both_errors(wrong: np.ndarray, enrolment: str, trials: str) -> tuple[float, float]:
    return 100 * wrong.mean(), 100 * wrong[np.isin(decoded(trials)[0], half_of(enrolment))].mean()


def print_errors(wrong: dict[str, list[np.ndarray]]) -> dict[str, float]:
    errors = {
        name: [both_errors(each, *pair) for each, pair in zip(own, LISTS, strict=True)] for name, own in wrong.items()
    }
    # A list with no errors counts as half of one, or it would make the mean 0.
    floors = [50 / len(decoded(trials)[0]) for _, trials in LISTS]
    means = {name: [*map(geometric_mean, np.maximum(np.transpose(own), floors))] for name, own in errors.items()}
    print(f"| Enrolment | Trials | {' | '.join(wrong)} |\n|{'---|' * (2 + len(wrong))}")
    for index, pair in enumerate(LISTS):
        print(
            f"| {' | '.join(pair)} | "
            + " | ".join("{:.2f} ({:.1f})".format(*own[index]) for own in errors.values())
            + " |"
        )
    print(
        "| **Geometric mean** | | "
        + " | ".join("**{:.2f}** ({:.1f})".format(*mean) for mean in means.values())
        + " |\n"
    )
    return {name: mean[0] for name, mean in means.items()}


def closed_set() -> Report:
    wrong: dict[str, list[np.ndarray]] = {name: [] for name in [*PEERS, *ENGINES]}
    gaps: dict[str, list[float]] = {engine: [] for engine in ENGINES}
    for enrolment, trials in LISTS:
        truths, names = decoded(trials)[0], np.array(list(by_speaker(enrolment)))
        for peer in PEERS:
            wrong[peer].append(names[peer_scores(peer, enrolment, trials).argmax(1)] != truths)
        for engine, embedding in ENGINES.items():
            found = closed_set_matches(enrolled(enrolment, embedding), trials)
            wrong[engine].append(np.array([match.speaker for match in found]) != truths)
            gaps[engine].append(calibration_error(np.array([match.confidence for match in found]), ~wrong[engine][-1]))
    means, report = print_errors(wrong), Report()
    for engine, most, peer in (("built in", 4.0, "scikit-learn"), ("with CAM++", 1.5, "sherpa-onnx")):
        report.at_most(f"Geometric mean of the nine errors, {engine}", means[engine], most, "%")
        pairs = list(zip(wrong[engine], wrong[peer], (decoded(trials)[0] for _, trials in LISTS), strict=True))
        n_better = sum(ours.sum() < theirs.sum() for ours, theirs, _ in pairs)
        n_worse = sum(compare(*each).finding == "worse" for each in pairs)
        met = not n_worse and (engine != "built in" or n_better >= 8)
        report.row(
            f"Lists against {peer}, {engine}", f"{n_better} better, {n_worse} clearly worse", "", "", "none worse", met
        )
        each = " ".join(f"{gap:.3f}" for gap in gaps[engine])
        report.at_most(f"Closed-set calibration error, mean of {each}, {engine}", np.mean(gaps[engine]), 0.05)
    return report


def draws(enrolment: str, size: int) -> list[np.ndarray]:
    names = np.array(list(by_speaker(enrolment)))
    return [np.random.default_rng([size, draw]).permutation(names)[:size] for draw in range(N_DRAWS)]


def hindsight(trials: str) -> float:
    """sherpa-onnx's share named rightly, with each draw's threshold set afterwards to let in 5% of strangers."""
    truths, names, shares = decoded(trials)[0], np.array(list(by_speaker(LIBRI))), []
    for members in draws(LIBRI, SIZES[-1]):
        scores, known = (
            peer_scores("sherpa-onnx", LIBRI, trials)[:, np.searchsorted(names, members)],
            np.isin(truths, members),
        )
        passed = scores.max(1) > np.quantile(scores.max(1)[~known], 0.95)
        shares.append((passed & (members[scores.argmax(1)] == truths))[known].mean())
    return 100 * np.mean(shares)


def open_set(report: Report, engine: str, enrolment: str, trials: str, least: float | None) -> None:
    truths, clips = decoded(trials)[0], features(engine, trials)
    named, right, stated = {}, [], []
    for size in SIZES:
        shares = []
        for draw, members in enumerate(draws(enrolment, size)):
            known = np.isin(truths, members)
            chosen = np.random.default_rng(draw).permutation(np.flatnonzero(~known))[:MOST_STRANGERS]
            if size == SIZES[-1]:  # as many known clips as strangers', which is what the confidence assumes
                chosen = np.r_[chosen, np.random.default_rng(draw).permutation(np.flatnonzero(known))[: len(chosen)]]
            with (
                tempfile.TemporaryDirectory() as scratch,
                only(enrolled(enrolment, ENGINES[engine]), members, scratch) as team,
            ):
                best, confidences, rates = open_set_answers(team, [clips[index] for index in chosen])
            shares.append([(rates[~known[chosen]] <= rate).mean() for rate in RATES])
            if size == SIZES[-1]:
                right.append(((best == truths[chosen]) & (rates <= RATES[0]))[known[chosen]].mean())
                stated += zip(confidences, best == truths[chosen], strict=True)
        named[size] = 100 * np.mean(shares, axis=0)
    for index, rate in enumerate(RATES):
        each = ", ".join(f"{named[size][index]:.1f}" for size in SIZES)
        mean = np.mean([named[size][index] for size in SIZES])
        report.at_most(f"Strangers named at {rate}, mean of {each}, {trials}, {engine}", mean, 150 * rate, "%")
    report.at_most(f"Open-set calibration error, {trials}, {engine}", calibration_error(*np.transpose(stated)), 0.05)
    if least:
        report.at_least(f"Named rightly among 36, {trials}, {engine}", 100 * np.mean(right), least, "%")


def one_method(method: str) -> None:
    wrong = []
    for enrolment, trials in LISTS:
        found = closed_set_matches(enrolled(enrolment, method=method), trials)
        wrong.append(np.array([match.speaker for match in found]) != decoded(trials)[0])
    print_errors({method: wrong})


def main() -> bool:
    report = closed_set()
    embed_each_clip_once()
    for engine in ENGINES:
        for trials, least in (("librispeech/same-3s", 92), ("librispeech/cross-3s", 75)):
            open_set(report, engine, LIBRI, trials, hindsight(trials) if ENGINES[engine] else least)
        for trials in ("an4/test", "an4/test-0.7s"):
            open_set(report, engine, "an4/enroll", trials, None)
    return report.all_met


if __name__ == "__main__":
    sys.exit(one_method(sys.argv[1]) if sys.argv[1:] else not main())
