"""Enrolment audio as it is kept: 16-bit, 16 kHz, mono FLAC."""

import hashlib
import io
from collections.abc import Iterator
from dataclasses import dataclass, replace

import av
import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import SAMPLE_RATE, Batch, Clip
from voxfactor.audio.decode import read_blocks
from voxfactor.backends.plda import MOST_ENROLLED_FRAMES
from voxfactor.errors import AudioError, DatabaseError
from voxfactor.features.bands import Filterbanks
from voxfactor.features.utterances import QUIETEST_PEAK, Utterance, utterance_of
from voxfactor.parallel import spans

_LONGEST_HOURS = 3
_FULL_SCALE = 2**15
# A file's clips wait for each other. Beyond this much speech, their features are made again when they are needed.
_MOST_KEPT_FRAMES = 60_000


@dataclass(frozen=True, eq=False)
class Recording:
    """A clip that is ready to store. `digest` identifies its samples, and `analysed` has their features if kept."""

    clip: Clip
    digest: str
    seconds: float
    flac: bytes
    speech_seconds: float
    analysed: Utterance | None

    def utterance(self, front_end: Filterbanks) -> Utterance:
        return self.analysed or stored_utterances({self.digest: self.flac}, front_end, self.clip.label)[self.digest]

    @property
    def row(self) -> tuple[str, str, float | None, float | None, float, float, bytes]:
        path, start, end = self.clip.path.encode(errors="replace").decode(), self.clip.start, self.clip.end
        return (
            self.digest,
            path,
            start and float(start),
            end and float(end),
            self.seconds,
            self.speech_seconds,
            self.flac,
        )


def read_recordings(batch: Batch, front_end: Filterbanks) -> Iterator[tuple[int, Recording | AudioError]]:
    clips, n_frames = batch.clips, 0
    known: dict[str, Recording] = {}
    for index, blocks in batch.samples(_LONGEST_HOURS):
        if isinstance(blocks, AudioError):
            yield index, blocks
            continue
        # A gain that is a power of two fills the 16 bits, and leaves 16-bit sources exact.
        peak = max((max(block.max() / (1 - 1 / _FULL_SCALE), -block.min()) for block in blocks), default=0)
        gain = _FULL_SCALE / 2 ** np.ceil(np.log2(float(peak))) if peak >= QUIETEST_PEAK else 0
        blocks[:] = [np.rint(block * gain).clip(-_FULL_SCALE, _FULL_SCALE - 1).astype("<i2") for block in blocks]
        samples = np.concatenate([np.empty(0, "<i2"), *blocks])
        if (digest := hashlib.sha256(samples.data).hexdigest()) in known:
            yield index, replace(known[digest], clip=clips[index])
        elif isinstance(utterance := _utterance(samples, front_end), AudioError):
            yield index, clips[index].blamed(utterance)
        else:
            n_frames += len(utterance.speech)
            seconds, kept = len(samples) / SAMPLE_RATE, utterance if n_frames <= _MOST_KEPT_FRAMES else None
            known[digest] = Recording(clips[index], digest, seconds, _flac(samples), utterance.seconds, kept)
            yield index, known[digest]


def stored_utterances(audio: dict[str, bytes], front_end: Filterbanks, subject: str) -> dict[str, Utterance]:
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


def _utterance(samples: Array, front_end: Filterbanks) -> Utterance | AudioError:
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
