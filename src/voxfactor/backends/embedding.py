"""A speaker as a network's embeddings of their enrolment crops, which are compared with a clip's by cosine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np

from voxfactor.arrays import Array, finite_numbers, row_products, unit_length
from voxfactor.backends.cohort import cohort_statistics, normalised, pack_vector
from voxfactor.backends.network import Network
from voxfactor.backends.protocol import Backend, VoiceModel, voiceprint_rows
from voxfactor.features.bands import FBANK_HERTZ, N_FBANKS, Band
from voxfactor.features.quality import top_hertz
from voxfactor.mce.tuning import even_pieces

# The mean and deviation of the cosine between different voices, which put any network's scores on one scale.
Scale: TypeAlias = tuple[float, float]

# A network places a short clip elsewhere than a long one, so there is a score for crops of each of two lengths.
CROP_FRAMES = {"embedding-1s": 100, "embedding-3s": 300}
_MOST_CROPS: dict[str, tuple[int, int]] = {Band.WIDE: (20, 6), Band.TELEPHONE: (6, 3)}
# The length and greatest number of the built-in network's crops.
_NETWORK_CROPS = (250, 48)
_FEWEST_FBANKS = 50
# Above this, what the detector takes for a bandwidth is as likely to be speech with no hiss in it.
_WHOLE_HERTZ = 6800
_WINDOW_FRAMES = 800
_MOST_WINDOWS = 4

_MOST_FACTORS = 48
_MOST_WCCN_SPEAKERS = 200
_SHRINKAGE = 3.0
_MOST_SCALE_SPEAKERS = 512


class Embeddings:
    """S speakers' mean embeddings of short and of long crops, after within-class covariance normalisation (WCCN).

    WCCN shrinks each factor along which the speakers' own crops vary, with variance v, by sqrt(a / (a + v)).
    """

    def __init__(self, voiceprints: Sequence[bytes], n_dimensions: int) -> None:
        size = 2 * 2 * n_dimensions
        residuals = [each[size:] for each in voiceprints if each][:_MOST_WCCN_SPEAKERS] or [bytes(size)]
        within = finite_numbers(residuals, "<f2").reshape(-1, n_dimensions)
        values, vectors = np.linalg.eigh(within.T @ within)
        # With few crops the factors are mostly chance, so they count for less.
        isotropic = _SHRINKAGE * (1 + n_dimensions / len(within)) * max(values.mean(), 1e-12)
        self._factors, values = vectors[:, -_MOST_FACTORS:], np.maximum(values[-_MOST_FACTORS:], 0)
        self._cuts = (self._factors * (1 - np.sqrt(isotropic / (isotropic + values)))).T
        means = finite_numbers([each[:size] or bytes(size) for each in voiceprints], "<f2").reshape(-1, n_dimensions)
        self._means = self._normalised(means).reshape(len(voiceprints), 2, n_dimensions)

    def _normalised(self, vectors: Array) -> Array:
        return unit_length(vectors - row_products(row_products(vectors, self._factors), self._cuts))

    def cosines(self, clips: Array) -> Array:
        """Embeddings, (n, D) -> (2, n, S)."""
        clips = self._normalised(clips)
        return np.array([row_products(clips, means.T) for means in self._means.swapaxes(0, 1)])

    def measured_scale(self, impostors: Array | None = None) -> Scale:
        """Among those enrolled, or between them and the embeddings of `impostors`."""
        voices = self._means[self._means[:, 1].any(1), 1][:_MOST_SCALE_SPEAKERS]
        cosines = (voices if impostors is None else self._normalised(impostors)) @ voices.T
        cosines = cosines[~np.eye(len(voices), dtype=bool)] if impostors is None else cosines
        return float(cosines.mean()), max(float(cosines.std()), 1e-3)


@dataclass(frozen=True)
class _Embedding(Backend):
    network: Network
    telephone_fbanks: ClassVar[tuple[int, int]] = (10, 56)

    def _embedded(self, speech: Array, length: int, most: int) -> Array:
        """Of at most `most` evenly spread crops, (crops, D). Each is heard within the band and its own bandwidth."""
        lowest, highest = (0, N_FBANKS) if self.output == Band.WIDE else self.telephone_fbanks
        crops = even_pieces(speech, length)

        def embedded(crop: Array) -> Array:
            top = int(np.searchsorted(FBANK_HERTZ, hertz)) if (hertz := top_hertz(crop)) < _WHOLE_HERTZ else N_FBANKS
            return self.network.embed(crop[self.network.fbank], slice(lowest, min(highest, max(top, _FEWEST_FBANKS))))

        chosen = np.linspace(0, len(crops) - 1, min(most, len(crops))).round().astype(int)
        return np.array([embedded(crops[index]) for index in chosen])

    def extract(self, batch: Sequence[Array]) -> Array:
        """Unit vectors, (n, D). A long clip is the mean of a few windows, since a network's memory grows with it."""
        return unit_length(np.array([self._embedded(each, _WINDOW_FRAMES, _MOST_WINDOWS).mean(0) for each in batch]))


@dataclass(frozen=True)
class NetworkBackend(_Embedding):
    """The background model's own network. The score is the cosine with the enrolment's mean embedding, normalised."""

    model: VoiceModel
    # From about 180 Hz: most lines leave some of the bass, which says much about a voice.
    telephone_fbanks = (6, 58)

    @property
    def scale(self) -> Scale:
        cosines = self._cohort_scores(cohort := self.model.cohorts["network"])[~np.eye(len(cohort), dtype=bool)]
        return float(cosines.mean()), float(cosines.std())

    def _cohort_scores(self, vectors: Array) -> Array:
        return row_products(vectors, self.model.cohorts["network"].T)

    def enroll(self, speech: Array) -> bytes:
        mean = unit_length(self._embedded(speech, *_NETWORK_CROPS).mean(0))
        return pack_vector(mean, self._cohort_scores(mean[None]))

    def gallery(self, voiceprints: Sequence[bytes]) -> Array:
        return voiceprint_rows(voiceprints, self.network.n_dimensions + 2)

    def cosines(self, extracted: Array, gallery: Array) -> Array:
        return row_products(extracted, gallery[:, :-2].T)

    def score(self, extracted: Array, gallery: Array, wanted: Array) -> dict[str, Array]:
        statistics = cohort_statistics(self._cohort_scores(extracted))
        return {self.name: normalised(self.cosines(extracted, gallery), statistics, gallery[:, -2:])}


@dataclass(frozen=True)
class EmbeddingBackend(_Embedding):
    """A user's model. A score is (cosine - mean) / deviation, on a known `scale` or else on that of those enrolled."""

    scale: Scale | None = None

    def enroll(self, speech: Array) -> bytes:
        """The means of the short crops and of the long, and then how the short differ from theirs."""
        sizes = zip(CROP_FRAMES.values(), _MOST_CROPS[self.output], strict=True)
        short, long = (self._embedded(speech, *each) for each in sizes)
        return np.vstack([short.mean(0), long.mean(0), short - short.mean(0)]).astype("<f2").tobytes()

    def gallery(self, voiceprints: Sequence[bytes]) -> tuple[Embeddings, Scale]:
        embeddings = Embeddings(voiceprints, self.network.n_dimensions)
        return embeddings, self.scale or embeddings.measured_scale()

    def score(self, extracted: Array, gallery: tuple[Embeddings, Scale], wanted: Array) -> dict[str, Array]:
        embeddings, (mean, deviation) = gallery
        return dict(zip(CROP_FRAMES, (embeddings.cosines(extracted) - mean) / deviation, strict=True))
