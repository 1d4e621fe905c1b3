"""Putting names on the cues of an SRT, WebVTT or Whisper JSON transcript."""

import html
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import srt
import webvtt

from voxfactor.corpus.lists import read_text
from voxfactor.diarization.turns import Timeline
from voxfactor.errors import SourceError

# A cue is mixed if a second voice has this much of it. Less is the usual looseness of a cue's times.
_MIXED_SECONDS = 0.5
_LONGEST_SECONDS = 1e7
_TIMING_LINE = re.compile(r"^\s*[\d:.,]*\d:\d[\d:.,]*\s*-+\s*>", re.MULTILINE)


@dataclass(frozen=True)
class Cue:
    """`text` is as the file had it, in the `markup` of "srt", "vtt" or "plain". A cue with no speech has no speaker."""

    start: float
    end: float
    text: str
    markup: str = "plain"
    speaker: str | None = None
    mixed: bool = False

    @property
    def plain_text(self) -> str:
        return html.unescape(re.sub("<[^>]*>", "", self.text)) if self.markup == "vtt" else self.text


def read_transcript(path: str | os.PathLike[str]) -> list[Cue]:
    """The format is known by the content."""
    text = read_text(Path(path)).lstrip()
    if not text:
        raise SourceError("the transcript is empty", os.fspath(path))
    try:
        if text.startswith(("{", "[")) and not _TIMING_LINE.search(text):
            cues = list(_whisper(json.loads(text)))
        else:
            cues = list(_vtt(text) if text.startswith("WEBVTT") else _srt(text))
            if len(cues) != (n_timings := len(_TIMING_LINE.findall(text))):
                raise ValueError(f"only {len(cues)} of its {n_timings} cues are well formed")
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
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
    for each in srt.parse(text):
        if each.proprietary and ":" not in each.proprietary:
            raise ValueError(f"cue {each.index} has {each.proprietary!r} after its times")
        yield Cue(each.start.total_seconds(), each.end.total_seconds(), each.content.rstrip(), "srt")


def _vtt(text: str) -> Iterator[Cue]:
    for each in webvtt.from_string(text).captions:
        start, end = (time.in_seconds() + time.milliseconds / 1000 for time in (each.start_time, each.end_time))
        yield Cue(round(start, 3), round(end, 3), each.raw_text, "vtt")


def _whisper(stored: Any) -> Iterator[Cue]:
    if isinstance(stored, dict) and "transcription" in stored:  # whisper.cpp counts milliseconds
        for each in stored["transcription"]:
            yield Cue(each["offsets"]["from"] / 1000, each["offsets"]["to"] / 1000, str(each["text"]))
        return
    for each in stored["segments"] if isinstance(stored, dict) else stored:
        yield Cue(float(each["start"]), float(each["end"]), str(each["text"]))


def label_cues(cues: Sequence[Cue], timeline: Timeline) -> list[Cue]:
    """Give each cue the voice that speaks most in it."""
    starts, ends = (np.array([getattr(turn, edge) for turn in timeline.turns]) for edge in ("start", "end"))

    def labelled(cue: Cue) -> Cue:
        shares: dict[str, float] = {}
        for turn in timeline.turns[np.searchsorted(ends, cue.start, "right") : np.searchsorted(starts, cue.end)]:
            shares[turn.speaker] = shares.get(turn.speaker, 0) + min(turn.end, cue.end) - max(turn.start, cue.start)
        main, *others = sorted(shares, key=shares.__getitem__, reverse=True) or [""]
        mixed = bool(others) and shares[others[0]] >= min(_MIXED_SECONDS, (cue.end - cue.start) / 3)
        return replace(cue, speaker=main or None, mixed=mixed)

    return [labelled(cue) for cue in cues]
