"""Every form of audio, in every Python call that takes some."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose

from signals import speech, write_audio
from voxfactor import Clip, Mfcc, Speakers

WHOLE = np.rint(speech() * 2**15).astype("<i2")


class Pipe:
    def __init__(self, data):
        self.read = io.BytesIO(data).read


FORMS = {
    "bytes": lambda path: (path.read_bytes(), None),
    "bytearray": lambda path: (bytearray(path.read_bytes()), None),
    "memoryview": lambda path: (memoryview(path.read_bytes()), None),
    "an open file": lambda path: (io.BytesIO(path.read_bytes()), None),
    "a pipe": lambda path: (Pipe(path.read_bytes()), None),
    "a clip": lambda path: (Clip(path), None),
    "a clip of samples": lambda path: (Clip(WHOLE), 16000),
    "raw bytes": lambda path: (WHOLE.tobytes(), 16000),
    "a raw pipe": lambda path: (Pipe(WHOLE.tobytes()), 16000),
    "a view of floats": lambda path: (memoryview((WHOLE / 2**15).astype(np.float32)), 16000),
    "16 bits in int32": lambda path: (WHOLE.astype(np.int32), 16000),
    "32 bits in int32": lambda path: (WHOLE.astype(np.int32) << 16, 16000),
}
CALLS = {
    "identify": lambda team, audio, rate: team.identify(audio, sample_rate=rate).candidates[0].score,
    "identify_clips": lambda team, audio, rate: next(team.identify_clips([audio], sample_rate=rate)).confidence,
    "identify_clips of one": lambda team, audio, rate: next(team.identify_clips(audio, sample_rate=rate)).confidence,
    "verify_clips": lambda team, audio, rate: next(team.verify_clips("john", iter([audio]), sample_rate=rate)).score,
    "timeline": lambda team, audio, rate: team.timeline(audio, sample_rate=rate).talk_time["john"],
    "coordinates": lambda team, audio, rate: team.coordinates(audio, sample_rate=rate),
    "extract": lambda team, audio, rate: Mfcc().extract(audio, rate),
    "enroll": lambda team, audio, rate: Speakers.open(":memory:").enroll("ada", audio, sample_rate=rate).speech_seconds,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_what_its_file_gives(team, tmp_path, form):
    path = write_audio(tmp_path / "a.wav", WHOLE / 2**15)
    for name, call in CALLS.items():
        assert_allclose(call(team, *FORMS[form](path)), call(team, path, None), atol=2e-3, rtol=1e-3, err_msg=name)


def test_extract_takes_a_clips_range_and_channel():
    clip = Clip(np.c_[speech("cori")[:32000], speech()[:32000]], start=0.5, end=1.5, channel=2, sample_rate=16000)
    assert_allclose(Mfcc().extract(clip), Mfcc().extract(speech()[8000:24000], 16000))


def test_a_stream_takes_16_bits_in_int32(team):
    assert team.stream(16000).push(WHOLE.astype(np.int32)) == team.stream(16000).push(WHOLE) != []


def test_both_channels_of_one_open_file_are_read(team, tmp_path):
    with write_audio(tmp_path / "a.wav", np.c_[speech()[:32000], speech("cori")[:32000]]).open("rb") as file:
        matches = team.identify_clips([Clip(file, channel=channel) for channel in (1, 2)])
        assert [match.speaker for match in matches] == ["john", "cori"]
