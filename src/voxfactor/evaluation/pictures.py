"""A timeline as a picture."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib.figure import Figure

from voxfactor.diarization.turns import Timeline
from voxfactor.files import replacing
from voxfactor.text import without_controls

PICTURE_MARK = "Software\0voxfactor"


@contextmanager
def any_script() -> Iterator[None]:
    """A name that the font cannot draw is no fault of the user's."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def label_of(name: str) -> str:
    return without_controls(name)[:24]


def write_picture(path: Path, timeline: Timeline) -> None:
    """A PNG file with a lane for each voice. Strangers are grey."""
    speakers, unit = list(timeline.talk_time), 60 if timeline.seconds > 300 else 1
    figure = Figure((11, 1 + 0.4 * max(len(speakers), 1)), layout="constrained")
    axes = figure.add_subplot(xlabel="Minutes" if unit == 60 else "Seconds")
    for lane, speaker in enumerate(speakers):
        turns = [turn for turn in timeline.turns if turn.speaker == speaker]
        bars = [(turn.start / unit, (turn.end - turn.start) / unit) for turn in turns]
        axes.broken_barh(bars, (lane - 0.35, 0.7), color=f"C{lane % 7}" if turns[0].known else "silver", linewidth=0)
    axes.set_yticks(range(len(speakers)), [*map(label_of, speakers)], parse_math=False)
    axes.invert_yaxis()
    with replacing(path) as file, any_script():
        figure.savefig(file, format="png", dpi=110, metadata=dict([PICTURE_MARK.split("\0")]))
