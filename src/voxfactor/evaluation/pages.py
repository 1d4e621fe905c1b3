"""Tables and figures as CSV files, pictures and one self-contained page."""

import base64
import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from voxfactor.evaluation.intervals import Comparison
from voxfactor.files import replacing
from voxfactor.text import spreadsheet_cell

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE_MARK = '<meta name="generator" content="voxfactor">'

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
img { max-width: 100% } figure { margin: 2rem 0 } figcaption { color: #555 }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { border-bottom: 1px solid #ddd; padding: .3rem .6rem; text-align: left; vertical-align: top }
td { white-space: nowrap } td:first-child { white-space: pre-line }
"""


def percent_range(interval: tuple[float, float], digits: int) -> str:
    return " to ".join(f"{end:z.{digits}%}" for end in interval)


def gain_text(comparison: Comparison) -> str:
    if math.isnan(comparison.gain):
        return "undefined: no errors to save"
    return f"{comparison.gain:z.0%} ({percent_range(comparison.interval, 0)})"


def rounded(value: float) -> float | None:
    """For a CSV cell, which is empty where the value is undefined."""
    return None if math.isnan(value) else round(value, 5)


def write_csv(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    with replacing(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        writer = csv.writer(text, lineterminator="\n")
        for index, row in enumerate(rows):
            writer.writerows([*([] if index else [row]), map(spreadsheet_cell, row.values())])


class Page:
    """Everything that is added is escaped."""

    def __init__(self, title: str) -> None:
        self._parts = [
            f'<!doctype html><html lang="en"><meta charset="utf-8">{PAGE_MARK}<title>{escape(title)}</title>',
            f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style><h1>{escape(title)}</h1>',
        ]

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def paragraph(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        lines = [("th", header), *(("td", row) for row in rows)]
        cells = ("".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in line) for tag, line in lines)
        self._parts.append(f"<table>{''.join(f'<tr>{line}</tr>' for line in cells)}</table>")

    def figure(self, figure: "Figure", path: Path | None, caption: str) -> None:
        """Embed the figure, and also save it as a PNG file if there is a path."""
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=110)
        if path:
            with replacing(path) as file:
                file.write(picture.getvalue())
        source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
        caption = escape(caption)
        self._parts.append(f'<figure><img src="{source}" alt="{caption}"><figcaption>{caption}</figcaption></figure>')

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            file.write("\n".join([*self._parts, "</html>\n"]).encode(errors="backslashreplace"))
