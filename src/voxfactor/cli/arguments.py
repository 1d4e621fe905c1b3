"""Arguments that several commands share."""

import csv
from enum import StrEnum
from typing import Annotated, Any

import typer


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


class SummaryFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


def _use_workers(context: typer.Context, option: typer.CallbackParam, value: Any) -> Any:
    if value is not None:
        from voxfactor import workers

        context.with_resource(workers(**{str(option.name): value}))
    return value


# These two act as they are parsed, and hold for the whole command.
Jobs = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=1024, callback=_use_workers, help="Local cores to use.  [default: all]"),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", callback=_use_workers, help="A Dask cluster to work on.")
]
DatabasePath = Annotated[str, typer.Argument(metavar="DB", help="The speaker database: one file.")]
Sources = Annotated[
    list[str],
    typer.Argument(metavar="SOURCE", help="Audio files, folders or CSV lists (path,speaker,start,end,channel)."),
]
FormatOption = Annotated[Format, typer.Option("--format", help="JSON is one object a line.", case_sensitive=False)]
FalseAccept = Annotated[
    float, typer.Option("--false-accept", metavar="RATE", help="The share of strangers' clips that may get a name.")
]
Present = Annotated[list[str] | None, typer.Option("--speakers", metavar="A,B", help="Name only these people.")]
Channel = Annotated[
    list[int] | None,
    typer.Option(metavar="N", min=1, help="Hear this channel alone, such as one side of a call: 1, 2, ... Repeatable."),
]
Track = Annotated[list[int] | None, typer.Option(metavar="N", min=1, help="Hear this audio track alone. Repeatable.")]
Rate = Annotated[
    int | None, typer.Option(metavar="HZ", min=1, help="The sample rate of headerless files, such as .raw and .ul.")
]
SummaryFormatOption = Annotated[SummaryFormat, typer.Option("--format", case_sensitive=False)]


def names_in(options: list[str] | None) -> list[str] | None:
    if options is None:
        return None
    rows = csv.reader("\n".join(options).splitlines(), skipinitialspace=True)
    return [name for row in rows for name in row if name.strip()]
