"""Everyone enrolled, ready to be compared with speech."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from voxfactor.arrays import Array
from voxfactor.embedding.network import Network, front_end_for
from voxfactor.features.bands import Band, TwoBands, band_of
from voxfactor.features.front_end import FrontEnd
from voxfactor.names import name_key
from voxfactor.recognition.calibration import RIVALS, Question, conditions, handicap, mixture_trust
from voxfactor.recognition.engines import Score
from voxfactor.recognition.gallery import MIXTURE, Gallery, Probe, probe_of
from voxfactor.recognition.reference import Reference
from voxfactor.recognition.strangers import Strangers
from voxfactor.recognition.voicelike import is_voicelike

# The shortlist holds this many frames times speakers: short clips are cheap, and the eigenspace knows them least.
_SHORTLIST_FRAMES = 3000
_SHORTLIST_GROWS_FROM = 100


class Heard:
    """A clip's speech, from `TwoBands`, with what is worked out once however many databases it meets."""

    def __init__(self, speech: Array, reference: Reference, network: Network | None, n_frames: int = 0) -> None:
        self.speech, self.n_frames = speech, n_frames or len(speech)
        self.band = band_of(speech)
        self._reference, self._network = reference, network
        self._probes: dict[Band, Probe] = {}

    def probe(self, band: Band) -> Probe:
        if band not in self._probes:
            self._probes[band] = probe_of(self._reference.bands[band], self.speech, self._network)
        return self._probes[band]

    @cached_property
    def is_voice(self) -> bool:
        return is_voicelike(self.speech, self.band, self.probe(self.band).baseline)


@dataclass(frozen=True, eq=False)
class Roster:
    """Those who have a voiceprint in one band. `people` has each one's index among the names."""

    gallery: Gallery
    people: Array
    tuned: Gallery | None = None


@dataclass(frozen=True, eq=False)
class Recogniser:
    """Threads may share one. Only those `present` can be named.

    `own` is the front end and scores of a method other than the default, which then ranks the speakers.
    Where an embedding model's scale is not known, it helps to rank but is not `trusted` to turn strangers away.
    """

    names: Sequence[str]
    rosters: Mapping[Band, Roster]
    reference: Reference
    present: Array
    network: Network | None = None
    trusted: bool = False
    strangers: Strangers | None = None
    own: tuple[FrontEnd, Score] | None = None

    @cached_property
    def front_end(self) -> TwoBands:
        return front_end_for(self.network)

    @cached_property
    def indices(self) -> dict[str, int]:
        """Each person's index, by the key of their name."""
        return {name_key(name): index for index, name in enumerate(self.names)}

    @cached_property
    def members(self) -> dict[Band, Array]:
        """The places in each band's gallery of those present."""
        return {band: np.flatnonzero(self.present[roster.people]) for band, roster in self.rosters.items()}

    @property
    def common_band(self) -> Band:
        """The widest band that everyone has."""
        return next(band for band in Band if len(self.rosters[band].people) == len(self.names))

    def among(self, people: Sequence[int] | Array) -> "Recogniser":
        return replace(self, present=np.isin(np.arange(len(self.names)), people))

    def hear(self, speech: Array, n_frames: int = 0) -> Heard:
        return Heard(speech, self.reference, self.network, n_frames)

    def passes(self, question: Question, stock_rate: float, wanted: float) -> bool:
        return stock_rate <= (self.strangers.stock_rate(question, wanted) if self.strangers else wanted)


class Contest:
    """One clip against those present in one band. The eigenspace and embeddings shortlist them for the mixtures."""

    def __init__(self, recogniser: Recogniser, heard: Heard, band: Band, fewest: int) -> None:
        roster, members = recogniser.rosters[band], recogniser.members[band]
        self.n_present, self._people = len(members), roster.people
        self._gallery, self._probe = roster.gallery, heard.probe(band)
        self._deciding = recogniser.reference.calibrations[band, recogniser.trusted]
        self._evidence = self._gallery.quick_evidence(self._probe)
        self._given = conditions(self._probe.n_frames, self._probe.range_db, self._gallery.prints.n_frames)
        self._scored = np.zeros(len(self._gallery), bool)

        ranking = recogniser.reference.calibrations[band, recogniser.network is not None]
        size = max(RIVALS + 2, _SHORTLIST_FRAMES // self._probe.n_frames)
        size = max(fewest, round(size * (1 + math.log10(max(len(members) / _SHORTLIST_GROWS_FROM, 1)))))
        self._shortlist = members
        if size < len(members):
            quick = ranking.fused(self._evidence, self._given)[members]
            self._shortlist = np.sort(members[np.argpartition(-quick, size)[:size]])
        self._score(self._shortlist)
        evidence = self._evidence[self._shortlist]
        if roster.tuned:
            evidence[:, MIXTURE] = roster.tuned.mixture_evidence(self._probe, self._shortlist)
        if not recogniser.network:
            evidence[:, MIXTURE] *= mixture_trust(self._probe.n_frames, self._probe.range_db)
        self.people = self._people[self._shortlist]
        self.scores = ranking.fused(evidence, self._given[self._shortlist])
        self.scores -= handicap(self._gallery.prints.n_frames[self._shortlist])

    def _score(self, places: Array) -> None:
        if len(fresh := places[~self._scored[places]]):
            self._evidence[fresh, MIXTURE] = self._gallery.mixture_evidence(self._probe, fresh)
            self._scored[fresh] = True

    @property
    def offset(self) -> Array | None:
        """How far the rivals' evidence lies from the level that the thresholds expect, if none was left unscored."""
        if not 1 < self.n_present == len(self._shortlist):
            return None
        rivals = np.delete(self._shortlist, self.scores.argmax())
        offset: Array = self._evidence[rivals, : len(self._deciding.level)].mean(0) - self._deciding.level
        return offset

    def includes(self, people: Array) -> Array:
        return np.isin(people, self._people)

    def answer(self, question: Question, people: Array, offset: Array | float = 0.0) -> tuple[Array, Array]:
        """For each of some people, the log odds, and the share of strangers' clips that would do as well."""
        places = np.searchsorted(self._people, people)
        self._score(places)
        # Each is set against the shortlist alone, so that asking about more people changes no answer.
        lines = np.column_stack([places, np.broadcast_to(self._shortlist, (len(places), len(self._shortlist)))])
        rival = lines != places[:, None]
        rival[:, 0] = True
        order = np.argsort(~rival, axis=1, kind="stable")[:, : len(self._shortlist)]
        lines = np.take_along_axis(lines, order, axis=1)
        first = np.zeros(len(places), int)
        return self._deciding.answer(
            question,
            self._evidence[lines, : self._deciding.n_columns] - offset,
            self._given[lines],
            first,
            self.n_present,
        )
