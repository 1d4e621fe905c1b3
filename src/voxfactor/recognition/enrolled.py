"""Everyone's voiceprints: how they are made, and how the back ends score a batch of clips against them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias, cast

import numpy as np

from voxfactor.arrays import Array
from voxfactor.backends.mfa import MfaBackend
from voxfactor.backends.plda import PldaBackend
from voxfactor.backends.protocol import TUNED, Backend, voiceprint_rows
from voxfactor.errors import DatabaseError, ModelFileError
from voxfactor.features.bands import Band
from voxfactor.features.detector import FULL_HERTZ
from voxfactor.features.quality import is_voice, quality_of, top_hertz, wide_share
from voxfactor.parallel import single_threaded_blas
from voxfactor.recognition.fusion import Scores

# By a back end's key, every speaker's voiceprint.
Voiceprints: TypeAlias = Mapping[str, Sequence[bytes]]

# The key under which the quality of a speaker's widest speech is kept among their voiceprints.
QUALITY = "quality"

_LEAST_WIDE_FRAMES = 500
_LIKE_HERTZ = 1000
# An enrolment that reaches this far counts as whole. Otherwise one dull voice has every clip scored in both bands.
_DULL_HERTZ = 6000


def speech_by_band(clips: Sequence[Array]) -> dict[Band, list[Array]]:
    """All of a speaker's clips that hold a voice serve the telephone band.

    The wide band takes those that are about as wide as the widest few seconds, if it counts at their bandwidth.
    """
    clips = [*filter(is_voice, clips)] or clips
    tops, lengths = np.array([(top_hertz(speech), len(speech)) for speech in clips]).T
    order = np.argsort(-tops)
    top = tops[order][np.searchsorted(lengths[order].cumsum(), min(_LEAST_WIDE_FRAMES, lengths.sum() / 2))]
    wide = [speech for speech, its_top in zip(clips, tops, strict=True) if its_top > top - _LIKE_HERTZ]
    return ({Band.WIDE: wide} if wide_share(top, "fbank") else {}) | {Band.TELEPHONE: list(clips)}


@single_threaded_blas()
def voiceprints_of(backends: Iterable[Backend], clips: Sequence[Array]) -> dict[str, bytes]:
    """One speaker's, by their back ends' keys."""
    speech: dict[str, Array] = {band: np.concatenate(parts) for band, parts in speech_by_band(clips).items()}
    everything = speech[Band.TELEPHONE]
    usable = (each for each in backends if each.output != Band.WIDE or Band.WIDE in speech)
    voiceprints = {each.key: each.enroll(speech.get(each.output, everything)) for each in usable}
    return voiceprints | {QUALITY: quality_of(speech.get(Band.WIDE, everything)).astype("<f4").tobytes()}


class Enrolled:
    """Some back ends by their keys, each with its gallery of the same S speakers.

    `qualities`, (S, 3), has those of their speech, and `subject` names their database in errors.
    """

    def __init__(self, backends: Iterable[Backend], voiceprints: Voiceprints, subject: str = "") -> None:
        self._subject = subject
        self.backends = {backend.key: backend for backend in backends}
        for key, backend in list(self.backends.items()):
            if TUNED + key in voiceprints:
                self.backends[TUNED + key] = replace(backend, name=TUNED + backend.name)
                if not backend.costly:  # only a costly one's score is calibrated, and so needed beside the tuned
                    del self.backends[key]
        with self._reading():
            self.galleries = {key: each.gallery(voiceprints[key]) for key, each in self.backends.items()}
            self.qualities = voiceprint_rows(voiceprints[QUALITY], 3)
        self.qualities[self.qualities[:, 1] > _DULL_HERTZ, 1] = FULL_HERTZ
        self.is_wide: Array = wide_share(self.qualities[:, 1]) > 0.5

    @property
    def common_band(self) -> Band:
        """The widest that suits everyone."""
        return Band.WIDE if self.is_wide.all() else Band.TELEPHONE

    def plda(self, band: Band) -> PldaBackend:
        return cast(PldaBackend, self.backends[f"plda/{band}"])

    def mfa(self, band: Band) -> MfaBackend:
        return cast(MfaBackend, self.backends[f"mfa/{band}"])

    def gallery(self, backend: Backend) -> Any:
        return self.galleries[backend.key]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, ModelFileError) as error:
            raise DatabaseError(f"a voiceprint is damaged ({error})", self._subject) from error

    def conditions(self, batch: Sequence[Array]) -> Scores:
        """The trials of some clips' speech, as yet with no scores."""
        return Scores({}, np.array([*map(quality_of, batch)])[:, None], self.qualities[None])

    def scored(self, scores: Scores, batch: Sequence[Array], wanted: Array, *, costly: bool) -> Scores:
        """With those of the back ends that are `costly`, or of the others, for the trials in which they count."""
        values = dict(scores.values)
        for key, backend in self.backends.items():
            counted = wanted & (scores.share(key) > 0)
            if backend.costly == costly and len(clips := np.flatnonzero(counted.any(1))):
                extracted = backend.extract([batch[clip] for clip in clips.tolist()])
                with self._reading():
                    found = backend.score(extracted, self.galleries[key], counted[clips])
                for name, rows in found.items():
                    values[f"{name}/{backend.output}"] = whole = np.zeros(wanted.shape)
                    whole[clips] = rows
        return replace(scores, values=values)

    def frame_ratios(self, band: Band, frames: Array, speakers: Iterable[int]) -> Array:
        """Features, (T, d) -> the frames' scores under some speakers' mixtures, (speakers, T)."""
        with self._reading():
            return self.mfa(band).frame_ratios(frames, map(self.gallery(self.mfa(band)).__getitem__, speakers))
