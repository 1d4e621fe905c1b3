"""A transcript's cues, and putting names on them."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from voxfactor.diarization.turns import Timeline
from voxfactor.names import is_unknown_label
from voxfactor.text import without_controls

# What players take as styling in SRT: a few of HTML's tags, and SubStation's overrides such as {\an8}.
SRT_STYLING = re.compile(r"</?(?:[ibus]|font)(?:\s[^<>]*)?>|\{\\[^{}]*\}|\{/?[ibu]\}", re.IGNORECASE)
VTT_TAG = re.compile("<[^<>]*>")

# A cue is mixed if a second voice has this much of it. Less is the usual looseness of a cue's times.
_MIXED_SECONDS = 0.5
_LEADING_OVERRIDES = re.compile(r"(?:\{\\[^{}]*\})*")
_LEADING_TAGS = re.compile(f"(?:{VTT_TAG.pattern})+")
_VOICE_TAG = re.compile(r"</?v(?:[ .\t][^<>]*)?>")


@dataclass(frozen=True)
class Word:
    """`place` is where it starts in its cue's text."""

    start: float
    end: float
    place: int


@dataclass(frozen=True)
class Cue:
    """`text` is as the file had it, in the `markup` of "srt", "vtt" or "plain". A cue with no speech has no speaker.

    `position` is what followed its times in the file, and `words` are those whose times are known.
    """

    start: float
    end: float
    text: str
    markup: str = "plain"
    speaker: str | None = None
    mixed: bool = False
    position: str = ""
    words: tuple[Word, ...] = field(default=(), repr=False)

    @property
    def plain_text(self) -> str:
        if self.markup == "vtt":
            return html.unescape(VTT_TAG.sub("", self.text))
        return unescaped(SRT_STYLING.sub("", self.text)) if self.markup == "srt" else self.text

    @property
    def parted(self) -> tuple[str, str]:
        """The overrides that must stay at the start of an SRT cue, such as its place on the screen, and the rest."""
        found = _LEADING_OVERRIDES.match(self.text) if self.markup == "srt" else None
        return (found[0], self.text[found.end() :]) if found else ("", self.text)


def unescaped(words: str) -> str:
    """SRT has no escapes, but converters leave HTML's in it, and players show the characters."""
    return re.sub(r"&#?\w+;", lambda found: html.unescape(found[0]), words)


def srt_name(name: str) -> str:
    """SRT has no escapes, so what would start a tag becomes its full-width twin."""
    return without_controls(name).translate({ord(mark): ord(mark) + 0xFEE0 for mark in "<>{}\\"})


def label_cues(cues: Sequence[Cue], timeline: Timeline) -> list[Cue]:
    """Give each cue the voice that speaks most in it, in place of a label that we gave it before.

    One whose words have times is split where the speaker changes.
    """
    turns = timeline.turns
    starts, ends = np.array([turn.start for turn in turns]), np.maximum.accumulate([turn.end for turn in turns])

    def voices(start: float, end: float) -> list[tuple[float, str]]:
        """Those who speak in this time, with their seconds, most first."""
        shares: dict[str, float] = {}
        for turn in turns[np.searchsorted(ends, start, "right") : np.searchsorted(starts, end)]:
            if turn.end > start:
                shares[turn.speaker] = shares.get(turn.speaker, 0) + min(turn.end, end) - max(turn.start, start)
        return sorted(((seconds, speaker) for speaker, seconds in shares.items()), key=lambda each: -each[0])

    def labelled(cue: Cue) -> Iterator[Cue]:
        for piece, speaker in _pieces(cue, [next(iter(voices(w.start, w.end)), (0, None))[1] for w in cue.words]):
            heard = voices(piece.start, piece.end)
            speaker = speaker or (heard[0][1] if heard else None)
            rival = next((seconds for seconds, other in heard if other != speaker), None)
            mixed = rival is not None and rival >= min(_MIXED_SECONDS, (piece.end - piece.start) / 3)
            text = _VOICE_TAG.sub("", piece.text) if speaker and cue.markup == "vtt" else piece.text
            yield replace(piece, text=text, speaker=speaker, mixed=mixed)

    names = {*timeline.enrolled, *(turn.speaker for turn in turns)}
    return [piece for cue in _unlabelled(cues, names | set(map(srt_name, names))) for piece in labelled(cue)]


def _pieces(cue: Cue, speakers: list[str | None]) -> Iterator[tuple[Cue, str | None]]:
    """The runs of one speaker's words. A word in a silence goes with the one before it."""
    latest = next(filter(None, speakers), None)
    filled = [latest := speaker or latest for speaker in speakers]
    pairs = groupby(zip(filled, cue.words, strict=True), key=lambda pair: pair[0])
    runs = [(speaker, [word for _, word in run]) for speaker, run in pairs]
    if len(runs) < 2:
        yield cue, latest
        return
    places = [0, *(words[0].place for _, words in runs[1:]), len(cue.text)]
    start = cue.start
    for index, (speaker, words) in enumerate(runs):
        following = runs[index + 1][1][0].start if index + 1 < len(runs) else None
        end = max(start, cue.end if following is None else min(words[-1].end, following, cue.end))
        yield Cue(start, end, cue.text[places[index] : places[index + 1]].strip()), speaker
        start = min(max(end, following or 0), cue.end)


def _unlabelled(cues: Sequence[Cue], names: set[str]) -> list[Cue]:
    """Only a name that we could have written is taken off. "Note: " or "Judge: " is the user's own text."""
    folded = {name.casefold() for name in names}

    def is_label(text: str) -> bool:
        return text.casefold() in folded or is_unknown_label(text)

    def without_label(cue: Cue) -> Cue:
        overrides, text = cue.parted
        if tags := _LEADING_TAGS.match(text):  # an editor may have put the whole cue in italics
            overrides, text = overrides + tags[0], text[tags.end() :]
        while end := next((each.end() for each in re.finditer(": ", text) if is_label(text[: each.start()])), 0):
            text = text[end:]
        return replace(cue, text=overrides + text)

    # The subtitles of a timeline alone have nothing but names.
    if all(cue.markup != "plain" and is_label(cue.plain_text) for cue in cues):
        return [replace(cue, text="") for cue in cues]
    return [cue if cue.markup == "plain" else without_label(cue) for cue in cues]
