"""What `make detector` runs."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from huggingface_hub import hf_hub_download

from voxfactor.arrays import Array
from voxfactor.features.bands import N_FBANKS
from voxfactor.files import replacing
from voxfactor.parallel import ordered_map
from voxfactor.runtime import session_of
from voxfactor.training import noises
from voxfactor.training.detection import sounds
from voxfactor.training.detection.model import fitted
from voxfactor.training.detection.scenes import SCENE_FRAMES, Talk, labelled, scene
from voxfactor.training.exporting import to_onnx
from voxfactor.training.sources import decoded_groups, recorded_noises

_TEACHER = "onnx-community/pyannote-segmentation-3.0", "onnx/model.onnx"
_TEACHER_REVISION = "733a93b6473d019a773298e08cefa686894b1854"
_SOUNDS = {sounds.music: 700, sounds.signal: 300, sounds.clatter: 300, noises.tune: 100, noises.hum: 50}


def scenes_of(talks: Sequence[Talk], recorded: Sequence[Array], count: int, seed: int) -> tuple[Array, Array]:
    makers = [make for make, number in _SOUNDS.items() for _ in range(min(number, count // 4))]
    made = ordered_map(lambda task: task[1](np.random.default_rng([seed, 0, task[0]])), enumerate(makers))
    others = [each.astype(np.float32) for each in (*made, *noises.at_speeds(recorded, (0.7, 0.85, 1, 1, 1.2, 1.4)))]
    fbanks, answers = np.empty((count, SCENE_FRAMES, N_FBANKS), np.float16), np.empty((count, SCENE_FRAMES, 3), "f4")
    scenes = ordered_map(lambda index: scene(talks, others, np.random.default_rng([seed, 1, index])), range(count))
    for index, each in enumerate(scenes):
        fbanks[index], answers[index] = each
    return fbanks, answers


def train(
    speech: Annotated[list[Path], typer.Argument(help="Lists or folders of named speech.")],
    noise: Annotated[Path, typer.Option(help="A folder with a subfolder for each kind of noise.")],
    work: Annotated[Path, typer.Option(help="Where the scenes are kept.")],
    out: Annotated[Path, typer.Option(help="The ONNX file to write.")],
    scenes: int = 8000,
    steps: int = 20_000,
    seed: int = 0,
) -> None:
    """Teach the detector what pyannote's segmentation model knows. Delete the work folder to make new scenes."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if not (kept := work / "scenes.npz").exists():
        path = hf_hub_download(*_TEACHER, revision=_TEACHER_REVISION)
        teacher = session_of(Path(path).read_bytes(), path)
        speakers = (np.concatenate(clips) for source in speech for clips in decoded_groups(source))
        talks = [*filter(None, ordered_map(lambda samples: labelled(samples, teacher), speakers))]
        logging.getLogger(__name__).info("The teacher has found speech from %d speakers", len(talks))
        fbanks, answers = scenes_of(talks, recorded_noises(noise), scenes, seed)
        work.mkdir(parents=True, exist_ok=True)
        with replacing(kept, private=False) as file:
            np.savez(file, fbanks=fbanks, answers=answers)
    with np.load(kept) as stored:
        detector = fitted(stored["fbanks"], stored["answers"], steps, seed)
    with replacing(out, private=False) as file:
        file.write(to_onnx(detector, {"answers": {0: "batch", 1: "steps"}}))


if __name__ == "__main__":
    typer.run(train)
