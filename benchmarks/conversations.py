"""Conversations assembled from LibriSpeech's trial utterances. They are not natural: nobody overlaps or interrupts."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from speech import RATE, pink_noise, samples_of
from timing import SPEECH
from voxfactor import find_clips

TURNS_A_PERSON = 4


@dataclass
class Conversation:
    samples: np.ndarray
    enrolled: list[str]
    turns: list[tuple[float, float, str]]


@cache
def _files(kind: str) -> dict[str, list[str]]:
    files: dict[str, dict[str, None]] = {}
    for clip in find_clips(SPEECH / "librispeech" / f"{kind}-3s.csv"):
        files.setdefault(clip.speaker, {})[clip.path] = None
    return {speaker: list(paths) for speaker, paths in files.items()}


@cache
def _speech(kind: str, speaker: str) -> np.ndarray:
    """A speaker's utterances at one loudness, without the silence at their ends."""
    parts = []
    for path in _files(kind)[speaker]:
        samples = samples_of(path)
        powers = samples[: len(samples) // 800 * 800].reshape(-1, 800).var(1)
        loud = np.flatnonzero(powers > powers.max() / 1000)
        samples = samples[max(loud[0] - 1, 0) * 800 : (loud[-1] + 2) * 800]
        parts.append(0.05 * samples / samples.std())
    return np.concatenate(parts)


def conversation(kind: str, seed: int, *, reported: bool, n_strangers: int = 0, seconds: float = 0) -> Conversation:
    """`kind` is "same" or "cross". Settings were chosen on the half of the speakers that is not `reported`."""
    half = sorted(_files("same"))[reported::2]
    random = np.random.default_rng([seed, reported])
    n_enrolled = 10 if seconds else random.integers(2, 9)
    people = random.permutation([name for name in half if name in _files(kind)])[: n_enrolled + n_strangers].tolist()
    used, parts, turns, time = dict.fromkeys(people, 0), [], [], 0
    while len(turns) < TURNS_A_PERSON * len(people) or time < seconds * RATE:
        speaker = random.choice([name for name in people if not turns or name != turns[-1][2]]).item()
        pause, length = int(random.uniform(0, 1) * RATE), int(random.uniform(1, 10) * RATE)
        parts += [
            np.zeros(pause, np.float32),
            _speech(kind, speaker).take(used[speaker] + np.arange(length), mode="wrap"),
        ]
        turns.append(((time + pause) / RATE, (time + pause + length) / RATE, speaker))
        used[speaker], time = used[speaker] + length, time + pause + length
    bed = np.resize(pink_noise(2**20, random), time) * np.float32(0.05 * 10 ** (-30 / 20))
    return Conversation(np.concatenate(parts) + bed, people[:n_enrolled], turns)
