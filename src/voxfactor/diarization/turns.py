"""A recording's timeline: the blocks' voices are linked through the whole file, and then named."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, count

import numpy as np

from voxfactor.arrays import Array
from voxfactor.diarization.blocks import ONE_VOICE_ABOVE, Block, Parted, Parter, block_speech, blocks_of
from voxfactor.diarization.cells import CELLS_PER_SECOND
from voxfactor.diarization.naming import guesses_of, people_of
from voxfactor.diarization.voices import Likeness, Voice, merged
from voxfactor.features.bands import Band, band_of
from voxfactor.names import name_key, unknown_label
from voxfactor.parallel import ordered_map, single_threaded_blas
from voxfactor.progress import Advance
from voxfactor.recognition.listening import SAMPLE_RATE, Sample
from voxfactor.recognition.recogniser import Recogniser

_MOST_VOICES = 48
_SAMPLE_FRAMES = 3000
# Once the enrolled are named and set apart, strangers' voices can be merged more freely.
_FINALLY_ONE_VOICE_ABOVE = 12.0
_SCRAP_FRAMES = 150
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


@dataclass(frozen=True)
class Timeline:
    path: str
    seconds: float
    turns: tuple[Turn, ...]

    @property
    def talk_time(self) -> dict[str, float]:
        """Each voice's seconds, most first."""
        totals: dict[str, float] = {}
        for turn in self.turns:
            totals[turn.speaker] = totals.get(turn.speaker, 0) + turn.end - turn.start
        return {speaker: round(totals[speaker], 2) for speaker in sorted(totals, key=totals.__getitem__, reverse=True)}


class _Cast:
    """The voices so far, with a sample of each one's speech, and runs of cells: (first, end, voice)."""

    def __init__(self, likeness: Likeness) -> None:
        self.likeness = likeness
        self.voices: list[Voice] = []
        self.samples: list[Sample] = []
        self.runs = np.empty((0, 3), int)

    def add(self, parted: Parted) -> None:
        if not parted.voices:
            return
        firsts = np.flatnonzero(np.r_[True, (np.diff(parted.labels) != 0) | (np.diff(parted.cells) > _BRIDGED_CELLS)])
        ends = parted.cells[np.r_[firsts[1:], len(parted.cells)] - 1] + 1
        self.runs = np.vstack([self.runs, np.c_[parted.cells[firsts], ends, len(self.voices) + parted.labels[firsts]]])
        self.voices += parted.voices
        for speech in parted.speech:
            self.samples.append(Sample(_SAMPLE_FRAMES))
            self.samples[-1].add(speech)
        self.merge(ONE_VOICE_ABOVE)

    def merge(self, threshold: float) -> Array:
        self.voices, homes = merged(self.voices, self.likeness, threshold, _MOST_VOICES)
        samples: dict[int, Sample] = {}
        for index in sorted(range(len(homes)), key=lambda index: -self.samples[index].n_frames):
            if (sample := samples.setdefault(homes[index], self.samples[index])) is not self.samples[index]:
                sample.add(self.samples[index].frames)
        self.samples = [samples[home] for home in range(len(self.voices))]
        self.runs[:, 2] = homes[self.runs[:, 2]]
        return homes

    def absorb_scraps(self) -> None:
        """A nameless voice that is too short to judge goes to the likest of the others."""
        real = [i for i, voice in enumerate(self.voices) if voice.person is not None or voice.n_frames >= _SCRAP_FRAMES]
        for index, voice in enumerate(self.voices):
            if real and index not in real:
                likest = real[int(self.likeness(voice, [self.voices[other] for other in real]).argmax())]
                self.runs[self.runs[:, 2] == index, 2] = likest


def timeline_of(
    recogniser: Recogniser, chunks: Iterable[Array], path: str, start: float, false_accept: float, advance: Advance
) -> Timeline:
    """`chunks` are the samples from `start` seconds on. `advance` hears of each block's seconds."""
    n_samples = 0

    def blocks() -> Iterator[Block]:
        nonlocal n_samples
        for block in blocks_of(chunks):
            n_samples += len(block.samples)
            advance(len(block.samples) / SAMPLE_RATE)
            yield block

    with single_threaded_blas():
        rest = blocks()
        for first in rest:
            if len(frames := block_speech(recogniser, first)[1]):
                break
        else:
            return Timeline(path, n_samples / SAMPLE_RATE, ())
        everyone_is_wide = len(recogniser.members[Band.WIDE]) == len(recogniser.members[Band.TELEPHONE])
        parter = Parter(recogniser, band_of(np.concatenate(frames)) if everyone_is_wide else Band.TELEPHONE)
        cast = _Cast(parter.likeness)
        for parted in ordered_map(parter, chain([first], rest), ahead=2):
            cast.add(parted)
        confidences = _name(cast, recogniser, false_accept)
    seconds = n_samples / SAMPLE_RATE
    return Timeline(path, seconds, tuple(_turns(cast, recogniser, confidences, start, seconds)))


def _name(cast: _Cast, recogniser: Recogniser, false_accept: float) -> dict[int, float]:
    """Give each voice its person, and return each person's confidence. Sounds that are no voice are dropped."""
    guesses = guesses_of(recogniser, [sample.frames for sample in cast.samples])
    kept = [guess.is_voice or voice.n_frames < _SCRAP_FRAMES for guess, voice in zip(guesses, cast.voices, strict=True)]
    cast.runs = cast.runs[np.array(kept)[cast.runs[:, 2]]]
    people, confidences = people_of(guesses, cast.voices, cast.likeness, recogniser, false_accept)
    cast.voices = [replace(voice, person=person) for voice, person in zip(cast.voices, people, strict=True)]
    cast.merge(_FINALLY_ONE_VOICE_ABOVE)
    cast.absorb_scraps()
    return confidences


def _turns(
    cast: _Cast, recogniser: Recogniser, confidences: dict[int, float], start: float, seconds: float
) -> Iterator[Turn]:
    free = (label for label in map(unknown_label, count(1)) if name_key(label) not in recogniser.indices)
    labels: dict[int, str] = {}
    runs: list[tuple[int, int, str, int | None]] = []
    for first, end, voice in cast.runs.tolist():
        if voice not in labels:
            person = cast.voices[voice].person
            labels[voice] = next(free) if person is None else recogniser.names[person]
        if runs and runs[-1][2] == labels[voice] and first - runs[-1][1] < _BRIDGED_CELLS:
            first = runs.pop()[0]
        runs.append((first, end, labels[voice], cast.voices[voice].person))
    for index, (first, end, label, person) in enumerate(runs):
        earliest = (runs[index - 1][1] + first) / 2 / CELLS_PER_SECOND if index else 0
        latest = (end + runs[index + 1][0]) / 2 / CELLS_PER_SECOND if index + 1 < len(runs) else seconds
        times = (
            max(first / CELLS_PER_SECOND - _PADDING_SECONDS, earliest),
            min(end / CELLS_PER_SECOND + _PADDING_SECONDS, latest),
        )
        confidence = None if person is None else confidences[person]
        yield Turn(round(start + times[0], 3), round(start + times[1], 3), label, person is not None, confidence)
