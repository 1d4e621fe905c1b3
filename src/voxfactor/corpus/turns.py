"""A timeline's JSON as a source of clips, by which a stranger is given a name."""

import json
from pathlib import Path

from voxfactor.audio.clips import Clip
from voxfactor.corpus.lists import read_text
from voxfactor.errors import SourceError
from voxfactor.names import is_unknown_label

TIMELINE_SUFFIXES = frozenset({".json", ".jsonl"})

_SHORTEST_SECONDS = 1.0


def read_turns(path: Path, voice: str | None) -> list[Clip]:
    """The turns of one `voice`, or else those of strangers whose label the user has changed to a name.

    Turns that were named by their sound are left out unless asked for, so that a mistake is not learnt.
    """
    clips, labels = [], set()
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            try:
                turn = json.loads(line)
                label, times = str(turn["speaker"]), (float(turn["start"]), float(turn["end"]))
                labels.add(label)
                renamed = not turn["known"] and not is_unknown_label(label)
                if renamed if voice is None else label.casefold() == voice.casefold():
                    audio, channel = str(path.parent / turn["path"]), turn.get("channel") and int(turn["channel"])
                    clips.append(
                        Clip(
                            audio,
                            label if renamed or turn["known"] else None,
                            *times,
                            channel=channel,
                            origin=f"{path}, line {number}",
                        )
                    )
            except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
                raise SourceError(
                    f"line {number} is not a turn from 'voxfactor timeline --format json'", str(path)
                ) from error
    if not clips:
        raise SourceError(
            f"to enrol one of its voices, give --speaker and --voice: {', '.join(sorted(labels)) or 'it has none'}",
            str(path),
        )
    return [clip for clip in clips if (clip.end or 0) - (clip.start or 0) >= _SHORTEST_SECONDS] or clips
