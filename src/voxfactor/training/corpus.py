"""A corpus and its augmented copies as segments of speech, spooled to a temporary file so that memory stays flat."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.lib.recfunctions import drop_fields

from voxfactor.arrays import Array
from voxfactor.audio.clips import SAMPLE_RATE, Batch, Clip, map_batches
from voxfactor.corpus.sources import split_named
from voxfactor.eigenvoice.reductions import SEGMENT_FRAMES
from voxfactor.errors import AudioError, NoSpeechError, SourceError
from voxfactor.features.bands import Band, Filterbanks
from voxfactor.features.quality import is_voice, main_band
from voxfactor.features.utterances import Utterance, utterance_of
from voxfactor.mce.tuning import even_pieces
from voxfactor.mixture.frames import Spool
from voxfactor.names import name_key
from voxfactor.progress import log_error, reporting, tracked
from voxfactor.training.augment import augmented
from voxfactor.training.channels import at_speed

FRONT_END = Filterbanks()
# A speaker at one of these speeds is another voice. Each voice is heard as it is, and in two random conditions.
_OTHER_SPEEDS = (0.9, 1.1)
_N_CONDITIONS = 3
_PIECE_SAMPLES = 40 * SAMPLE_RATE
_SHORTEST_SEGMENT_FRAMES = 100


@dataclass(frozen=True, eq=False)
class Segments:
    """Stretches of up to about 3 s, one after another in `frames`. The arrays have an entry for each.

    `clips` has each speaker's usable clips, and `speakers` are indices into it.
    """

    frames: Spool
    spans: Array
    speakers: Array
    voices: Array
    is_original: Array
    is_wide: Array
    clips: list[list[Clip]]
    seconds: float

    def speech(self, chosen: Array) -> Iterator[Array]:
        return (self.frames[slice(*span)][:, 0] for span in self.spans[chosen].tolist())


def _copies(
    samples: Array, other_speed: float | None, noises: Sequence[Array], seed: int
) -> Iterator[tuple[int, int, Array]]:
    """Each segment, with the indices of its speed and condition. With no `other_speed`, nothing is augmented."""
    random = np.random.default_rng([seed, zlib.crc32(samples.tobytes())])
    for speed, voice in enumerate([samples, at_speed(samples, other_speed)] if other_speed else [samples]):
        for condition in range(_N_CONDITIONS if other_speed else 1):
            heard = utterance_of([augmented(voice, random, noises) if condition else voice], FRONT_END)
            if isinstance(heard, Utterance) and is_voice(heard.speech):
                # Even a short clip gives two, so that PLDA sees the words change within a voice.
                length = min(SEGMENT_FRAMES, max(heard.n_frames // 2, _SHORTEST_SEGMENT_FRAMES))
                parts = even_pieces(drop_fields(heard.speech, "fbank", usemask=False), length)
                yield from ((speed, condition, part) for part in parts)
            elif not speed and not condition:
                return


def _read(
    batch: Batch, augment: bool, noises: Sequence[Array], seed: int
) -> Iterator[tuple[int, tuple[list[tuple[int, int, Array]], float] | AudioError]]:
    for index, blocks in batch.samples():
        if isinstance(blocks, AudioError):
            yield index, blocks
            continue
        samples = np.concatenate([np.empty(0, np.float32), *blocks])
        speed = _OTHER_SPEEDS[zlib.crc32(name_key(batch.clips[index].speaker or "").encode()) % 2] if augment else None
        pieces = filter(len, even_pieces(samples, _PIECE_SAMPLES))
        copies = [copy for piece in pieces for copy in _copies(piece, speed, noises, seed)]
        seconds = len(samples) / SAMPLE_RATE
        silent = NoSpeechError(f"no speech found in {seconds:.1f} s of audio", batch.clips[index].subject)
        yield index, (copies, seconds) if copies else silent


def read_segments(clips: Sequence[Clip], augment: bool, noises: Sequence[Array], seed: int) -> Segments:
    named, nameless = split_named(clips)
    for error in nameless:
        log_error(error)
    usable: dict[str, list[Clip]] = {}
    indices: dict[str, int] = {}
    rows, durations = [], []

    def frames() -> Iterator[Array]:
        read = partial(_read, augment=augment, noises=noises, seed=seed)
        results = map_batches(read, [clip for _, clip in named], most=1)
        for (name, clip), result in zip(named, reporting(tracked("Augmenting", results, len(named))), strict=True):
            if result:
                usable.setdefault(key := name_key(name), []).append(clip)
                durations.append(result[1])
                for speed, condition, segment in result[0]:
                    speaker = indices.setdefault(key, len(indices))
                    rows.append((len(segment), speaker, speed, condition, main_band(segment) is Band.WIDE))
                    yield segment[:, None]
        if len(usable) < 2:
            raise SourceError("a background model needs the speech of two speakers at least, and hundreds to be good")

    spool = Spool(frames())
    lengths, speakers, speeds, conditions, is_wide = np.transpose(rows)
    spans, voices = np.c_[lengths.cumsum() - lengths, lengths.cumsum()], 2 * speakers + speeds
    is_original = speeds + conditions == 0
    return Segments(spool, spans, speakers, voices, is_original, is_wide > 0, [*usable.values()], sum(durations))
