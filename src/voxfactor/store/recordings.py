"""Enrolment audio as it is kept: 16-bit, 16 kHz, mono FLAC."""

import hashlib
import io
from dataclasses import dataclass

import av
import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import Clip
from voxfactor.audio.decode import read_blocks
from voxfactor.choices import Method
from voxfactor.errors import AudioError
from voxfactor.features.speech import FRAMES_PER_SECOND
from voxfactor.parallel import spans
from voxfactor.recognition.listening import QUIETEST_PEAK, SAMPLE_RATE, SpeechCollector, SpeechSampler
from voxfactor.recognition.settings import Settings

_LONGEST_HOURS = 3
_MOST_VOICE_FRAMES = 240 * FRAMES_PER_SECOND
_FULL_SCALE = 2**15


@dataclass(frozen=True, eq=False)
class Features:
    """A clip's speech: a sample for the voiceprints, and all of it in the front end of a method that has its `own`."""

    voice: Array
    n_frames: int
    own: Array | None


@dataclass(frozen=True, eq=False)
class Recording:
    """A clip that is ready to store, with the features of its speech. `digest` identifies its samples."""

    clip: Clip
    digest: str
    seconds: float
    flac: bytes
    speech: Features

    @property
    def speech_seconds(self) -> float:
        return self.speech.n_frames / FRAMES_PER_SECOND


class Recorder:
    """Listens to one enrolment clip."""

    def __init__(self, clip: Clip, settings: Settings) -> None:
        self._clip, self._settings = clip, settings
        self._blocks: list[Array] = []
        self._n_samples = 0

    def push(self, samples: Array) -> None:
        self._n_samples += len(samples)
        if self._n_samples > _LONGEST_HOURS * 3600 * SAMPLE_RATE:
            raise AudioError(f"an enrolment clip lasts at most {_LONGEST_HOURS} hours; give a part of it")
        if len(samples):
            self._blocks.append(samples)

    def finish(self) -> Recording:
        # A gain that is a power of two fills the 16 bits, and leaves 16-bit sources exact.
        peak = max((max(block.max() / (1 - 1 / _FULL_SCALE), -block.min()) for block in self._blocks), default=0)
        gain = _FULL_SCALE / 2 ** np.ceil(np.log2(float(peak))) if peak >= QUIETEST_PEAK else 0
        blocks = [np.rint(block * gain).clip(-_FULL_SCALE, _FULL_SCALE - 1).astype("<i2") for block in self._blocks]
        self._blocks.clear()
        samples = np.concatenate([np.empty(0, "<i2"), *blocks])
        # Features come from the samples as stored, so that a rebuild gives the same model.
        speech = _speech(samples, self._settings)
        digest = hashlib.sha256(samples.data).hexdigest()
        return Recording(self._clip, digest, len(samples) / SAMPLE_RATE, _flac(samples), speech)


def stored_speech(flac: bytes, settings: Settings) -> Features:
    blocks = [(block * _FULL_SCALE).astype(np.int16) for block in read_blocks(flac, SAMPLE_RATE)]
    return _speech(np.concatenate(blocks), settings)


def _speech(samples: Array, settings: Settings) -> Features:
    voice = SpeechSampler(settings.voice_front_end, _MOST_VOICE_FRAMES)
    own = None if settings.method is Method.AUTO else SpeechCollector(settings.front_end)
    for block in read_blocks(samples, SAMPLE_RATE, SAMPLE_RATE):
        voice.push(block)
        if own:
            own.push(block)
    return Features(*voice.finish(), own.finish() if own else None)


def _flac(samples: Array) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", format="flac") as container:
        stream = container.add_stream("flac", SAMPLE_RATE, {"compression_level": "3"}, layout="mono")
        assert isinstance(stream, av.AudioStream)
        stream.codec_context.format, stream.codec_context.thread_count = av.AudioFormat("s16"), 1
        for span in spans(len(samples), 2**20):
            frame = av.AudioFrame.from_ndarray(samples[None, span], "s16", "mono")
            frame.sample_rate = SAMPLE_RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return file.getvalue()
