"""The student's loss, and a training loop that can be stopped and resumed with the same result."""

import logging
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, normalize

from voxfactor.errors import SettingsError
from voxfactor.files import replacing
from voxfactor.training.distillation.crops import Crops, random_crops
from voxfactor.training.distillation.examples import Examples
from voxfactor.training.distillation.student import N_DIMENSIONS, N_POOLED, Student
from voxfactor.training.layers import half_precision

_WARM_UP_STEPS = 100
_DECAYING_SHARE = 0.6
_CHECKPOINT_STEPS = 1000
_SHARPNESS = 24.0  # of the softmax over cosines


@dataclass(frozen=True)
class Recipe:
    """A step hears `batch_frames`. The two weights are those of the softmax and of the hints, beside the cosine's 1."""

    n_steps: int = 36_000
    batch_frames: int = 12_000
    learning_rate: float = 3e-3
    weight_decay: float = 0.06
    softmax_weight: float = 0.2
    hint_weight: float = 12.0
    seed: int = 0


class _Lesson(nn.Module):
    """The student, with what only its loss needs."""

    def __init__(self, examples: Examples) -> None:
        super().__init__()
        self.student = Student()
        self.hinted = nn.Linear(N_POOLED, N_DIMENSIONS)
        self.targets = normalize(torch.from_numpy(examples.targets - examples.targets.mean(0)))
        sample = torch.from_numpy(examples.hints[:: 1 + len(examples.hints) // 50_000].astype(np.float32))
        self.hint_mean, self.hint_scale = sample.mean(0), sample.var(0).mean().sqrt()

    def forward(self, crops: Crops) -> torch.Tensor:
        """One less the cosine to the teacher, the cross-entropy among all its voices, and the hints' squared error."""
        voices, hints = torch.from_numpy(crops.voices), torch.from_numpy(crops.hints.astype(np.float32))
        with half_precision():
            frames, embeddings = self.student.frames_and_embeddings(torch.from_numpy(crops.inputs))
            embeddings, guesses = normalize(embeddings.float()), self.hinted(frames)
            logits = (_SHARPNESS * embeddings) @ self.targets.T
        cosine = (embeddings * self.targets[voices]).sum(1).mean()
        hint_error = (guesses - (hints - self.hint_mean) / self.hint_scale).square().mean()
        return torch.stack([1 - cosine, cross_entropy(logits.float(), voices), hint_error])


def fitted(examples: Examples, recipe: Recipe, checkpoint: Path) -> Student:
    """Muon trains the hidden layers and AdamW the rest, at a rate that holds and then falls to 0."""
    torch.manual_seed(recipe.seed)
    lesson = _Lesson(examples)
    matrices = [each for name, each in lesson.named_parameters() if name.endswith("matrix")]
    others = [each for name, each in lesson.named_parameters() if not name.endswith("matrix")]
    parts = {
        "lesson": lesson,
        "muon": torch.optim.Muon(matrices, weight_decay=recipe.weight_decay, adjust_lr_fn="match_rms_adamw"),
        "adam": torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0.02, fused=True),
    }
    optimisers, n_done = (parts["muon"], parts["adam"]), 0
    if checkpoint.exists():
        stored = torch.load(checkpoint, weights_only=True)
        if stored["recipe"] != asdict(recipe):
            raise SettingsError("is from other settings; delete it to start again", str(checkpoint))
        n_done = stored["n_done"]
        for name, part in parts.items():
            part.load_state_dict(stored[name])

    weights, history, started = torch.tensor([1, recipe.softmax_weight, recipe.hint_weight]), [], time.monotonic()
    for step in range(n_done, recipe.n_steps):
        random = np.random.default_rng([recipe.seed, 2, step])  # a seed for each step, so that resuming changes nothing
        torch.default_generator.manual_seed(int(random.integers(2**62)))
        losses = lesson(random_crops(examples, recipe.batch_frames, random))
        (weights @ losses).backward()
        rate = recipe.learning_rate * min((step + 1) / _WARM_UP_STEPS, 1, (1 - step / recipe.n_steps) / _DECAYING_SHARE)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()
            optimiser.zero_grad()
        history.append(losses.detach().numpy())
        if not (step + 1) % _CHECKPOINT_STEPS or step + 1 == recipe.n_steps:
            with replacing(checkpoint, private=False) as file:
                states = {name: part.state_dict() for name, part in parts.items()}
                torch.save(states | {"recipe": asdict(recipe), "n_done": step + 1}, file)
            logging.getLogger(__name__).info(
                "Step %d of %d, after %.0f s. Losses: cosine %.3f, softmax %.2f, hints %.3f",
                *(step + 1, recipe.n_steps, time.monotonic() - started, *np.mean(history, axis=0)),
            )
            history.clear()
    return lesson.student
