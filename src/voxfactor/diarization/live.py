"""Naming the speaker as the audio arrives."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import SAMPLE_RATE
from voxfactor.audio.decode import sample_blocks
from voxfactor.audio.resample import Converter
from voxfactor.diarization.blocks import CELL_SAMPLES, MOST_FOLLOWED
from voxfactor.diarization.cells import (
    CELL_FRAMES,
    CELLS_PER_SECOND,
    FRAME_STEP,
    best_path,
    cell_scores,
    speech_cells,
)
from voxfactor.diarization.naming import guess_of
from voxfactor.features.bands import PEAK_REACH, Band, features_of
from voxfactor.features.utterances import QUIETEST_PEAK
from voxfactor.parallel import single_threaded_blas
from voxfactor.recognition.calibration import Question
from voxfactor.recognition.recogniser import Recogniser
from voxfactor.recognition.trials import Trials

_KEPT_CELLS = 30
# The detector hears this much, up to the present.
_CONTEXT_CELLS = 16
_FEWEST_JUDGED_CELLS = 4
_FEWEST_UNKNOWN_CELLS = 15
_CELLS_BETWEEN_LOOKS = {True: 10, False: 2}  # by whether the path agrees with the last event
# The present name stays until it does far worse than the rate asked for, or labels would flicker.
_KEPT_NAME_RATE = 0.5


@dataclass(frozen=True)
class Event:
    """At `time` it became clear that `speaker`, or for None someone unknown, has spoken since `start`."""

    time: float
    start: float
    speaker: str | None
    confidence: float


@dataclass(eq=False)
class _Cell:
    index: int
    frames: Array
    scores: Array


class Stream:
    """Takes chunks of any size, and gives the same events however the audio is cut. Memory does not grow."""

    def __init__(self, recogniser: Recogniser, sample_rate: int, false_accept: float) -> None:
        self._recogniser, self._false_accept = recogniser, false_accept
        self._converter = Converter(sample_rate, SAMPLE_RATE)
        self._features = recogniser.settings.filterbanks.stream(SAMPLE_RATE)
        self._samples = np.empty(0, np.float32)
        self._frames = self._features.push(self._samples).features
        self._cells: deque[_Cell] = deque(maxlen=_KEPT_CELLS)
        self._band, self._followed = Band.TELEPHONE, np.flatnonzero(recogniser.present)[:MOST_FOLLOWED]
        self._n_ticks = self._n_cells = self._n_waiting = self._since_look = 0
        self._person: int | None = None
        self._start = -1
        self._started = self._settled = False

    @property
    def seconds(self) -> float:
        """The audio that has been judged."""
        return self._n_ticks / CELLS_PER_SECOND

    def push(self, samples: Array) -> list[Event]:
        """Take samples, (n,) or (n, channels), as floats or integers, and return the events that they bring."""
        if not isinstance(samples, np.ndarray):
            raise TypeError("a stream takes a NumPy array; for 16-bit bytes, push numpy.frombuffer(data, '<i2')")
        events = []
        with single_threaded_blas():
            for block in sample_blocks(samples if samples.ndim != 1 else samples[:, None]):
                self._samples = np.concatenate([self._samples, self._converter.push(block)])
                while len(self._samples) >= CELL_SAMPLES:
                    tick, self._samples = self._samples[:CELL_SAMPLES], self._samples[CELL_SAMPLES:]
                    events.append(self._tick(tick))
        return [event for event in events if event]

    def _tick(self, samples: Array) -> Event | None:
        self._n_ticks += 1
        fresh = self._features.push(samples).features
        self._frames, self._n_waiting = np.concatenate([self._frames, fresh]), self._n_waiting + len(fresh)
        if self._n_waiting < CELL_FRAMES:
            return None
        self._n_cells, self._n_waiting = self._n_cells + 1, self._n_waiting - CELL_FRAMES
        self._frames = self._frames[-_CONTEXT_CELLS * CELL_FRAMES - self._n_waiting :]
        last = (len(self._frames) - self._n_waiting) // CELL_FRAMES - 1
        if last not in speech_cells(self._frames) or np.abs(samples).max() < QUIETEST_PEAK:
            return None
        frames = self._frames[last * CELL_FRAMES :][:CELL_FRAMES].copy()
        earlier = [cell.frames for cell in self._cells][-PEAK_REACH:]
        self._cells.append(_Cell(self._n_cells - 1, frames, self._scores([*earlier, frames], 1)[0]))
        self._since_look += 1

        path = best_path(
            np.array([cell.scores for cell in self._cells]), np.array([cell.index for cell in self._cells])
        )
        run = list(self._cells)[np.flatnonzero(np.r_[True, np.diff(path) != 0])[-1] :]
        leader = self._followed[path[-1] - 1] if path[-1] else None
        agrees = (self._started and leader == self._person) or (self._settled and len(run) == len(self._cells))
        if len(run) < _FEWEST_JUDGED_CELLS or self._since_look < _CELLS_BETWEEN_LOOKS[bool(agrees)]:
            return None
        return self._look(run)

    def _scores(self, cells: list[Array], n_scored: int) -> Array:
        """The last cells' scores: of the UBM, which stands for anyone else, and then of those followed."""
        frames = features_of(np.concatenate(cells), self._band)[-n_scored * CELL_FRAMES :: FRAME_STEP]
        scores = cell_scores(self._recogniser.enrolled.frame_ratios(self._band, frames, self._followed))
        return np.hstack([np.zeros((len(scores), 1)), scores])

    def _look(self, run: list[_Cell]) -> Event | None:
        recogniser, self._since_look = self._recogniser, 0
        trials = recogniser.score([speech := np.concatenate([cell.frames for cell in run])])
        self._follow(speech, trials)
        self._settled = len(run) >= _FEWEST_UNKNOWN_CELLS
        guess = guess_of(trials)
        wanted = max(_KEPT_NAME_RATE, self._false_accept) if guess.person == self._person else self._false_accept
        person = guess.person if recogniser.accepts(Question.OPEN, guess.rate, wanted) else None
        if (person is None and not (self._settled and guess.is_voice)) or (self._started and person == self._person):
            return None
        self._person, self._started = person, True
        name = None if person is None else recogniser.names[person]
        self._start = max(run[0].index, self._start + 1)
        return Event(self.seconds, self._start / CELLS_PER_SECOND, name, guess.confidence)

    def _follow(self, speech: Array, trials: Trials) -> None:
        """Keep to the band that the stream has, and in a large database to the likeliest speakers."""
        band, followed = self._recogniser.band_for(speech), np.flatnonzero(self._recogniser.present)
        if len(followed) > MOST_FOLLOWED:
            people, scores = trials.best(MOST_FOLLOWED)
            followed = np.sort(people[np.isfinite(scores)])
        if band is not self._band or not np.array_equal(followed, self._followed):
            self._band, self._followed = band, followed
            all_scores = self._scores([cell.frames for cell in self._cells], len(self._cells))
            for cell, scores in zip(self._cells, all_scores, strict=True):
                cell.scores = scores
