from typing import Annotated

import typer

from voxfactor.cli.arguments import DatabasePath
from voxfactor.cli.output import printable
from voxfactor.text import counted


def export(database: DatabasePath, file: Annotated[str, typer.Argument(metavar="FILE", help="The new file.")]) -> None:
    """Write a copy that gives the same answers but holds no audio."""
    from voxfactor import Speakers

    with Speakers.open(database) as team:
        team.export(file)
        print(printable(f"Wrote {file}: the models of {counted(len(team), 'speaker')}, and no audio."))
