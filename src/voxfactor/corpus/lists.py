"""CSV lists of clips: `path`, and optionally `speaker`, `start` and `end`."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from voxfactor.audio.clips import Clip
from voxfactor.errors import SourceError, system_cause

LIST_SUFFIXES = frozenset({".csv", ".tsv"})

_COLUMNS = ("path", "speaker", "start", "end")
_MOST_BYTES = 2**27
_MOST_ROWS = 1_100_000  # more than a spreadsheet holds
_SEPARATORS = ",;\t|"
_MOST_ROWS_ABOVE_HEADER = 20
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,2})?)", re.IGNORECASE)


def read_text(path: Path) -> str:
    """A list, timeline or transcript."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise SourceError("is above the limit of 128 MB for a text file; split it", str(path))
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SourceError(system_cause(error), str(path)) from error
    except UnicodeDecodeError as error:
        advice = "CSV UTF-8" if path.suffix.lower() in LIST_SUFFIXES else "UTF-8, if it is the right file"
        raise SourceError(f"is not UTF-8 text; save it as {advice}", str(path)) from error
    if text.count("\n") > _MOST_ROWS:
        raise SourceError(f"has more than the limit of {_MOST_ROWS:,} rows; split it", str(path))
    return text


def read_list(path: Path) -> list[Clip]:
    """The clips of a list, whose paths are relative to it. A bad row becomes a clip with a `problem`."""
    text = read_text(path)
    try:
        separator, header_row, header = _find_header(text)
        rows = islice(_rows(text, separator), header_row, None)
        clips = [
            _clip(cells, header, separator, path, f"{path}, row {number}")
            for number, cells in enumerate(rows, header_row + 1)
            if any(cells) and _names(cells) != header
        ]
    except (csv.Error, ValueError) as error:
        raise SourceError(str(error), str(path)) from error
    if not clips:
        raise SourceError("the list has no rows under its header", str(path))
    return clips


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    for cells in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True):
        yield [cell.strip() for cell in cells]


def _names(cells: list[str]) -> list[str]:
    return [cell.casefold().lstrip("\ufeff") for cell in cells]


def _find_header(text: str) -> tuple[str, int, list[str]]:
    """The separator, and the number and names of the first row that has a `path` column."""
    candidates = [
        (number, -len(cells), separator, _names(cells))
        for separator in _SEPARATORS
        for number, cells in enumerate(islice(_rows(text[:65536], separator), _MOST_ROWS_ABOVE_HEADER), 1)
        if "path" in _names(cells)
    ]
    if not candidates:
        raise ValueError("found no header with a 'path' column; a list starts with: path,speaker,start,end")
    number, _, separator, header = min(candidates)
    for name in _COLUMNS:
        if header.count(name) > 1:
            raise ValueError(f"the header has two '{name}' columns")
    # Passing over a column such as "start (ms)" would silently give whole files in place of their parts.
    for name in header:
        word = re.split(r"[^a-z]|time", name)[0]
        if word in ("start", "begin", "onset", "offset", "from") and "start" not in header:
            raise ValueError(f"rename the column '{name}' to 'start' and give it in seconds")
        if word in ("end", "stop", "to") and "end" not in header:
            raise ValueError(f"rename the column '{name}' to 'end' and give it in seconds")
        if word in ("duration", "dur", "length") and "start" in header and "end" not in header:
            raise ValueError(f"give an 'end' column, in seconds, in place of '{name}'")
    return separator, number, header


def _clip(cells: list[str], header: list[str], separator: str, path: Path, origin: str) -> Clip:
    row = dict(zip(header, cells, strict=False))
    speaker = row.get("speaker") or None
    if not row.get("path"):
        return Clip("", speaker, origin=origin, problem="the row has no path")
    audio = str(path.parent / row["path"].replace("\\", "/"))
    try:
        if any(cells[len(header) :]):
            raise ValueError(f"the row has more cells than the header; quote any that hold {separator!r}")
        if "\0" in audio:
            raise ValueError("the path holds a NUL character")
        start, end = (seconds_in(row.get(name, ""), name, separator) for name in ("start", "end"))
    except ValueError as error:
        return Clip(audio, speaker, origin=origin, problem=str(error))
    return Clip(audio, speaker, start, end, origin=origin)


def seconds_in(text: str, column: str, separator: str = ",") -> float | None:
    if not text:
        return None
    time = _TIME.fullmatch(text)
    if not time:
        raise ValueError(f"the {column} '{text}' is not a time such as 83.5 or 1:23.5")
    if separator != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"the comma in the {column} '{text}' could mark decimals or thousands; leave it out")
    hours, minutes, seconds = time.groups("0")
    return 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))
