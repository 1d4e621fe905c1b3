"""The voices within one recording, found by merging stretches that sound alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxfactor.arrays import Array, unit_length
from voxfactor.eigenvoice.scatter import Plda
from voxfactor.features.speech import FRAMES_PER_SECOND

# The eigenspace learnt how one voice varies from stretches of 3 s. Long speech earns only so much more trust.
_TRAINED_FRAMES = 3 * FRAMES_PER_SECOND
_MOST_TRUST = 1.5
_EMBEDDING_WEIGHT = 6.0
_EMBEDDING_MIDPOINT = 3.5


@dataclass(frozen=True, eq=False)
class Voice:
    """The mean `point` and embedding `vector` of `n_frames` of speech. Voices with different `person`s never merge."""

    n_frames: int
    point: Array
    vector: Array | None
    person: int | None = None

    def joined(self, other: "Voice") -> "Voice":
        n_frames = self.n_frames + other.n_frames

        def mean(one: Array, another: Array) -> Array:
            return np.asarray((self.n_frames * one + other.n_frames * another) / n_frames)

        vector = None if self.vector is None or other.vector is None else mean(self.vector, other.vector)
        return Voice(n_frames, mean(self.point, other.point), vector, self.person)


@dataclass(frozen=True, eq=False)
class Likeness:
    """A log likelihood ratio of one voice against two. `scale` is that of an embedding model's cosines."""

    plda: Plda
    scale: tuple[float, float] | None

    def _fit(self, trust: Array, sums: Array) -> Array:
        spread = 1 + trust[..., None] * self.plda.between
        fit: Array = 0.5 * (sums**2 * self.plda.between / spread - np.log(spread)).sum(-1)
        return fit

    def __call__(self, one: Voice, others: Sequence[Voice]) -> Array:
        everyone = [one, *others]
        trust = np.minimum(np.array([voice.n_frames for voice in everyone]) / _TRAINED_FRAMES, _MOST_TRUST)
        sums = trust[:, None] * np.array([voice.point for voice in everyone])
        apart = self._fit(trust, sums)
        ratios: Array = self._fit(trust[0] + trust[1:], sums[0] + sums[1:]) - apart[0] - apart[1:]
        if self.scale:
            vectors = unit_length(np.array([voice.vector for voice in everyone]))
            ratios += _EMBEDDING_WEIGHT * (
                (vectors[1:] @ vectors[0] - self.scale[0]) / self.scale[1] - _EMBEDDING_MIDPOINT
            )
        return ratios


def merged(
    voices: Sequence[Voice], likeness: Likeness, threshold: float, most: int | None = None
) -> tuple[list[Voice], Array]:
    """Join the likest two for as long as they pass `threshold`, or there are more than `most`.

    Returns what is left, and where each of the given voices went.
    """

    def likeness_of(one: Voice, others: Sequence[Voice]) -> Array:
        return np.where([other.person == one.person for other in others], likeness(one, others), -np.inf)

    voices, homes = list(voices), np.arange(len(voices))
    ratios = np.full((len(voices), len(voices)), -np.inf)
    for index in range(1, len(voices)):
        ratios[index, :index] = ratios[:index, index] = likeness_of(voices[index], voices[:index])
    left = list(range(len(voices)))
    while len(left) > 1:
        kept, gone = sorted(divmod(int(ratios.argmax()), len(voices)))
        if not ratios[kept, gone] > (threshold if len(left) <= (most or len(left)) else -np.inf):
            break
        voices[kept], homes[homes == gone] = voices[kept].joined(voices[gone]), kept
        left.remove(gone)
        ratios[gone] = ratios[:, gone] = -np.inf
        if others := [index for index in left if index != kept]:
            ratios[kept, others] = ratios[others, kept] = likeness_of(voices[kept], [voices[index] for index in others])
    return [voices[index] for index in left], np.searchsorted(left, homes)
