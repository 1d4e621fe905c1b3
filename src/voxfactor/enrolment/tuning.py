"""An MCE pass over everyone enrolled. The enrolled voiceprints are kept beside the tuned ones."""

from voxfactor.arrays import Array
from voxfactor.backends.likelihood import EigenGmmBackend, GmmBackend
from voxfactor.backends.mfa import MfaBackend
from voxfactor.backends.protocol import TUNED
from voxfactor.enrolment.recordings import stored_utterances
from voxfactor.errors import DatabaseError, SettingsError
from voxfactor.features.bands import CUSTOM, Band, features_of
from voxfactor.mce.tuning import Options, Tuning
from voxfactor.parallel import ordered_map
from voxfactor.progress import Advance
from voxfactor.recognition.enrolled import speech_by_band
from voxfactor.recognition.recogniser import Recogniser
from voxfactor.store.database import Database
from voxfactor.store.tables import tables

_READING_SHARE = 0.15


def tune(database: Database, revision: int, recogniser: Recogniser, options: Options, advance: Advance) -> Tuning:
    """`recogniser` was loaded at that `revision` of the database, or after it."""
    settings, names, band = recogniser.settings, recogniser.names, recogniser.common_band
    if len(names) < 2:
        raise DatabaseError("tuning sets speakers against each other, so it needs at least two", database.name)
    backend = settings.ranking_backend(band) or recogniser.bands[band].mfa
    if not isinstance(backend, MfaBackend | GmmBackend | EigenGmmBackend):
        raise SettingsError("the map and eigendistance methods have nothing for MCE to tune; eigenvoice has")
    changed = DatabaseError("it was changed meanwhile, and nothing was stored; tune it again", database.name)

    def read(name: str) -> list[Array]:
        with tables(database) as view:
            if view.revision() != revision:
                raise changed
            audio = view.audio(name)
        advance(_READING_SHARE / len(names))
        clips = [clip.speech for clip in stored_utterances(audio, settings.filterbanks, database.name).values()]
        speech = speech_by_band(clips)[Band.TELEPHONE if backend.output == CUSTOM else band]
        return [features_of(each, backend.output) for each in speech]

    # In order of the voiceprints, so that neither names nor an earlier tuning change the result.
    voiceprints, names = zip(*sorted(zip(recogniser.voiceprints[backend.key], names, strict=True)), strict=True)
    speech = list(ordered_map(read, names))
    tuned, report = backend.tune(speech, voiceprints, options, lambda share: advance((1 - _READING_SHARE) * share))
    with tables(database, write=True) as view:
        if view.revision() != revision:
            raise changed
        rows = {name: {TUNED + backend.key: each} for name, each in zip(names, tuned, strict=True)}
        view.set_tuned(rows if report.applied else {})
    return report
