"""Sources, which are audio files, folders or lists, as clips."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from voxfactor.audio.clips import Clip
from voxfactor.corpus.corpora import corpus_speaker, without_converted_copies
from voxfactor.corpus.kaldi import read_kaldi
from voxfactor.corpus.lists import LIST_SUFFIXES, read_list
from voxfactor.corpus.turns import TIMELINE_SUFFIXES, read_turns
from voxfactor.errors import SourceError, SpeakerError, VoxfactorError, system_cause
from voxfactor.names import clean_name

Clips: TypeAlias = str | os.PathLike[str] | Iterable[Clip | str | os.PathLike[str]]

# Only what is found in a folder is judged by its name. A file that is named outright is always tried.
AUDIO_SUFFIXES = frozenset(
    f".{suffix}"
    for group in (
        "wav wave w64 rf64 bwf aif aiff aifc au snd caf sph nist voc flac alac ape wv tta shn",
        "mp2 mp3 mpga m4a m4b aac ac3 eac3 ogg oga opus spx amr awb gsm wma weba mka",
        "mp4 m4v mov mkv webm avi 3gp 3gpp 3g2 flv wmv mpg mpeg mts m2ts ogv",
    )
    for suffix in group.split()
)


def find_clips(
    *sources: str | os.PathLike[str], speaker: str | None = None, channel: int | None = None, voice: str | None = None
) -> list[Clip]:
    """The clips that audio files, folders and CSV lists name, in order.

    In a folder each subfolder is one speaker, except in the corpora that we know; `speaker` names every clip instead.
    `channel`, counted from 1, picks one in place of their average. `voice` picks one from a timeline's JSON.
    A source that cannot be read gives one clip with a `problem`, so that the others are still handled.
    """
    clips: list[Clip] = []
    for source in sources:
        path = Path(source)
        try:
            if (path / "wav.scp").is_file():
                clips += read_kaldi(path)
            elif path.name == "wav.scp" and path.is_file():
                clips += read_kaldi(path.parent)
            elif path.is_dir():
                clips += _folder_clips(path)
            elif path.suffix.lower() in LIST_SUFFIXES:
                clips += read_list(path)
            elif path.suffix.lower() in TIMELINE_SUFFIXES:
                clips += read_turns(path, voice)
            else:
                path.stat()
                clips.append(Clip(os.fspath(source)))
        except SourceError as error:
            clips.append(Clip(os.fspath(source), problem=error.cause))
        except OSError as error:
            clips.append(Clip(os.fspath(source), problem=system_cause(error)))
    clips = clips if speaker is None else [replace(clip, speaker=speaker) for clip in clips]
    return clips if channel is None else [replace(clip, channel=channel) for clip in clips]


def as_clips(clips: Clips) -> list[Clip]:
    """Clips as they are, and sources as the clips that they name."""
    items = [clips] if isinstance(clips, str | os.PathLike) else clips
    return [clip for item in items for clip in ([item] if isinstance(item, Clip) else find_clips(item))]


def split_named(clips: Iterable[Clip]) -> tuple[list[tuple[str, Clip]], list[VoxfactorError]]:
    """The clips that have a usable name, with that name cleaned, and errors for the rest: one for each folder."""
    named: list[tuple[str, Clip]] = []
    errors: list[VoxfactorError] = []
    nameless: dict[Path, list[Clip]] = {}
    for clip in clips:
        if clip.speaker is not None:
            try:
                named.append((clean_name(clip.speaker), clip))
            except SpeakerError as error:
                errors.append(SpeakerError(error.cause, clip.subject))
        elif clip.problem:
            errors.append(SourceError(clip.problem, clip.subject))
        else:
            nameless.setdefault(Path(clip.path).parent, []).append(clip)
    advice = "no speaker's name; give --speaker, a 'speaker' column, or the folder above the speakers' folders"
    for first, *others in nameless.values():
        errors.append(SpeakerError(advice, first.subject + (f" and {len(others)} more" if others else "")))
    return named, errors


def _folder_clips(folder: Path) -> list[Clip]:
    clips, passed_over = [], []
    for path, problem in _walk(folder, frozenset()):
        speaker, *below = path.relative_to(folder).parts or [""]
        if problem or path.suffix.lower() in AUDIO_SUFFIXES:
            clips.append(Clip(str(path), corpus_speaker(path) or (speaker if below else None), problem=problem))
        else:
            passed_over.append(path)
    clips = without_converted_copies(clips)
    if not clips:
        raise SourceError("the folder holds no audio files")
    if passed_over:
        logging.getLogger(__name__).info(
            "%s: passed over %d file(s) not named as audio, such as %s",
            *(folder, len(passed_over), passed_over[0].relative_to(folder)),
        )
    return clips


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[tuple[Path, str | None]]:
    """Visible files in name order, and any folder that cannot be read, with why. Links are followed, but not round."""
    try:
        real = folder.resolve()
        if any(ancestor.is_relative_to(real) for ancestor in ancestors):
            return
        entries = [(path, path.is_dir()) for path in sorted(folder.iterdir())]
    except OSError as error:
        yield folder, system_cause(error)
        return
    for path, is_folder in entries:
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if is_folder:
            yield from _walk(path, ancestors | {real})
        else:
            yield path, None
