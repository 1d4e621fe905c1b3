"""The same voice in random conditions."""

from collections.abc import Sequence

import numpy as np

from voxfactor.arrays import Array
from voxfactor.training.channels import in_a_room, narrowed, through_equipment, through_microphone
from voxfactor.training.noises import hiss, of_length

_NOISE_DB = (5, 40)


def augmented(samples: Array, random: np.random.Generator, recorded: Sequence[Array] = ()) -> Array:
    """Through a random microphone, and perhaps a room, noise, and a codec or a narrow band.

    Half of the noise is drawn from those `recorded`, and the rest is synthetic.
    """
    room, noisy, real, channel = random.random(4)
    samples = in_a_room(samples, random) if room < 0.35 else samples
    if noisy < 0.5:
        noise = recorded[random.choice(len(recorded))] if recorded and real < 0.5 else hiss(random)
        gain = samples.std() * 10 ** (-random.uniform(*_NOISE_DB) / 20)
        samples = samples + np.float32(gain) * of_length(noise, len(samples), random)
    samples = through_microphone(samples, random)
    samples *= 0.5 / max(float(np.abs(samples).max()), 1e-9)
    if channel < 0.25:
        samples, _ = (through_equipment if channel < 0.15 else narrowed)(samples, random)
    return samples
