"""The detector's training set: scenes of speech and other sounds, heard through random rooms and equipment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import SAMPLE_RATE
from voxfactor.features.bands import FBANK_HERTZ, Filterbanks
from voxfactor.features.detector import FULL_HERTZ
from voxfactor.features.speech import FRAMES_PER_SECOND
from voxfactor.training.channels import at_speed, in_a_room, narrowed, through_equipment, through_microphone
from voxfactor.training.noises import hiss, of_length

SCENE_FRAMES = 800

_HOP = SAMPLE_RATE // FRAMES_PER_SECOND
_SCENE_SAMPLES = (SCENE_FRAMES + 2) * _HOP
_TEACHER_SAMPLES, _TEACHER_HOP, _TEACHER_REACH = 10 * SAMPLE_RATE, 270, 495
# A band this far below the strongest holds nothing of a voice, and one that a channel weakens this much is lost.
_EMPTY_NATS, _LOST_NATS = 10.0, 1.5
_DAMAGE_FLOOR_NATS = 13.0


@dataclass(frozen=True, eq=False)
class Talk:
    """Samples whose speech has unit power, and each one's chance of being speech."""

    samples: Array
    chances: Array
    top_hertz: float


def _fbank(samples: Array) -> Array:
    fbank: Array = Filterbanks().extract(samples, SAMPLE_RATE, speech_only=False)["fbank"]
    return fbank


def _spectrum(fbank: Array) -> Array:
    """What each band reaches when it is loud."""
    levels: Array = np.quantile(fbank, 0.85, axis=0)
    return levels


def labelled(samples: Array, teacher: Any) -> Talk | None:
    """At most 10 s, by a session of pyannote's segmentation model, whose first class is that nobody speaks."""
    samples = samples[:_TEACHER_SAMPLES]
    padded = np.pad(samples, (0, SAMPLE_RATE // 2), "constant")
    (scores,) = teacher.run(None, {teacher.get_inputs()[0].name: padded[None, None]})[0]
    centres = _TEACHER_REACH + _TEACHER_HOP * np.arange(len(scores))
    chances = np.interp(np.arange(len(samples)), centres, 1 - np.exp(scores[:, 0])).astype(np.float16)
    if (is_speech := chances > 0.5).sum() < SAMPLE_RATE // 2:
        return None
    spectrum = _spectrum(_fbank(samples[is_speech]))
    top = FBANK_HERTZ[np.flatnonzero(spectrum > spectrum.max() - _EMPTY_NATS)[-1]]
    return Talk(samples / samples[is_speech].std(), chances, float(top))


def _staged(talks: Sequence[Talk], sounds: Sequence[Array], random: np.random.Generator) -> Array:
    """Turns, pauses and other sounds in a row. The rows are the speech, the rest, the chances and the bandwidths."""
    stage, start = np.zeros((4, _SCENE_SAMPLES), np.float32), 0
    share_of_speech, spread_db = random.choice([0, 0.5, 0.8, 1], p=[0.12, 0.3, 0.28, 0.3]), random.choice([4, 12, 30])
    while start < _SCENE_SAMPLES:
        length = min(int(SAMPLE_RATE * 2 ** random.uniform(-1, 3.2)), _SCENE_SAMPLES - start)
        gain = 10 ** (-random.uniform(0, spread_db) / 20)
        if random.random() < share_of_speech:
            talk, speed = talks[random.choice(len(talks))], random.choice([1, 1, 1, 1, 0.85, 1.15, 1.3])
            first = random.integers(max(len(talk.samples) - int(speed * length), 0) + 1)
            samples = at_speed(talk.samples[first:][: int(speed * length) + 1] / 64, speed)[:length] * 64
            length, places = len(samples), first + (speed * np.arange(len(samples))).astype(int)
            stage[0, start : start + length] = gain * samples
            stage[2, start : start + length] = talk.chances.take(places, mode="clip")
            stage[3, start : start + length] = talk.top_hertz * speed
        elif random.random() < 0.7:
            stage[1, start : start + length] = 2 * gain * of_length(sounds[random.choice(len(sounds))], length, random)
        start += length + int(SAMPLE_RATE * max(random.uniform(-1, 1), 0))
    # What lies behind the speech is weighed against the softest speaker.
    softest = 10 ** (-0.7 * spread_db / 20)
    if random.random() < 0.45:
        behind = of_length(sounds[random.choice(len(sounds))], _SCENE_SAMPLES, random)
        stage[1] += behind * softest * 10 ** (-random.uniform(0, 30) / 20)
    if random.random() < 0.7:
        stage[1] += of_length(hiss(random), _SCENE_SAMPLES, random) * softest * 10 ** (-random.uniform(3, 55) / 20)
    return stage


def scene(talks: Sequence[Talk], sounds: Sequence[Array], random: np.random.Generator) -> tuple[Array, Array]:
    """Filterbanks, (T, 80), and what the detector should say of each frame, (T, 3)."""
    dry, rest, chances, tops = _staged(talks, sounds, random)
    heard = in_a_room(dry + rest, random) if random.random() < 0.4 else dry + rest
    heard = (heard + 1e-6 * random.standard_normal(len(heard))).astype(np.float32)
    heard *= 0.5 / np.abs(heard).max()
    centres = _HOP * np.arange(1, SCENE_FRAMES + 1)
    before, top, kind = _fbank(heard)[:SCENE_FRAMES], float(FULL_HERTZ), random.random()
    fbank = before
    if kind < 0.55:
        heard, top = narrowed(heard, random) if kind < 0.3 else through_equipment(heard, random)
        fbank = _fbank(heard)[:SCENE_FRAMES]
        gains = _spectrum(fbank) - _spectrum(before)
        kept = gains > np.median(gains[15:45]) - _LOST_NATS
        top = min(top, FBANK_HERTZ[np.flatnonzero(kept)[-1]])

    trusted = slice(10, np.searchsorted(FBANK_HERTZ, top))
    clean = _fbank(dry / max(np.abs(dry).max(), 1e-9))[:SCENE_FRAMES, trusted]
    loud = clean > np.quantile(clean, 0.95) - 1e-3
    changed = fbank[:, trusted] - np.median((fbank[:, trusted] - clean)[loud])
    floor = clean.max() - _DAMAGE_FLOOR_NATS
    damage = np.abs(np.maximum(changed, floor) - np.maximum(clean, floor)).mean(1)
    if random.random() < 0.3:
        fbank = _fbank(through_microphone(heard, random))[:SCENE_FRAMES]
    return fbank, np.c_[chances[centres], np.minimum(tops[centres], min(top, FBANK_HERTZ[-1])), damage]
