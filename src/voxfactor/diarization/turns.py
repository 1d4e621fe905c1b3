"""A recording's timeline: the blocks' voices are linked through the whole file, and then named."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import SAMPLE_RATE, Clip, clip_blocks
from voxfactor.diarization.blocks import (
    CELL_SAMPLES,
    ONE_VOICE_ABOVE,
    Block,
    Diarized,
    Segmenter,
    block_speech,
    blocks_of,
)
from voxfactor.diarization.cells import CELLS_PER_SECOND
from voxfactor.diarization.naming import guesses_of, people_of
from voxfactor.diarization.voices import Affinity, Voice, merged
from voxfactor.features.utterances import SpeechSample
from voxfactor.names import name_key, unknown_label
from voxfactor.parallel import ordered_map, single_threaded_blas
from voxfactor.progress import Advance
from voxfactor.recognition.recogniser import Recogniser

_MOST_VOICES = 48
_SAMPLE_FRAMES = 3000
# Once the enrolled are named and set apart, strangers' voices can be merged more freely.
_FINALLY_ONE_VOICE_ABOVE = 5.0
_SHORT_CLUSTER_FRAMES = 150
_BRIEF_FRAMES = 450
# A turn runs on through its speaker's own short pauses, and takes in the faint start and end of its speech.
_BRIDGED_CELLS = 15
_PADDING_SECONDS = 0.1


@dataclass(frozen=True)
class Turn:
    """`speaker` is a name if `known`, and else a label such as unknown-1. `confidence` is the chance of a name."""

    start: float
    end: float
    speaker: str
    known: bool
    confidence: float | None
    channel: int | None = None
    track: int | None = None


@dataclass(frozen=True)
class Timeline:
    """`turns` are in order of their starts. `enrolled` has everyone who was in the database."""

    path: str
    seconds: float
    turns: tuple[Turn, ...]
    enrolled: Sequence[str] = field(default=(), repr=False, compare=False)

    @property
    def talk_time(self) -> dict[str, float]:
        """Each voice's seconds, most first."""
        totals: dict[str, float] = {}
        for turn in self.turns:
            totals[turn.speaker] = totals.get(turn.speaker, 0) + turn.end - turn.start
        return {speaker: round(totals[speaker], 2) for speaker in sorted(totals, key=totals.__getitem__, reverse=True)}


class _Clusters:
    """The voices so far, with a sample of each one's speech, and runs of cells: (first, end, voice)."""

    def __init__(self, affinity: Affinity) -> None:
        self.affinity = affinity
        self.voices: list[Voice] = []
        self.samples: list[SpeechSample] = []
        self.runs = np.empty((0, 3), int)

    def add(self, diarized: Diarized) -> None:
        if not diarized.voices:
            return
        firsts = np.flatnonzero(
            np.r_[True, (np.diff(diarized.labels) != 0) | (np.diff(diarized.cells) > _BRIDGED_CELLS)]
        )
        ends = diarized.cells[np.r_[firsts[1:], len(diarized.cells)] - 1] + 1
        self.runs = np.vstack(
            [self.runs, np.c_[diarized.cells[firsts], ends, len(self.voices) + diarized.labels[firsts]]]
        )
        self.voices += diarized.voices
        for speech in diarized.speech:
            self.samples.append(SpeechSample(_SAMPLE_FRAMES))
            self.samples[-1].add(speech)
        self.merge(ONE_VOICE_ABOVE)

    def merge(self, threshold: float) -> Array:
        self.voices, homes = merged(self.voices, self.affinity, threshold, _MOST_VOICES)
        samples: dict[int, SpeechSample] = {}
        for index in sorted(range(len(homes)), key=lambda index: -self.samples[index].n_frames):
            if (sample := samples.setdefault(homes[index], self.samples[index])) is not self.samples[index]:
                sample.add(self.samples[index].frames)
        self.samples = [samples[home] for home in range(len(self.voices))]
        self.runs[:, 2] = homes[self.runs[:, 2]]
        return homes

    def join_brief(self) -> None:
        """A brief, nameless voice joins a like one that speaks just before or after it.

        The ratio of two brief stretches cannot be large, so its bar falls with the speech that each of them has.
        """

        def margin(pair: tuple[int, int]) -> float:
            one, other = (self.voices[index] for index in pair)
            if one.person is not None or one.n_frames >= _BRIEF_FRAMES:
                return -np.inf
            share = one.n_frames * min(other.n_frames, _BRIEF_FRAMES) / _BRIEF_FRAMES**2
            return float(self.affinity(one, [other])[0] - share * ONE_VOICE_ABOVE)

        while True:
            close = self.runs[1:, 0] - self.runs[:-1, 1] < _BRIDGED_CELLS
            pairs = {(a, b) for a, b in np.c_[self.runs[:-1, 2], self.runs[1:, 2]][close].tolist() if a != b}
            best = max(sorted(pairs | {(b, a) for a, b in pairs}), key=margin, default=None)
            if not best or margin(best) <= 0:
                return
            brief, kept = best
            self.voices[kept] = self.voices[kept].joined(self.voices[brief])
            self.runs[self.runs[:, 2] == brief, 2] = kept
            self.voices[brief] = replace(self.voices[brief], n_frames=0)

    def absorb_short(self) -> None:
        """A nameless voice that is too short to judge goes to the likest of the others."""
        real = [
            i
            for i, voice in enumerate(self.voices)
            if voice.person is not None or voice.n_frames >= _SHORT_CLUSTER_FRAMES
        ]
        for index, voice in enumerate(self.voices):
            if real and index not in real:
                likest = real[int(self.affinity(voice, [self.voices[other] for other in real]).argmax())]
                self.runs[self.runs[:, 2] == index, 2] = likest


