"""A user's own calibration: how the clips of people who are not enrolled fared against their database."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from voxfactor.backends.embedding import Scale
from voxfactor.features.bands import Band
from voxfactor.recognition.calibration import Question

Scales: TypeAlias = Mapping[Band, Scale]


def scales_from(plain: Mapping[str, list[float]]) -> Scales:
    return {Band(band): (float(mean), float(deviation)) for band, (mean, deviation) in plain.items()}


@dataclass(frozen=True)
class Impostors:
    """`rates` has, in order, the false-accept rate at which the stock thresholds would have let each clip in.

    `scales` is for an embedding model that the background model does not know. Neither says anything about a voice.
    """

    rates: Mapping[Question, Sequence[float]]
    scales: Scales

    def stock_rate(self, question: Question, wanted: float) -> float:
        """What to ask of the stock thresholds, so that a new impostor's clip passes with the chance `wanted`."""
        rates = self.rates[question]
        rank = wanted * (len(rates) + 1)
        return rank * rates[0] if rank < 1 else rates[int(rank) - 1] if rank < len(rates) + 1 else 1.0

    def to_json(self) -> str:
        return json.dumps({"rates": {key.name: rates for key, rates in self.rates.items()}, "scales": self.scales})

    @classmethod
    def from_json(cls, text: str) -> "Impostors":
        stored = json.loads(text)
        rates = {key: sorted(map(float, stored["rates"][key.name])) for key in (Question.OPEN, Question.CLAIM)}
        if not all(rates.values()):
            raise ValueError("the calibration is empty")
        return cls(rates, scales_from(stored["scales"]))
