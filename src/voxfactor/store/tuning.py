"""An MCE pass over everyone enrolled. The enrolled models are kept beside the tuned ones."""

from collections.abc import Callable, Sequence
from dataclasses import asdict

import numpy as np

from voxfactor.arrays import Array
from voxfactor.choices import Method
from voxfactor.errors import DatabaseError, SettingsError
from voxfactor.mce.mixtures import tune_mixtures
from voxfactor.mce.tuning import Options, Speech, Tuning
from voxfactor.mixture.em import Recipe
from voxfactor.mixture.model import Mixture
from voxfactor.parallel import ordered_map
from voxfactor.progress import Advance
from voxfactor.recognition.engines import Model, engine_for
from voxfactor.recognition.gallery import Gallery
from voxfactor.recognition.voiceprints import speech_by_band
from voxfactor.store.database import Database
from voxfactor.store.enrolment import in_order, speech_of
from voxfactor.store.loading import load_recogniser
from voxfactor.store.tables import tables

_READING_SHARE = 0.15


def tune(database: Database, options: Options, advance: Callable[[float], object]) -> Tuning:
    with tables(database) as view:
        view.require_audio()
        revision, settings, names = view.revision(), view.settings(), list(view.names().values())
        if not settings or len(names) < 2:
            raise DatabaseError("tuning sets speakers against each other, so it needs at least two", database.name)
        if settings.method in (Method.MAP, Method.EIGENDISTANCE):
            raise SettingsError("the map and eigendistance methods have nothing for MCE to tune; eigenvoice has")
        models, recogniser = list(view.models(tuned=False).values()), load_recogniser(database, view, settings)
    changed = DatabaseError("it was changed meanwhile, and nothing was stored; tune it again", database.name)
    band = recogniser.common_band

    def read(name: str) -> list[Array]:
        with tables(database) as view:
            if view.revision() != revision:
                raise changed
            audio = view.audio(name)
        advance(_READING_SHARE / len(names))
        clips = in_order(speech_of(database.name, settings, audio))
        if own := [clip.own for clip in clips if clip.own is not None]:
            return own
        return [band.cepstra(speech) for speech in speech_by_band([clip.voice for clip in clips])[band]]

    def advance_tuning(share: float) -> None:
        advance((1 - _READING_SHARE) * share)

    speech = list(ordered_map(read, names))
    if settings.method is Method.AUTO:
        tuned, report = _tune_voiceprints(recogniser.rosters[band].gallery, speech, options, advance_tuning)
    else:
        tuned, report = engine_for(settings).tune(speech, models, options, advance_tuning)
    with tables(database, write=True) as view:
        if view.revision() != revision:
            raise changed
        stamp = {"mce": asdict(options), "steps": report.steps}
        view.set_tuned_models(dict(zip(names, tuned, strict=True)) if report.applied else {}, stamp)
    return report


def _tune_voiceprints(
    gallery: Gallery, speech: Speech, options: Options, advance: Advance
) -> tuple[Sequence[Model], Tuning]:
    def fit_all(kept: Speech) -> list[Mixture]:
        return list(ordered_map(lambda own: gallery.model.adapted(np.concatenate(own)), kept))

    mixtures = [gallery.prints.mixture(index) for index in range(len(gallery))]
    return tune_mixtures(speech, mixtures, fit_all, Recipe.variance_floor, options, advance)
