import sys
from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from voxfactor.choices import FALSE_ACCEPT
from voxfactor.cli.arguments import DatabasePath, FalseAccept, Present, names_in
from voxfactor.cli.output import clock, print_json, printable
from voxfactor.errors import SettingsError

if TYPE_CHECKING:
    from voxfactor.arrays import Array
    from voxfactor.diarization.live import Stream

_CLEAR_LINE = "\r\x1b[K"


def listen(
    database: DatabasePath,
    source: Annotated[str | None, typer.Argument(metavar="[-]", help="'-' reads a pipe, not the microphone.")] = None,
    rate: Annotated[
        int | None,
        typer.Option(metavar="HZ", min=1, help="The pipe has raw 16-bit mono samples at this rate, not WAV."),
    ] = None,
    speakers: Present = None,
    false_accept: FalseAccept = FALSE_ACCEPT,
    channel: Annotated[
        list[int] | None, typer.Option(metavar="N", min=1, help="Hear this channel of the pipe alone.")
    ] = None,
) -> None:
    """Name the speaker live, with a line for each change: a display on a terminal, and else JSON. Ctrl-C ends it."""
    from voxfactor import Speakers
    from voxfactor.audio.clips import SAMPLE_RATE
    from voxfactor.audio.microphone import microphone_blocks
    from voxfactor.audio.pipes import read_pipe

    if source not in (None, "-"):
        raise SettingsError("listen reads the microphone, or a pipe with '-'; for a file, use timeline", source)
    if not source and (rate or channel):
        raise SettingsError("--rate and --channel describe a pipe; give '-' too")
    if channel and len(set(channel)) > 1:
        raise SettingsError("listen follows one channel, or all of them together", "--channel")
    if source and sys.stdin.isatty():
        raise SettingsError("'-' reads audio from a pipe, and none is attached")
    with Speakers.open(database) as team:
        stream = team.stream(SAMPLE_RATE, speakers=names_in(speakers), false_accept=false_accept)
        if source:
            pipe = open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)  # noqa: SIM115
            blocks = read_pipe(pipe, SAMPLE_RATE, rate, channel[0] if channel else None)
        else:
            blocks = microphone_blocks(SAMPLE_RATE)
        if sys.stdout.isatty():
            _display(stream, blocks)
        else:
            for block in blocks:
                for event in stream.push(block):
                    print_json(asdict(event) | {"confidence": round(event.confidence, 4)})


def _display(stream: "Stream", blocks: "Iterable[Array]") -> None:
    """A line for each change, above one that shows the time and the present speaker."""
    now = "nobody yet"
    try:
        for block in blocks:
            for event in stream.push(block):
                now = printable(event.speaker or "(unknown)")
                print(
                    f"{_CLEAR_LINE}{clock(event.start):>9}  {now}"
                    + (f"  {event.confidence:.2f}" if event.speaker else "")
                )
            print(f"{_CLEAR_LINE}{clock(stream.seconds):>9}  listening: {now[:40]}", end="", flush=True)
    finally:
        print(_CLEAR_LINE, end="", flush=True)
