import csv
import io
import logging
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from signals import COMMAND, SAMPLE, VOICES, clip_path, decoded, records, speech, talk, write_audio
from test_corpora import write_sphere
from voxfactor import AudioError, SourceError, Speakers, VoxfactorError, find_clips, read_transcript
from voxfactor.evaluation.timelines import read_rttm

SEEDED = settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck))


def at_rate(samples, rate):
    return decoded(samples, rate, 16000)


def by_telephone(samples):
    hertz = np.fft.rfftfreq(len(samples), 1 / 16000)
    passed = np.fft.irfft(np.fft.rfft(samples) * ((hertz > 280) & (hertz < 3500)), len(samples))
    return at_rate(passed.astype(np.float32), 8000)


def write_video(path, samples=None):
    with av.open(path, "w") as container:
        video = container.add_stream("mpeg4", 5, width=32, height=32)
        audio = None if samples is None else container.add_stream("aac", 16000, layout="mono")
        container.mux(video.encode(av.VideoFrame(32, 32, "yuv420p")) + video.encode(None))
        if audio:
            frame = av.AudioFrame.from_ndarray(samples[None].copy(), "flt", "mono")
            frame.sample_rate, frame.pts, frame.time_base = 16000, 0, Fraction(1, 16000)
            container.mux(audio.encode(frame) + audio.encode(None))
    return path


@pytest.mark.parametrize(
    ("name", "container", "codec", "rate"),
    [
        *(("a.wav", None, f"pcm_{kind}", 16000) for kind in ("u8", "s24le", "s32le", "f32le", "f64le", "mulaw")),
        ("A.WAV", "wav", "pcm_s16le", 96000),
        ("a.flac", None, "flac", 44100),
        ("mislabelled.wav", "mp3", "libmp3lame", 44100),
        ("a.m4a", "ipod", "aac", 48000),
        ("a.opus", "ogg", "libopus", 48000),
        ("a.webm", None, "libopus", 48000),
    ],
)
def test_every_format_gives_the_same_name(team, tmp_path, name, container, codec, rate):
    for voice in VOICES:
        assert (
            team.identify(write_audio(tmp_path / name, at_rate(speech(voice), rate), rate, codec, container)).speaker
            == voice
        )


def test_sphere_and_video_work_and_a_silent_film_is_refused(team, tmp_path):
    write_sphere(tmp_path / "a.sph", speech())
    assert team.identify(tmp_path / "a.sph").speaker == "john"
    turns = team.timeline(write_video(tmp_path / "a.mp4", talk()[0])).turns
    assert [turn.speaker for turn in turns] == [name for _, _, name in talk()[1]]
    with pytest.raises(AudioError, match=r"b\.mp4: the file has no audio track"):
        team.identify(write_video(tmp_path / "b.mp4"))


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x / 31.6,
        lambda x: x * 31.6,
        lambda x: x + 0.3,
        lambda x: np.pad(x, 16000 * 70),
        lambda x: np.stack([x, 0 * x]),
        lambda x: np.stack([x, -x], axis=1),
        lambda x: np.stack([x] * 5 + [0 * x] * 11, axis=1),
        lambda x: np.rint(x * 32767).astype(np.int16),
    ],
)
def test_level_silence_and_channels_change_nothing(team, change):
    for voice in VOICES:
        plain, changed = (
            team.verify(voice, audio, sample_rate=16000) for audio in (speech(voice), change(speech(voice)))
        )
        assert (changed.accepted, changed.score) == (True, pytest.approx(plain.score, rel=0.1))


def test_channel_picks_one_side_of_a_call(command, database, tmp_path):
    call = write_audio(tmp_path / "call.wav", np.stack([speech("john")[:33000], speech("cori")[:33000]], axis=1))
    for channel, voice in ((1, "john"), (2, "cori")):
        for name in ("identify", "timeline"):
            assert (
                records(command(name, database, call, "--channel", channel, "--format", "json").out)[0]["speaker"]
                == voice
            )
    assert "no channel 3" in command("identify", database, call, "--channel", 3).err


def test_telephone_audio_meets_wideband_either_way_round(team, tmp_path):
    team.remove("cori")
    team.enroll("cori", [by_telephone(speech("cori", number, "enroll")) for number in (1, 2, 3)], sample_rate=8000)
    team.export(tmp_path / "models.db")
    with Speakers.open(tmp_path / "models.db") as export:
        for voice in VOICES:
            call = write_audio(tmp_path / "call.wav", by_telephone(speech(voice)), 8000, "pcm_mulaw")
            for audio in (clip_path(voice), call, write_audio(tmp_path / "up.wav", decoded(call, 44100), 44100)):
                match = team.identify(audio)
                assert (match.speaker, len(match.candidates), export.identify(audio)) == (voice, 3, match)


@pytest.mark.parametrize("claimed", [0, 1000, 10**6, 2**32 - 1])
def test_a_wrong_wav_length_gives_the_audio_that_is_there(tmp_path, caplog, claimed):
    data = bytearray(write_audio(tmp_path / "a.wav", speech()).read_bytes())
    place = data.index(b"data") + 4
    data[4:8], data[place : place + 4] = (
        min(claimed + place - 4, 2**32 - 1).to_bytes(4, "little"),
        claimed.to_bytes(4, "little"),
    )
    with caplog.at_level(logging.WARNING):
        assert len(decoded(bytes(data))) == len(speech())
    assert ("missing" in caplog.text) == (claimed == 10**6)


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_s16le"), ("a.flac", "flac"), ("a.aiff", "pcm_s16be")])
def test_a_file_cut_near_its_end_is_used_with_a_note(command, database, tmp_path, name, codec):
    path = write_audio(tmp_path / name, speech("john", 1, "enroll"), codec=codec)
    assert command("identify", database, path).err == ""
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    result = command("identify", database, path)
    assert (result.status, "john" in result.out, f"note: {path}: part of the file" in result.err) == (0, True, True)


