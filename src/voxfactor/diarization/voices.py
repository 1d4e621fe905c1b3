"""The voices within one recording, found by merging stretches that sound alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxfactor.arrays import Array
from voxfactor.eigenvoice.scatter import Plda
from voxfactor.features.speech import FRAMES_PER_SECOND

# The eigenspace learnt how one voice varies from stretches of 3 s. Long speech earns only so much more trust.
_TRAINED_FRAMES = 3 * FRAMES_PER_SECOND
_MOST_TRUST = 1.5
_EMBEDDING_WEIGHT = 24.0
_EMBEDDING_MIDPOINT = 3.2


@dataclass(frozen=True, eq=False)
class Voice:
    """The mean `ivector` and `embedding` of `n_frames` of speech. Voices with different `person`s never merge."""

    n_frames: int
    ivector: Array
    embedding: Array
    person: int | None = None

    def joined(self, other: "Voice") -> "Voice":
        n_frames = self.n_frames + other.n_frames

        def mean(one: Array, another: Array) -> Array:
            return np.asarray((self.n_frames * one + other.n_frames * another) / n_frames)

        return Voice(n_frames, mean(self.ivector, other.ivector), mean(self.embedding, other.embedding), self.person)


@dataclass(frozen=True, eq=False)
class Affinity:
    """A log likelihood ratio of one voice against two. `scale` is that of the network's cosines."""

    plda: Plda
    scale: tuple[float, float]

    def __call__(self, one: Voice, others: Sequence[Voice]) -> Array:
        everyone = [one, *others]
        counts = np.minimum([[voice.n_frames / _TRAINED_FRAMES] for voice in everyone], _MOST_TRUST)
        scorer = self.plda.scorer(np.array([voice.ivector for voice in others]), counts[1:], counts[0, 0])
        ratios: Array = scorer(one.ivector[None])[0]
        # The product of two mean embeddings is the mean cosine between the voices' stretches: average linkage.
        cosines = np.array([voice.embedding for voice in others]) @ one.embedding
        ratios += _EMBEDDING_WEIGHT * ((cosines - self.scale[0]) / self.scale[1] - _EMBEDDING_MIDPOINT)
        return ratios


def merged(
    voices: Sequence[Voice], affinity: Affinity, threshold: float, most: int | None = None
) -> tuple[list[Voice], Array]:
    """Join the likest two for as long as they pass `threshold`, or there are more than `most`.

    Returns what is left, and where each of the given voices went.
    """

    def affinity_of(one: Voice, others: Sequence[Voice]) -> Array:
        return np.where([other.person == one.person for other in others], affinity(one, others), -np.inf)

    voices, homes = list(voices), np.arange(len(voices))
    ratios = np.full((len(voices), len(voices)), -np.inf)
    for index in range(1, len(voices)):
        ratios[index, :index] = ratios[:index, index] = affinity_of(voices[index], voices[:index])
    left = list(range(len(voices)))
    while len(left) > 1:
        kept, gone = sorted(divmod(int(ratios.argmax()), len(voices)))
        if not ratios[kept, gone] > (threshold if len(left) <= (most or len(left)) else -np.inf):
            break
        voices[kept], homes[homes == gone] = voices[kept].joined(voices[gone]), kept
        left.remove(gone)
        ratios[gone] = ratios[:, gone] = -np.inf
        if others := [index for index in left if index != kept]:
            ratios[kept, others] = ratios[others, kept] = affinity_of(voices[kept], [voices[index] for index in others])
    return [voices[index] for index in left], np.searchsorted(left, homes)
