"""Results on standard output; messages and progress on standard error. Users' text stays text."""

import csv
import json
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from voxfactor.text import spreadsheet_cell, without_controls


def printable(text: str) -> str:
    """Text that cannot steer a terminal, and that standard output can encode."""
    encoding = sys.stdout.encoding or "utf-8"
    return without_controls(text).encode(encoding, "backslashreplace").decode(encoding)


def clock(seconds: float) -> str:
    """A time in a form that lists and --start take: 1:23.5, or 1:01:23.5."""
    minutes, tenths = divmod(round(10 * seconds), 600)
    return (f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)) + f":{tenths / 10:04.1f}"


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


class MessageHandler(logging.Handler):
    """Prints what the library logs, and remembers for the exit status whether an input was left out."""

    failed = False

    def emit(self, record: logging.LogRecord) -> None:
        self.failed |= record.levelno >= logging.ERROR
        tell(f"{'error' if record.levelno >= logging.ERROR else 'note'}: {record.getMessage()}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], numbers: Sequence[str] = ()) -> None:
    """Aligned columns that are never cut or wrapped. Those named in `numbers` are set to the right."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = (
            " " * (width - cell_len(cell)) + cell if name in numbers else cell + " " * (width - cell_len(cell))
            for cell, width, name in zip(line, widths, header, strict=True)
        )
        print("  ".join(padded).rstrip())


def print_json(record: object) -> None:
    print(json.dumps(record, allow_nan=False), flush=True)


def print_csv_row(cells: Iterable[object]) -> None:
    safe = [spreadsheet_cell(printable(cell) if isinstance(cell, str) else cell) for cell in cells]
    csv.writer(sys.stdout, lineterminator="\n").writerow(safe)


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[float], None]]:
    """A progress bar, shown only on a terminal. Yields the function that advances it.

    With no total it advances by shares, and a total of 0 is not known.
    """
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = [*Progress.get_default_columns(), *([] if total is None else [MofNCompleteColumn()])]
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(description, total=1 if total is None else total or None)
        yield lambda steps: bar.advance(task, steps)
