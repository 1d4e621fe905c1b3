"""Bringing a database of release 0.1 to today's models, from the audio that it keeps."""

import logging
import os
from dataclasses import replace

from voxfactor.backends.protocol import TUNED
from voxfactor.enrolment.changes import refit_everyone, store_settings
from voxfactor.enrolment.loading import stored_settings
from voxfactor.enrolment.tuning import tuned_voiceprints
from voxfactor.errors import VoxfactorError
from voxfactor.features.bands import CUSTOM
from voxfactor.mce.tuning import Options
from voxfactor.recognition.background import bundled_background
from voxfactor.recognition.settings import Settings
from voxfactor.store.database import Database
from voxfactor.store.tables import Tables, tables

_log = logging.getLogger(__name__)


def renewed(view: Tables) -> Settings | None:
    """The stored settings with today's models, if the file has those of 0.1 and the audio to replace them."""
    stored = stored_settings(view)
    if not stored or stored.background.network or not view.has_audio():
        return None
    return replace(stored, background=stored.background.completed(bundled_background()))


def upgrade(database: Database) -> None:
    """All at once or not at all. A file that cannot be upgraded goes on with the models that it has."""
    assert database.path
    if not all(os.access(path, os.W_OK) for path in (database.path, database.path.resolve().parent)):
        _log.warning(
            "%s: it is read-only, so it keeps the models of release 0.1, which make more errors", database.name
        )
        return
    try:
        while not _upgraded(database):
            continue
    except VoxfactorError as error:
        _log.warning("%s: it keeps the models of release 0.1 for now (%s)", database.name, error.cause)


def _upgraded(database: Database) -> bool:
    """False if another process wrote to it meanwhile."""
    with tables(database) as view:
        if not (settings := renewed(view)):  # by another process
            return True
        revision, tuned_key = view.revision(), view.tuned_backend()
        names = {speaker_id: name for speaker_id, name, _ in view.people()}
        # What was tuned on a front end of its own owes nothing to the models that are replaced.
        kept = [tuned_key, tuned_key.removeprefix(TUNED)] if tuned_key and tuned_key.endswith(CUSTOM) else []
        old = {key: view.voiceprints(key, [*names]) for key in kept}
    voiceprints = refit_everyone(database, settings, [*names.values()])
    if tuned_key and not kept:
        for name, tuned in tuned_voiceprints(database, settings, voiceprints, Options(held_out=0))[0].items():
            voiceprints[name] |= tuned
    for key, everyone in old.items():
        for speaker_id, voiceprint in everyone.items():
            voiceprints[names[speaker_id]][key] = voiceprint
    with tables(database, write=True) as view:
        if view.revision() != revision:
            return False
        impostors = view.impostors()
        view.set_impostors(None)
        store_settings(view, settings)
        view.set_impostors(impostors)
        view.set_everyone(voiceprints)
    if impostors:
        _log.warning(
            "%s: its calibration is from the old models; calibrate it again to name more people", database.name
        )
    return True
