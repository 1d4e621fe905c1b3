"""Audio from a pipe, passed on as soon as it arrives."""

import io
from collections.abc import Iterator
from typing import IO

import av

from voxfactor.arrays import Array
from voxfactor.audio.containers import OPEN_OPTIONS, raw_options
from voxfactor.audio.decode import decoded_frames, gathered
from voxfactor.audio.resample import converted
from voxfactor.errors import AudioError

_MOST_HEADER_BYTES = 2**16
_COMPRESSED = (b"ID3", b"OggS", b"fLaC", b"\x1aE\xdf\xa3")


def read_pipe(pipe: IO[bytes], target_rate: int, raw_rate: int | None, channel: int | None) -> Iterator[Array]:
    """From an unbuffered pipe: a WAV stream, or 16-bit mono PCM at `raw_rate`."""
    start = b"".join(pipe.read(1) for _ in range(4))
    if not start:
        raise AudioError("nothing came through it", "the pipe")
    if start.startswith(_COMPRESSED):
        raise AudioError("holds an encoded file; use timeline, or pipe it through: ffmpeg -i - -f wav -", "the pipe")
    try:
        # A header knows better than --rate. Raw audio can spare its first two samples.
        is_wav = start in (b"RIFF", b"RF64")
        encoding, rate, n_channels = _wav_format(pipe, start) if is_wav else ("s16le", raw_rate, 1)
        if not rate:
            raise ValueError("no WAV header")
        # FFmpeg's WAV reader first waits for seconds of audio, and stops at a length that a pipe cannot know.
        with av.open(pipe, "r", encoding, raw_options(rate, n_channels), **OPEN_OPTIONS) as container:
            frames = decoded_frames(container.streams.audio[0], [])
            yield from converted(gathered(frames, 1), rate, target_rate, channel)
    except (av.FFmpegError, ValueError, IndexError) as error:
        raise AudioError("is no WAV stream of plain samples; for raw 16-bit mono, give --rate", "the pipe") from error


def _wav_format(pipe: IO[bytes], start: bytes) -> tuple[str, int, int]:
    """Takes the header from the pipe, and nothing after it."""
    header = bytearray(start)
    while header[-8:-4] != b"data":
        header += (byte := pipe.read(1))
        if not byte or len(header) > _MOST_HEADER_BYTES:
            raise ValueError("no WAV header")
    with av.open(io.BytesIO(header), "r", "wav", **OPEN_OPTIONS) as container:
        codec = container.streams.audio[0].codec_context
        if codec is None or not codec.name.startswith("pcm_"):
            raise ValueError("compressed samples")
        return codec.name.removeprefix("pcm_"), codec.sample_rate, codec.layout.nb_channels
