"""Batches of random crops. Noise, levels and bandwidth change in the filterbanks, afresh for every crop."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from voxfactor.arrays import Array
from voxfactor.backends.network import network_input
from voxfactor.features.bands import FBANK_HERTZ, N_FBANKS
from voxfactor.parallel import single_threaded_blas
from voxfactor.training.distillation.examples import N_COPIES, Examples
from voxfactor.training.distillation.teacher import STRIDE

_CROP_FRAMES = (64, 100, 100, 152, 152, 200, 200, 300)
_COPY_SHARES = (0.4, 0.25, 0.35)
_NOISE_DB = (3, 32)

_WIDTHS = np.gradient(np.r_[20, FBANK_HERTZ, 8000])[1:-1]
_DE_EMPHASIS = (np.abs(1 - 0.97 * np.exp(2j * np.pi * FBANK_HERTZ / 16000)) ** -2).astype(np.float32)
# Two sounds add with their phases, which a wide band averages out.
_INTERFERENCE = 2 / np.sqrt(np.maximum(_WIDTHS / 60, 1)).astype(np.float32)
_KNOTS = np.array([np.interp(np.linspace(0, 7, N_FBANKS), range(8), each) for each in np.eye(8)], np.float32)
_ENVELOPE_HERTZ = 170


@dataclass(frozen=True, eq=False)
class Crops:
    """n crops as a network takes them, (n, T, 80), with their `voices`, (n,), and `hints`, (n, T / 4, D)."""

    inputs: Array
    voices: Array
    hints: Array


@single_threaded_blas()
def random_crops(examples: Examples, n_frames: int, random: np.random.Generator) -> Crops:
    """About `n_frames` in all. A voice is drawn by the square root of its length, since variety counts most."""
    length, lengths = random.choice(_CROP_FRAMES), np.diff(examples.starts)
    voices = random.choice(len(lengths), n_frames // length, p=np.sqrt(lengths) / np.sqrt(lengths).sum())
    places = examples.starts[voices, None] + _places(lengths[voices, None], length, random)
    copies = random.choice(N_COPIES, (len(voices), 1), p=_COPY_SHARES)
    phases = np.cos(np.pi * random.random((2 * length, N_FBANKS), np.float32)) * _INTERFERENCE
    inputs = [
        _heard(fbank, examples.noises, phases[random.integers(length) :][:length], random)
        for fbank in examples.fbanks[places, copies].astype(np.float32)
    ]
    return Crops(np.array(inputs), voices, examples.hints[places[:, STRIDE // 2 :: STRIDE] // STRIDE])


def _places(lengths: Array, n_frames: int, random: np.random.Generator) -> Array:
    """Frames within voices of these lengths, (n, 1) -> (n, T). The pace varies, and half of the crops have a jump."""
    steps, shape = np.arange(n_frames), lengths.shape
    places = random.integers(lengths) + (steps * np.exp(random.uniform(-0.15, 0.15, shape))).astype(int)
    jumped: Array = places + random.integers(lengths) * (steps > random.integers(2 * n_frames, size=shape))
    return jumped % lengths


def _heard(fbank: Array, noises: Array, phases: Array, random: np.random.Generator) -> Array:
    other_pitch, noisy, levelled, narrow, masked = random.random(5) < (0.15, 0.55, 0.25, 0.3, 0.3)
    fbank = np.maximum(fbank - fbank.max(), -30)
    if other_pitch:
        fbank = fbank @ _pitch_shift(int(random.integers(-8, 13)))
    powers = np.exp(fbank + _equaliser(0.8, random))
    if noisy:
        noise = noises[random.integers(len(noises)), random.integers(noises.shape[1] - len(fbank)) :][: len(fbank)]
        noise = noise.astype(np.float32)
        noise = np.exp(noise - noise.max() + _equaliser(1.0, random))
        noise *= (powers @ _DE_EMPHASIS).sum() / (noise @ _DE_EMPHASIS).sum() / 10 ** (random.uniform(*_NOISE_DB) / 10)
        powers += noise + 0.97 * np.sqrt(powers * noise) * phases
    if levelled:  # by automatic gain, or the other way by a noise gate
        levels = np.convolve(powers @ _DE_EMPHASIS, np.hanning(random.integers(5, 60)), "same")
        powers *= ((levels / levels.max() + 1e-4) ** random.uniform(-0.5, 0.5)).astype(np.float32)[:, None]
    kept = slice(None)
    if narrow:
        powers, kept = _band_limited(powers, random)
    features = network_input(np.log(powers + np.float32(1e-20)), kept)
    if masked:
        features[:, (start := random.integers(N_FBANKS)) : start + random.integers(1, 9)] = 0
    return features


def _equaliser(nats: float, random: np.random.Generator) -> Array:
    return np.asarray(nats * random.standard_normal(len(_KNOTS), np.float32) @ _KNOTS)


def _band_limited(powers: Array, random: np.random.Generator) -> tuple[Array, slice]:
    """A telephone's band or any other. Either the rest is known to be empty, or it fades into a floor of noise."""
    by_telephone = random.random() < 0.4
    low, high = (
        (random.uniform(100, 350), random.uniform(3300, 3900)) if by_telephone else (0, random.uniform(3600, 7600))
    )
    if random.random() < 0.6:
        return powers, slice(*np.searchsorted(FBANK_HERTZ, (low, high)))
    response = 1 / (1 + (low / FBANK_HERTZ) ** 8) / (1 + (FBANK_HERTZ / high) ** random.uniform(20, 100))
    floor = np.exp(random.uniform(-22, -12) + 0.5 * random.standard_normal(powers.shape, np.float32))
    return powers * response.astype(np.float32) + powers.max() * floor, slice(None)


@cache
def _pitch_shift(steps: int) -> Array:
    """Moves the harmonics of log filterbanks by 2% a step, and leaves their envelope where it is: (80, 80)."""
    envelope = np.exp(-0.5 * ((FBANK_HERTZ[:, None] - FBANK_HERTZ) / _ENVELOPE_HERTZ) ** 2)
    envelope /= envelope.sum(0)
    shift = np.array([np.interp(FBANK_HERTZ / 1.02**steps, FBANK_HERTZ, each) for each in np.eye(N_FBANKS)])
    matrix: Array = envelope + (np.eye(N_FBANKS) - envelope) @ shift
    return matrix.round(6).astype(np.float32)  # denormal numbers would make the product slow
