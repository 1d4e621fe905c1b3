"""The real speech as samples, and the changes that it is put through."""

import io
import os
from functools import cache

import av
import numpy as np

from timing import SPEECH
from voxfactor import find_clips
from voxfactor.audio.clips import Batch, map_batches
from voxfactor.audio.decode import read_blocks

RATE = 16000


@cache
def decoded(name: str) -> tuple[np.ndarray, list[np.ndarray]]:
    """The speakers and samples of a list such as "an4/test"."""
    clips = find_clips(SPEECH / f"{name}.csv")
    return np.array([clip.speaker for clip in clips]), [*map(np.concatenate, map_batches(Batch.samples, clips))]


def by_speaker(name: str) -> dict[str, list[np.ndarray]]:
    """In order of name, so that the even places are the speakers on whom settings were chosen."""
    speakers, signals = decoded(name)
    return {
        who: [signals[index] for index in np.flatnonzero(speakers == who)] for who in sorted(set(speakers.tolist()))
    }


def half_of(name: str) -> list[str]:
    """The held-out speakers of a list. While choosing settings, set VOXFACTOR_HALF=0 to get the others."""
    return list(by_speaker(name))[int(os.environ.get("VOXFACTOR_HALF", 1)) :: 2]


def samples_of(audio) -> np.ndarray:
    return np.concatenate(list(read_blocks(audio, RATE)))


def pink_noise(length: int, random: np.random.Generator) -> np.ndarray:
    """Of unit power, and flat below 100 Hz."""
    hertz = np.fft.rfftfreq(length, 1 / RATE)
    noise = np.fft.irfft(np.fft.rfft(random.standard_normal(length)) / np.sqrt(np.maximum(hertz, 100)), length)
    return (noise / noise.std()).astype(np.float32)


def with_noise(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Pink noise, 10 dB below the clip."""
    return samples + samples.std() * np.float32(10 ** (-10 / 20)) * pink_noise(len(samples), random)


def with_reverberation(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A synthetic room: a tail that falls by 60 dB in 0.5 s, with 5 dB less energy than the direct sound."""
    response = random.standard_normal(RATE // 2) * 1e-3 ** np.linspace(0, 1, RATE // 2)
    response[:48] = 0
    response *= 10 ** (-5 / 20) / np.linalg.norm(response)
    response[0] = 1
    size = len(samples) + len(response)
    return np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size))[: len(samples)].astype(np.float32)


def encoded(samples: np.ndarray, container: str, codec: str, rate: int, bit_rate: int = 0) -> bytes:
    """A file of the samples, at half of full scale."""
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream(codec, rate, layout="mono")
        stream.bit_rate = bit_rate or stream.bit_rate or 0
        for start in range(0, len(samples), 2**20):
            part = samples[start : start + 2**20] * np.float32(
                0.5 / np.abs(samples[:: 1 + len(samples) // 2**20]).max()
            )
            frame = av.AudioFrame.from_ndarray(part[None], "flt", "mono")
            frame.sample_rate = RATE
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue()


def wav(samples: np.ndarray) -> bytes:
    return encoded(samples, "wav", "pcm_s16le", RATE)


def by_telephone(samples: np.ndarray) -> bytes:
    """300 to 3400 Hz, as 8 kHz mu-law."""
    hertz = np.fft.rfftfreq(len(samples), 1 / RATE)
    response = 1 / np.sqrt((1 + (300 / np.maximum(hertz, 1)) ** 8) * (1 + (hertz / 3400) ** 40))
    return encoded(
        np.fft.irfft(np.fft.rfft(samples) * response, len(samples)).astype(np.float32), "wav", "pcm_mulaw", 8000
    )


def changed(signals: list[np.ndarray], change) -> list[np.ndarray]:
    return [change(samples, np.random.default_rng(index)) for index, samples in enumerate(signals)]
