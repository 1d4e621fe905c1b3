"""Sounds to put behind the speech: recorded noise, babble, and synthetic hiss, hum and tunes."""

from collections.abc import Iterator, Sequence

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import SAMPLE_RATE
from voxfactor.training.channels import at_speed

N_SAMPLES = 4 * SAMPLE_RATE
TIMES = np.arange(N_SAMPLES) / SAMPLE_RATE
# How many there are of each kind, which sets how often it is heard.
_N_HISSES, _N_HUMS, _N_BABBLES, _N_TUNES = 400, 60, 200, 160


def noises(recorded: Sequence[Array], speech: Sequence[Array], random: np.random.Generator) -> Iterator[Array]:
    """Clips of 4 s. Each recording is heard at three speeds."""
    yield from at_speeds(recorded, (0.8, 1, 1.25))
    yield from (hiss(random) for _ in range(_N_HISSES))
    yield from (hum(random) for _ in range(_N_HUMS))
    for _ in range(_N_BABBLES):
        talkers = (speech[index] for index in random.integers(len(speech), size=random.integers(3, 9)))
        yield np.sum([np.resize(np.roll(x, random.integers(len(x))), N_SAMPLES) / x.std() for x in talkers], axis=0)
    yield from (tune(random) for _ in range(_N_TUNES))


def at_speeds(recorded: Sequence[Array], speeds: Sequence[float]) -> Iterator[Array]:
    return (np.resize(at_speed(each, speed), N_SAMPLES) for each in recorded for speed in speeds)


def of_length(samples: Array, length: int, random: np.random.Generator) -> Array:
    """From a random start and repeated to this length, at unit power."""
    piece = np.resize(np.roll(samples, random.integers(len(samples))), length)
    return np.asarray(piece / max(samples.std(), 1e-9), np.float32)


def hum(random: np.random.Generator) -> Array:
    return np.asarray(_tone(random.choice([50, 60, 100, 120]), TIMES, random) + 0.1 * hiss(random))


def hiss(random: np.random.Generator) -> Array:
    """From white to brown, with unit power."""
    slope = (1 + np.fft.rfftfreq(N_SAMPLES, 1 / SAMPLE_RATE) / 100) ** -random.uniform(0, 1.2)
    noise: Array = np.fft.irfft(np.fft.rfft(random.standard_normal(N_SAMPLES)) * slope)
    noise /= np.sqrt(np.mean(noise**2))
    return noise


def _tone(hertz: float, times: Array, random: np.random.Generator) -> Array:
    orders = np.arange(1, min(int(SAMPLE_RATE / 2 / hertz), 16) + 1)
    strengths = random.random(len(orders)) * orders ** -random.uniform(0.5, 2)
    return np.asarray(strengths @ np.sin(2 * np.pi * np.outer(orders * hertz, times), dtype=np.float32))


def tune(random: np.random.Generator) -> Array:
    """Three parts, each plucked or held at a pace of its own, and perhaps a drum."""
    parts, beat = np.zeros(N_SAMPLES), int(SAMPLE_RATE * random.uniform(0.12, 0.3))
    for lowest in (55, 165, 330):
        length, fading = beat * random.integers(1, 5), random.uniform(0, 8)
        for start in range(0, N_SAMPLES, length):
            times = TIMES[: min(length, N_SAMPLES - start)]
            note = _tone(lowest * 2 ** (random.integers(20) / 12), times, random)
            parts[start : start + length] += note * np.exp(-fading * times) * np.minimum(100 * times, 1)
    drum = hiss(random) * np.exp(-30 * TIMES[np.arange(N_SAMPLES) % (2 * beat)])
    return np.asarray(parts + max(random.uniform(-1, 1.5), 0) * drum)
