from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from voxfactor.cli.arguments import DatabasePath, Format, FormatOption
from voxfactor.cli.output import print_csv_row, print_json, print_table, printable, tell
from voxfactor.errors import DatabaseError, SettingsError, SpeakerError
from voxfactor.text import counted

if TYPE_CHECKING:
    from voxfactor import Speakers

app = typer.Typer(no_args_is_help=True, help="List, remove or rename the people in a database.")


def _open(database: str) -> "Speakers":
    from voxfactor import Speakers

    if not Path(database).exists():
        raise DatabaseError("no such database; enrol someone to create it", database)
    return Speakers.open(database)


def _print_records(records: Sequence[dict[str, Any]], output_format: Format) -> None:
    if output_format is Format.JSON:
        for record in records:
            print_json(record)
    elif records:
        for row in [list(records[0]), *(record.values() for record in records)]:
            print_csv_row(row)


@app.command("list")
def list_speakers(
    database: DatabasePath,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="List this person's clips.")] = None,
    clips: Annotated[bool, typer.Option("--clips", help="List everyone's clips.")] = False,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Show who is enrolled, or their clips."""
    from voxfactor.audio.clips import time_range

    with _open(database) as team:
        settings = f"{team.settings}{', tuned' if team.is_tuned else ''}"
        if clips or name is not None:
            stored = team.clips(name)
            records = [asdict(clip) for clip in stored]
            header: tuple[str, ...] = ("id", "speaker", "speech", "clip")
            rows: list[tuple[str, ...]] = [
                (
                    str(clip.id),
                    clip.speaker,
                    f"{clip.speech_seconds:.1f} s",
                    clip.path + time_range(clip.start, clip.end),
                )
                for clip in stored
            ]
        else:
            people = team.summary()
            records = [asdict(person) for person in people]
            header = ("speaker", "clips", "speech")
            rows = [(person.name, str(person.n_clips), f"{person.speech_seconds:.1f} s") for person in people]
    if not records:
        tell(f"Nobody is enrolled in {database}.")
    elif output_format is Format.TABLE:
        print_table(header, rows, numbers=("id", "clips", "speech"))
        tell(f"Settings: {settings}.")
    else:
        _print_records(records, output_format)


@app.command()
def remove(
    database: DatabasePath,
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME", help="Whom to erase.")] = None,
    clip: Annotated[
        list[int] | None,
        typer.Option(metavar="ID", help="Erase only this clip; 'speakers list --clips' has the ids."),
    ] = None,
) -> None:
    """Erase people with their audio, or single clips."""
    if not names and not clip:
        raise SettingsError("give a NAME, or --clip ID")
    with _open(database) as team:
        if not clip:
            team.remove(*names or [])
            print(printable(f"Removed {', '.join(names or [])}. {database} holds {counted(len(team), 'speaker')}."))
            return
        owners: Sequence[str | None] = names if names else (None,)
        allowed = {stored.id for name in owners for stored in team.clips(name)}
        for clip_id in clip:
            if clip_id not in allowed:
                raise SpeakerError(
                    f"there is no clip {clip_id}" + (f" of {' or '.join(names)}" if names else ""), database
                )
        for clip_id in dict.fromkeys(clip):
            removed = team.remove_clip(clip_id)
            outcome = "whose model was refitted" if removed.speaker in team else "who had no other and is gone"
            print(printable(f"Removed clip {clip_id} ({removed.path}) of {removed.speaker}, {outcome}."))


@app.command()
def rename(
    database: DatabasePath,
    old: Annotated[str, typer.Argument(metavar="OLD")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
) -> None:
    """Change a person's name."""
    with _open(database) as team:
        team.rename(old, new)
    print(printable(f"Renamed {old} to {new}."))
