"""Everyone enrolled, ready to be compared with a batch of clips."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from voxfactor.arrays import Array
from voxfactor.backends.embedding import EmbeddingBackend
from voxfactor.backends.protocol import TUNED
from voxfactor.features.bands import Band, band_of
from voxfactor.names import name_key
from voxfactor.recognition.calibration import N_RIVALS, Question, cohort_of
from voxfactor.recognition.enrolled import Enrolled, Voiceprints
from voxfactor.recognition.fusion import Scores
from voxfactor.recognition.impostors import Impostors
from voxfactor.recognition.settings import Settings
from voxfactor.recognition.trials import BandTrials, Trials

# The shortlist holds this many frames times speakers: short clips are cheap, and the eigenspace knows them least.
_SHORTLIST_FRAMES = 3000
_SHORTLIST_GROWS_FROM = 100
_FEWEST_VOICES_FOR_A_SCALE = 8


class Recogniser:
    """Threads may share one. A person is an index into `names`, and only those `present` can be named."""

    def __init__(
        self,
        settings: Settings,
        names: Sequence[str],
        voiceprints: Voiceprints,
        impostors: Impostors | None = None,
        subject: str = "",
    ) -> None:
        self.settings, self.names, self.voiceprints, self._impostors = settings, names, voiceprints, impostors
        self.indices = {name_key(name): index for index, name in enumerate(names)}
        self.present = np.ones(len(names), bool)
        self.bands: dict[Band, Enrolled] = {}
        familiar, lacking = settings.background.familiar, 0
        for band in Band:
            backends = settings.backends(band)
            if isinstance(embedding := backends.get("embedding"), EmbeddingBackend):
                scale = familiar.get(embedding.network.file.digest, impostors.scales if impostors else {}).get(band)
                if not scale and (count := sum(map(bool, voiceprints[embedding.key]))) < _FEWEST_VOICES_FOR_A_SCALE:
                    scale = next(iter(familiar.values()))[band]  # near enough to rank by
                    lacking = max(lacking, count and _FEWEST_VOICES_FOR_A_SCALE - count)
                backends["embedding"] = replace(embedding, scale=scale)
            self.bands[band] = Enrolled(backends.values(), voiceprints, subject)
        self._ranked_by = "embedded" if settings.embedding else "builtin"
        self._calibrated_by = "builtin" if lacking else self._ranked_by
        if settings.embedding and lacking:
            logging.getLogger(__name__).warning(
                "%s: there are too few voices to calibrate this model, so it ranks the speakers while the built-in"
                " scores turn strangers away. Enrol %d more, or run 'voxfactor calibrate' on other people's audio.",
                *(settings.embedding.source, lacking),
            )

    def among(self, people: Sequence[int] | Array) -> Self:
        fewer = copy.copy(self)
        fewer.present = np.isin(np.arange(len(self.names)), people)
        return fewer

    @property
    def common_band(self) -> Band:
        """The widest band that everyone present has."""
        return Band.WIDE if self.bands[Band.WIDE].has_voiceprint[self.present].all() else Band.TELEPHONE

    def band_for(self, speech: Array) -> Band:
        """The widest band that this speech and everyone present have."""
        return band_of(speech) if self.common_band is Band.WIDE else Band.TELEPHONE

    def accepts(self, question: Question, rates: Array | float, false_accept: float) -> Array:
        """Whether trials that the stock thresholds would pass at these `rates` pass at the rate asked for."""
        stock_rate = self._impostors.stock_rate(question, false_accept) if self._impostors else false_accept
        return np.asarray(rates <= stock_rate)

    def score(self, batch: Sequence[Array], top: int = 1, claims: Array | None = None) -> Trials:
        """Score n clips' speech against at least their `top` likeliest speakers, and against their `claims`, (n, C).

        With a `top` of 0, each claim is judged as if that person alone were enrolled.
        """
        claims = np.empty((len(batch), 0), int) if claims is None else claims
        is_wide = np.array([band_of(speech) is Band.WIDE for speech in batch])
        is_wide &= self.bands[Band.WIDE].has_voiceprint[self.present].any()
        needed = {Band.WIDE: is_wide, Band.TELEPHONE: ~is_wide | (self.common_band is Band.TELEPHONE)}
        clips = {band: np.flatnonzero(mask) for band, mask in needed.items() if mask.any()}
        return Trials(batch, {band: self._score(band, batch, rows, top, claims[rows]) for band, rows in clips.items()})

    def _score(self, band: Band, batch: Sequence[Array], clips: Array, top: int, claims: Array) -> BandTrials:
        enrolled, batch = self.bands[band], [batch[index] for index in clips]
        members = self.present & enrolled.has_voiceprint
        everyone = np.broadcast_to(members, (len(batch), len(members)))
        scores = enrolled.scored(enrolled.conditions(batch), batch, everyone, costly=False)

        n_members, rows = int(members.sum()), np.arange(len(batch))[:, None]
        sizes = np.maximum(_SHORTLIST_FRAMES // scores.clip_frames, N_RIVALS + 2)
        sizes = np.maximum(np.rint(sizes * (1 + np.log10(max(n_members / _SHORTLIST_GROWS_FROM, 1)))), top)
        quick = np.where(members, self._ranking(band, scores), -np.inf)
        shortlisted = members & (quick >= np.sort(quick)[rows, -np.minimum(sizes, n_members).astype(int)]) & (top > 0)
        wanted = shortlisted.copy()
        wanted[rows, claims] |= members[claims]
        scores = enrolled.scored(scores, batch, wanted, costly=True)

        # Rivals come from the shortlist alone, so that no claim changes another's answer.
        calibration = self.settings.background.calibrations[band, self._calibrated_by]
        n_enrolled = n_members if top else 1
        cohort = cohort_of(np.where(shortlisted, calibration.fusion(scores), -np.inf), n_enrolled)
        ranking = np.where(shortlisted, self._ranking(band, scores), -np.inf)
        return BandTrials(clips, members, scores, ranking, cohort, n_enrolled, calibration)

    def _ranking(self, band: Band, scores: Scores) -> Array:
        """The method's score or the fused one, from tuned voiceprints where there are any, (n, S)."""
        tuned = {name.removeprefix(TUNED): each for name, each in scores.values.items() if name.startswith(TUNED)}
        scores = replace(scores, values={**scores.values, **tuned}) if tuned else scores
        if backend := self.settings.ranking_backend(band):
            return scores.values[backend.name]
        return self.settings.background.calibrations[band, self._ranked_by].fusion(scores)
