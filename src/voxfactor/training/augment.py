"""Changes to speech that leave the voice alone, and one, speed, that makes a new voice."""

import io
from dataclasses import dataclass

import av
import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import SAMPLE_RATE
from voxfactor.audio.decode import read_blocks

# Encoder, container, sample rate and bits a second.
_CODECS = (("libopus", "ogg", 16000, 12000), ("aac", "adts", 16000, 24000), ("libmp3lame", "mp3", 16000, 24000))


@dataclass(frozen=True)
class Augmentation:
    """The chance of each change, the range of signal-to-noise ratios, and a typical microphone's unevenness."""

    reverberation: float = 0.4
    noise: float = 0.5
    codec: float = 0.06
    noise_db: tuple[float, float] = (5, 40)
    equaliser_db: float = 3.0


def at_speed(samples: Array, speed: float) -> Array:
    """Played faster, pitch and formants rise together, as in a smaller speaker."""
    return np.concatenate(list(read_blocks(samples, SAMPLE_RATE, round(SAMPLE_RATE * speed))))


def augmented(samples: Array, random: np.random.Generator, augmentation: Augmentation) -> Array:
    """The same speech through a random microphone, and perhaps a room, noise or a codec."""
    room, noisy, coded = random.random(3) < (augmentation.reverberation, augmentation.noise, augmentation.codec)
    size = -(-(len(samples) + SAMPLE_RATE) // 2**15) * 2**15  # room for the echo, at a length that is quick
    hertz = np.fft.rfftfreq(size, 1 / SAMPLE_RATE)
    spectrum = np.fft.rfft(samples, size, norm="ortho")
    if room:
        spectrum *= np.fft.rfft(_room(random), size).astype(np.complex64)
    if noisy:
        colour = _response(hertz, 6.0, random) * (1 + hertz / 100) ** -random.uniform(0, 1)
        noise = random.standard_normal(2 * len(hertz), np.float32).view(np.complex64) * colour.astype(np.float32)
        spectrum += noise * (
            np.linalg.norm(spectrum) / np.linalg.norm(noise) * 10 ** (-random.uniform(*augmentation.noise_db) / 20)
        )
    spectrum *= _response(hertz, augmentation.equaliser_db * random.uniform(0.3, 1.5), random)
    changed = np.fft.irfft(spectrum, size, norm="ortho")[: len(samples)]
    changed *= 0.5 / max(float(np.abs(changed).max()), 1e-9)
    return through_codec(changed, *_CODECS[random.integers(len(_CODECS))]) if coded else changed


def equalised(samples: Array) -> Array:
    """The speech with one fixed long-term spectrum, so that little of its own microphone is left."""
    spectrum, hertz = np.fft.rfft(samples), np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE)
    bands = (hertz // 400).astype(int)
    centres = np.bincount(bands, hertz) / np.bincount(bands)
    levels = 0.5 * np.log(np.bincount(bands, np.abs(spectrum) ** 2) / np.bincount(bands) + 1e-12)
    wanted = levels.max() - 1.3 * np.log1p(centres / 500)
    gains = np.exp(np.interp(hertz, centres, np.clip(wanted - levels, -2.5, 2.5)))
    return np.fft.irfft(spectrum * gains, len(samples)).astype(np.float32)


def _response(hertz: Array, deviation_db: float, random: np.random.Generator) -> Array:
    """Random gains at mel-spaced frequencies, at a coarse and a fine scale, with a random bass cut."""
    knots = np.linspace(0, 1, 257)
    decibels = sum(
        np.interp(knots, np.linspace(0, 1, count), random.normal(0, share * deviation_db, count))
        for count, share in ((6, 1.0), (24, 0.5))
    )
    knot_hertz = 700 * ((1 + hertz[-1] / 700) ** knots - 1)
    gains = 10 ** (decibels / 20) / np.hypot(1, random.uniform(0, 120) / np.maximum(knot_hertz, 1))
    return np.asarray(np.interp(hertz, knot_hertz, gains))


def _room(random: np.random.Generator) -> Array:
    """An impulse, and a tail of noise that falls by 60 dB in 0.1 to 0.6 s and is 0 to 20 dB weaker."""
    length = int(random.uniform(0.1, 0.6) * SAMPLE_RATE)
    response = random.standard_normal(length) * 1e-3 ** (np.arange(length) / length)
    response[: random.integers(16, 100)] = 0
    response *= 10 ** (-random.uniform(0, 20) / 20) / np.linalg.norm(response)
    response[0] = 1
    return response


def through_codec(samples: Array, codec: str, container_format: str, rate: int, bit_rate: int) -> Array:
    file = io.BytesIO()
    with av.open(file, "w", format=container_format) as container:
        stream = container.add_stream(
            codec, rate, {"compression_level": "1"} if codec == "libopus" else {}, layout="mono"
        )
        assert isinstance(stream, av.AudioStream)
        stream.codec_context.bit_rate = bit_rate
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
        frame.sample_rate = SAMPLE_RATE
        container.mux(stream.encode(frame) + stream.encode(None))
    return np.concatenate(list(read_blocks(file.getvalue(), SAMPLE_RATE)))
