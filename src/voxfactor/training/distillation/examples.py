"""The training set, which is made once and kept in a folder: many voices, and the teacher's answers for them."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.ndimage import maximum_filter1d

from voxfactor.arrays import Array
from voxfactor.audio.clips import SAMPLE_RATE
from voxfactor.features.bands import N_FBANKS, Filterbanks
from voxfactor.files import replacing
from voxfactor.parallel import ordered_map
from voxfactor.training.channels import at_speed, in_a_room, through_equipment
from voxfactor.training.distillation.teacher import STRIDE, Teacher
from voxfactor.training.noises import noises

# Each voice is heard as it was recorded, in a room, and through other equipment or in another room.
N_COPIES = 3

_FRONT_END = Filterbanks()
# A speaker at another speed is another voice. Each has one in every step of this range, beside their own.
_LOG_SPEEDS, _SPEED_JITTER = (-0.195, -0.13, -0.065, 0.065, 0.13, 0.195), 0.02
_MOST_SAMPLES_AT_OTHER_SPEEDS = 12 * SAMPLE_RATE
_SPEECH_RANGE_DB, _PAUSE_FRAMES = 30, 40
_FEWEST_FRAMES = 48


@dataclass(frozen=True, eq=False)
class Examples:
    """V voices, which `starts`, (V + 1,), finds in `fbanks`, (frames, copies, 80), and `hints`, (frames / 4, D).

    `targets`, (V, D), has the teacher's embeddings, and `noises`, (N, frames, 80), has log filterbanks too.
    """

    fbanks: Array
    hints: Array
    starts: Array
    targets: Array
    noises: Array

    @classmethod
    def load(cls, folder: Path) -> "Examples":
        with np.load(folder / "voices.npz") as stored:
            starts, targets, sounds = stored["starts"], stored["targets"], stored["noises"]
        fbanks, hints = (np.asarray(np.memmap(folder / name, np.float16, "r")) for name in ("fbanks", "hints"))
        return cls(fbanks.reshape(-1, N_COPIES, N_FBANKS), hints.reshape(-1, targets.shape[1]), starts, targets, sounds)


def are_made(folder: Path) -> bool:
    return (folder / "voices.npz").exists()


def make_examples(
    folder: Path, speech: Sequence[Array], recorded: Sequence[Array], teacher: Teacher, seed: int
) -> None:
    """From each speaker's samples, and some `recorded` noises."""

    def voices(index: int) -> list[tuple[Array, Array, Array]]:
        random = np.random.default_rng([seed, 0, index])
        copies = (_copies(samples, random) for samples in _voices(speech[index], random))
        return [(each, *teacher(each[:, 0])) for each in copies if len(each) >= _FEWEST_FRAMES]

    folder.mkdir(parents=True, exist_ok=True)
    lengths, targets = [0], []
    with (folder / "fbanks").open("wb") as fbanks, (folder / "hints").open("wb") as hints:
        for index, own in enumerate(ordered_map(voices, range(len(speech)))):
            for copies, target, hint in own:
                fbanks.write(copies.astype(np.float16).tobytes())
                hints.write(hint.astype(np.float16).tobytes())
                lengths.append(len(copies))
                targets.append(target)
            if not index % 200:
                logging.getLogger(__name__).info("The teacher has heard %d of %d speakers", index + 1, len(speech))
    sounds = [_frames(each)["fbank"] for each in noises(recorded, speech, np.random.default_rng([seed, 1]))]
    with replacing(folder / "voices.npz", private=False) as file:
        np.savez(file, starts=np.cumsum(lengths), targets=targets, noises=np.array(sounds, np.float16))


def _frames(samples: Array) -> Array:
    return _FRONT_END.extract(samples, SAMPLE_RATE, speech_only=False)


def _voices(samples: Array, random: np.random.Generator) -> Iterator[Array]:
    yield samples
    for log_speed in _LOG_SPEEDS:
        start = random.integers(max(len(samples) - _MOST_SAMPLES_AT_OTHER_SPEEDS, 0) + 1)
        speed = round(np.exp(log_speed + random.uniform(-_SPEED_JITTER, _SPEED_JITTER)), 2)
        yield at_speed(samples[start : start + _MOST_SAMPLES_AT_OTHER_SPEEDS], speed)


def _copies(samples: Array, random: np.random.Generator) -> Array:
    """(T, copies, 80), with long pauses cut short."""
    frames, echoing = _frames(samples), in_a_room(samples, random)
    if random.random() < 0.5:
        other, _ = through_equipment(echoing if random.random() < 0.3 else samples, random)
    else:
        other = in_a_room(samples, random)
    levels = frames["level_db"] - frames["level_db"].max()
    # A crop of nothing but room noise would teach the student to know people by their rooms.
    quiet = np.quantile(np.maximum(levels, -100), 0.1)
    near_speech = maximum_filter1d(levels, _PAUSE_FRAMES) > max(-_SPEECH_RANGE_DB, 0.55 * quiet)
    kept = np.flatnonzero(near_speech & (levels > -_FRONT_END.speech_range_db))
    copies = np.stack([each["fbank"] for each in (frames, _frames(echoing), _frames(other))], axis=1)
    return copies[kept[: len(kept) // STRIDE * STRIDE]]
