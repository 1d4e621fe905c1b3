"""Reading clips as utterances: the features of their speech, in memory that does not grow with their length."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import BATCH_CLIPS, SAMPLE_RATE, Batch, Clip, map_batches
from voxfactor.errors import AudioError, NoSpeechError
from voxfactor.features.bands import Filterbanks
from voxfactor.features.front_end import FrontEnd
from voxfactor.features.speech import FRAMES_PER_SECOND, Gate
from voxfactor.parallel import batched

Result = TypeVar("Result")

# Audio that never reaches one step of 16 bits is a codec's rendering of silence.
QUIETEST_PEAK = 2.0**-15

_SHORTEST_CLIP_SECONDS = 0.2
_STRETCH_FRAMES = 2 * FRAMES_PER_SECOND
_FEWEST_SPEECH_FRAMES = FRAMES_PER_SECOND // 10
_HELD_SAMPLES = 2**17  # so that a short clip is analysed in one call


@dataclass(frozen=True, eq=False)
class Utterance:
    """The features of a clip's `n_frames` of speech: a sample if they are many, and its other sounds if too few."""

    speech: Array
    n_frames: int

    @property
    def seconds(self) -> float:
        return self.n_frames / FRAMES_PER_SECOND


class SpeechSample:
    """At most `most` frames, in stretches of 2 s that are evenly spread over all those added."""

    def __init__(self, most: float) -> None:
        self._most = most / _STRETCH_FRAMES
        self._stretches: list[Array] = []
        self._step = 1
        self.n_frames = 0

    def add(self, frames: Array) -> None:
        while len(frames):
            index, offset = divmod(self.n_frames, _STRETCH_FRAMES)
            part, frames = frames[: _STRETCH_FRAMES - offset], frames[_STRETCH_FRAMES - offset :]
            self.n_frames += len(part)
            if not offset and not index % self._step and len(self._stretches) >= self._most:
                self._stretches, self._step = self._stretches[::2], 2 * self._step
            if not index % self._step:
                self._stretches.append(np.concatenate([self._stretches.pop(), part]) if offset else part.copy())

    @property
    def frames(self) -> Array:
        return np.concatenate(self._stretches)


class _Analysis:
    """One clip on its way from samples to an utterance. Its other sounds stand in if it has no speech."""

    def __init__(self, front_end: FrontEnd, most_frames: float) -> None:
        self._front_end = front_end
        self._stream, self._gate = front_end.stream(SAMPLE_RATE), Gate(front_end.sounding)
        self._speech, self._sounds = SpeechSample(most_frames), SpeechSample(most_frames)
        self._held, self._n_samples, self._audible = np.empty(0, np.float32), 0, False

    def push(self, samples: Array) -> None:
        self._n_samples += len(samples)
        self._audible = self._audible or bool(abs(samples).max(initial=0) >= QUIETEST_PEAK)
        self._held = np.concatenate([self._held, samples])
        if len(self._held) >= _HELD_SAMPLES:
            self._analyse(last=False)

    def _analyse(self, *, last: bool) -> None:
        sounds, self._held = self._gate.push(self._stream.push(self._held, last=last), last=last), self._held[:0]
        self._speech.add(self._front_end.speech_among(sounds))
        if self._speech.n_frames < _FEWEST_SPEECH_FRAMES:
            self._sounds.add(sounds)

    def finish(self) -> Utterance | NoSpeechError:
        self._analyse(last=True)
        sample = self._sounds if self._speech.n_frames < _FEWEST_SPEECH_FRAMES else self._speech
        seconds = self._n_samples / SAMPLE_RATE
        if seconds < _SHORTEST_CLIP_SECONDS:
            return NoSpeechError(f"too short: {seconds:.3f} s of audio, and a clip needs {_SHORTEST_CLIP_SECONDS} s")
        if sample.n_frames < _FEWEST_SPEECH_FRAMES or not self._audible:
            return NoSpeechError(f"no speech found in {seconds:.1f} s of audio")
        return Utterance(sample.frames, self._speech.n_frames)


def utterance_of(
    blocks: Iterable[Array], front_end: Filterbanks, most_frames: float = np.inf
) -> Utterance | NoSpeechError:
    analysis = _Analysis(front_end, most_frames)
    for block in blocks:
        analysis.push(block)
    return analysis.finish()


def read_utterances(
    batch: Batch, front_end: FrontEnd, most_frames: float = np.inf
) -> Iterator[tuple[int, Utterance | AudioError]]:
    """Each clip's index with its utterance or its error, soon after the decoder has passed its end."""
    clips = batch.clips

    def ended() -> Iterator[tuple[int, _Analysis | AudioError]]:
        analyses: dict[int, _Analysis] = {}
        for index, piece in batch.pieces():
            analysis = analyses.pop(index, None) or _Analysis(front_end, most_frames)
            if isinstance(piece, np.ndarray):
                analysis.push(piece)
                analyses[index] = analysis
            else:
                yield index, piece or analysis

    for some in batched(ended(), BATCH_CLIPS):  # a stage is quicker on several clips in a row, for the caches' sake
        for index, each in some:
            result = each.finish() if isinstance(each, _Analysis) else each
            yield index, clips[index].blamed(result) if isinstance(result, AudioError) else result


def map_utterances(
    work: Callable[[list[int], list[Utterance]], Iterable[Result]],
    clips: Sequence[Clip],
    front_end: Filterbanks,
    most_frames: float,
) -> Iterator[Result | AudioError]:
    """Yield each clip's result or error, in order. `work` takes a few clips' indices and utterances at a time."""

    def results(batch: Batch) -> Iterator[tuple[int, Result | AudioError]]:
        for some in batched(read_utterances(batch, front_end, most_frames), BATCH_CLIPS):
            yield from ((index, each) for index, each in some if isinstance(each, AudioError))
            if usable := {index: each for index, each in some if isinstance(each, Utterance)}:
                yield from zip(usable, work([*usable], [*usable.values()]), strict=True)

    # A taper means an embedding model, which takes most of the time and leaves Python's lock free.
    return map_batches(results, clips, processes=not front_end.taper)
