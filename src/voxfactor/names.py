"""People's names: what is stored, and when two spellings are one person."""

import re
import unicodedata

from voxfactor.errors import SpeakerError

_LONGEST = 200


def clean_name(name: str) -> str:
    """The name as stored: accents composed and spaces tidied."""
    if not isinstance(name, str):
        raise TypeError(f"a speaker's name is a str, not {type(name).__name__}")
    cleaned = " ".join(unicodedata.normalize("NFC", name).split())
    if not cleaned:
        raise SpeakerError("the speaker's name is empty")
    if len(cleaned) > _LONGEST:
        raise SpeakerError(f"the speaker's name is longer than {_LONGEST} characters")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in cleaned):
        raise SpeakerError(f"the speaker's name {name!a} has control characters or is not valid text")
    return cleaned


def unknown_label(number: int) -> str:
    return f"unknown-{number}"


def is_unknown_label(name: str) -> bool:
    return bool(re.fullmatch(r"unknown-\d+", name))


def name_key(name: str) -> str:
    """Equal for names that differ only in case, spacing or how accents are encoded."""
    return unicodedata.normalize("NFC", clean_name(name).casefold())
