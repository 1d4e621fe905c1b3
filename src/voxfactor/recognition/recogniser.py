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
from voxfactor.features.bands import Band
from voxfactor.features.quality import is_voice, main_band
from voxfactor.names import name_key
from voxfactor.recognition.background import BUILTIN, EMBEDDED
from voxfactor.recognition.calibration import N_RIVALS, Question, leaders_of
from voxfactor.recognition.enrolled import Enrolled, Voiceprints
from voxfactor.recognition.fusion import Scores
from voxfactor.recognition.impostors import Impostors
from voxfactor.recognition.settings import Settings
from voxfactor.recognition.trials import Trials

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
        familiar, lacking, backends = settings.background.familiar, 0, []
        for backend in settings.backends:
            if settings.embedding and isinstance(backend, EmbeddingBackend):
                band = Band(backend.output)
                scale = familiar.get(settings.embedding.digest, impostors.scales if impostors else {}).get(band)
                if not scale and (count := sum(map(bool, voiceprints[backend.key]))) < _FEWEST_VOICES_FOR_A_SCALE:
                    scale = next(iter(familiar.values()))[band]  # near enough to rank by
                    lacking = max(lacking, count and _FEWEST_VOICES_FOR_A_SCALE - count)
                backend = replace(backend, scale=scale)
            backends.append(backend)
        self.enrolled, calibrations = Enrolled(backends, voiceprints, subject), settings.background.calibrations
        self._fusion = calibrations[EMBEDDED if settings.embedding else BUILTIN].fusion
        self._calibration = calibrations[EMBEDDED if settings.embedding and not lacking else BUILTIN]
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

    def band_for(self, speech: Array) -> Band:
        """The band in which to follow people through this speech."""
        is_wide = self.enrolled.is_wide[self.present]
        return main_band(speech) if is_wide.any() or not len(is_wide) else Band.TELEPHONE

    def accepts(self, question: Question, rates: Array | float, false_accept: float) -> Array:
        """Whether trials that the stock thresholds would pass at these `rates` pass at the rate asked for."""
        stock_rate = self._impostors.stock_rate(question, false_accept) if self._impostors else false_accept
        return np.asarray(rates <= stock_rate)

    def score(self, batch: Sequence[Array], top: int = 1, claims: Array | None = None) -> Trials:
        """Score n clips' speech against at least their `top` likeliest speakers, and against their `claims`, (n, C).

        With a `top` of 0, each claim is judged as if that person alone were enrolled.
        """
        claims = np.empty((len(batch), 0), int) if claims is None else claims
        everyone = np.broadcast_to(self.present, (len(batch), len(self.present)))
        scores = self.enrolled.scored(self.enrolled.conditions(batch), batch, everyone, costly=False)

        n_present, rows = int(self.present.sum()), np.arange(len(batch))[:, None]
        sizes = np.maximum(_SHORTLIST_FRAMES // scores.clips[..., 0], N_RIVALS + 2)
        sizes = np.maximum(np.rint(sizes * (1 + np.log10(max(n_present / _SHORTLIST_GROWS_FROM, 1)))), top)
        quick = np.where(everyone, self._ranking(scores), -np.inf)
        shortlisted = everyone & (quick >= np.sort(quick)[rows, -np.minimum(sizes, n_present).astype(int)]) & (top > 0)
        wanted = shortlisted.copy()
        wanted[rows, claims] |= self.present[claims]
        scores = self.enrolled.scored(scores, batch, wanted, costly=True)

        # Rivals come from the shortlist alone, so that no claim changes another's answer.
        n_enrolled = n_present if top else 1
        leaders = leaders_of(np.where(shortlisted, self._calibration.fusion(scores), -np.inf), n_enrolled)
        ranking = np.where(shortlisted, self._ranking(scores), -np.inf)
        return Trials(scores, ranking, leaders, n_enrolled, np.array([*map(is_voice, batch)]), self._calibration)

    def _ranking(self, scores: Scores) -> Array:
        """The fused score or the method's own, from tuned voiceprints where there are any, (n, S)."""
        tuned = {name.removeprefix(TUNED): each for name, each in scores.values.items() if name.startswith(TUNED)}
        scores = replace(scores, values={**scores.values, **tuned}) if tuned else scores
        wide, narrow = map(self.settings.ranking_backend, Band)
        if not wide or not narrow:
            return self._fusion(scores)
        # A method's scores compare only within a band. Those who lack the clip's band are placed by the fused score.
        fused, has_band = self._fusion(scores), self.present & (scores.share(wide.key) > 0.5)
        own, fused_best = (np.where(has_band, each, -np.inf) for each in (scores.values.get(wide.key, 0), fused))
        with np.errstate(invalid="ignore"):
            placed = np.where(has_band, own, fused + (own.max(1) - fused_best.max(1))[:, None])
        return np.where(has_band.any(1, keepdims=True), placed, scores.values.get(narrow.key, 0))
