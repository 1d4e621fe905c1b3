"""Printing one result for each clip, in any of the formats."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from voxfactor.cli.arguments import Format
from voxfactor.cli.output import print_csv_row, print_json, print_table
from voxfactor.errors import VoxfactorError
from voxfactor.progress import log_error, tracked

if TYPE_CHECKING:
    from voxfactor import Clip

Result = TypeVar("Result")

_OTHER_NAMES = ("candidates", "clip", "speech", "verdict", "channel", "track")


def print_results(
    clips: Sequence["Clip"],
    results: Iterable[Result | VoxfactorError],
    output_format: Format,
    record_of: Callable[[Result], dict[str, Any]],
    csv_columns: Sequence[str],
    row_of: Callable[[Result], dict[str, str]],
) -> None:
    """JSON and CSV are printed as they come, and a table at the end, without the columns that are empty.

    A list's own columns come last. One that has a name of ours gets "list_" before it.
    """
    rows, columns = [], ["path", "start", "end", *csv_columns]
    columns += dict.fromkeys(side for clip in clips for side in clip.side)
    names = dict.fromkeys(name for clip in clips for name in clip.columns)
    renamed = {name: _free_name(name, {*columns, *_OTHER_NAMES}, names) for name in names}
    columns += renamed.values()
    if output_format is Format.CSV:
        print_csv_row(columns)
    for clip, result in zip(clips, tracked("Listening", results, len(clips)), strict=True):
        record: dict[str, Any] = {"path": clip.path, "start": clip.start, "end": clip.end}
        carried = {renamed[name]: cell for name, cell in clip.columns.items()}
        if isinstance(result, VoxfactorError):
            log_error(result)
            record["error"] = result.cause
        elif output_format is Format.TABLE:
            rows.append({"clip": clip.label} | row_of(result) | dict.fromkeys(renamed.values(), "") | carried)
        else:
            record |= record_of(result)
        record |= clip.side | carried
        if output_format is Format.JSON:
            print_json(record)
        elif output_format is Format.CSV:
            for rank, candidate in enumerate(record.get("candidates", []), 1):
                record |= {f"candidate_{rank}": candidate["speaker"], f"score_{rank}": candidate["score"]}
            print_csv_row(map(record.get, columns))
    if rows:
        header = [name for name in rows[0] if any(row[name] for row in rows)]
        print_table(header, [[row[name] for name in header] for row in rows], numbers=("confidence", "speech"))


def _free_name(name: str, ours: Container[str], theirs: Container[str]) -> str:
    free = name
    while free.casefold() in ours or (free != name and free in theirs):
        free = f"list_{free}"
    return free
