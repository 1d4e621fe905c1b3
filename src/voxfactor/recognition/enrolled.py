"""Everyone's voiceprints in one band: how they are made, and how the back ends score a batch of clips against them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeAlias, cast

import numpy as np

from voxfactor.arrays import Array
from voxfactor.backends.mfa import MfaBackend
from voxfactor.backends.plda import Ivectors, PldaBackend
from voxfactor.backends.protocol import TUNED, Backend
from voxfactor.errors import DatabaseError, ModelFileError
from voxfactor.features.bands import Band, band_of, level_range_db
from voxfactor.parallel import single_threaded_blas
from voxfactor.recognition.fusion import Scores
from voxfactor.recognition.settings import Settings

# By a back end's key, every speaker's voiceprint.
Voiceprints: TypeAlias = Mapping[str, Sequence[bytes]]

_LEAST_WIDE_FRAMES = 500


def speech_by_band(clips: Sequence[Array]) -> dict[Band, list[Array]]:
    """All of a speaker's clips serve the telephone band. The wide band needs more than a few seconds of wide ones."""
    wide = [speech for speech in clips if band_of(speech) is Band.WIDE]
    enough = sum(map(len, wide)) >= min(_LEAST_WIDE_FRAMES, sum(map(len, clips)) / 2)
    return ({Band.WIDE: wide} if enough else {}) | {Band.TELEPHONE: list(clips)}


@single_threaded_blas()
def voiceprints_of(settings: Settings, clips: Sequence[Array]) -> dict[str, bytes]:
    """One speaker's, by their back ends' keys. A back end that serves both bands is enrolled once, on everything."""
    speech = {band: np.concatenate(parts) for band, parts in speech_by_band(clips).items()}
    backends = {each.key: (each, band) for band in speech for each in settings.backends(band).values()}
    return {key: backend.enroll(speech[band]) for key, (backend, band) in backends.items()}


class Enrolled:
    """Some back ends, each with its gallery of the same S speakers. `subject` names their database in errors."""

    def __init__(self, backends: Iterable[Backend], voiceprints: Voiceprints, subject: str = "") -> None:
        self._subject = subject
        self.backends = {backend.name: backend for backend in backends}
        for name, backend in list(self.backends.items()):
            if (tuned := replace(backend, name=TUNED + name)).key in voiceprints:
                self.backends[tuned.name] = tuned
                if not backend.costly:  # only a costly one's score is calibrated, and so needed beside the tuned
                    del self.backends[name]
        with self._reading():
            self.galleries = {name: each.gallery(voiceprints[each.key]) for name, each in self.backends.items()}
        self.plda, self.mfa = cast(PldaBackend, self.backends["plda"]), cast(MfaBackend, self.backends["mfa"])
        self.ivectors: Ivectors = self.galleries["plda"]
        self.has_voiceprint: Array = self.ivectors.n_frames > 0

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, ModelFileError) as error:
            raise DatabaseError(f"a voiceprint is damaged ({error})", self._subject) from error

    def conditions(self, batch: Sequence[Array]) -> Scores:
        """The trials of some clips' speech, as yet with no scores."""
        clips = np.array([(len(speech), level_range_db(speech)) for speech in batch])
        return Scores({}, clips[:, :1], clips[:, 1:], self.ivectors.n_frames[None])

    def scored(self, scores: Scores, batch: Sequence[Array], wanted: Array, *, costly: bool) -> Scores:
        """With those of the back ends that are `costly`, or of the others."""
        values = dict(scores.values)
        for name, backend in self.backends.items():
            if backend.costly == costly:
                extracted = backend.extract(batch)
                with self._reading():
                    values |= backend.score(extracted, self.galleries[name], wanted)
        return replace(scores, values=values)

    def frame_ratios(self, frames: Array, speakers: Iterable[int]) -> Array:
        """Features, (T, d) -> the frames' scores under some speakers' mixtures, (speakers, T)."""
        with self._reading():
            return self.mfa.frame_ratios(frames, map(self.galleries["mfa"].__getitem__, speakers))[0]
