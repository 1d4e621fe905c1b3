"""Recordings that a training run holds in memory."""

from pathlib import Path

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import Batch, map_batches
from voxfactor.corpus.sources import find_clips
from voxfactor.errors import AudioError

# The rest of each kind are held back for tests.
_NOISES_OF_A_KIND = 12


def decoded_groups(source: Path) -> list[list[Array]]:
    """Each speaker's clips, or each subfolder's."""
    clips = find_clips(source)
    groups: dict[str | None, list[Array]] = {}
    for clip, blocks in zip(clips, map_batches(Batch.samples, clips), strict=True):
        if isinstance(blocks, AudioError):
            raise blocks
        groups.setdefault(clip.speaker, []).append(np.concatenate(blocks))
    return [*groups.values()]


def recorded_noises(folder: Path) -> list[Array]:
    """The first twelve in each subfolder."""
    return [clip for kind in decoded_groups(folder) for clip in kind[:_NOISES_OF_A_KIND]]
