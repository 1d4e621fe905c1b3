"""Who speaks in the files of TIMIT, LibriSpeech and AN4, laid out as they are distributed."""

import os
import re
from pathlib import Path

from voxfactor.audio.clips import Clip

# Each matches the end of a path in lower case, so any folder of the tree can be the source.
_LAYOUTS = [
    re.compile(pattern)
    for pattern in (
        r"/dr[1-8]/([fm][a-z]{3}\d)/s[aix]\d+\.[^/]+$",  # TRAIN/DR1/FCJF0/SA1.WAV
        r"/(?:train|dev|test)-(?:clean|other)[^/]*/(\d+)/(\d+)/\1-\2-\d+\.[^/]+$",  # dev-clean/84/121123/84-121123-0
        r"/an4(?:test)?_clstk/([^/]+)/[^/]+$",  # wav/an4_clstk/fash/an251-fash-b.sph
    )
]


def corpus_speaker(path: Path) -> str | None:
    """The speaker of a file in one of these corpora, or None for any other file."""
    whole = os.path.abspath(path).replace(os.sep, "/").lower()  # noqa: PTH100 (links keep their own names)
    return next((found[1] for layout in _LAYOUTS if (found := layout.search(whole))), None)


def without_converted_copies(clips: list[Clip]) -> list[Clip]:
    """Some copies of TIMIT keep SA1.WAV.wav beside SA1.WAV. Counting both would put a trial in the enrolment."""
    paths = {clip.path for clip in clips}
    return [
        clip for clip in clips if not (clip.path.removesuffix(".wav") in paths and clip.path[-8:].lower() == ".wav.wav")
    ]
