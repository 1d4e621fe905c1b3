"""Sounds to put behind the speech: recorded noise, babble, and synthetic hiss, hum and tunes."""

from collections.abc import Iterator, Sequence

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import SAMPLE_RATE
from voxfactor.training.augment import at_speed

_SAMPLES = 4 * SAMPLE_RATE
_TIMES = np.arange(_SAMPLES) / SAMPLE_RATE
# How many there are of each kind, which sets how often it is heard.
_N_HISSES, _N_HUMS, _N_BABBLES, _N_TUNES = 400, 60, 200, 160


def noises(recorded: Sequence[Array], speech: Sequence[Array], random: np.random.Generator) -> Iterator[Array]:
    """Clips of 4 s. Each recording is heard at three speeds."""
    yield from (np.resize(at_speed(each, speed), _SAMPLES) for each in recorded for speed in (0.8, 1, 1.25))
    yield from (_hiss(random) for _ in range(_N_HISSES))
    for _ in range(_N_HUMS):
        yield _tone(random.choice([50, 60, 100, 120]), _TIMES, random) + 0.1 * _hiss(random)
    for _ in range(_N_BABBLES):
        talkers = (speech[index] for index in random.integers(len(speech), size=random.integers(3, 9)))
        yield np.sum([np.resize(np.roll(x, random.integers(len(x))), _SAMPLES) / x.std() for x in talkers], axis=0)
    yield from (_tune(random) for _ in range(_N_TUNES))


def _hiss(random: np.random.Generator) -> Array:
    """From white to brown, with unit power."""
    slope = (1 + np.fft.rfftfreq(_SAMPLES, 1 / SAMPLE_RATE) / 100) ** -random.uniform(0, 1.2)
    hiss: Array = np.fft.irfft(np.fft.rfft(random.standard_normal(_SAMPLES)) * slope)
    hiss /= np.sqrt(np.mean(hiss**2))
    return hiss


def _tone(hertz: float, times: Array, random: np.random.Generator) -> Array:
    orders = np.arange(1, min(int(SAMPLE_RATE / 2 / hertz), 16) + 1)
    strengths = random.random(len(orders)) * orders ** -random.uniform(0.5, 2)
    return np.asarray(strengths @ np.sin(2 * np.pi * np.outer(orders * hertz, times), dtype=np.float32))


def _tune(random: np.random.Generator) -> Array:
    """Three parts, each plucked or held at a pace of its own, and perhaps a drum."""
    tune, beat = np.zeros(_SAMPLES), int(SAMPLE_RATE * random.uniform(0.12, 0.3))
    for lowest in (55, 165, 330):
        length, fading = beat * random.integers(1, 5), random.uniform(0, 8)
        for start in range(0, _SAMPLES, length):
            times = _TIMES[: min(length, _SAMPLES - start)]
            note = _tone(lowest * 2 ** (random.integers(20) / 12), times, random)
            tune[start : start + length] += note * np.exp(-fading * times) * np.minimum(100 * times, 1)
    drum = _hiss(random) * np.exp(-30 * _TIMES[np.arange(_SAMPLES) % (2 * beat)])
    return np.asarray(tune + max(random.uniform(-1, 1.5), 0) * drum)
