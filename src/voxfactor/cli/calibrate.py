from typing import Annotated

import typer

from voxfactor.cli.arguments import Channel, DatabasePath, Rate, Track
from voxfactor.cli.output import printable
from voxfactor.errors import SettingsError


def calibrate(
    database: DatabasePath,
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="SOURCE", help="Audio of people who are not enrolled.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the stock thresholds.")] = False,
    channel: Channel = None,
    track: Track = None,
    rate: Rate = None,
) -> None:
    """Make --false-accept hold on your own microphones and rooms, from recordings of strangers.

    Ten minutes from twenty or more people is good. None of it is stored.
    """
    from voxfactor import Speakers, find_clips

    if undo == bool(sources):
        raise SettingsError("give either a SOURCE of strangers' audio, or --undo")
    with Speakers.open(database) as team:
        if sources:
            n_stretches = team.calibrate(find_clips(*sources, channel=channel, track=track, sample_rate=rate))
            print(printable(f"Calibrated {database} on {n_stretches:,} stretches of strangers' speech."))
        else:
            team.uncalibrate()
            print(printable(f"{database} has the stock thresholds."))
