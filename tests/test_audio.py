import csv
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from signals import decoded, speech, write_audio
from voxfactor import AudioError, Clip
from voxfactor.audio import clips as clips_module
from voxfactor.audio.clips import Batch, map_batches
from voxfactor.audio.decode import read_blocks


def read_clips(clips):
    return [
        each if isinstance(each, AudioError) else np.concatenate(each) for each in map_batches(Batch.samples, clips)
    ]


def tone(rate, seconds=1):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate * seconds) / rate)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "channels"),
    [
        ("a.wav", "pcm_s16le", 8000, 1),
        ("a.wav", "pcm_u8", 22050, 2),
        ("a.wav", "pcm_s24le", 96000, 6),
        ("a.wav", "pcm_f64le", 44100, 8),
        ("a.flac", "flac", 48000, 2),
    ],
)
def test_any_rate_and_channels_give_the_same_signal(tmp_path, name, codec, rate, channels):
    path = write_audio(tmp_path / name, np.tile(tone(rate, 4)[:, None], channels), rate, codec)
    assert_allclose(decoded(path)[100:-100], tone(16000, 4)[100:-100], atol=0.01)


def test_public_test_files_decode_to_their_known_length(shared):
    with (shared / "formats" / "files.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert len(rows) == 52
    for row in rows:
        path = shared / "formats" / row["file"]
        if row["seconds_by_pyav"] == "fails":
            with pytest.raises(AudioError, match=path.name):
                decoded(path)
        else:
            assert len(decoded(path)) / 16000 == pytest.approx(float(row["seconds_by_pyav"]), abs=0.05), path


def test_paths_bytes_files_and_arrays_agree(tmp_path):
    whole = np.rint(speech(rate=22050) * 2**15).astype(np.int16)
    path = write_audio(tmp_path / "a.wav", whole / 2**15, 22050)
    expected, stereo = decoded(path), np.c_[whole, whole]
    for audio in (str(path), path.read_bytes(), io.BytesIO(path.read_bytes()), whole, whole / 2**15, stereo, stereo.T):
        assert_allclose(decoded(audio, sample_rate=22050), expected, atol=1e-6)


def test_channels_in_opposite_phase_do_not_cancel():
    assert_allclose(decoded(np.c_[speech(), -speech()], sample_rate=16000), speech(), atol=1e-6)


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    whole = write_audio(tmp_path / "a.wav", tone(16000)).read_bytes()
    assert_array_equal(decoded(whole.replace(b"Lavf", b"\xe9\xff\xfe!", 1)), decoded(whole))


def test_long_files_come_in_blocks(tmp_path):
    lengths = [len(block) for block in read_blocks(write_audio(tmp_path / "a.wav", tone(16000, 60)), 16000)]
    assert sum(lengths) == 16000 * 60
    assert max(lengths) < 16000 * 10


def test_a_change_of_rate_midway_is_followed(tmp_path):
    parts = [write_audio(tmp_path / f"{rate}.aac", tone(rate, 2), rate, "aac", "adts") for rate in (16000, 44100)]
    assert len(decoded(b"".join(part.read_bytes() for part in parts))) / 16000 == pytest.approx(4, abs=0.2)


@pytest.mark.parametrize(
    ("audio", "rate", "cause"),
    [
        (np.zeros(100), None, "needs its sample_rate"),
        (np.zeros(100), 16, "sample rate"),
        (np.full(100, np.nan), 16000, "NaN"),
        (np.zeros((2, 2, 2)), 16000, "1 or 2 axes"),
        (np.zeros((500, 100)), 16000, "100 channels"),
        (b"", None, "empty"),
        (b"plain text" * 100, None, "not an audio file"),
    ],
)
def test_bad_audio_is_refused_with_its_cause(audio, rate, cause):
    with pytest.raises(AudioError, match=cause):
        decoded(audio, sample_rate=rate)


def test_a_playlist_cannot_open_other_files_and_a_name_is_no_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "other.wav", tone(16000))
    (tmp_path / "list.ffconcat").write_text("ffconcat version 1.0\nfile other.wav\n")
    for name in ("list.ffconcat", "file:other.wav"):
        with pytest.raises(AudioError):
            decoded(name)


def test_rows_of_one_file_share_one_decoding(tmp_path, monkeypatch):
    samples = np.random.default_rng(0).uniform(-1, 1, 16000 * 20).astype(np.float32)
    first, second = (write_audio(tmp_path / name, samples, codec="pcm_f32le") for name in ("a.wav", "b.wav"))
    opened = []
    monkeypatch.setattr(
        clips_module, "read_blocks", lambda path, *rest: opened.append(path) or read_blocks(path, *rest)
    )
    ranges = [(first, 7, 18.5), (second, 1, 2), (first, None, None), (first, 0.5, 9), (first, 19, None)]
    results = list(read_clips([Clip(path, None, *times) for path, *times in ranges]))
    assert sorted(opened) == [first, second]
    for result, (_, start, end) in zip(results, ranges, strict=True):
        assert_array_equal(result, samples[start and int(start * 16000) : end and int(end * 16000)])
