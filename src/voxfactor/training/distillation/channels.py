"""What rooms, converters and codecs do to speech. These act on samples, so they are applied once, ahead of training."""

import numpy as np
from scipy.signal import fftconvolve, lfilter

from voxfactor.arrays import Array
from voxfactor.audio.clips import SAMPLE_RATE
from voxfactor.audio.decode import read_blocks
from voxfactor.training.augment import through_codec

# Encoder, container, sample rate and bits a second.
_CODECS = (
    ("libmp3lame", "mp3", 16000, 16000),
    ("libmp3lame", "mp3", 16000, 24000),
    ("libmp3lame", "mp3", 22050, 32000),
    ("libmp3lame", "mp3", 8000, 8000),
    ("libopus", "ogg", 16000, 8000),
    ("libopus", "ogg", 16000, 12000),
    ("aac", "mp4", 16000, 16000),
    ("g726", "wav", 8000, 24000),
    ("pcm_mulaw", "wav", 8000, 64000),
)


def in_a_room(samples: Array, random: np.random.Generator) -> Array:
    """Echoes at -16 to 6 dB against the voice, which grow denser and duller as they fall by 60 dB in 0.15 to 0.9 s."""
    length = int(SAMPLE_RATE * np.exp(random.uniform(np.log(0.15), np.log(0.9))))
    times = np.arange(length) / SAMPLE_RATE
    density = np.minimum(0.01 + (times / random.uniform(0.02, 0.12)) ** 2, 1)
    echoes = random.standard_normal(length) * (random.random(length) < density) / np.sqrt(density)
    echoes[: random.integers(8, 80)] = 0
    dull, decay = lfilter([0.3], [1, -0.7], echoes), 1e-3 ** np.linspace(0, 1, length)
    response = dull * decay + (echoes - dull) * decay ** random.uniform(1, 2.5)
    response *= 10 ** (random.uniform(-16, 6) / 20) / np.linalg.norm(response)
    response[0] = 1
    return np.asarray(fftconvolve(samples, response.astype(np.float32))[: len(samples)])


def through_equipment(samples: Array, random: np.random.Generator) -> Array:
    """One of a codec, overload, 8 bits, or a telephone's rate that is crudely raised again. The length is kept."""
    length, samples = len(samples), samples * (0.7 / np.abs(samples).max())
    match random.choice(["codec", "overload", "8 bits", "upsampling"], p=[0.6, 0.15, 0.1, 0.15]):
        case "codec":
            samples = through_codec(samples, *_CODECS[random.integers(len(_CODECS))])
        case "overload":
            samples = np.clip(samples * random.uniform(2, 8), -1, 1)
        case "8 bits":
            samples = np.rint(samples * random.uniform(30, 180)) / 128
        case _:
            narrow = np.concatenate(list(read_blocks(samples, SAMPLE_RATE // 2, SAMPLE_RATE))).repeat(2)
            samples = narrow if random.random() < 0.5 else np.convolve(narrow, [0.5, 0.5], "same")
    return np.pad(samples[:length], (0, max(length - len(samples), 0))).astype(np.float32)
