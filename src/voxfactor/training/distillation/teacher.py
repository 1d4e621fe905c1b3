"""CAM++ as a teacher: its embedding of some speech, and what each frame adds to that embedding."""

from pathlib import Path

import numpy as np
import onnx
from onnx.numpy_helper import to_array

from voxfactor.arrays import Array, unit_length
from voxfactor.backends.network import network_input
from voxfactor.runtime import session_of

# The student describes every fourth frame, and the teacher every second.
STRIDE = 4
_MOST_FRAMES = 800


class Teacher:
    """Threads may share one."""

    def __init__(self, path: Path) -> None:
        model = onnx.load(path)
        nodes, arrays = model.graph.node, {each.name: each for each in model.graph.initializer}
        last = {node.op_type: index for index, node in enumerate(nodes)}
        dense, normalisation = nodes[last["Conv"]], nodes[last["BatchNormalization"]]
        frames = next(node for node in reversed(nodes[: last["Conv"]]) if node.op_type == "Relu")
        # The dense layer weighs the frames' mean and then their deviation, which rises with it.
        of_mean, of_deviation = np.hsplit(to_array(arrays[dense.input[1]])[:, :, 0], 2)
        self._projection = (of_mean + of_deviation).T / np.sqrt(to_array(arrays[normalisation.input[4]]))
        # Some exports end with a ReLU, which throws away half of what the embedding says.
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=node.output[0]) for node in (normalisation, frames))
        self._session = session_of(model.SerializeToString(), str(path))
        self._input = model.graph.input[0].name

    def __call__(self, fbank: Array) -> tuple[Array, Array]:
        """(T, 80), with T a multiple of the stride -> a unit vector, (D,), and the frames' hints, (T / stride, D)."""
        vectors, hints = [], []
        for piece in np.array_split(fbank.reshape(-1, STRIDE, fbank.shape[1]), -(-len(fbank) // _MOST_FRAMES)):
            (vector,), (frames,) = self._session.run(None, {self._input: network_input(np.concatenate(piece))[None]})
            vectors.append(vector)
            hints.append(frames.reshape(len(frames), len(piece), -1).mean(2).T @ self._projection)
        return unit_length(unit_length(np.array(vectors)).mean(0)), np.concatenate(hints)
