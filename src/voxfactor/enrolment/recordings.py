"""Enrolment audio as it is kept: 16-bit, 16 kHz, mono FLAC."""

import hashlib
import io
from collections.abc import Iterator
from dataclasses import dataclass

import av
import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import SAMPLE_RATE, Batch, Clip
from voxfactor.audio.decode import read_blocks
from voxfactor.backends.plda import MOST_ENROLLED_FRAMES
from voxfactor.errors import AudioError, DatabaseError
from voxfactor.features.front_end import FrontEnd
from voxfactor.features.utterances import QUIETEST_PEAK, Utterance, utterance_of
from voxfactor.parallel import spans

_LONGEST_HOURS = 3
_FULL_SCALE = 2**15


@dataclass(frozen=True, eq=False)
class Recording:
    """A clip that is ready to store. `digest` identifies its samples."""

    clip: Clip
    digest: str
    seconds: float
    flac: bytes
    utterance: Utterance

    @property
    def row(self) -> tuple[str, str, float | None, float | None, float, float, bytes]:
        path, start, end = self.clip.path.encode(errors="replace").decode(), self.clip.start, self.clip.end
        return (
            self.digest,
            path,
            start and float(start),
            end and float(end),
            self.seconds,
            self.utterance.seconds,
            self.flac,
        )


def read_recordings(batch: Batch, front_end: FrontEnd) -> Iterator[tuple[int, Recording | AudioError]]:
    clips = batch.clips
    for index, blocks in batch.samples(_LONGEST_HOURS):
        if isinstance(blocks, AudioError):
            yield index, blocks
            continue
        # A gain that is a power of two fills the 16 bits, and leaves 16-bit sources exact.
        peak = max((max(block.max() / (1 - 1 / _FULL_SCALE), -block.min()) for block in blocks), default=0)
        gain = _FULL_SCALE / 2 ** np.ceil(np.log2(float(peak))) if peak >= QUIETEST_PEAK else 0
        blocks[:] = [np.rint(block * gain).clip(-_FULL_SCALE, _FULL_SCALE - 1).astype("<i2") for block in blocks]
        samples = np.concatenate([np.empty(0, "<i2"), *blocks])
        if isinstance(utterance := _utterance(samples, front_end), AudioError):
            yield index, clips[index].blamed(utterance)
        else:
            digest = hashlib.sha256(samples.data).hexdigest()
            yield index, Recording(clips[index], digest, len(samples) / SAMPLE_RATE, _flac(samples), utterance)


def stored_utterances(audio: dict[str, bytes], front_end: FrontEnd, subject: str) -> dict[str, Utterance]:
    """Of FLAC files by digest, and in order of digest, so that the order of enrolment changes nothing."""
    utterances = {}
    try:
        for digest, flac in sorted(audio.items()):
            samples = np.concatenate([(block * _FULL_SCALE).astype("<i2") for block in read_blocks(flac, SAMPLE_RATE)])
            if isinstance(utterance := _utterance(samples, front_end), AudioError):
                raise utterance
            utterances[digest] = utterance
    except AudioError as error:
        raise DatabaseError(f"a stored clip cannot be used ({error.cause})", subject) from error
    return utterances


def _utterance(samples: Array, front_end: FrontEnd) -> Utterance | AudioError:
    """From the samples as they are stored, so that a refit gives the same voiceprints."""
    return utterance_of(read_blocks(samples, SAMPLE_RATE, SAMPLE_RATE), front_end, MOST_ENROLLED_FRAMES)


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
