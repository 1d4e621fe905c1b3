"""Synthetic sounds that are easily taken for speech: music, ringing, sirens, knocks and breaths."""

import numpy as np
from scipy.signal import butter, sosfilt

from voxfactor.arrays import Array
from voxfactor.audio.clips import SAMPLE_RATE
from voxfactor.training.noises import N_SAMPLES, TIMES, hiss

_SCALE = np.array([0, 2, 4, 5, 7, 9, 11])
_TABLE_SIZE = 2048


def _instrument(pitches: Array, random: np.random.Generator) -> Array:
    """Follows a pitch in Hz at every sample, with random harmonics."""
    orders = np.arange(1, max(min(int(SAMPLE_RATE / 2 / pitches.max()), int(random.integers(1, 40))), 1) + 1)
    strengths = random.random(len(orders)) ** random.uniform(0, 2) * orders ** -random.uniform(0.3, 2.2)
    period = np.fft.irfft(np.r_[0, strengths * np.exp(2j * np.pi * random.random(len(orders)))], _TABLE_SIZE)
    places = np.cumsum(pitches) * (_TABLE_SIZE / SAMPLE_RATE)
    return np.asarray(np.interp(places % _TABLE_SIZE, np.arange(_TABLE_SIZE), period / period.std()))


def _part(beat: int, key: float, random: np.random.Generator) -> Array:
    """Notes of a major scale, plucked or bowed, with rests and perhaps vibrato."""
    lengths = beat * random.choice([1, 1, 2, 2, 3, 4], N_SAMPLES // beat + 1) if random.random() < 0.7 else beat
    notes = np.repeat(np.arange(N_SAMPLES // beat + 1), lengths)[:N_SAMPLES]
    ages = (np.arange(N_SAMPLES) - np.searchsorted(notes, notes)) / SAMPLE_RATE
    octaves, degrees = np.divmod(random.integers(10, size=notes[-1] + 1), len(_SCALE))
    pitches = (key * 2 ** (random.integers(4) + octaves + _SCALE[degrees] / 12))[notes]
    pitches *= 1 + max(random.uniform(-0.02, 0.02), 0) * np.sin(2 * np.pi * random.uniform(4, 7) * TIMES)
    loudness = (random.uniform(0.4, 1, notes[-1] + 1) * (random.random(notes[-1] + 1) > 0.12))[notes]
    envelope = np.minimum(ages / 10 ** random.uniform(-2.7, -1), 1) * np.exp(-max(random.uniform(-4, 12), 0) * ages)
    brightness = np.exp(-random.uniform(0, 15) * ages)
    timbre = brightness * _instrument(pitches, random) + (1 - brightness) * _instrument(pitches, random)
    return np.asarray(loudness * envelope * timbre)


def _bursts(starts: Array, seconds: float, random: np.random.Generator) -> Array:
    """Coloured noise that dies away after each start."""
    since = np.arange(N_SAMPLES) - np.r_[-N_SAMPLES, starts][np.searchsorted(starts, np.arange(N_SAMPLES), "right")]
    low = 10 ** random.uniform(1.6, 3.5)
    band = butter(
        random.integers(1, 3), (low, min(low * random.uniform(1.5, 30), 7900)), "band", fs=SAMPLE_RATE, output="sos"
    )
    noise = sosfilt(band, random.standard_normal(N_SAMPLES))
    ages = since / SAMPLE_RATE / seconds
    return np.asarray(
        noise / noise.std() * np.exp(-np.minimum(ages, 30)) * np.minimum(ages, 1) ** random.choice([0, 1])
    )


def music(random: np.random.Generator) -> Array:
    beat, key = int(SAMPLE_RATE * random.uniform(0.1, 0.4)), 55 * 2 ** random.random()
    parts = [_part(beat, key, random) for _ in range(random.choice([1, 1, 2, 3, 4, 6]))]
    for _ in range(random.choice([0, 0, 1, 3])):
        starts = np.arange(beat * random.integers(2), N_SAMPLES, beat * random.choice([1, 2, 4]))
        parts.append(2 * _bursts(starts, random.uniform(0.01, 0.12), random))
    return np.asarray(random.uniform(0.2, 1, len(parts)) @ np.array(parts))


def signal(random: np.random.Generator) -> Array:
    """One or two tones, or noise: steady, swept or warbling, and switched or swelling in time."""
    phases = TIMES * 10 ** random.uniform(-0.7, 1.3)
    wobble = (0 * phases, phases % 1, np.sin(2 * np.pi * phases), np.rint(phases % 1))[random.integers(4)]
    pitches = 10 ** random.uniform(2, 3.3) * 2 ** (wobble * random.uniform(-1, 1))
    sound = (
        np.sin(2 * np.pi * np.cumsum(pitches) / SAMPLE_RATE),
        _instrument(pitches, random),
        np.sin(2 * np.pi * np.outer([1, random.uniform(1.05, 2)], pitches[0] * TIMES)).sum(0),
        hiss(random),
    )[random.integers(4)]
    cycles = TIMES * 10 ** random.uniform(-0.5, 0.9) + random.random()
    return np.asarray(
        sound * (1, cycles % 1 < random.uniform(0.3, 0.7), 1.1 + np.sin(2 * np.pi * cycles))[random.integers(3)]
    )


def clatter(random: np.random.Generator) -> Array:
    """Keys, knocks, paper or breaths."""
    kinds = (
        _bursts(
            np.sort(random.integers(N_SAMPLES, size=int(2 ** random.uniform(0, 5)))),
            10 ** random.uniform(-2.5, -0.6),
            random,
        )
        for _ in range(random.integers(1, 4))
    )
    return np.asarray(sum(kinds))
