"""What `make network` runs."""

import logging
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from voxfactor.arrays import Array
from voxfactor.audio.clips import Batch, map_batches
from voxfactor.corpus.sources import find_clips
from voxfactor.errors import AudioError
from voxfactor.files import replacing
from voxfactor.training.distillation.examples import Examples, are_made, make_examples
from voxfactor.training.distillation.fitting import Recipe, fitted
from voxfactor.training.distillation.student import to_onnx
from voxfactor.training.distillation.teacher import Teacher

# The rest of each kind are held back for tests.
_NOISES_OF_A_KIND = 12


def _decoded(source: Path) -> list[list[Array]]:
    """Each speaker's clips, or each subfolder's."""
    clips = find_clips(source)
    groups: dict[str | None, list[Array]] = {}
    for clip, blocks in zip(clips, map_batches(Batch.samples, clips), strict=True):
        if isinstance(blocks, AudioError):
            raise blocks
        groups.setdefault(clip.speaker, []).append(np.concatenate(blocks))
    return [*groups.values()]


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
        speakers = [np.concatenate(clips) for source in speech for clips in _decoded(source)]
        recorded = [clip for kind in _decoded(noise) for clip in kind[:_NOISES_OF_A_KIND]]
        make_examples(work, speakers, recorded, Teacher(teacher), seed)
        del speakers
    student = fitted(Examples.load(work), Recipe(n_steps=steps, seed=seed), work / "checkpoint.pt")
    with replacing(out, private=False) as file:
        file.write(to_onnx(student))


if __name__ == "__main__":
    typer.run(train)
