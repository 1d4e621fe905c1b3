"""A corpus and its augmented copies as segments of speech, spooled to a temporary file so that memory stays flat."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from voxfactor.arrays import Array
from voxfactor.audio.clips import SAMPLE_RATE, Batch, Clip, map_batches
from voxfactor.corpus.sources import split_named
from voxfactor.eigenvoice.reductions import segments
from voxfactor.errors import AudioError, NoSpeechError, SourceError
from voxfactor.features.bands import Filterbanks
from voxfactor.features.utterances import Utterance, utterance_of
from voxfactor.mce.tuning import even_pieces
from voxfactor.mixture.frames import Spool
from voxfactor.names import name_key
from voxfactor.progress import log_error, reporting, tracked
from voxfactor.training.augment import Augmentation, at_speed, augmented

FRONT_END = Filterbanks()
# A clip at another speed is another voice. Each voice is heard as it is, and in two random conditions.
SPEEDS = (1.0, 0.9, 1.1)
_N_CONDITIONS = 3
_PIECE_SAMPLES = 40 * SAMPLE_RATE


@dataclass(frozen=True, eq=False)
class Segments:
    """Stretches of about 3 s, one after another in `frames`. The arrays have an entry for each.

    `clips` has each speaker's usable clips, and `speakers` are indices into it.
    """

    frames: Spool
    spans: Array
    speakers: Array
    voices: Array
    is_original: Array
    clips: list[list[Clip]]
    seconds: float

    def speech(self, chosen: Array) -> Iterator[Array]:
        return (self.frames[slice(*span)][:, 0] for span in self.spans[chosen].tolist())


def _copies(samples: Array, augment: bool, seed: int) -> Iterator[tuple[int, int, Array]]:
    """Each segment, with the indices of its speed and condition."""
    random = np.random.default_rng([seed, zlib.crc32(samples.tobytes())])
    for speed in range(len(SPEEDS) if augment else 1):
        voice = at_speed(samples, SPEEDS[speed])
        for condition in range(_N_CONDITIONS if augment else 1):
            heard = utterance_of([augmented(voice, random, Augmentation()) if condition else voice], FRONT_END)
            if isinstance(heard, Utterance):
                yield from ((speed, condition, part) for part in segments(heard.speech))
            elif not speed and not condition:
                return


def _read(
    batch: Batch, augment: bool, seed: int
) -> Iterator[tuple[int, tuple[list[tuple[int, int, Array]], float] | AudioError]]:
    for index, blocks in batch.samples():
        if isinstance(blocks, AudioError):
            yield index, blocks
            continue
        samples = np.concatenate([np.empty(0, np.float32), *blocks])
        copies = [
            copy
            for piece in even_pieces(samples, _PIECE_SAMPLES)
            if len(piece)
            for copy in _copies(piece, augment, seed)
        ]
        seconds = len(samples) / SAMPLE_RATE
        silent = NoSpeechError(f"no speech found in {seconds:.1f} s of audio", batch.clips[index].subject)
        yield index, (copies, seconds) if copies else silent


def read_segments(clips: Sequence[Clip], augment: bool, seed: int) -> Segments:
    named, nameless = split_named(clips)
    for error in nameless:
        log_error(error)
    usable: dict[str, list[Clip]] = {}
    indices: dict[str, int] = {}
    rows, durations = [], []

    def frames() -> Iterator[Array]:
        results = map_batches(partial(_read, augment=augment, seed=seed), [clip for _, clip in named], most=1)
        for (name, clip), result in zip(named, reporting(tracked("Augmenting", results, len(named))), strict=True):
            if result:
                usable.setdefault(key := name_key(name), []).append(clip)
                durations.append(result[1])
                for speed, condition, segment in result[0]:
                    rows.append((len(segment), indices.setdefault(key, len(indices)), speed, condition))
                    yield segment[:, None]
        if len(usable) < 2:
            raise SourceError("a background model needs the speech of two speakers at least, and hundreds to be good")

    spool = Spool(frames())
    lengths, speakers, speeds, conditions = np.transpose(rows)
    spans, voices = np.c_[lengths.cumsum() - lengths, lengths.cumsum()], len(SPEEDS) * speakers + speeds
    return Segments(spool, spans, speakers, voices, speeds + conditions == 0, [*usable.values()], sum(durations))
