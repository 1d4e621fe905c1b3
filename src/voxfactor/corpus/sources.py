"""Sources, which are audio files, folders or lists, as clips."""

import logging
import os
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias

from voxfactor.audio.clips import Clip, clip_of
from voxfactor.audio.containers import RAW_ENCODINGS
from voxfactor.audio.decode import Audio, is_audio
from voxfactor.corpus.corpora import corpus_speaker, without_converted_copies
from voxfactor.corpus.kaldi import read_kaldi
from voxfactor.corpus.lists import LIST_SUFFIXES, read_list
from voxfactor.corpus.turns import TIMELINE_SUFFIXES, read_turns
from voxfactor.errors import SourceError, SpeakerError, VoxfactorError, system_cause
from voxfactor.names import clean_name

Clips: TypeAlias = Audio | Clip | Iterable[Audio | Clip]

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
# What systems and storage servers keep on a disk, besides hidden files.
_NO_PERSON = {"$recycle.bin", "recycler", "system volume information", "__macosx", "lost+found"}
_NO_PERSON |= {"@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot"}


def find_clips(
    *sources: str | os.PathLike[str],
    speaker: str | None = None,
    channel: int | Sequence[int] | None = None,
    track: int | Sequence[int] | None = None,
    sample_rate: int | None = None,
    voice: str | None = None,
    enrolled: Container[str] | None = None,
) -> list[Clip]:
    """The clips that audio files, folders and lists name, in order.

    In a folder each subfolder is one speaker, except in the corpora that we know; `speaker` names every clip instead.
    `channel` and `track` are as in `sides_of`, and `sample_rate` is that of any headerless files.
    `voice` and `enrolled` are for a timeline's JSON, as in `read_turns`.
    A source that cannot be read gives one clip with a `problem`, so that the others are still handled.
    """
    suffixes = AUDIO_SUFFIXES | RAW_ENCODINGS.keys() if sample_rate else AUDIO_SUFFIXES
    clips: list[Clip] = []
    for source in sources:
        path = Path(source)
        try:
            if (path / "wav.scp").is_file():
                clips += read_kaldi(path)
            elif path.name == "wav.scp" and path.is_file():
                clips += read_kaldi(path.parent)
            elif path.is_dir():
                clips += _folder_clips(path, suffixes)
            elif path.suffix.lower() in LIST_SUFFIXES:
                clips += read_list(path)
            elif path.suffix.lower() in TIMELINE_SUFFIXES:
                clips += read_turns(path, voice, enrolled)
            else:
                path.stat()
                clips.append(Clip(os.fspath(source)))
        except SourceError as error:
            clips.append(Clip(os.fspath(source), problem=error.cause))
        except OSError as error:
            clips.append(Clip(os.fspath(source), problem=system_cause(error)))
    clips = clips if speaker is None else [replace(clip, speaker=speaker) for clip in clips]
    return [side for clip in clips for side in sides_of(clip_of(clip, sample_rate), channel, track)]


def sides_of(clip: Clip, channel: int | Sequence[int] | None, track: int | Sequence[int] | None) -> list[Clip]:
    """A clip for each of these channels in each of these tracks. One that the clip already has stays."""

    def choices(own: int | None, given: int | Sequence[int] | None) -> Iterable[int | None]:
        return (
            [own]
            if own or given in (None, [], ())
            else dict.fromkeys(given)
            if isinstance(given, Sequence)
            else [given]
        )

    if clip.problem or (channel is None and track is None):
        return [clip]
    sides = product(choices(clip.track, track), choices(clip.channel, channel))
    return [replace(clip, track=its_track, channel=its_channel) for its_track, its_channel in sides]


def as_clips(clips: Clips, sample_rate: int | None = None, **options: Any) -> list[Clip]:
    """Clips as they are, audio as one clip each, and sources as the clips that `find_clips` gives with `options`."""
    items: Any = [clips] if is_audio(clips) or not isinstance(clips, Iterable) else clips
    found: list[Clip] = []
    for item in items:
        is_source = isinstance(item, str | os.PathLike)
        found += find_clips(item, sample_rate=sample_rate, **options) if is_source else [clip_of(item, sample_rate)]
    return found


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


def _folder_clips(folder: Path, suffixes: Container[str]) -> list[Clip]:
    clips, passed_over = [], []
    for path, problem in _walk(folder, frozenset()):
        speaker, *below = path.relative_to(folder).parts or [""]
        if problem or path.suffix.lower() in suffixes:
            clips.append(Clip(str(path), corpus_speaker(path) or (speaker if below else None), problem=problem))
        else:
            passed_over.append(path)
    clips = without_converted_copies(clips)
    if not clips:
        is_raw = any(path.suffix.lower() in RAW_ENCODINGS for path in passed_over)
        raise SourceError("the folder holds no audio files" + ("; headerless ones need --rate" if is_raw else ""))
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
        if path.name.startswith(".") or path.name.casefold() in _NO_PERSON:
            continue
        if is_folder:
            yield from _walk(path, ancestors | {real})
        else:
            yield path, None