def test_no_public_test_file_ends_in_a_traceback_or_a_name(command, database, shared):
    paths = sorted((shared / "formats").glob("*/*"))
    results = records(command("identify", database, *paths, "--format", "json").out)
    assert (len(results), [each["path"] for each in results if each.get("speaker")]) == (len(paths), [])
    assert all(command("timeline", database, path).status in (0, 1) for path in paths)


def test_input_past_a_limit_is_refused_quickly_in_2_gb(database, tmp_path):
    resource = pytest.importorskip("resource")
    endless = tmp_path / "endless.wav"
    data = bytearray(write_audio(endless, np.zeros(8), 4000, "pcm_u8").read_bytes())
    place, size = data.index(b"data") + 4, 101 * 3600 * 4000
    data[4:8], data[place : place + 4] = (size + place - 4).to_bytes(4, "little"), size.to_bytes(4, "little")
    endless.write_bytes(data)
    for path, length in ((endless, place + 4 + size), (tmp_path / "huge.csv", 2**33), (tmp_path / "huge.onnx", 2**33)):
        with path.open("ab") as file:
            file.truncate(length)
    (tmp_path / "rows.csv").write_text("path\n" + "a.wav\n" * 1_200_000)
    calls = {
        "100 hours": ("timeline", database, endless),
        "128 MB": ("identify", database, tmp_path / "huge.csv"),
        "1,100,000 rows": ("identify", database, tmp_path / "rows.csv"),
        "1 GB": ("enroll", database, "--embedding", tmp_path / "huge.onnx"),
        "512 MB": ("enroll", database, "--background", tmp_path / "huge.onnx"),
    }
    for limit, arguments in calls.items():
        ended = subprocess.run(
            [*COMMAND, *arguments],
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31)),
        )
        assert (ended.returncode, ended.stderr.count("\n"), f"limit of {limit}" in ended.stderr) == (1, 1, True)


def test_the_limit_of_speakers_refuses_only_newcomers(team, monkeypatch):
    monkeypatch.setattr("voxfactor.store.tables.MOST_SPEAKERS", 3)
    assert team.enroll("john", SAMPLE / "test" / "john").n_added == 2
    with pytest.raises(VoxfactorError, match="limit of 3 speakers"):
        team.enroll("ada", clip_path())
    assert team.names == list(VOICES)


_NAMES = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=8)


@SEEDED
@given(
    rows=st.lists(st.tuples(_NAMES, st.integers(0, 10**6), st.integers(1, 10**5)), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t"),
    order=st.permutations(range(5)),
    clock=st.booleans(),
    above=st.sampled_from(["", "\ufeff", "Recordings, 2026\n\n"]),
)
def test_a_list_reads_back_as_it_was_written(tmp_path, rows, separator, order, clock, above):
    def time(hundredths):
        text = f"{hundredths // 6000}:{hundredths % 6000 / 100:05.2f}" if clock else f"{hundredths / 100:.2f}"
        return text.replace(".", ",") if separator == ";" else text

    text = io.StringIO()
    table = [
        ["Path", "SPEAKER", "start", "End", "notes"],
        *(["x\\a.wav", n, time(a), time(a + b), "-"] for n, a, b in rows),
    ]
    csv.writer(text, delimiter=separator).writerows([row[index] for index in order] for row in table)
    (tmp_path / "list.csv").write_text(above + text.getvalue(), encoding="utf-8", newline="")
    found = [(clip.path, clip.speaker, clip.start, clip.end) for clip in find_clips(tmp_path / "list.csv")]
    assert found == [
        (str(tmp_path / "x" / "a.wav"), n, pytest.approx(a / 100), pytest.approx((a + b) / 100)) for n, a, b in rows
    ]


_PIECES = [
    "path",
    "start",
    "speaker",
    ",",
    ";",
    "\n",
    "\n\n",
    '"',
    " ",
    "1",
    "00:00:01,000",
    "00:02.000",
    " --> ",
    "WEBVTT",
    "SPEAKER",
]


@SEEDED
@given(st.lists(st.sampled_from([*_PIECES, "{", "}", "[", "]", '"segments":', "nan", "\0", "é"]), max_size=25))
def test_text_readers_give_a_result_or_name_the_file(tmp_path, pieces):
    for name in ("odd.csv", "odd.json"):
        (path := tmp_path / name).write_text("".join(pieces), encoding="utf-8")
        assert all(clip.problem or clip.origin for clip in find_clips(path))
    for read in (read_transcript, lambda path: read_rttm(path, "a")):
        try:
            assert isinstance(read(path), list)
        except SourceError as error:
            assert "odd.json" in str(error)  # noqa: PT017


@SEEDED
@given(
    form=st.sampled_from([("wav", "pcm_f32le"), ("flac", "flac"), ("ogg", "libopus")]),
    damage=st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=6),
)
def test_damaged_audio_gives_finite_samples_or_an_audio_error(tmp_path, form, damage):
    data = bytearray(write_audio(tmp_path / "a", speech()[:8000], 16000, form[1], form[0]).read_bytes())
    for place, value in damage:
        data[place] = value
    try:
        assert np.isfinite(decoded(bytes(data))).all()
    except AudioError as error:
        assert error.cause  # noqa: PT017
