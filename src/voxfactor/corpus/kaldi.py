"""Kaldi data folders: wav.scp, with utt2spk and segments where they exist. No command in them is ever run."""

import os
import re
from dataclasses import replace
from pathlib import Path

from voxfactor.audio.clips import Clip
from voxfactor.corpus.text_files import Folder, read_text
from voxfactor.errors import SourceError

# The recipes' two commands that only decode a file, which we can do ourselves.
_DECODERS = re.compile(
    r"(?:\S*/)?(?:flac(?: -[cds]+| --(?:stdout|decode|silent))+"
    r"|sph2pipe(?: -f (?:wav|rif)| -p| -c (?P<channel>\d))*) (?P<path>[^\s|;&$`<>-][^\s|;&$`<>]*) ?\|"
)


def read_kaldi(folder: Path) -> list[Clip]:
    """One clip for each segment or, without `segments`, for each recording."""
    # Kaldi's relative paths start in the recipe's folder, which is usually two above the data folder.
    bases = [*map(Folder, (Path(), folder, *folder.absolute().parents[:2]))]
    recordings = {key: _recording(bases, entry, origin) for key, entry, origin in _table(folder / "wav.scp")}
    speakers = {key: speaker for key, speaker, _ in _table(folder / "utt2spk")}
    utterances = recordings
    if (folder / "segments").exists():
        utterances = {key: _segment(recordings, entry, origin) for key, entry, origin in _table(folder / "segments")}
    if not utterances:
        raise SourceError("the Kaldi folder lists no utterances")
    return [replace(clip, speaker=speakers.get(key)) for key, clip in utterances.items()]


def _table(path: Path) -> list[tuple[str, str, str]]:
    """Each line's key, the rest of it, and where it stands."""
    try:
        lines = read_text(path).split("\n") if path.exists() else []
    except SourceError as error:
        raise SourceError(f"{path.name} {error.cause}") from error
    rows: dict[str, tuple[str, str, str]] = {}
    for number, line in enumerate(lines, 1):
        if not (fields := line.strip().split(maxsplit=1)):
            continue
        if len(fields) < 2 or "\0" in line:
            raise SourceError(f"{path.name}, line {number}: expected a key and a value")
        if fields[0] in rows:
            raise SourceError(f"{path.name}, line {number}: {fields[0]} is listed twice")
        rows[fields[0]] = (fields[0], fields[1], f"{path}, line {number}")
    return list(rows.values())


def _recording(bases: list[Folder], entry: str, origin: str) -> Clip:
    channel = None
    if entry.endswith("|"):
        decoder = _DECODERS.fullmatch(" ".join(entry.split()))
        if not decoder:
            return Clip("", origin=origin, problem="this is a command, which voxfactor never runs; give a file's path")
        entry, channel = decoder["path"], int(decoder["channel"]) if decoder["channel"] else None
    places = (base.file(entry) for base in bases)
    return Clip(next(filter(os.path.exists, places), entry), channel=channel, origin=origin)


def _segment(recordings: dict[str, Clip], entry: str, origin: str) -> Clip:
    try:
        key, start, end, *rest = entry.split()
        recording, times = recordings[key], (float(start), None if float(end) == -1 else float(end))
        (channel,) = [_channel(text) for text in rest] or [None]
    except KeyError:
        return Clip("", origin=origin, problem=f"expected a recording of wav.scp, not {key}")
    except ValueError:
        return Clip("", origin=origin, problem="expected a recording of wav.scp, a start, an end and any channel")
    if recording.problem:
        return recording
    # A command that picks a channel leaves only that one.
    return replace(recording, start=times[0], end=times[1], channel=recording.channel or channel, origin=origin)


def _channel(text: str) -> int | None:
    """Kaldi counts from 0, and -1 is none."""
    return "AB".index(text.upper()) + 1 if text.upper() in ("A", "B") else int(text) + 1 or None
