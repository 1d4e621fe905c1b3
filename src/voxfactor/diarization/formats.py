"""Timelines and transcripts as RTTM, SRT and WebVTT, in which a name stays text."""

import html
import re
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import srt

from voxfactor.diarization.transcripts import Cue
from voxfactor.diarization.turns import Timeline
from voxfactor.text import without_controls

# SRT has no escapes, so what would start a tag in a name becomes its full-width twin.
_SRT_TWINS = {ord(mark): ord(mark) + 0xFEE0 for mark in "<>{}\\"}


def rttm_field(text: str) -> str:
    return re.sub(r"\s", "_", without_controls(text))


def to_rttm(timeline: Timeline) -> str:
    line = "SPEAKER {} 1 {:.3f} {:.3f} <NA> <NA> {} <NA> <NA>\n"
    recording = rttm_field(Path(timeline.path).stem)
    return "".join(
        line.format(recording, turn.start, turn.end - turn.start, rttm_field(turn.speaker)) for turn in timeline.turns
    )


def turn_cues(timeline: Timeline) -> list[Cue]:
    return [Cue(turn.start, turn.end, "", speaker=turn.speaker) for turn in timeline.turns]


def _lines(text: str) -> str:
    """An empty line would end the cue."""
    return "\n".join(line for line in text.split("\n") if line.strip())


def to_srt(cues: Sequence[Cue]) -> str:
    subtitles = []
    for number, cue in enumerate(cues, 1):
        name = without_controls(cue.speaker or "").translate(_SRT_TWINS)
        text = cue.text if cue.markup == "srt" else _lines(cue.plain_text.strip())
        times = timedelta(seconds=round(cue.start, 3)), timedelta(seconds=round(cue.end, 3))
        subtitles.append(srt.Subtitle(number, *times, ": ".join(filter(None, [name, text]))))
    return str(srt.compose(subtitles, reindex=False))


def to_vtt(cues: Sequence[Cue]) -> str:
    blocks = ["WEBVTT"]
    for cue in cues:
        name = html.escape(without_controls(cue.speaker or ""), quote=False)
        text = cue.text if cue.markup == "vtt" else html.escape(_lines(cue.text.strip()), quote=False)
        if name:
            text = re.sub(r"</?v(?:[ .\t][^>]*)?>", "", text)  # an earlier voice tag gives way
        if cue.markup == "srt":
            text = re.sub("&lt;(/?[ibu])&gt;", r"<\1>", text)
        times = (srt.timedelta_to_srt_timestamp(timedelta(seconds=round(time, 3))) for time in (cue.start, cue.end))
        # Few players show a voice tag, so a cue with no words shows the name.
        blocks.append(" --> ".join(times).replace(",", ".") + "\n" + (f"<v {name}>" if name else "") + (text or name))
    return "\n\n".join(blocks) + "\n"
