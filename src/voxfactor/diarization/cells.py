"""Time in cells of 0.1 s: which hold speech, how they score, and the best path of speakers through them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voxfactor.arrays import Array
from voxfactor.features.speech import FRAMES_PER_SECOND

CELL_FRAMES = 10
CELLS_PER_SECOND = FRAMES_PER_SECOND // CELL_FRAMES
# Every other frame is scored, since neighbours say nearly the same.
FRAME_STEP = 2
SCORED_FRAMES = CELL_FRAMES // FRAME_STEP
CONTEXT_CELLS = 5 * CELLS_PER_SECOND
PAUSE_CELLS = 3

_ABOVE_FLOOR_DB = 7.0
_BELOW_PEAK_DB = 38.0
# A change of speaker costs this many nats, and less across a pause.
_SWITCH_COST = 45.0
_SWITCH_COST_IN_A_PAUSE = 15.0


def cell_levels(levels_db: Array) -> Array:
    """Each whole cell's median level."""
    cells = levels_db[: len(levels_db) // CELL_FRAMES * CELL_FRAMES].reshape(-1, CELL_FRAMES)
    return np.sort(cells, axis=1)[:, CELL_FRAMES // 2]


def is_speech(levels: Array, context: Array) -> Array:
    """Speech stands clear of the quietest of the levels around it, (..., n), and is not far below the loudest."""
    peak = context.max(-1)
    audible = np.where(context > peak[..., None] - 100, context, np.inf)  # digital silence is no noise floor
    clear: Array = (levels > audible.min(-1) + _ABOVE_FLOOR_DB) & (levels > peak - _BELOW_PEAK_DB)
    return clear


def speech_cells(levels: Array) -> Array:
    """The indices of the cells that hold speech, judged on the cells to both sides."""
    if not len(levels):
        return np.empty(0, int)
    padded = np.pad(levels, CONTEXT_CELLS, "reflect")
    return np.flatnonzero(is_speech(levels, sliding_window_view(padded, 2 * CONTEXT_CELLS + 1)))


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
