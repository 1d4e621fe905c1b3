"""Reading a list, timeline or transcript, and finding the audio that it names."""

import logging
import os
import unicodedata
from contextlib import suppress
from pathlib import Path

from voxfactor.errors import SourceError, system_cause

_MOST_BYTES = 2**27
_MOST_ROWS = 1_100_000  # more than a spreadsheet holds
_MOST_PARTS = 100
_ENCODINGS = ["utf_16", "utf_8", "cp1252"]
_MOST_CHAOS = 0.6  # nearly any bytes are valid Windows-1252, and the library measures how unlike text they look


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise SourceError("is above the limit of 128 MB for a text file; split it", str(path))
        return path.read_bytes()
    except OSError as error:
        raise SourceError(system_cause(error), str(path)) from error


def text_of(data: bytes, path: Path) -> str:
    """With line ends as newlines."""
    from charset_normalizer import from_bytes

    # The library's own ranking takes some valid UTF-8 for Windows-1252, so the first that fits is taken.
    fitting = from_bytes(data, threshold=100, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    found = min(fitting, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if found is None or (found.encoding == "cp1252" and found.chaos > _MOST_CHAOS):
        cause = "is not UTF-8, UTF-16 or Windows-1252 text; if it is the right file, save it as UTF-8"
        raise SourceError(cause, str(path))
    if found.encoding == "cp1252":
        logging.getLogger(__name__).info("%s: read as Windows-1252; if a name looks wrong, save it as UTF-8", path)
    return str(found).replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    text = text_of(read_bytes(path), path)
    if text.count("\n") > _MOST_ROWS:
        raise SourceError(f"has more than the limit of {_MOST_ROWS:,} rows; split it", str(path))
    return text


class Folder:
    """Where a list's paths start. Systems differ in how they store accents, and in whether case counts."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries: dict[Path, dict[str, list[Path]]] = {}

    def file(self, relative: str) -> str:
        """The path as written or, where nothing is there, the one file whose path differs only in those ways."""
        path = self._path / relative.replace("\\", "/")
        return str(self._respelt(path) or path)

    def _respelt(self, path: Path) -> Path | None:
        if os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a name that is too long)
            return path
        if not path.name or len(path.parts) > _MOST_PARTS:
            return None
        if (entries := self._entries.get(path.parent)) is None:
            entries = self._entries[path.parent] = {}
            with suppress(OSError):
                for entry in folder.iterdir() if (folder := self._respelt(path.parent)) else ():
                    entries.setdefault(_composed(entry.name.casefold()), []).append(entry)
        alike = entries.get(_composed(path.name.casefold()), [])
        alike = [each for each in alike if _composed(each.name) == _composed(path.name)] or alike
        return alike[0] if len(alike) == 1 else None


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
