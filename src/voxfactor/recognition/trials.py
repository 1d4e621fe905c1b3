"""A batch of clips after scoring."""

from dataclasses import dataclass

import numpy as np

from voxfactor.arrays import Array
from voxfactor.recognition.calibration import Calibration, Question
from voxfactor.recognition.fusion import Scores

_NO_VOICE_ODDS = -20


@dataclass(frozen=True, eq=False)
class Trials:
    """n clips against S speakers, of whom `n_enrolled` count as present.

    `ranking`, (n, S), is -inf for those who are not shortlisted, and `leaders`, (n, R), has each clip's best speakers.
    """

    scores: Scores
    ranking: Array
    leaders: Array
    n_enrolled: int
    is_voice: Array
    calibration: Calibration

    def best(self, top: int) -> tuple[Array, Array]:
        """Each clip's likeliest people, best first, and their scores: (n, top). A score of -inf fills a row up."""
        people = np.argsort(-self.ranking, axis=1, kind="stable")[:, :top]
        return people, np.take_along_axis(self.ranking, people, axis=1)

    def calibrated(self, question: Question, people: Array) -> tuple[Array, Array]:
        """For people who were scored, (n, C): their log odds, and the share of impostors' clips that do as well."""
        odds, rates = self.calibration(question, self.scores, people, self.leaders, self.n_enrolled)
        if question is not Question.CLOSED:
            odds[~self.is_voice], rates[~self.is_voice] = np.minimum(odds[~self.is_voice], _NO_VOICE_ODDS), np.inf
        return odds, rates
