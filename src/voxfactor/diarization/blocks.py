"""Parting the voices in a few minutes of audio. Blocks stand alone, so they run in parallel and in flat memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from voxfactor.arrays import Array
from voxfactor.diarization.cells import (
    CELL_FRAMES,
    CELLS_PER_SECOND,
    FRAME_STEP,
    PAUSE_CELLS,
    SCORED_FRAMES,
    best_path,
    cell_levels,
    cell_scores,
    speech_cells,
)
from voxfactor.diarization.voices import Likeness, Voice, merged
from voxfactor.embedding.voices import clip_vector
from voxfactor.features.bands import Band, levels_db
from voxfactor.features.speech import Frames
from voxfactor.recognition.gallery import frame_scores
from voxfactor.recognition.listening import QUIETEST_PEAK, SAMPLE_RATE
from voxfactor.recognition.recogniser import Recogniser

CELL_SAMPLES = SAMPLE_RATE // CELLS_PER_SECOND
MOST_FOLLOWED = 16

_BLOCK_CELLS = 90 * CELLS_PER_SECOND
_CUT_WITHIN_CELLS = 5 * CELLS_PER_SECOND
_LONGEST_PIECE_CELLS = 30
_SHORTEST_PIECE_CELLS = 8
# A log likelihood ratio far above 0, since voices in one room and its noise all sound alike.
ONE_VOICE_ABOVE = 19.0
# A voice gets a mixture of its own if it has this much speech, and no enrolled mixture gains this much a cell on it.
_FEWEST_MODELLED_CELLS = 20
_MOST_MODELLED_FRAMES = 1000
_EXPLAINED_NATS = 5.0
# Such a mixture has seen the very frames that it scores, so a strong prior tempers it.
_OWN_PRIOR_FRAMES = 200.0


@dataclass(frozen=True, eq=False)
class Block:
    first_cell: int
    samples: Array


@dataclass(frozen=True, eq=False)
class Parted:
    """The cells that hold speech, each one's index among the `voices`, and each voice's frames."""

    cells: Array
    labels: Array
    voices: list[Voice]
    speech: list[Array]


def blocks_of(chunks: Iterable[Array]) -> Iterator[Block]:
    """Each is cut at the quietest cell near its end. The last takes in a short remainder."""
    held: list[Array] = []
    first_cell = n_held = 0
    for chunk in chunks:
        held.append(chunk)
        n_held += len(chunk)
        while n_held >= 1.3 * _BLOCK_CELLS * CELL_SAMPLES:
            samples, earliest = np.concatenate(held), _BLOCK_CELLS - _CUT_WITHIN_CELLS
            near_end = samples[earliest * CELL_SAMPLES : _BLOCK_CELLS * CELL_SAMPLES].reshape(-1, CELL_SAMPLES)
            cut = earliest + int(near_end.var(1).argmin())
            yield Block(first_cell, samples[: cut * CELL_SAMPLES])
            held = [samples[cut * CELL_SAMPLES :]]
            first_cell, n_held = first_cell + cut, len(held[0])
    yield Block(first_cell, np.concatenate([np.empty(0, np.float32), *held]))


def block_speech(recogniser: Recogniser, block: Block) -> tuple[Array, Array]:
    """The cells that hold speech, counted from the block's start, and their frames, (cells, 10, d)."""
    stream = recogniser.front_end.stream(SAMPLE_RATE)
    # The padding completes the last cell's windows.
    padded = np.pad(block.samples, (0, stream.overhang), "reflect" if len(block.samples) else "constant")
    frames = Frames.joined([stream.push(padded), stream.flush()]).features
    audible = len(block.samples) and np.abs(block.samples).max() >= QUIETEST_PEAK
    cells = speech_cells(cell_levels(levels_db(frames[: len(frames) if audible else 0])))
    return cells, frames[: len(frames) // CELL_FRAMES * CELL_FRAMES].reshape(-1, CELL_FRAMES, frames.shape[1])[cells]


class Parter:
    """Mixtures place the boundaries, frame by frame. The eigenspace and embeddings then group what lies between."""

    def __init__(self, recogniser: Recogniser, band: Band) -> None:
        self._recogniser, self._band = recogniser, band
        self._model, self._gallery = recogniser.reference.bands[band], recogniser.rosters[band].gallery
        self.likeness = Likeness(self._model.plda, self._gallery.scale if recogniser.network else None)

    def __call__(self, block: Block) -> Parted:
        cells, frames = block_speech(self._recogniser, block)
        if not len(cells):
            return Parted(cells, cells, [], [])
        speech = _Speech(self._recogniser, self._band, frames)
        baseline = frame_scores([self._model.prior_coefficients], speech.phi)[0]
        followed = self._followed(speech, cells)
        scores = np.zeros((len(cells), 1))  # the prior, which stands for anyone else
        if len(followed):
            scores = np.hstack([scores, cell_scores(self._gallery.frame_ratios(speech.phi, baseline, followed))])
        voices, labels = self._grouped(speech, _pieces(best_path(scores, cells), cells))

        strangers = [
            own
            for own in (labels == label for label in range(len(voices)))
            if own.sum() >= _FEWEST_MODELLED_CELLS and scores[own].mean(0).max() < _EXPLAINED_NATS
        ]
        if strangers:
            thetas = [self._own_coefficients(speech.of(own)) for own in strangers]
            scores = np.hstack([scores, cell_scores(frame_scores(thetas, speech.phi) - baseline)])
            voices, labels = self._grouped(speech, _pieces(best_path(scores, cells), cells))
        return Parted(block.first_cell + cells, labels, voices, [speech.of(labels == i) for i in range(len(voices))])

    def _own_coefficients(self, speech: Array) -> Array:
        frames = self._model.thinned(speech, min(len(speech) // FRAME_STEP, _MOST_MODELLED_FRAMES))
        return self._model.coefficients(self._model.adapted(frames, _OWN_PRIOR_FRAMES, 1))

    def _followed(self, speech: "_Speech", cells: Array) -> Array:
        """Those whose mixtures score every frame: everyone present, or the nearest to any stretch."""
        members = self._recogniser.members[self._band]
        if len(members) <= MOST_FOLLOWED:
            return members
        points = np.array([speech.point(piece) for piece in _pieces(np.zeros(len(cells)), cells)])
        nearest: Array = members[np.argsort(-self._gallery.point_scores(points).max(0)[members])[:MOST_FOLLOWED]]
        return nearest

    def _grouped(self, speech: "_Speech", pieces: list[tuple[int, int]]) -> tuple[list[Voice], Array]:
        voices, homes = merged([speech.voice(piece) for piece in pieces], self.likeness, ONE_VOICE_ABOVE)
        return voices, np.repeat(homes, [stop - start for start, stop in pieces])


def _pieces(path: Array, cells: Array) -> list[tuple[int, int]]:
    """Stretches of one state, cut at their longest pauses until none is long."""
    gaps = np.diff(cells, prepend=cells[0])

    def cut(start: int, stop: int) -> list[tuple[int, int]]:
        inner = np.arange(start + _SHORTEST_PIECE_CELLS, stop - _SHORTEST_PIECE_CELLS + 1)
        if not len(inner) or (stop - start <= _LONGEST_PIECE_CELLS and gaps[inner].max() <= 2 * PAUSE_CELLS):
            return [(start, stop)]
        place = int(inner[(gaps[inner] - np.abs(inner - (start + stop) / 2) / (stop - start)).argmax()])
        return cut(start, place) + cut(place, stop)

    changes = [0, *(np.flatnonzero(np.diff(path)) + 1).tolist(), len(path)]
    return [piece for start, stop in pairwise(changes) for piece in cut(start, stop)]


class _Speech:
    """A block's speech, with each stretch of cells measured once."""

    def __init__(self, recogniser: Recogniser, band: Band, frames: Array) -> None:
        self._frames, self._network, self._model = frames, recogniser.network, recogniser.reference.bands[band]
        aligner = self._model.space.aligner
        self.phi = aligner.basis.expand(band.cepstra(self.of(slice(None)))[::FRAME_STEP], np.float32)
        self._shares = aligner.shares(self.phi, FRAME_STEP)
        self._voices: dict[tuple[int, int], Voice] = {}

    def of(self, cells: Array | slice) -> Array:
        return self._frames[cells].reshape(-1, self._frames.shape[-1])

    def point(self, piece: tuple[int, int]) -> Array:
        span = slice(piece[0] * SCORED_FRAMES, piece[1] * SCORED_FRAMES)
        return self._model.point(self._model.space.aligner.summed(self._shares[:, span], self.phi[:, span]))

    def voice(self, piece: tuple[int, int]) -> Voice:
        if piece not in self._voices:
            speech = self.of(slice(*piece))
            vector = clip_vector(self._network, self._model.band, speech) if self._network else None
            self._voices[piece] = Voice(len(speech), self.point(piece), vector)
        return self._voices[piece]
