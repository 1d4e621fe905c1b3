"""Users' text, made safe for where it is written."""

import re

# Control characters, marks that reorder a line, and the stand-ins for bytes of a file name that are not text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def without_controls(text: str) -> str:
    """Text that cannot steer a terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def spreadsheet_cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, so that gets a leading apostrophe."""
    return re.sub(r"^(?=\s*[-=+@])", "'", without_controls(value)) if isinstance(value, str) else value
