"""Opening a file for FFmpeg: by its content, or at a rate that the user gives where it has no header."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeAlias

import av
from av.container import InputContainer

from voxfactor.audio.resample import check_rate
from voxfactor.errors import AudioError

File: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]

# Headerless files, whose name is all that tells their encoding.
RAW_ENCODINGS = {
    f".{suffix}": encoding
    for encoding, suffixes in {
        "s16le": "raw pcm sw s16 s16le sln16",
        "s16be": "s16be",
        "mulaw": "ul ulaw mulaw pcmu",
        "alaw": "al alaw pcma",
        "u8": "ub u8",
        "s8": "sb s8",
        "u16le": "uw u16",
        "f32le": "f32 f32le",
    }.items()
    for suffix in suffixes.split()
}
PERHAPS_RAW = ("", ".wav", ".bin", ".dat")
# With no protocol allowed, a playlist inside a file cannot open other files or the network.
OPEN_OPTIONS: dict[str, Any] = {"container_options": {"protocol_whitelist": "none"}}
if av.__version__.startswith("18."):  # the last for Python 3.11; it would otherwise fail on tags that are not UTF-8
    OPEN_OPTIONS["metadata_errors"] = "replace"

# FFmpeg would otherwise try every other format on a WAV file's samples, which takes longer than naming the speaker.
_WAV_OPTIONS = {"max_probe_packets": "1", "probesize": "32", "max_size": "8192"}
_MOST_TRAILING_BYTES = 4096
_UNKNOWN_RIFF_SIZE = 0x7FFF_0000  # writers to a pipe put this or more
_SPOOLED_BYTES = 2**25
_PROVING_PACKETS = 10


class _Cursor:
    """A place of its own in a file, so that each track can be read at its own pace. It has no name to guess by."""

    def __init__(self, file: IO[bytes], start: int) -> None:
        self._file, self._start, self._place = file, start, 0

    def read(self, size: int) -> bytes:
        self._file.seek(self._start + self._place)
        self._place += len(data := self._file.read(size))
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        end = self._file.seek(0, os.SEEK_END) - self._start if whence == os.SEEK_END else 0
        self._place = offset + (self._place if whence == os.SEEK_CUR else end)
        return self._place

    def tell(self) -> int:
        return self._place


@dataclass(frozen=True)
class Source:
    """An open file whose audio has `size` bytes from `start`. A pipe's size is None."""

    file: IO[bytes]
    start: int = 0
    size: int | None = None
    format: str | None = None
    options: dict[str, str] | None = None
    cut_short: bool = False

    def open(self) -> InputContainer:
        return self._opened(self.file, self.format)

    def open_again(self, format_name: str | None) -> InputContainer:
        if self.size is None:
            raise AudioError("several audio tracks cannot be read from a pipe; give a file, or choose one with --track")
        return self._opened(_Cursor(self.file, self.start), format_name)

    def _opened(self, file: Any, format_name: str | None) -> InputContainer:
        # FFmpeg gets an open file, so that no name is ever taken for a URL.
        container: InputContainer = av.open(file, "r", format_name, self.options, **OPEN_OPTIONS)
        if container.format.name == "ea_cdata":  # a game's format, whose mark one quiet recording in a hundred has
            container.close()
            raise av.error.InvalidDataError(0, "no header")
        return container


def raw_options(sample_rate: int, n_channels: int = 1) -> dict[str, str]:
    return {"sample_rate": str(check_rate(sample_rate)), "ch_layout": f"{n_channels}C", "probesize": "32"}


@contextmanager
def source_of(audio: File, name: str, sample_rate: int | None) -> Iterator[Source]:
    """`sample_rate` counts only where there is no header. A file that was open is left where it stood."""
    if isinstance(audio, io.TextIOBase):
        raise AudioError("the file is open as text; open it with 'rb'")
    if getattr(audio, "closed", False):
        raise AudioError("the file has been closed")
    suffix = Path(name).suffix.lower()
    perhaps_raw = suffix in RAW_ENCODINGS or (sample_rate is not None and suffix in PERHAPS_RAW)
    with ExitStack() as stack:
        file: IO[bytes]
        if isinstance(audio, str | os.PathLike):
            file = stack.enter_context(Path(audio).open("rb"))
        else:
            file = io.BytesIO(audio) if isinstance(audio, bytes | bytearray | memoryview) else audio
        if not getattr(file, "seekable", bool)():
            if not perhaps_raw:
                yield Source(file)
                return
            shutil.copyfileobj(file, file := stack.enter_context(SpooledTemporaryFile(_SPOOLED_BYTES)))
            file.seek(0)
        start, header = file.tell(), file.read(12)
        size = file.seek(0, os.SEEK_END) - start
        stack.callback(file.seek, start)
        if not size:
            raise AudioError("the file is at its end; rewind it with seek(0)" if start else "the file is empty")
        source = Source(file, start, size)
        if header[:4] + header[8:] == b"RIFFWAVE":
            stated = 8 + int.from_bytes(header[4:8], "little")
            if stated < size:
                _check_joined(file, start, stated)
            # A recorder that was stopped short leaves a header that counts too little.
            options = _WAV_OPTIONS | {"ignore_length": str(int(stated + _MOST_TRAILING_BYTES < size))}
            source = Source(file, start, size, "wav", options, size + 1 < stated < _UNKNOWN_RIFF_SIZE)
        elif header.startswith(b"RIFX"):
            raise AudioError("big-endian (RIFX) WAV cannot be decoded; convert it to an ordinary WAV file")
        elif perhaps_raw and (found := _format_by_content(source)):
            source = Source(file, start, size, found)
        elif perhaps_raw and sample_rate is None:
            raise AudioError("has no header to tell its sample rate; give it with --rate, or sample_rate= in Python")
        elif perhaps_raw and sample_rate is not None:
            source = Source(file, start, size, RAW_ENCODINGS.get(suffix, "s16le"), raw_options(sample_rate))
        file.seek(start)
        yield source


def _check_joined(file: IO[bytes], start: int, first_size: int) -> None:
    """WAV files that were put end to end are all decoded in the first one's format."""
    first, second = (_Cursor(file, start + offset).read(36) for offset in (0, first_size))
    if second[:4] + second[8:12] == b"RIFFWAVE" and first[12:] != second[12:]:
        raise AudioError("it holds WAV files of different formats, end to end; give them one by one")


def _format_by_content(source: Source) -> str | None:
    """Plain samples can look like the frames of an MP3 file, but do not decode as such."""
    with suppress(av.FFmpegError, IndexError), source.open_again(None) as container:
        for packet in islice(container.demux(container.streams.audio[0]), _PROVING_PACKETS):
            packet.decode()
        return str(container.format.name).partition(",")[0]
    return None