def timeline_of(recogniser: Recogniser, sides: Sequence[Clip], false_accept: float, advance: Advance) -> Timeline:
    """Of one recording, or of some of its channels or tracks, each heard alone. `advance` hears of seconds done."""
    free = (label for label in map(unknown_label, count(1)) if name_key(label) not in recogniser.indices)
    heard = [_side(recogniser, clip, false_accept, advance, free) for clip in sides]
    turns = sorted((turn for _, own in heard for turn in own), key=lambda turn: turn.start)
    return Timeline(sides[0].path, max(seconds for seconds, _ in heard), tuple(turns), recogniser.names)


def _side(
    recogniser: Recogniser, clip: Clip, false_accept: float, advance: Advance, free: Iterator[str]
) -> tuple[float, list[Turn]]:
    """Its seconds and turns. Strangers take their labels from `free`."""
    n_samples = 0

    def blocks() -> Iterator[Block]:
        nonlocal n_samples
        for block in blocks_of(clip_blocks(clip, gaps=True)):
            n_samples = block.first_cell * CELL_SAMPLES + len(block.samples)
            advance(len(block.samples) / SAMPLE_RATE)
            yield block

    with single_threaded_blas():
        rest = blocks()
        for first in rest:
            if len(frames := block_speech(recogniser, first)[1]):
                break
        else:
            return n_samples / SAMPLE_RATE, []
        segmenter = Segmenter(recogniser, recogniser.band_for(frames.ravel()))
        clusters = _Clusters(segmenter.affinity)
        for diarized in ordered_map(segmenter, chain([first], rest), ahead=2):
            clusters.add(diarized)
        confidences = _name(clusters, recogniser, false_accept)
    seconds = n_samples / SAMPLE_RATE
    turns = _turns(clusters, recogniser, confidences, clip.start or 0, seconds, free)
    return seconds, [replace(turn, channel=clip.channel, track=clip.track) for turn in turns]


def _name(clusters: _Clusters, recogniser: Recogniser, false_accept: float) -> dict[int, float]:
    """Give each voice its person, and return each person's confidence. Sounds that are no voice are dropped."""
    guesses = guesses_of(recogniser, [sample.frames for sample in clusters.samples])
    kept = [
        guess.is_voice or voice.n_frames < _SHORT_CLUSTER_FRAMES
        for guess, voice in zip(guesses, clusters.voices, strict=True)
    ]
    clusters.runs = clusters.runs[np.array(kept)[clusters.runs[:, 2]]]
    people, confidences = people_of(guesses, clusters.voices, clusters.affinity, recogniser, false_accept)
    clusters.voices = [replace(voice, person=person) for voice, person in zip(clusters.voices, people, strict=True)]
    clusters.merge(_FINALLY_ONE_VOICE_ABOVE)
    clusters.join_brief()
    clusters.absorb_short()
    return confidences


def _turns(
    clusters: _Clusters,
    recogniser: Recogniser,
    confidences: dict[int, float],
    start: float,
    seconds: float,
    free: Iterator[str],
) -> Iterator[Turn]:
    labels: dict[int, str] = {}
    runs: list[tuple[int, int, str, int | None]] = []
    for first, end, voice in clusters.runs.tolist():
        if voice not in labels:
            person = clusters.voices[voice].person
            labels[voice] = next(free) if person is None else recogniser.names[person]
        if runs and runs[-1][2] == labels[voice] and first - runs[-1][1] < _BRIDGED_CELLS:
            first = runs.pop()[0]
        runs.append((first, end, labels[voice], clusters.voices[voice].person))
    for index, (first, end, label, person) in enumerate(runs):
        earliest = (runs[index - 1][1] + first) / 2 / CELLS_PER_SECOND if index else 0
        latest = (end + runs[index + 1][0]) / 2 / CELLS_PER_SECOND if index + 1 < len(runs) else seconds
        times = (
            max(first / CELLS_PER_SECOND - _PADDING_SECONDS, earliest),
            min(end / CELLS_PER_SECOND + _PADDING_SECONDS, latest),
        )
        confidence = None if person is None else confidences[person]
        yield Turn(round(start + times[0], 3), round(start + times[1], 3), label, person is not None, confidence)
