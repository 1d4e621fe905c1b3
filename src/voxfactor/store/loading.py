"""From the database to a recogniser. In a large one, a speaker's mixture is read when they are first shortlisted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voxfactor.choices import Method
from voxfactor.errors import DatabaseError
from voxfactor.features.bands import Band
from voxfactor.mixture.model import Mixture
from voxfactor.recognition.assembly import assemble
from voxfactor.recognition.engines import Model, engine_for
from voxfactor.recognition.gallery import Gallery, Prints
from voxfactor.recognition.recogniser import Recogniser
from voxfactor.recognition.settings import Settings
from voxfactor.recognition.strangers import Strangers
from voxfactor.recognition.voiceprints import BandModel, pack
from voxfactor.store.database import Database
from voxfactor.store.tables import Tables, tables

_MOST_READ_AT_ONCE = 256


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


def load_recogniser(
    database: Database, view: Tables, settings: Settings, strangers: Strangers | None = None
) -> Recogniser:
    """`strangers` takes the place of the stored calibration."""
    names, reference, bands = view.names(), view.reference(), {}
    places = {speaker_id: index for index, speaker_id in enumerate(names)}
    for band, model in reference.bands.items():
        try:
            ids, n_frames, points, vectors, residuals = view.voiceprints.summaries(band, model.space.n_voices)
            if (ids and (vectors is None) == bool(settings.embedding)) or (band is Band.TELEPHONE and ids != [*names]):
                raise ValueError("one is missing")
        except (ValueError, TypeError) as error:
            raise DatabaseError(f"its voiceprints are damaged ({error})", database.name) from error
        mixtures = _Mixtures(database, model, ids)
        if len(ids) <= _MOST_READ_AT_ONCE:
            mixtures.read_all(view)
        people = np.array([places[speaker_id] for speaker_id in ids], int)
        bands[band] = people, Prints(n_frames, points, mixtures, vectors, residuals)
    recogniser = assemble([*names.values()], bands, reference, settings.network, strangers or view.strangers())
    return _with_own_models(recogniser, database, view, settings)


def _with_own_models(recogniser: Recogniser, database: Database, view: Tables, settings: Settings) -> Recogniser:
    if not recogniser.names or (settings.method is Method.AUTO and not view.is_tuned()):
        return recogniser
    models, band = list(view.models(tuned=view.is_tuned()).values()), recogniser.common_band
    engine = None if settings.method is Method.AUTO else engine_for(settings)

    def fits(model: Model) -> bool:
        return engine.accepts(model) if engine else isinstance(model, Mixture) and model.n_features == band.n_features

    if len(models) != len(recogniser.names) or not all(map(fits, models)):
        raise DatabaseError("its models do not match its settings", database.name)
    if engine:
        return replace(recogniser, own=(settings.front_end, engine.scorer(models)))
    roster, mixtures = recogniser.rosters[band], [model for model in models if isinstance(model, Mixture)]
    tuned = Gallery(roster.gallery.model, replace(roster.gallery.prints, mixture=mixtures.__getitem__))
    return replace(recogniser, rosters={**recogniser.rosters, band: replace(roster, tuned=tuned)})
