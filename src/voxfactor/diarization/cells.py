"""Time in cells of 0.1 s: which hold speech, how they score, and the best path of speakers through them."""

import numpy as np

from voxfactor.arrays import Array
from voxfactor.features.detector import detect
from voxfactor.features.speech import FRAMES_PER_SECOND

CELL_FRAMES = 10
CELLS_PER_SECOND = FRAMES_PER_SECOND // CELL_FRAMES
# Every other frame is scored, since neighbours say nearly the same.
FRAME_STEP = 2
SCORED_FRAMES = CELL_FRAMES // FRAME_STEP
PAUSE_CELLS = 3

# A change of speaker costs this many nats, and less across a pause.
_SWITCH_COST = 45.0
_SWITCH_COST_IN_A_PAUSE = 15.0


def speech_cells(frames: Array) -> Array:
    """The indices of the whole cells that hold speech. It runs the detector on these consecutive frames."""
    detect(frames)
    chances = frames["chance"][: len(frames) // CELL_FRAMES * CELL_FRAMES]
    return np.flatnonzero(chances.reshape(-1, CELL_FRAMES).mean(1) > 0.5)


def cell_scores(ratios: Array) -> Array:
    """Frames' log likelihood ratios, (speakers, T), as each cell's total, (cells, speakers)."""
    totals: Array = ratios.reshape(len(ratios), ratios.shape[1] // SCORED_FRAMES, SCORED_FRAMES).sum(2).T
    return totals


def best_path(scores: Array, cells: Array) -> Array:
    """Viterbi's decoding of scores, (n, states), at the given cells: each cell's state."""
    costs = np.where(np.diff(cells, prepend=cells[0]) > PAUSE_CELLS, _SWITCH_COST_IN_A_PAUSE, _SWITCH_COST).tolist()
    totals, running = np.empty(scores.shape), np.zeros(scores.shape[1])
    for index, cost in enumerate(costs):
        running = np.add(np.maximum(running, running.max() - cost), scores[index], out=totals[index])
    leaders, peaks = totals.argmax(1).tolist(), totals.max(1).tolist()
    path = [leaders[-1]]
    for index in range(len(costs) - 2, -1, -1):
        path.append(path[-1] if totals[index, path[-1]] >= peaks[index] - costs[index + 1] else leaders[index])
    return np.array(path[::-1])
