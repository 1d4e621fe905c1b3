"""What `make network` runs."""

import logging
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from voxfactor.files import replacing
from voxfactor.training.distillation.examples import Examples, are_made, make_examples
from voxfactor.training.distillation.fitting import Recipe, fitted
from voxfactor.training.distillation.teacher import Teacher
from voxfactor.training.exporting import to_onnx
from voxfactor.training.sources import decoded_groups, recorded_noises


def train(
    speech: Annotated[list[Path], typer.Argument(help="Lists or folders of named speech.")],
    noise: Annotated[Path, typer.Option(help="A folder with a subfolder for each kind of noise.")],
    teacher: Annotated[Path, typer.Option(help="3D-Speaker's CAM++, as ONNX.")],
    work: Annotated[Path, typer.Option(help="Where the examples and the checkpoint are kept.")],
    out: Annotated[Path, typer.Option(help="The ONNX file to write.")],
    steps: int = Recipe.n_steps,
    seed: int = Recipe.seed,
) -> None:
    """Distil the teacher into a small network. Run it again to resume, or delete the work folder to start afresh."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if not are_made(work):
        speakers = [np.concatenate(clips) for source in speech for clips in decoded_groups(source)]
        make_examples(work, speakers, recorded_noises(noise), Teacher(teacher), seed)
        del speakers
    student = fitted(Examples.load(work), Recipe(n_steps=steps, seed=seed), work / "checkpoint.pt")
    with replacing(out, private=False) as file:
        file.write(to_onnx(student, {"embs": {0: "batch"}}))


if __name__ == "__main__":
    typer.run(train)
