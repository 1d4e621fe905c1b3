"""Diarizing a few minutes of audio. Blocks stand alone, so they run in parallel and in flat memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import SAMPLE_RATE
from voxfactor.audio.clock import is_gap
from voxfactor.backends.embedding import NetworkBackend
from voxfactor.backends.network import network_of
from voxfactor.backends.plda import PldaBackend
from voxfactor.diarization.cells import (
    CELL_FRAMES,
    CELLS_PER_SECOND,
    FRAME_STEP,
    PAUSE_CELLS,
    SCORED_FRAMES,
    best_path,
    cell_scores,
    speech_cells,
)
from voxfactor.diarization.voices import Affinity, Voice, merged
from voxfactor.features.bands import Band, features_of
from voxfactor.features.utterances import QUIETEST_PEAK
from voxfactor.recognition.background import bundled_background
from voxfactor.recognition.recogniser import Recogniser

CELL_SAMPLES = SAMPLE_RATE // CELLS_PER_SECOND
MOST_FOLLOWED = 16

_BLOCK_CELLS = 90 * CELLS_PER_SECOND
_CUT_WITHIN_CELLS = 5 * CELLS_PER_SECOND
_LONGEST_PIECE_CELLS = 30
_SHORTEST_PIECE_CELLS = 8
# A log likelihood ratio far above 0, since voices in one room and its noise all sound alike.
ONE_VOICE_ABOVE = 35.0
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
class Diarized:
    """The cells that hold speech, each one's index among the `voices`, and each voice's frames."""

    cells: Array
    labels: Array
    voices: list[Voice]
    speech: list[Array]


def blocks_of(chunks: Iterable[Array]) -> Iterator[Block]:
    """Each is cut at the quietest cell near its end, or at a long gap. The last takes in a short remainder."""
    held: list[Array] = []
    first_cell = n_held = 0
    for chunk in chunks:
        if is_gap(chunk) and len(chunk) > _BLOCK_CELLS * CELL_SAMPLES:
            yield Block(first_cell, np.concatenate([*held, chunk[:CELL_SAMPLES]]))
            n_cells, n_samples = divmod(n_held + len(chunk), CELL_SAMPLES)
            first_cell, held, n_held, chunk = first_cell + n_cells, [], 0, chunk[:n_samples]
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
    """The cells that hold speech, counted from the block's start, and their frames, (cells, 10)."""
    front_end = recogniser.settings.filterbanks
    # The padding completes the last cell's windows.
    overhang = front_end.window_samples - front_end.hop_samples
    padded = np.pad(block.samples, (0, overhang), "reflect" if len(block.samples) else "constant")
    frames = front_end.stream(SAMPLE_RATE).push(padded, last=True).features
    audible = len(block.samples) and np.abs(block.samples).max() >= QUIETEST_PEAK
    cells = speech_cells(frames[: len(frames) if audible else 0])
    return cells, frames[: len(frames) // CELL_FRAMES * CELL_FRAMES].reshape(-1, CELL_FRAMES)[cells]


class Segmenter:
    """Mixtures place the boundaries, frame by frame. I-vectors and embeddings then cluster what lies between."""

    def __init__(self, recogniser: Recogniser, band: Band) -> None:
        self._recogniser, self._band, self._enrolled = recogniser, band, recogniser.enrolled
        # Clustering needs no voiceprint, so a file whose models have no network borrows the bundled one.
        background = recogniser.settings.background if recogniser.settings.background.network else bundled_background()
        self._network = NetworkBackend("network", band, network_of(background.network), background.models[band])
        self._plda = self._enrolled.plda(band)
        self.affinity = Affinity(self._plda.model.plda, self._network.scale)

    def __call__(self, block: Block) -> Diarized:
        cells, frames = block_speech(self._recogniser, block)
        if not len(cells):
            return Diarized(cells, cells, [], [])
        speech, mfa = _Speech(self._plda, self._network, frames), self._enrolled.mfa(self._band)
        scores = cell_scores(self._enrolled.frame_ratios(self._band, speech.features, self._followed(speech, cells)))
        scores = np.c_[np.zeros(len(cells)), scores]  # the UBM stands for anyone else
        voices, labels = self._clustered(speech, _pieces(best_path(scores, cells), cells))

        unexplained = [
            frames[its].ravel()
            for its in (labels == label for label in range(len(voices)))
            if its.sum() >= _FEWEST_MODELLED_CELLS and scores[its].mean(0).max() < _EXPLAINED_NATS
        ]
        if unexplained:
            kept = (
                features_of(each, self._band, min(len(each) // FRAME_STEP, _MOST_MODELLED_FRAMES))
                for each in unexplained
            )
            mixtures = [mfa.adapted(each, _OWN_PRIOR_FRAMES, 1) for each in kept]
            scores = np.c_[scores, cell_scores(mfa.frame_ratios(speech.features, mixtures))]
            voices, labels = self._clustered(speech, _pieces(best_path(scores, cells), cells))
        return Diarized(
            block.first_cell + cells, labels, voices, [frames[labels == i].ravel() for i in range(len(voices))]
        )

    def _followed(self, speech: "_Speech", cells: Array) -> Array:
        """Those whose mixtures score every frame: everyone present, or the nearest to any stretch."""
        people = np.flatnonzero(self._recogniser.present)
        if len(people) > MOST_FOLLOWED:
            ratios = self._enrolled.gallery(self._plda).scorer(speech.ivectors(_pieces(np.zeros(len(cells)), cells)))
            people = people[np.argsort(-ratios.max(0)[people])[:MOST_FOLLOWED]]
        return people

    def _clustered(self, speech: "_Speech", pieces: list[tuple[int, int]]) -> tuple[list[Voice], Array]:
        voices, homes = merged(speech.voices(pieces), self.affinity, ONE_VOICE_ABOVE)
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

    def __init__(self, plda: PldaBackend, network: NetworkBackend, frames: Array) -> None:
        self._frames, self._plda, self._network = frames, plda, network
        self.features = features_of(frames.ravel(), self._plda.output)[::FRAME_STEP]
        self._voices: dict[tuple[int, int], Voice] = {}

    def ivectors(self, pieces: list[tuple[int, int]]) -> Array:
        parts = [self.features[start * SCORED_FRAMES : stop * SCORED_FRAMES] for start, stop in pieces]
        return self._plda.ivectors(parts, [FRAME_STEP] * len(parts))

    def voices(self, pieces: list[tuple[int, int]]) -> list[Voice]:
        if fresh := [piece for piece in pieces if piece not in self._voices]:
            batch = [self._frames[slice(*piece)].ravel() for piece in fresh]
            embeddings = self._network.extract(batch)
            self._voices |= zip(fresh, map(Voice, map(len, batch), self.ivectors(fresh), embeddings), strict=True)
        return [self._voices[piece] for piece in pieces]
