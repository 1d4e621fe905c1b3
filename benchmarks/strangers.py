"""Small and middling databases on every corpus: how many strangers get a name, and how many members get theirs.

Members are drawn from everyone, but only the clips of the held-out speakers are counted.
"""

import numpy as np

from accuracy import LIBRI
from speech import RATE, by_speaker, decoded, half_of
from teams import enrolled, names_given
from timing import Report
from voxfactor import Clip, Speakers

LISTS = [
    ("sessions/enroll", "sessions/test-3s"),
    ("sessions/enroll", "sessions/test-1s"),
    ("moods/enroll", "moods/test"),
    ("crowd/enroll", "crowd/test"),
    ("crowd/enroll", "crowd/strangers"),
    (LIBRI, "librispeech/same-3s"),
    (LIBRI, "librispeech/cross-3s"),
    ("an4/enroll", "an4/test"),
    ("an4/enroll", "an4/test-0.7s"),
    ("words/enroll-27", "words/test"),
]
SIZES, N_DRAWS, CLIPS_A_DRAW = (1, 4, 20), 60, 16


def shares(team: Speakers, enrolment: str, trials: str, size: int) -> tuple[float, float]:
    """Of the strangers' clips that get a name, and of the members' that get the right one."""
    (truths, signals), names, named = decoded(trials), list(by_speaker(enrolment)), ([], [])
    counted = np.isin(truths, half_of(enrolment if np.isin(truths, names).any() else trials))
    for draw in range(N_DRAWS):
        random = np.random.default_rng([size, draw])
        members = random.permutation(names)[: min(size, len(names) - 3)].tolist()
        known = np.isin(truths, members)
        chosen = np.concatenate(
            [random.permutation(np.flatnonzero(counted & each))[:CLIPS_A_DRAW] for each in (~known, known)]
        )
        given = names_given(team, [Clip(signals[index], sample_rate=RATE) for index in chosen], speakers=members)
        named[0].extend((given != "")[~known[chosen]])
        named[1].extend((given == truths[chosen])[known[chosen]])
    return 100 * np.mean(named[0]), 100 * np.mean(named[1] or np.nan)


def run(report: Report) -> None:
    for enrolment, trials in LISTS:
        with Speakers.open(enrolled(enrolment)) as team:
            strangers, members = np.transpose([shares(team, enrolment, trials, size) for size in SIZES])
        each = "; ".join(f"{size}: {a:.1f} ({b:.0f})" for size, a, b in zip(SIZES, strangers, members, strict=True))
        report.at_most(f"{trials}: strangers (and members) named with {each}", strangers.max(), 7.5, "%")
        if trials == "moods/test":
            report.at_least("Other moods, in families of four: named", members[SIZES.index(4)], 55, "%")
