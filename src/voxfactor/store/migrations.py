"""Files of earlier formats. Views show their tables as today's, so reading one changes nothing and needs no right to
write. The first write copies the views into tables, within its own transaction."""

import hashlib
import logging
import sqlite3
from functools import cache

import numpy as np

from voxfactor.backends.cohort import pack_vector
from voxfactor.backends.likelihood import unarchived
from voxfactor.backends.mfa import pack_mfa
from voxfactor.progress import tracked
from voxfactor.recognition.background import Background
from voxfactor.recognition.impostors import Impostors

_NO_COHORT = np.empty((1, 0))
# Format 2 knew only whether an enrolment was wide. These are the usual bandwidth and damage of each kind.
_USUAL_QUALITY = ((3700, 0.4), (7700, 0.2))

_METHOD = "(SELECT json_extract(settings, '$.method') FROM main.state)"
_KEY = f"""CASE {_METHOD}
    WHEN 'auto' THEN 'mfa/' || iif(EXISTS (SELECT 1 FROM main.voiceprints GROUP BY speaker_id HAVING count(*) < 2),
        'telephone', 'wide')
    WHEN 'map' THEN 'map/custom' WHEN 'eigenvoice' THEN 'eigengmm/custom'
    WHEN 'eigendistance' THEN 'eigendistance/custom' ELSE 'gmm/custom' END"""
_VIEWS = f"""
CREATE TEMP VIEW state AS SELECT settings, revision, has_audio, cautious(strangers) AS strangers FROM main.state;
CREATE TEMP VIEW background AS
    SELECT digest || ifnull((SELECT json_extract(settings, '$.background') FROM main.state), '') AS digest,
        completed(archive) AS archive FROM reference;
CREATE TEMP VIEW speakers AS
    SELECT id, name, name_key, digest_of(
        (SELECT joined(point, vectors) FROM main.voiceprints WHERE speaker_id = id AND band = 'telephone'),
        (SELECT archive FROM models WHERE speaker_id = id), (SELECT archive FROM tuned_models WHERE speaker_id = id)
    ) AS digest FROM main.speakers;
CREATE TEMP VIEW voiceprints (speaker_id, backend, voiceprint) AS
    SELECT speaker_id, 'plda/' || band, ivector(point) FROM main.voiceprints
    UNION ALL SELECT speaker_id, 'quality', quality(n_frames, max(band) = 'wide') FROM main.voiceprints GROUP BY 1
    UNION ALL SELECT speaker_id, 'mfa/' || band, packed FROM mixtures
    UNION ALL SELECT speaker_id, 'embedding/' || band, joined(vectors, residuals)
        FROM main.voiceprints JOIN mixtures USING (speaker_id, band) WHERE vectors NOTNULL
    UNION ALL SELECT speaker_id, {_KEY}, iif({_METHOD} = 'eigendistance', projected(archive), archive) FROM models
    UNION ALL SELECT speaker_id, 'tuned-' || {_KEY}, iif({_METHOD} = 'auto', packed(archive), archive) FROM tuned_models
"""
_BEGIN_UPGRADE = """
CREATE TABLE new_background (digest TEXT NOT NULL, archive BLOB NOT NULL);
INSERT INTO new_background SELECT * FROM temp.background;
ALTER TABLE main.speakers ADD COLUMN digest BLOB;
UPDATE main.speakers AS old SET digest = (SELECT digest FROM temp.speakers WHERE id = old.id);
CREATE TABLE new_voiceprints (
    speaker_id INTEGER NOT NULL REFERENCES speakers ON DELETE CASCADE,
    backend TEXT NOT NULL, voiceprint BLOB NOT NULL, PRIMARY KEY (backend, speaker_id))
"""
_END_UPGRADE = """
UPDATE main.state SET strangers = cautious(strangers);
DROP VIEW temp.state; DROP VIEW temp.background; DROP VIEW temp.speakers; DROP VIEW temp.voiceprints;
DROP TABLE reference; DROP TABLE background; DROP TABLE voiceprints; DROP TABLE mixtures;
DROP TABLE models; DROP TABLE tuned_models;
ALTER TABLE new_background RENAME TO background; ALTER TABLE new_voiceprints RENAME TO voiceprints;
CREATE INDEX voiceprints_by_speaker ON voiceprints (speaker_id);
PRAGMA user_version = 3
"""


def from_format_2(connection: sqlite3.Connection, subject: str, *, upgrade: bool) -> None:
    def run(script: str) -> None:
        for statement in script.split(";"):
            connection.execute(statement)

    @cache
    def custom() -> Background | None:
        row = connection.execute("SELECT archive FROM main.background").fetchone()
        return Background.from_bytes(row[0], subject) if row else None

    def cautious(text: str | None) -> str | None:
        """A user's calibration was relative to the thresholds of 0.1, so it may now only make ours stricter."""
        if not text:
            return None
        stored = Impostors.from_json(text)
        rates = {
            key: [min(rate, rank / (len(each) + 1)) for rank, rate in enumerate(each, 1)]
            for key, each in stored.rates.items()
        }
        return Impostors(rates, stored.scales).to_json()

    def completed(reference: bytes) -> bytes:
        return model.completed(Background.from_bytes(reference, subject)).data if (model := custom()) else reference

    def projected(archive: bytes) -> bytes:
        model = custom()
        assert model
        return pack_vector(model.models["custom"].plda.project(unarchived(archive)[None])[0], _NO_COHORT)

    def quality(n_frames: int, is_wide: bool) -> bytes:
        return np.array([n_frames, *_USUAL_QUALITY[is_wide]], "<f4").tobytes()

    def joined(*blobs: bytes | None) -> bytes:
        return b"".join(filter(None, blobs))

    for function in (cautious, completed, projected, quality, joined):
        connection.create_function(function.__name__, -1, function)
    connection.create_function("digest_of", -1, lambda *blobs: hashlib.sha256(joined(*blobs)).digest())
    connection.create_function("ivector", 1, lambda point: pack_vector(np.frombuffer(point, "<f4"), _NO_COHORT))
    connection.create_function("packed", 1, lambda archive: pack_mfa(unarchived(archive)))
    run(_VIEWS)
    if upgrade:
        run(_BEGIN_UPGRADE)
        ids = connection.execute("SELECT id FROM main.speakers").fetchall()
        logging.getLogger(__name__).info(
            "%s: upgrading it from format 2, which earlier releases then cannot open", subject
        )
        for speaker_id in tracked("Upgrading", ids, len(ids)):
            connection.execute(
                "INSERT INTO new_voiceprints SELECT * FROM temp.voiceprints WHERE speaker_id = ?", speaker_id
            )
        run(_END_UPGRADE)
