"""A timeline's JSON as a source of clips, by which a stranger is given a name, or a wrong name is corrected."""

import json
import logging
import re
import zlib
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from voxfactor.audio.clips import Clip
from voxfactor.corpus.text_files import Folder, read_text
from voxfactor.errors import SourceError, SpeakerError
from voxfactor.names import name_key
from voxfactor.text import counted

TIMELINE_SUFFIXES = frozenset({".json", ".jsonl"})

_SHORTEST_SECONDS = 1.0
_NOBODY = re.compile(r"(unknown(-\d+)?|\?*)", re.IGNORECASE)
_BETWEEN_TURNS = re.compile(r"[\s\ufeff,\[\]]*")  # an editor or jq may have made one array of them


def label_check(label: str) -> str:
    """Written beside a turn's name, it shows later whether the user has changed that."""
    return f"{zlib.crc32(label.encode(errors='replace')):08x}"


def read_turns(path: Path, voice: str | None, enrolled: Container[str] | None = None) -> list[Clip]:
    """The turns of one `voice`, or else those whose label the user has changed to a name.

    Turns that were named by their sound are left out unless asked for, so that a mistake is not learnt.
    Where a turn has no check, a name that is not `enrolled` must be the user's.
    """
    clips, labels, n_unchanged, folder = [], set(), 0, Folder(path.parent)
    for number, turn in _objects(read_text(path), path):
        try:
            label, times = str(turn["speaker"] or "").strip(), (float(turn["start"]), float(turn["end"]))
            labels.add(label)
            is_name = not _NOBODY.fullmatch(label)
            if "check" in turn:
                changed = turn["check"] != label_check(label)
            else:
                changed = not turn["known"] or (is_name and enrolled is not None and label not in enrolled)
            if (changed and is_name) if voice is None else (label and name_key(label) == name_key(voice)):
                rate, channel, track = (turn.get(key) and int(turn[key]) for key in ("rate", "channel", "track"))
                speaker = label if is_name or (turn["known"] and not changed) else None
                audio, origin = folder.file(turn["path"]), f"{path}, line {number}"
                clips.append(Clip(audio, speaker, *times, rate, channel, origin, track=track))
            else:
                n_unchanged += is_name and voice is None
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, SpeakerError) as error:
            raise _not_a_turn(number, path) from error
    if not clips:
        raise SourceError(
            f"to enrol one of its voices, give --speaker and --voice: {', '.join(sorted(labels)) or 'it has none'}",
            str(path),
        )
    if n_unchanged:
        logging.getLogger(__name__).warning(
            "%s: left out %s whose name came from the sound; --voice NAME takes all of a person's",
            *(path, counted(n_unchanged, "turn")),
        )
    has_long = {clip.speaker for clip in clips if _is_long(clip)}
    return [clip for clip in clips if _is_long(clip) or clip.speaker not in has_long]


def _is_long(clip: Clip) -> bool:
    return (clip.end or 0) - (clip.start or 0) >= _SHORTEST_SECONDS


def _objects(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Each JSON value, with the line on which it starts."""
    decoder, place, counted_to, number = json.JSONDecoder(), 0, 0, 1
    while (found := _BETWEEN_TURNS.match(text, place)) and (start := found.end()) < len(text):
        number, counted_to = number + text.count("\n", counted_to, start), start
        try:
            value, place = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise _not_a_turn(number, path) from error
        yield number, value


def _not_a_turn(number: int, path: Path) -> SourceError:
    return SourceError(f"line {number} is not a turn from 'voxfactor timeline --format json'", str(path))
