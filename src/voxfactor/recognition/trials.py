"""A batch of clips after scoring. Each speaker is judged in the widest band that both they and the clip have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxfactor.arrays import Array
from voxfactor.features.bands import Band
from voxfactor.recognition.calibration import Calibration, Question
from voxfactor.recognition.fusion import Scores
from voxfactor.recognition.voicelike import is_voicelike


@dataclass(frozen=True, eq=False)
class BandTrials:
    """Some `clips` of a batch, (n,), against the `members`, (S,), who are present and have a voiceprint in one band.

    `ranking`, (n, S), is -inf for those who are not shortlisted, and `cohort`, (n, R), has each clip's best speakers.
    """

    clips: Array
    members: Array
    scores: Scores
    ranking: Array
    cohort: Array
    n_enrolled: int
    calibration: Calibration


@dataclass(frozen=True, eq=False)
class Trials:
    """`bands` has the wide one first."""

    batch: Sequence[Array]
    bands: Mapping[Band, BandTrials]

    @cached_property
    def is_voice(self) -> Array:
        is_voice = np.zeros(len(self.batch), bool)
        for band, trials in reversed(list(self.bands.items())):
            for clip, (likelihood,) in zip(trials.clips, trials.scores.values["ubm"], strict=True):
                is_voice[clip] = is_voicelike(self.batch[clip], band, likelihood)
        return is_voice

    def best(self, top: int) -> tuple[Array, Array]:
        """Each clip's likeliest people, best first, and their scores: (n, top). A score of -inf fills a row up."""
        wide, narrow = self.bands.get(Band.WIDE), self.bands.get(Band.TELEPHONE)
        ranking = np.empty((len(self.batch), len(next(iter(self.bands.values())).members)))
        if narrow:
            ranking[narrow.clips] = narrow.ranking
        if wide and narrow and wide.n_enrolled < narrow.n_enrolled:
            # Some were enrolled by telephone. Only the narrow band, which everyone has, can say that it is one of them.
            shared = ranking[wide.clips]
            behind = shared - shared.max(1, keepdims=True) + wide.ranking.max(1, keepdims=True)
            wide_leads = wide.members[shared.argmax(1), None]
            ranking[wide.clips] = np.where(wide_leads, np.where(wide.members, wide.ranking, behind), shared)
        elif wide:
            ranking[wide.clips] = wide.ranking
        people = np.argsort(-ranking, axis=1, kind="stable")[:, :top]
        return people, np.take_along_axis(ranking, people, axis=1)

    def calibrated(self, question: Question, people: Array, offsets: Mapping[str, float] = {}) -> tuple[Array, Array]:
        """For people who were scored, (n, C): their log odds, and the share of impostors' clips that would do as well.

        `offsets` are what the recording adds to everyone's scores, where other clips of it have shown that.
        """
        odds, rates, n_present = np.empty(people.shape), np.empty(people.shape), 0
        for trials in reversed(list(self.bands.values())):
            clips, n_present = trials.clips, n_present or trials.n_enrolled
            found = trials.calibration(
                question, trials.scores.less(offsets), people[clips], trials.cohort, trials.n_enrolled
            )
            # The narrow band lets in its own share of impostors.
            share = trials.n_enrolled / n_present if question is Question.OPEN else 1
            judged = trials.members[people[clips]]
            odds[clips], rates[clips] = np.where(judged, (found[0], found[1] / share), (odds[clips], rates[clips]))
        if question is not Question.CLOSED:
            odds[~self.is_voice], rates[~self.is_voice] = np.minimum(odds[~self.is_voice], -20), np.inf
        return odds, rates

    def offsets(self) -> dict[str, float]:
        """How far the first clip's rivals score above the level that the thresholds expect, if all were scored."""
        trials = next(iter(self.bands.values()))
        scored, names = np.isfinite(trials.ranking[0]), trials.calibration.fusion.names
        if not 1 < trials.n_enrolled == scored.sum():
            return {}
        scored[trials.ranking[0].argmax()] = False
        means = [trials.scores.values[name][0, scored].mean() for name in names]
        return dict(zip(names, means - trials.calibration.level, strict=True))
