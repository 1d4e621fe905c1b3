"""Lists of clips: `path`, and optionally `speaker`, a time range, `channel`, `track` and columns of the user's own."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from voxfactor.audio.clips import Clip
from voxfactor.corpus.columns import Columns, columns_of, seconds_in, side_in
from voxfactor.corpus.text_files import Folder, read_text
from voxfactor.errors import SourceError

LIST_SUFFIXES = frozenset({".csv", ".tsv", ".txt"})

_SEPARATORS = ",;\t|"
_MOST_ROWS_ABOVE_HEADER = 20


def is_list(path: Path) -> bool:
    """Whether a text file has a list's header."""
    return _find_header(read_text(path)) is not None


def read_list(path: Path) -> list[Clip]:
    """The clips of a list, whose paths are relative to it. A bad row becomes a clip with a `problem`."""
    text, folder = read_text(path), Folder(path.parent)
    try:
        if not (found := _find_header(text)):
            raise ValueError("found no header with a 'path' column; a list starts with: path,speaker,start,end")
        separator, header_row, header = found
        column = _names(header).index("path")
        rows = {
            number: cells + [""] * (len(header) - len(cells))
            for number, cells in enumerate(_all_rows(text, separator)[header_row:], header_row + 1)
            if any(cells) and _names(cells[column : column + 1]) != ["path"]  # joined lists repeat the header
        }
        if not rows:
            raise ValueError("the list has no rows under its header")
        columns = columns_of(header, [*rows.values()])
    except (csv.Error, ValueError) as error:
        raise SourceError(str(error), str(path)) from error
    return [
        _clip(cells, len(header), columns, separator, folder, f"{path}, row {number}") for number, cells in rows.items()
    ]


def _rows(text: str, separator: str, **dialect: Any) -> Iterator[list[str]]:
    for cells in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, **dialect):
        yield [cell.lstrip("\ufeff").strip() for cell in cells]


def _all_rows(text: str, separator: str) -> list[list[str]]:
    """A stray quote would swallow the rows after it, so where quoting is not strict, a row is one line."""
    with suppress(csv.Error):
        return list(_rows(text, separator, strict=True))
    return [_line_cells(line, number, separator) for number, line in enumerate(text.split("\n"), 1)]


def _line_cells(line: str, number: int, separator: str) -> list[str]:
    with suppress(csv.Error):
        return next(_rows(line, separator, strict=True), [])
    if separator == "\t":  # many programs that write tabs quote nothing
        return next(_rows(line, separator, quoting=csv.QUOTE_NONE))
    cells, *following = _rows(f"{line}\n\n", separator)
    if not following:
        raise ValueError(f"row {number} opens a quote and does not close it")
    return cells


def _names(cells: list[str]) -> list[str]:
    return [cell.casefold() for cell in cells]


def _find_header(text: str) -> tuple[str, int, list[str]] | None:
    """The separator, and the number and cells of the first row that has a `path` column."""
    candidates = [
        (number, -len(cells), separator, cells)
        for separator in _SEPARATORS
        for number, cells in enumerate(islice(_rows(text[:65536], separator), _MOST_ROWS_ABOVE_HEADER), 1)
        if "path" in _names(cells)
    ]
    if not candidates:
        return None
    number, _, separator, header = min(candidates)
    return separator, number, header


def _clip(cells: list[str], width: int, columns: Columns, separator: str, folder: Folder, origin: str) -> Clip:
    row = {role: cells[index] for role, index in columns.roles.items()}
    others = {name: cells[index] for name, index in columns.others.items()}
    audio, speaker = row["path"] and folder.file(row["path"]), row.get("speaker") or None
    try:
        if not audio:
            raise ValueError("the row has no path")
        if any(cells[width:]):
            raise ValueError(f"the row has more cells than the header; quote any that hold {separator!r}")
        if "\0" in audio:
            raise ValueError("the path holds a NUL character")
        start, end, duration = (
            seconds_in(row.get(role, ""), role, separator, columns.unit) for role in ("start", "end", "duration")
        )
        channel, track = (side_in(row.get(side, ""), side) for side in ("channel", "track"))
    except ValueError as error:
        return Clip(audio, speaker, origin=origin, problem=str(error), columns=others)
    end = end if duration is None else round((start or 0) + duration, 9)
    return Clip(audio, speaker, start, end, channel=channel, origin=origin, track=track, columns=others)
