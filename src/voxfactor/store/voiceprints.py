"""Voiceprints in the database, as raw little-endian numbers: ten thousand archives would take seconds to open."""

import sqlite3
from collections.abc import Mapping

import numpy as np

from voxfactor.arrays import Array
from voxfactor.features.bands import Band
from voxfactor.recognition.voiceprints import Voiceprint

_POINT, _EMBEDDING = np.dtype("<f4"), np.dtype("<f2")
_MOST_WHITENING_SPEAKERS = 256


class VoiceprintTables:
    """Readers raise ValueError or TypeError for numbers that are damaged."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute

    def put(self, speaker_id: int, voiceprints: Mapping[Band, Voiceprint]) -> None:
        for table in ("voiceprints", "mixtures"):
            self._run(f"DELETE FROM {table} WHERE speaker_id = ?", [speaker_id])
        for band, each in voiceprints.items():
            vectors, residuals = (
                None if part is None else part.astype(_EMBEDDING).tobytes() for part in (each.vectors, each.residuals)
            )
            point = each.point.astype(_POINT).tobytes()
            self._run(
                "INSERT INTO voiceprints VALUES (?, ?, ?, ?, ?)", [speaker_id, band, each.n_frames, point, vectors]
            )
            self._run("INSERT INTO mixtures VALUES (?, ?, ?, ?)", [speaker_id, band, residuals, each.packed_mixture])

    def summaries(self, band: Band, n_voices: int) -> tuple[list[int], Array, Array, Array | None, Array | None]:
        """Everyone's id, frames, point and embeddings in a band, in order of name, and some people's residuals."""
        query = "FROM speakers CROSS JOIN {} ON speaker_id = id WHERE band = ? ORDER BY name_key"
        rows = self._run(f"SELECT id, n_frames, point, vectors {query.format('voiceprints')}", [band]).fetchall()
        ids, n_frames, points, embedded = ([row[column] for row in rows] for column in range(4))
        vectors = residuals = None
        if any(embedded):
            vectors = _numbers(embedded, _EMBEDDING).reshape(len(ids), 2, -1)
            some = self._run(f"SELECT residuals {query.format('mixtures')} LIMIT ?", [band, _MOST_WHITENING_SPEAKERS])
            residuals = _numbers([row[0] for row in some], _EMBEDDING).reshape(-1, vectors.shape[-1])
        return ids, np.array(n_frames, int), _numbers(points, _POINT).reshape(len(ids), n_voices), vectors, residuals

    def mixture(self, speaker_id: int, band: Band) -> bytes | None:
        row = self._run("SELECT packed FROM mixtures WHERE speaker_id = ? AND band = ?", [speaker_id, band]).fetchone()
        return row[0] if row else None


def _numbers(blobs: list[bytes], dtype: np.dtype[np.floating]) -> Array:
    numbers = np.frombuffer(b"".join(blobs), dtype).astype(np.float32, copy=False)
    if not np.isfinite(numbers).all():
        raise ValueError("a voiceprint has impossible values")
    return numbers
