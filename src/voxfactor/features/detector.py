"""The speech detector: a small network that says of each frame whether it is speech, and how well it is heard."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from voxfactor.arrays import Array
from voxfactor.runtime import session_of

# The outputs that it adds to a frame: the chance of speech, the frequency up to which the spectrum is the voice's own,
# and by how many nats noise, echoes and codecs have moved the bands below that.
OUTPUTS = ("chance", "top_hertz", "damage")
STEP_FRAMES = 4
FULL_HERTZ = 7700
# Low, since the faint edges of words tell of a voice too.
SPEECH_ABOVE = 0.3

_FILE = Path(__file__).parent.parent / "models" / "detector.onnx"


@cache
def _session() -> Any:
    return session_of(_FILE.read_bytes(), str(_FILE))


def detect(frames: Array) -> None:
    """Fill in the detector's outputs of consecutive frames, (T,)."""
    if not len(frames):
        return
    fbank = frames["fbank"].take(np.arange(len(frames) + -len(frames) % STEP_FRAMES), axis=0, mode="clip")
    answers = _session().run(None, {"feats": fbank[None]})[0][0].T
    answers[0] = 0.5 + 0.5 * np.tanh(0.5 * answers[0])
    for name, values in zip(OUTPUTS, answers.repeat(STEP_FRAMES, 1), strict=True):
        frames[name] = values[: len(frames)]
