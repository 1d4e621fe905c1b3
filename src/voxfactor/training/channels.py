"""What rooms, microphones, converters and codecs do to speech, and what makes a new voice of it."""

import io

import av
import numpy as np
from scipy.signal import fftconvolve, firwin, lfilter

from voxfactor.arrays import Array
from voxfactor.audio.clips import SAMPLE_RATE
from voxfactor.audio.decode import read_blocks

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


def at_speed(samples: Array, speed: float) -> Array:
    """Played faster, pitch and formants rise together, as in a smaller speaker."""
    return np.concatenate(list(read_blocks(samples, SAMPLE_RATE, round(SAMPLE_RATE * speed))))


def _through_codec(samples: Array, codec: str, container_format: str, rate: int, bit_rate: int) -> Array:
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


def through_microphone(samples: Array, random: np.random.Generator) -> Array:
    """Random gains of about 3 dB at mel-spaced frequencies, at a coarse and a fine scale, with a random bass cut."""
    knots, deviation_db = np.linspace(0, 1, 257), random.uniform(1, 4.5)
    decibels = sum(
        np.interp(knots, np.linspace(0, 1, count), random.normal(0, share * deviation_db, count))
        for count, share in ((6, 1.0), (24, 0.5))
    )
    hertz = 700 * ((1 + SAMPLE_RATE / 2 / 700) ** knots - 1)
    return _filtered(samples, hertz, 10 ** (decibels / 20) / np.hypot(1, random.uniform(0, 120) / np.maximum(hertz, 1)))


def _filtered(samples: Array, hertz: Array, gains: Array) -> Array:
    response = np.fft.fftshift(np.fft.irfft(np.interp(np.fft.rfftfreq(1024, 1 / SAMPLE_RATE), hertz, gains)))
    return np.asarray(fftconvolve(samples, (response * np.hanning(1025)[:-1]).astype(np.float32))[512:][: len(samples)])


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


def through_equipment(samples: Array, random: np.random.Generator) -> tuple[Array, float]:
    """One of a codec, overload, 8 bits, or a telephone's rate that is crudely raised again.

    The length is kept. The second result is half of the lowest sample rate on the way.
    """
    length, rate, samples = len(samples), SAMPLE_RATE, samples * (0.7 / np.abs(samples).max())
    match random.choice(["codec", "overload", "8 bits", "upsampling"], p=[0.6, 0.15, 0.1, 0.15]):
        case "codec":
            codec = _CODECS[random.integers(len(_CODECS))]
            samples, rate = _through_codec(samples, *codec), codec[2]
        case "overload":
            samples = np.clip(samples * random.uniform(2, 8), -1, 1)
        case "8 bits":
            samples = np.rint(samples * random.uniform(30, 180)) / 128
        case _:
            rate = SAMPLE_RATE // 2
            narrow = np.concatenate(list(read_blocks(samples, rate, SAMPLE_RATE))).repeat(2)
            samples = narrow if random.random() < 0.5 else np.convolve(narrow, [0.5, 0.5], "same")
    return _fitted_to(samples, length), rate / 2


def narrowed(samples: Array, random: np.random.Generator) -> tuple[Array, float]:
    """Through a telephone line or a low sample rate, and back by a good or a crude resampler, with its bandwidth."""
    length, rate = len(samples), random.choice([8000, 8000, 8000, 8000, 9600, 11025, 11025, 12000, 14000])
    if rate == 8000 and random.random() < 0.5:
        low, high = random.uniform(100, 350), random.uniform(3300, 3800)
        samples = _filtered(samples, np.array([low / 2, low, high, high + 300]), np.array([0, 1, 1, 0]))
    narrow = np.concatenate(list(read_blocks(samples, rate, SAMPLE_RATE)))
    narrow = np.rint(narrow * (steps := 2 ** random.uniform(9, 15))) / steps
    places = np.arange(length) * (rate / SAMPLE_RATE)
    match random.choice(["good", "linear", "held", "short filter"], p=[0.55, 0.2, 0.1, 0.15]):
        case "linear":
            samples = np.interp(places, np.arange(len(narrow)), narrow)
        case "held":
            samples = narrow.take(places.astype(int), mode="clip")
        case "short filter" if rate == 8000:
            samples = np.convolve(
                np.c_[narrow, 0 * narrow].ravel(), 2 * firwin(2 * random.integers(2, 9) + 1, 0.5), "same"
            )
        case _:
            samples = np.concatenate(list(read_blocks(narrow, SAMPLE_RATE, rate)))
    floor = 10 ** random.uniform(-6, -3.3) * random.standard_normal(length, np.float32)
    return _fitted_to(samples, length) + np.float32(floor), rate / 2


def _fitted_to(samples: Array, length: int) -> Array:
    return np.pad(samples[:length], (0, max(length - len(samples), 0))).astype(np.float32)
