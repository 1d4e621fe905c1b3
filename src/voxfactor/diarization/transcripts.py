"""Reading an SRT, WebVTT or JSON transcript."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

import srt
import webvtt

from voxfactor.corpus.text_files import read_bytes, text_of
from voxfactor.diarization.cues import Cue
from voxfactor.diarization.whisper import cues_of
from voxfactor.errors import SourceError

_LONGEST_SECONDS = 1e7
_TIMING_LINE = re.compile(r"^[ \t]*+(?=[\d.,]*:)[\d:.,]++[ \t]*+-+[ \t]*>", re.MULTILINE)
_BETWEEN_LINES = re.compile(r"\}[ \t]*+\n\s*+\{")
_WHISPER_CPP = re.compile(rb'"transcription"\s*:\s*\[')


def read_transcript(path: str | os.PathLike[str]) -> list[Cue]:
    """The format is known by the content."""
    data = read_bytes(Path(path))
    # whisper.cpp writes UTF-8, and cuts it into tokens in the middle of a character.
    text = data.decode("utf-8-sig", "replace") if _WHISPER_CPP.search(data) else text_of(data, Path(path))
    if not (text := text.lstrip()):
        raise SourceError("the transcript is empty", os.fspath(path))
    try:
        if text.startswith(("{", "[")) and not _TIMING_LINE.search(text):
            # faster-whisper's segments are often saved one to a line.
            whole = "[" + _BETWEEN_LINES.sub("},{", text) + "]" if _BETWEEN_LINES.search(text) else text
            cues = list(cues_of(json.loads(whole, strict=False)))
        else:
            cues = list(_vtt(text) if text.startswith("WEBVTT") else _srt(text))
            if len(cues) != (n_timings := len(_TIMING_LINE.findall(text))):
                raise ValueError(f"only {len(cues)} of its {n_timings} cues are well formed")
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise SourceError("is not Whisper's JSON, whose segments have start, end and text", os.fspath(path)) from error
    except (
        srt.SRTParseError,
        webvtt.errors.MalformedFileError,
        webvtt.errors.MalformedCaptionError,
        ValueError,
        OverflowError,
    ) as error:
        raise SourceError(
            f"is not a whole SRT, WebVTT or Whisper transcript ({str(error)[:200]})", os.fspath(path)
        ) from error
    for number, cue in enumerate(cues, 1):
        if not 0 <= cue.start <= cue.end < _LONGEST_SECONDS:
            raise SourceError(f"cue {number} has impossible times, {cue.start:g} to {cue.end:g} s", os.fspath(path))
    return cues


def _srt(text: str) -> Iterator[Cue]:
    # The parser's time grows with the square of a run of blank lines.
    for each in srt.parse(re.sub(r"\n(?:[^\S\n]*+\n)+", "\n\n", text)):
        if each.proprietary.strip() and ":" not in each.proprietary:
            raise ValueError(f"cue {each.index} has {each.proprietary!r} after its times")
        times = each.start.total_seconds(), each.end.total_seconds()
        yield Cue(*times, each.content.rstrip(), "srt", position=each.proprietary.strip())


def _vtt(text: str) -> Iterator[Cue]:
    for each in webvtt.from_string(text).captions:
        start, end = (time.in_seconds() + time.milliseconds / 1000 for time in (each.start_time, each.end_time))
        yield Cue(round(start, 3), round(end, 3), each.raw_text, "vtt", position=str(each.settings or ""))
