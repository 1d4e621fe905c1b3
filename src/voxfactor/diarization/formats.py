"""Timelines and transcripts as RTTM, SRT and WebVTT, in which a name stays text."""

import html
import re
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from itertools import zip_longest
from pathlib import Path

import srt

from voxfactor.diarization.cues import SRT_STYLING, VTT_TAG, Cue, srt_name, unescaped
from voxfactor.diarization.turns import Timeline
from voxfactor.text import without_controls

# SubStation's places on the screen, which are laid out as a numeric keypad is, in WebVTT's settings.
_ROWS, _COLUMNS = ("", "line:50%", "line:0"), ("align:left", "", "align:right")
_EMPHASIS = re.compile(r"<(/?)([ibu])>|\{(/?)([ibu])\}|\{\\([ibu])([01])\}", re.IGNORECASE)
_AT_THE_TOP = re.compile(r"\bline:(?:[0-3]|[0-2]?\d(?:\.\d+)?%)(?![\d.%])")


def rttm_field(text: str) -> str:
    return re.sub(r"\s", "_", without_controls(text))


def to_rttm(timeline: Timeline) -> str:
    line = "SPEAKER {} {} {:.3f} {:.3f} <NA> <NA> {} <NA> <NA>\n"
    recording = rttm_field(Path(timeline.path).stem)
    return "".join(
        line.format(recording, turn.channel or 1, turn.start, turn.end - turn.start, rttm_field(turn.speaker))
        for turn in timeline.turns
    )


def turn_cues(timeline: Timeline) -> list[Cue]:
    return [Cue(turn.start, turn.end, "", speaker=turn.speaker) for turn in timeline.turns]


def _lines(text: str) -> str:
    """An empty line would end the cue."""
    return "\n".join(line for line in text.split("\n") if line.strip())


def _emphasis(tag: str) -> str:
    """Italic, bold and underline as both formats write them. Any other tag is dropped."""
    if not (found := _EMPHASIS.fullmatch(tag)):
        return ""
    closes = found[1] or found[3] or found[6] == "0"
    return f"<{'/' if closes else ''}{(found[2] or found[4] or found[5]).lower()}>"


def _restyled(text: str, tags: re.Pattern[str], escape: Callable[[str], str]) -> str:
    pairs = zip_longest(tags.split(text), tags.findall(text), fillvalue="")
    return _lines("".join(escape(words) + _emphasis(tag) for words, tag in pairs).strip())


def _srt_words(words: str) -> str:
    """Words that can start neither a tag nor another cue."""
    words = re.sub(r"\n(?=[^\S\n]*\d+[:.,]\d+[:.,]\d)", " ", words)
    return re.sub(r"<(?=/?[a-zA-Z])|\{(?=\\|/?[ibu]\})|(?<=--)>", lambda found: srt_name(found[0]), words)


def to_srt(cues: Sequence[Cue]) -> str:
    subtitles = []
    for number, cue in enumerate(cues, 1):
        overrides, text = cue.parted
        if cue.markup == "vtt":
            overrides = "{\\an8}" if _AT_THE_TOP.search(cue.position) else ""
            text = _restyled(text, VTT_TAG, lambda words: _srt_words(html.unescape(words)))
        elif cue.markup == "plain":
            text = _lines(_srt_words(text).strip())
        content = overrides + ": ".join(filter(None, [srt_name(cue.speaker or ""), text]))
        times = timedelta(seconds=round(cue.start, 3)), timedelta(seconds=round(cue.end, 3))
        subtitles.append(srt.Subtitle(number, *times, content, cue.position if cue.markup == "srt" else ""))
    return str(srt.compose(subtitles, reindex=False))


def to_vtt(cues: Sequence[Cue]) -> str:
    blocks, escape = ["WEBVTT"], partial(html.escape, quote=False)
    for cue in cues:
        name, text, position = escape(without_controls(cue.speaker or "")), cue.text, cue.position
        if cue.markup == "srt":
            place = re.search(r"\{[^{}]*\\an([1-9])", text)
            row, column = divmod(int(place[1]) - 1, 3) if place else (0, 1)
            text = _restyled(text, SRT_STYLING, lambda words: escape(unescaped(words)))
            position = f"{_ROWS[row]} {_COLUMNS[column]}".strip()
        elif cue.markup == "plain":
            text = escape(_lines(text.strip()))
        times = (srt.timedelta_to_srt_timestamp(timedelta(seconds=round(time, 3))) for time in (cue.start, cue.end))
        timing = f"{' --> '.join(times).replace(',', '.')} {position}".strip()
        # Few players show a voice tag, so a cue with no words shows the name.
        blocks.append(timing + "\n" + (f"<v {name}>" if name else "") + (text or name))
    return "\n\n".join(blocks) + "\n"
