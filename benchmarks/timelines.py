"""Timelines and live naming on 50 assembled conversations of speakers on whom no setting was chosen."""

import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import astuple
from functools import cache

import numpy as np

import peers
from accuracy import LIBRI
from conversations import Conversation, conversation
from speech import RATE, by_speaker
from teams import ENGINES, enrolled, only
from timing import Report
from voxfactor import Speakers, Turn
from voxfactor.evaluation.timelines import TimelineErrors, timeline_errors
from voxfactor.parallel import ordered_map

N_CONVERSATIONS = 50
COLLAR = 0.25
TARGETS = {"built in": {"same": 4, "cross": 10}, "with CAM++": {"same": 2, "cross": 3}}


@cache
def conversations(kind: str, n_strangers: int) -> list[Conversation]:
    return [conversation(kind, seed, reported=True, n_strangers=n_strangers) for seed in range(N_CONVERSATIONS)]


def total(talks: list[Conversation], turns_of: Callable[[Conversation], list[Turn]]) -> TimelineErrors:
    def errors(talk: Conversation) -> tuple[float, ...]:
        reference = [(start, end, name if name in talk.enrolled else None) for start, end, name in talk.turns]
        return astuple(timeline_errors(reference, turns_of(talk), COLLAR))

    return TimelineErrors(*np.sum(list(ordered_map(errors, talks)), axis=0))


def with_team(engine: str, work: Callable[[Speakers, Conversation], object]) -> Callable:
    def run(talk: Conversation) -> object:
        with (
            tempfile.TemporaryDirectory() as scratch,
            only(enrolled(LIBRI, ENGINES[engine]), talk.enrolled, scratch) as team,
        ):
            return work(team, talk)

    return run


def sliding_windows(talk: Conversation) -> list[Turn]:
    """sherpa-onnx on 1.5 s windows, 0.75 s apart. It is told where the speech is, and that nobody is a stranger."""
    enrolment = by_speaker(LIBRI)
    voices = dict(zip(enrolment, peers.centroids(peers.sherpa, list(enrolment.values())), strict=True))
    starts = np.arange(0, len(talk.samples) / RATE - 0.75, 0.75)
    vectors = peers.embeddings(peers.sherpa, [talk.samples[int(start * RATE) :][: int(1.5 * RATE)] for start in starts])
    best = (vectors @ np.array([voices[name] for name in talk.enrolled]).T).argmax(1)
    edges = np.r_[0, starts[1:] + 0.375, np.inf]
    return [
        Turn(max(first, start), min(last, end), talk.enrolled[index], True, None)
        for first, last, index in zip(edges, edges[1:], best, strict=False)
        for start, end, _ in talk.turns
        if max(first, start) < min(last, end)
    ]


def delays(team: Speakers, talk: Conversation) -> tuple[list[float], float]:
    """From each turn's start to its speaker's name, which is infinite if it never came, and the share of a core."""
    stream, began = team.stream(RATE), time.thread_time()
    events = [
        event
        for start in range(0, len(talk.samples), 1600)
        for event in stream.push(talk.samples[start : start + 1600])
    ]
    share = (time.thread_time() - began) / stream.seconds

    def each() -> Iterator[float]:
        for start, end, name in talk.turns:
            yield min(
                (e.time - start for e in events if e.speaker == name and start < e.time <= end + 0.5), default=np.inf
            )

    return list(each()), share


def run(report: Report) -> None:
    for engine, targets in TARGETS.items():
        ours = with_team(engine, lambda team, talk: team.timeline(talk.samples, sample_rate=RATE).turns)
        ours(conversations("same", 0)[0])  # makes the databases before threads want them
        for kind, most in targets.items():
            found = total(conversations(kind, 0), ours)
            parts = ", ".join(
                f"{name} {100 * seconds / found.speech:.1f}"
                for name, seconds in list(vars(found).items())[1:]
                if seconds
            )
            report.at_most(f"Timeline error ({parts}), {kind}, {engine}", 100 * found.error_rate, most, "%")
            if ENGINES[engine]:
                theirs = 100 * total(conversations(kind, 0), sliding_windows).error_rate
                report.at_most(
                    f"The same against half of sliding windows' {theirs:.1f}%", 100 * found.error_rate, theirs / 2, "%"
                )
        for kind in ["cross"] if ENGINES[engine] else targets:
            talks = conversations(kind, 2)[: 20 if ENGINES[engine] else None]  # the network is slow
            seconds = sum(
                end - start - COLLAR for talk in talks for start, end, name in talk.turns if name not in talk.enrolled
            )
            report.at_most(
                f"Two strangers' time given a name, {kind}, {engine}",
                100 * total(talks, ours).stranger_named / seconds,
                10,
                "%",
            )
    for kind in ("same", "cross"):
        waits, shares = zip(*map(with_team("built in", delays), conversations(kind, 0)[:20]), strict=True)
        waits = np.concatenate(waits)
        report.limit(
            f"Live: median delay ({np.isinf(waits).mean():.0%} of turns never named), {kind}", np.median(waits), 1
        )
        report.at_most(f"Live: share of a core, {kind}", 100 * np.mean(shares), 3, "%")
