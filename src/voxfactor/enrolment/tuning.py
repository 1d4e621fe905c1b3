"""An MCE pass over everyone enrolled. The enrolled voiceprints are kept beside the tuned ones."""

from collections.abc import Mapping

from voxfactor.arrays import Array
from voxfactor.backends.likelihood import EigenGmmBackend, GmmBackend
from voxfactor.backends.mfa import MfaBackend
from voxfactor.backends.protocol import TUNED
from voxfactor.enrolment.recordings import stored_utterances
from voxfactor.errors import DatabaseError, SettingsError
from voxfactor.features.bands import Band, features_of
from voxfactor.mce.tuning import Options, Tuning
from voxfactor.parallel import ordered_map
from voxfactor.progress import Advance
from voxfactor.recognition.enrolled import speech_by_band
from voxfactor.recognition.recogniser import Recogniser
from voxfactor.recognition.settings import Settings
from voxfactor.store.database import Database
from voxfactor.store.tables import tables

_READING_SHARE = 0.15
_CHANGED = "it was changed meanwhile, and nothing was stored; tune it again"


def tuned_voiceprints(
    database: Database,
    settings: Settings,
    enrolled: Mapping[str, Mapping[str, bytes]],
    options: Options,
    advance: Advance = lambda share: None,
) -> tuple[dict[str, dict[str, bytes]], Tuning]:
    """Voiceprints by name and then by key -> the tuned ones. They are in the wide band if two people have it."""
    band = Band.WIDE if sum(bool(each.get(f"mfa/{Band.WIDE}")) for each in enrolled.values()) > 1 else Band.TELEPHONE
    backend = settings.ranking_backend(band) or MfaBackend("mfa", band, settings.background.models[band])
    if not isinstance(backend, MfaBackend | GmmBackend | EigenGmmBackend):
        raise SettingsError("the map and eigendistance methods have nothing for MCE to tune; eigenvoice has")

    def read(name: str) -> list[Array]:
        with tables(database) as view:
            audio = view.audio(name)
        advance(_READING_SHARE / len(names))
        clips = [clip.speech for clip in stored_utterances(audio, settings.filterbanks, database.name).values()]
        if not (speech := clips and speech_by_band(clips).get(band if backend.output == band else Band.TELEPHONE)):
            raise DatabaseError(_CHANGED, database.name)
        return [features_of(each, backend.output) for each in speech]

    # In order of the voiceprints, so that neither names nor an earlier tuning change the result.
    members = sorted((each[backend.key], name) for name, each in enrolled.items() if each.get(backend.key))
    voiceprints, names = zip(*members, strict=True)
    speech = list(ordered_map(read, names))
    tuned, report = backend.tune(speech, voiceprints, options, lambda share: advance((1 - _READING_SHARE) * share))
    rows = {name: {TUNED + backend.key: each} for name, each in zip(names, tuned, strict=True)}
    return rows if report.applied else {}, report


def tune(database: Database, revision: int, recogniser: Recogniser, options: Options, advance: Advance) -> Tuning:
    """`recogniser` was loaded at that `revision` of the database, or after it."""
    if len(recogniser.names) < 2:
        raise DatabaseError("tuning sets speakers against each other, so it needs at least two", database.name)
    enrolled = {
        name: {key: everyone[person] for key, everyone in recogniser.voiceprints.items()}
        for person, name in enumerate(recogniser.names)
    }
    rows, report = tuned_voiceprints(database, recogniser.settings, enrolled, options, advance)
    with tables(database, write=True) as view:
        if view.revision() != revision:
            raise DatabaseError(_CHANGED, database.name)
        view.set_tuned(rows)
    return report
