"""Cues from the JSON of Whisper, faster-whisper, WhisperX, whisper.cpp and Hugging Face's pipeline."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from voxfactor.diarization.cues import Cue, Word

_SECONDS_A_WORD = 0.4
# Thai, Lao, Burmese, Khmer, Japanese and Chinese, which put no space between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD_START = re.compile(rf"(?<!\S)\S|[{_UNSPACED}]")


def cues_of(stored: Any) -> Iterator[Cue]:
    """Raises KeyError or TypeError for JSON of another shape."""
    kinds = ("transcription", "segments", "chunks", "words")
    kind = next((each for each in kinds if stored.get(each) is not None), "") if isinstance(stored, dict) else None
    segments = stored if kind is None else stored[kind]
    segments = [each for each in segments if kind != "chunks" or each["text"].strip()]  # these can run backwards
    timed = [_timed(each) for each in segments]
    # OpenAI's service lists all the words apart from the segments.
    loose = [_timed(each) for each in stored.get("words") or []] if kind == "segments" else []
    middles = [(start + end) / 2 for _, start, end in loose]
    for index, (segment, (text, start, end)) in enumerate(zip(segments, timed, strict=True)):
        if end is None:  # Hugging Face's, for a chunk that the audio cuts short
            following = timed[index + 1][1] if index + 1 < len(timed) else None
            end = start + _SECONDS_A_WORD * len(text.split()) if following is None else max(following, start)
        own = segment.get("words") or [each for each in segment.get("tokens") or [] if isinstance(each, dict)]
        words = [*map(_timed, own)] or loose[bisect_right(middles, start) : bisect_right(middles, end)]
        yield Cue(float(start), float(end), text, words=tuple(_placed(text, words)))


def _timed(item: Any) -> tuple[str, Any, Any]:
    """A segment's or word's text, start and end. WhisperX gives a numeral no times."""
    if isinstance(item, list):  # faster-whisper's named tuple
        return str(item[2]), item[0], item[1]
    text = str(item["text"] if "text" in item else item["word"])
    if "offsets" in item:  # whisper.cpp counts milliseconds
        return text, item["offsets"]["from"] / 1000, item["offsets"]["to"] / 1000
    start, end = item["timestamp"] if "timestamp" in item else (item.get("start"), item.get("end"))
    return text, start, end


def _placed(text: str, words: Iterable[tuple[str, Any, Any]]) -> list[Word]:
    """Tokens that are parts of one word are joined, and those that are not in the text are passed over."""
    word_starts, cursor = [found.start() for found in _WORD_START.finditer(text)], 0
    placed: list[Word] = []
    for spelling, start, end in words:
        if not spelling.strip(" \ufffd") or (found := text.find(spelling.strip(), cursor)) < 0:
            continue
        cursor, place = found + len(spelling.strip()), word_starts[bisect_right(word_starts, found) - 1]
        if start is None or end is None or not start <= end:
            continue
        if placed and placed[-1].place == place:
            placed[-1] = replace(placed[-1], end=max(placed[-1].end, float(end)))
        else:
            placed.append(Word(float(start), float(end), place))
    return placed
