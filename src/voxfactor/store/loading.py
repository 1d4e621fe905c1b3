"""From the database to a recogniser. In a large one, a speaker's mixture is read when they are first shortlisted."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from voxfactor.choices import Method
from voxfactor.errors import DatabaseError
from voxfactor.features.bands import Band
from voxfactor.mixture.model import Mixture
from voxfactor.recognition.engines import engine_for
from voxfactor.recognition.gallery import Gallery, Prints
from voxfactor.recognition.recogniser import Recogniser, Roster
from voxfactor.recognition.reference import Scales
from voxfactor.recognition.settings import Settings
from voxfactor.recognition.voiceprints import BandModel, pack
from voxfactor.store.database import Database
from voxfactor.store.tables import Tables, tables

_MOST_READ_AT_ONCE = 256
FEWEST_VOICES_FOR_A_SCALE = 8


class _Mixtures:
    """A gallery's mixtures by index. Pickled for a cluster, it takes them all along."""

    def __init__(self, database: Database, model: BandModel, ids: Sequence[int]) -> None:
        self._database, self._name, self._model, self._ids = database, database.name, model, ids
        self._packed: list[bytes] = []

    def read_all(self, view: Tables) -> None:
        self._packed = [self._read(view, index) for index in range(len(self._ids))]

    def _read(self, view: Tables, index: int) -> bytes:
        # Someone who was removed meanwhile gives no evidence.
        return view.voiceprints.mixture(self._ids[index], self._model.band) or pack(self._model.prior)

    def __call__(self, index: int) -> Mixture:
        if self._packed:
            packed = self._packed[index]
        else:
            with tables(self._database) as view:
                packed = self._read(view, index)
        try:
            return self._model.unpack(packed)
        except (ValueError, TypeError) as error:
            raise DatabaseError(f"a voiceprint is damaged ({error})", self._name) from error

    def __getstate__(self) -> dict[str, object]:
        if not self._packed:
            with tables(self._database) as view:
                self.read_all(view)
        return vars(self) | {"_database": None}


def load_recogniser(database: Database, view: Tables, settings: Settings, scales: Scales | None = None) -> Recogniser:
    """`scales` takes the place of whatever is known of the embedding model's."""
    names, reference, strangers = view.names(), view.reference(), view.strangers()
    places = {speaker_id: index for index, speaker_id in enumerate(names)}
    if settings.embedding:
        scales = (
            scales or reference.familiar.get(settings.embedding.digest) or (strangers.scales if strangers else None)
        )
    rosters, trusted = {}, settings.embedding is not None
    for band, model in reference.bands.items():
        try:
            ids, n_frames, points, vectors, residuals = view.voiceprints.summaries(band, model.space.n_voices)
            if (ids and (vectors is None) == bool(settings.embedding)) or (band is Band.TELEPHONE and ids != [*names]):
                raise ValueError("one is missing")
        except (ValueError, TypeError) as error:
            raise DatabaseError(f"its voiceprints are damaged ({error})", database.name) from error
        mixtures, scale = _Mixtures(database, model, ids), scales.get(band) if scales else None
        if len(ids) <= _MOST_READ_AT_ONCE:
            mixtures.read_all(view)
        if trusted and not scale and 0 < len(ids) < FEWEST_VOICES_FOR_A_SCALE:
            trusted = False
            _say_what_is_needed(database, len(ids))
        if not scale and len(ids) < FEWEST_VOICES_FOR_A_SCALE:
            scale = next(iter(reference.familiar.values()))[band]  # near enough to rank by
        gallery = Gallery(model, Prints(n_frames, points, mixtures, vectors, residuals), scale)
        rosters[band] = Roster(gallery, np.array([places[speaker_id] for speaker_id in ids], int))
    everyone = np.ones(len(names), bool)
    recogniser = Recogniser([*names.values()], rosters, reference, everyone, settings.network, trusted, strangers)
    return _with_own_models(recogniser, database, view, settings)


def _with_own_models(recogniser: Recogniser, database: Database, view: Tables, settings: Settings) -> Recogniser:
    if not recogniser.names or (settings.method is Method.AUTO and not view.is_tuned()):
        return recogniser
    models, band = list(view.models(tuned=view.is_tuned()).values()), recogniser.common_band
    fits: Callable[[object], bool] = lambda model: isinstance(model, Mixture) and model.n_features == band.n_features  # noqa: E731
    engine = None if settings.method is Method.AUTO else engine_for(settings)
    if len(models) != len(recogniser.names) or not all(map(engine.accepts if engine else fits, models)):
        raise DatabaseError("its models do not match its settings", database.name)
    if engine:
        return replace(recogniser, own=(settings.front_end, engine.scorer(models)))
    roster, mixtures = recogniser.rosters[band], [model for model in models if isinstance(model, Mixture)]
    tuned = Gallery(roster.gallery.model, replace(roster.gallery.prints, mixture=mixtures.__getitem__))
    return replace(recogniser, rosters={**recogniser.rosters, band: replace(roster, tuned=tuned)})


def _say_what_is_needed(database: Database, n_voices: int) -> None:
    logging.getLogger(__name__).warning(
        "%s: %d voice(s) are too few to calibrate this embedding model, so it ranks the speakers while the built-in"
        " evidence turns strangers away. Enrol %d more, or run 'voxfactor calibrate' on other people's audio.",
        *(database.name, n_voices, FEWEST_VOICES_FOR_A_SCALE - n_voices),
    )
