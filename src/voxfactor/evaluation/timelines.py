"""A timeline's errors against a reference RTTM."""

import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from unicodedata import normalize

from voxfactor.audio.clips import Clip, clip_of
from voxfactor.audio.decode import Audio
from voxfactor.choices import FALSE_ACCEPT
from voxfactor.corpus.text_files import read_text
from voxfactor.diarization.formats import rttm_field
from voxfactor.diarization.turns import Turn
from voxfactor.errors import SourceError
from voxfactor.names import name_key
from voxfactor.speakers import Speakers

_CONFIDENCE = re.compile(r"<?NA>?|[01]|-?\d*\.\d+", re.IGNORECASE)

# A start, an end, and a name or None for a stranger.
Span = tuple[float, float, str | None]


@dataclass(frozen=True)
class TimelineErrors:
    """In seconds. A stranger is right under any unknown label, and speech that overlaps counts once for each voice."""

    speech: float
    wrong_name: float
    called_unknown: float
    stranger_named: float
    missed: float
    false_speech: float

    @property
    def error_rate(self) -> float:
        wrong = self.wrong_name + self.called_unknown + self.stranger_named + self.missed + self.false_speech
        return wrong / self.speech if self.speech else float(wrong > 0)


def read_rttm(path: Path, recording: str) -> list[tuple[float, float, str]]:
    """The turns of one recording, which need not be named if it is the only one."""
    turns: dict[str, list[tuple[float, float, str]]] = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if (fields := line.split()) and fields[0].upper().endswith("SPEAKER"):
            try:
                start, length = (float(field.replace(",", ".")) for field in fields[3:5])
                # A name that was typed with spaces runs up to the confidence, which is a number or empty.
                name = "_".join([fields[7], *takewhile(lambda field: not _CONFIDENCE.fullmatch(field), fields[8:])])
                if not (0 <= start < math.inf and 0 <= length < math.inf):
                    raise ValueError
            except (ValueError, IndexError):
                cause = "a line is: SPEAKER file 1 start duration <NA> <NA> name <NA> <NA>"
                raise SourceError(cause, f"{path}, line {number}") from None
            turns.setdefault(normalize("NFC", fields[1]), []).append((start, start + length, name))
    if len(turns) != 1 and (recording := normalize("NFC", recording)) not in turns:
        raise SourceError(f"has no SPEAKER lines for the recording {recording!r}", str(path))
    return turns.get(recording) or next(iter(turns.values()))


def timeline_errors(reference: Sequence[Span], turns: Sequence[Turn], collar: float) -> TimelineErrors:
    """`collar` is the whole width that is left unscored around each reference boundary, as in pyannote.metrics."""
    truth: Counter[str | None] = Counter()
    said: Counter[str | None] = Counter()
    collars: Counter[str | None] = Counter()
    spans = [(*span, truth) for span in reference]
    spans += [(turn.start, turn.end, turn.speaker if turn.known else None, said) for turn in turns]
    spans += [(edge - collar / 2, edge + collar / 2, None, collars) for span in reference for edge in span[:2]]
    changes = [(time, step, name, which) for start, end, name, which in spans for time, step in ((start, 1), (end, -1))]
    totals, previous = dict.fromkeys(TimelineErrors.__dataclass_fields__, 0.0), 0.0
    for time, step, name, which in sorted(changes, key=lambda change: change[0]):
        if not collars.total():
            unmatched, extra = truth - said, said - truth
            totals["speech"] += (time - previous) * truth.total()
            totals["missed"] += (time - previous) * max(truth.total() - said.total(), 0)
            totals["false_speech"] += (time - previous) * max(said.total() - truth.total(), 0)
            for true, given in zip(unmatched.elements(), extra.elements(), strict=False):
                kind = "stranger_named" if true is None else "called_unknown" if given is None else "wrong_name"
                totals[kind] += time - previous
        which[name] += step
        previous = time
    return TimelineErrors(**{name: round(seconds, 6) for name, seconds in totals.items()})


def evaluate_timeline(
    speakers: Speakers,
    audio: Audio | Clip,
    reference: str | os.PathLike[str],
    *,
    collar: float = 0.25,
    false_accept: float = FALSE_ACCEPT,
    sample_rate: int | None = None,
    channel: int | Sequence[int] | None = None,
    track: int | Sequence[int] | None = None,
) -> TimelineErrors:
    """Make a recording's timeline and score it. Those in the reference who are not enrolled are strangers."""
    path = (clip := clip_of(audio, sample_rate)).path
    turns = read_rttm(Path(reference), rttm_field(Path(path).stem))
    enrolled = {name_key(rttm_field(name)): name for name in speakers}
    spans = [(start, end, enrolled.get(name_key(name))) for start, end, name in turns]
    timeline = speakers.timeline(clip, false_accept=false_accept, channel=channel, track=track)
    if (end := max(end for _, end, _ in spans)) > timeline.seconds + 1 and clip.start is None:
        cause = f"runs to {end:.1f} s, but {path} lasts {timeline.seconds:.1f} s; is it this recording's?"
        raise SourceError(cause, os.fspath(reference))
    return timeline_errors(spans, timeline.turns, collar)
