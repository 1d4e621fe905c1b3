"""Capturing a person's enrolment from the microphone."""

import sys
from typing import TYPE_CHECKING

from voxfactor.cli.output import tell
from voxfactor.errors import NoSpeechError

if TYPE_CHECKING:
    from voxfactor import Clip

_LONGEST_SECONDS = 120
_LONGEST_WAIT_SECONDS = 15


def recorded(speaker: str) -> "Clip":
    """Listens until there is enough speech. Ctrl-C gives up, and stores nothing."""
    import numpy as np

    from voxfactor import Clip
    from voxfactor.audio.clips import SAMPLE_RATE
    from voxfactor.audio.microphone import microphone_blocks
    from voxfactor.diarization.cells import CELLS_PER_SECOND, speech_cells
    from voxfactor.enrolment.advice import ENOUGH_SECONDS
    from voxfactor.features.bands import Filterbanks
    from voxfactor.features.speech import FRAMES_PER_SECOND

    stream, shown, n_cells = Filterbanks().stream(SAMPLE_RATE), None, 0
    frames = stream.push(np.empty(0)).features
    blocks: list[np.ndarray] = []
    for block in microphone_blocks(SAMPLE_RATE):
        if not blocks:
            tell(f"Recording {speaker}. Speak as usual, about anything; Ctrl-C gives up.")
        blocks.append(block)
        frames, seconds = np.concatenate([frames, stream.push(block).features]), sum(map(len, blocks)) / SAMPLE_RATE
        if len(frames) >= FRAMES_PER_SECOND:
            n_cells, frames = n_cells + len(speech_cells(frames)), frames[:0]
        wanted = max(ENOUGH_SECONDS - n_cells // CELLS_PER_SECOND, 0)
        if wanted != shown and (sys.stderr.isatty() or not wanted % 5):
            print(
                f"{wanted:2} s more of speech wanted",
                end="\r" if sys.stderr.isatty() and wanted else "\n",
                file=sys.stderr,
            )
        shown = wanted
        if not n_cells and seconds > _LONGEST_WAIT_SECONDS:
            raise NoSpeechError(f"no speech in {_LONGEST_WAIT_SECONDS} s; is it muted?", "the microphone")
        if not wanted or seconds > _LONGEST_SECONDS:
            break
    return Clip(np.concatenate(blocks), speaker, sample_rate=SAMPLE_RATE)
