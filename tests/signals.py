"""Audio for tests, all of it synthetic, and ways to read what the product wrote."""

import json
import sqlite3
import sys
from contextlib import closing
from functools import cache

import av
import numpy as np

from voxfactor.audio.decode import read_blocks
from voxfactor.cli.demo import SAMPLE

VOICES = ("cori", "john", "ljspeech")


COMMAND = (sys.executable, "-m", "voxfactor")


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def query(path, sql):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(sql).fetchall()


def talk(voices=("john", "cori", "ljspeech", "john", "cori"), pause=0.4):
    """A conversation of the test clips, and its turns."""
    parts, turns = [], []
    for index, voice in enumerate(voices):
        parts += [np.zeros(int(pause * 16000), np.float32), speech(voice, 1 + voices[:index].count(voice) % 2)]
        end = sum(map(len, parts)) / 16000
        turns.append((end - len(parts[-1]) / 16000, end, voice))
    samples = np.concatenate(parts)
    return samples + np.random.default_rng(0).normal(0, 1e-3, len(samples)).astype(np.float32), turns


def music(seed, seconds=3):
    """Random chords of decaying harmonic notes."""
    random, samples = np.random.default_rng(seed), np.zeros((seconds + 1) * 16000)
    beat, roll_off = random.choice([0.12, 0.25, 0.5]), random.uniform(0.5, 2)
    time = np.arange(int(24000 * beat)) / 16000
    for start in (16000 * np.arange(0, seconds, beat)).astype(int):
        for pitch in 440 * 2 ** (random.integers(-24, 15, random.integers(1, 4)) / 12):
            note = sum(np.sin(2 * np.pi * pitch * k * time) / k**roll_off for k in range(1, 12) if pitch * k < 7800)
            samples[start : start + len(time)] += note * np.exp(-2 * time / beat) * np.minimum(200 * time, 1)
    return 0.1 * samples[: seconds * 16000] + random.normal(0, 1e-3, seconds * 16000)


def decoded(audio, rate=16000, sample_rate=None):
    return np.concatenate([np.empty(0, np.float32), *read_blocks(audio, rate, sample_rate)])


def clip_path(voice="john", number=1, part="test"):
    return SAMPLE / part / voice / f"{number}.opus"


@cache
def speech(voice="john", number=1, part="test", rate=16000):
    samples = decoded(clip_path(voice, number, part), rate)
    samples.flags.writeable = False
    return samples


def write_audio(path, samples, rate=16000, codec="pcm_s16le", container_format=None):
    """Encode float samples, (n,) or (n, channels)."""
    samples = np.asarray(samples, np.float32)
    samples = samples[:, None] if samples.ndim == 1 else samples
    layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[samples.shape[1]]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, av.open(file, "w", format=container_format) as container:
        stream = container.add_stream(codec, rate, layout=layout)
        container.start_encoding()
        if len(samples):
            frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1).copy(), "flt", layout)
            frame.sample_rate = rate
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path
