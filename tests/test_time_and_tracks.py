import io
import logging
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest
import scipy.signal
from av.stream import Disposition
from numpy.testing import assert_allclose

from signals import VOICES, decoded, records, speech, write_audio
from voxfactor import AudioError, Clip, Mfcc, NoSpeechError
from voxfactor.audio.clock import on_the_clock
from voxfactor.audio.resample import Converter

JOHN, CORI = (speech(voice, 1, "enroll")[: 3 * 16000] for voice in ("john", "cori"))


def write_tracks(path, *tracks, codec="aac", picture=False, interleaved=True, **options):
    """Each track is a dict of samples by their start, with any "language", "disposition" and "rate"."""
    with av.open(str(path), "w", container_options={"max_interleave_delta": "1"} | options) as file:
        streams = [file.add_stream(codec, track.get("rate", 48000), layout="mono") for track in tracks]
        packets, video = [], file.add_stream("mpeg4", 25, width=32, height=32) if picture else None
        for stream, track in zip(streams, tracks, strict=True):
            stream.metadata["language"] = track.get("language", "und")
            stream.disposition = track.get("disposition", 0)
        file.start_encoding()
        for number in range(25 if video else 0):
            frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
            frame.pts, frame.time_base = number, Fraction(1, 25)
            packets += video.encode(frame) + (video.encode(None) if number == 24 else [])
        for stream, track in zip(streams, tracks, strict=True):
            parts = {start: samples for start, samples in track.items() if not isinstance(start, str)}
            frame = av.AudioFrame.from_ndarray(np.concatenate([*parts.values()], dtype="f4")[None], "flt", "mono")
            frame.sample_rate, frame.pts, frame.time_base = 16000, 0, Fraction(1, 16000)
            joins = np.cumsum([0, *map(len, parts.values())])[:-1] / 16000
            for packet in stream.encode(frame) + stream.encode(None):
                part = max(np.searchsorted(joins, float(packet.pts * packet.time_base), "right") - 1, 0)
                packet.pts = packet.dts = packet.pts + round(([*parts][part] - joins[part]) / packet.time_base)
                packets.append(packet)
        file.mux(sorted(packets, key=lambda each: each.dts * each.time_base) if interleaved else packets)
    return path


def start_of(part, whole):
    """Where the last second of a part shows that it began."""
    return scipy.signal.correlate(whole, part[-16000:], "valid").argmax() / 16000 - (len(part) / 16000 - 1)


def spans(timeline):
    return [
        (turn.speaker, pytest.approx(turn.start, abs=0.5), pytest.approx(turn.end, abs=0.5)) for turn in timeline.turns
    ]


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mkv", "aac"), ("a.mkv", "flac"), ("a.mp4", "aac"), ("a.mov", "aac"), ("a.ts", "aac"), ("a.ts", "mp2")],
)
def test_a_late_start_and_a_gap_keep_the_pictures_clock(tmp_path, caplog, name, codec):
    path = write_tracks(tmp_path / name, {8: JOHN, 31: CORI}, codec=codec, picture=True)
    with caplog.at_level(logging.INFO):
        samples = decoded(path)
    assert [start_of(JOHN, samples), start_of(CORI, samples)] == pytest.approx([8, 31], abs=0.06)
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "codec"), [("a.webm", "libopus"), ("a.ogg", "libopus"), ("a.flv", "aac"), ("a.m4a", "aac")]
)
def test_turns_and_ranges_follow_a_gap(team, tmp_path, name, codec):
    path = write_tracks(tmp_path / name, {0: JOHN, 11: CORI}, codec=codec)
    assert start_of(CORI, decoded(path)) == pytest.approx(11, abs=0.06)
    assert spans(team.timeline(path)) == [("john", 0, 3), ("cori", 11, 14)]
    assert team.identify(Clip(path, start=9, end=14)).speaker == "cori"
    with pytest.raises(NoSpeechError, match="no sound in this time range"):
        team.identify(Clip(path, start=5, end=8))


def test_a_broadcast_starts_at_0_and_joined_ones_run_on(tmp_path):
    first, second = (write_tracks(tmp_path / f"{n}.ts", {5000: part}) for n, part in enumerate((JOHN, CORI)))
    samples = decoded(first.read_bytes() + second.read_bytes())
    assert [start_of(JOHN, samples), start_of(CORI, samples)] == pytest.approx([0, 3], abs=0.1)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.flac", "flac"), ("a.ogg", "libopus"), ("a.ts", "aac"), ("a.m4a", "aac")]
)
def test_what_follows_damage_keeps_its_time(tmp_path, name, codec):
    path = write_tracks(tmp_path / name, {0: np.r_[JOHN, JOHN, JOHN, CORI]}, codec=codec)
    data = bytearray(path.read_bytes())
    data[len(data) // 4 : len(data) // 2] = bytes(len(data) // 2 - len(data) // 4)
    assert start_of(CORI, decoded(bytes(data))) == pytest.approx(9, abs=0.08)


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "aac"), ("a.webm", "libopus"), ("a.flv", "aac")])
def test_a_file_that_was_cut_short_gets_a_note(tmp_path, caplog, name, codec):
    whole = write_tracks(tmp_path / name, {0: np.r_[JOHN, CORI]}, codec=codec).read_bytes()
    decoded(whole)
    assert not caplog.text
    decoded(whole[: len(whole) // 2])
    assert "damaged or missing" in caplog.text


def test_a_picture_that_outlasts_the_sound_is_no_damage(tmp_path, caplog):
    decoded(write_tracks(tmp_path / "a.asf", {0: JOHN[:4000]}, codec="mp2", picture=True))
    assert not caplog.text


def test_joined_files_that_would_be_misheard_are_refused(tmp_path):
    waves = [write_audio(tmp_path / "a.wav", JOHN, rate).read_bytes() for rate in (16000, 8000)]
    with pytest.raises(AudioError, match="different formats"):
        decoded(b"".join(waves))
    parts = [write_tracks(tmp_path / "a.ts", {0: JOHN}, mpegts_start_pid=pid).read_bytes() for pid in ("256", "400")]
    with pytest.raises(AudioError, match="joins recordings"):
        decoded(b"".join(parts))


def test_a_jump_of_a_year_takes_no_memory(team, tmp_path):
    year = 365 * 86400
    path = write_tracks(tmp_path / "a.mkv", {0: JOHN, year: CORI})
    tracemalloc.start()
    assert spans(team.timeline(path)) == [("john", 0, 3), ("cori", year, year + 3)]
    assert team.identify(Clip(path, start=year)).speaker == "cori"
    assert team.enroll("both", path).speech_seconds > 4
    assert len(Mfcc().extract(path)) < 620
    assert tracemalloc.get_traced_memory()[1] < 100e6
    tracemalloc.stop()


@pytest.mark.parametrize(
    "times",
    [
        lambda n: 0.02 * n + (900 if 100 <= n < 150 else 0),
        lambda n: 0 if n == 2000 else 0.02 * n,
        lambda n: 0.02 * n + 0.3 * (n % 40 > 30),
        lambda n: 0.0202 * n,
        lambda n: 0.0198 * n,
    ],
    ids=["a damaged cluster", "a damaged packet", "late packets", "a slow sound card", "a fast one"],
)
def test_the_clock_ends_with_the_timestamps(times):
    def frames():
        for number in range(3001):
            frame = av.AudioFrame("s16", "mono", 320)
            frame.sample_rate, frame.time_base, frame.pts = 16000, Fraction(1, 1000), round(1000 * times(number))
            yield frame

    clock = 0
    for item in on_the_clock(frames(), 0):
        assert not isinstance(item, float) or item - clock < 0.1
        clock = item if isinstance(item, float) else clock + 0.02
    assert clock == pytest.approx(times(3000) + 0.02, abs=0.08)


@pytest.mark.parametrize(("name", "interleaved"), [("a.mkv", True), ("a.mkv", False), ("a.mp4", True), ("a.ts", True)])
def test_every_side_of_a_call_is_heard_and_one_can_be_chosen(command, database, team, tmp_path, name, interleaved):
    sides = {0: np.r_[JOHN, np.zeros(16000 * 20)], "disposition": Disposition.default}, {4: CORI, "rate": 32000}
    path = write_tracks(tmp_path / name, *sides, interleaved=interleaved)
    for audio in (path, path.read_bytes()):
        assert spans(team.timeline(audio)) == [("john", 0, 3), ("cori", 4, 7)]
    found = records(command("identify", database, path, "--track", 2, "--track", 1, "--format", "json").out)
    assert [(each["track"], each["speaker"]) for each in found] == [(2, "cori"), (1, "john")]
    assert "no audio track 3, only 2" in command("identify", database, path, "--track", 3).err


@pytest.mark.parametrize(
    ("other", "note"),
    [
        ({"disposition": Disposition.comment}, "1 (commentary)"),
        ({"disposition": Disposition.visual_impaired}, "1 (an audio description)"),
        ({"language": "fre"}, "1 (in fre)"),
    ],
)
def test_other_languages_and_commentary_are_left_out_with_a_note(command, database, tmp_path, other, note):
    path = write_tracks(
        tmp_path / "a.mkv", {4: CORI} | other, {0: JOHN, "language": "eng", "disposition": Disposition.default}
    )
    result = command("timeline", database, path, "--format", "json")
    assert ([turn["speaker"] for turn in records(result.out)], f"left out audio track {note}" in result.err) == (
        ["john"],
        True,
    )
    assert "cori" in command("identify", database, path, "--track", 1).out.split()


@pytest.mark.parametrize(
    ("name", "codec"), [("a.ul", "mulaw"), ("a.ALAW", "alaw"), ("a.raw", "s16le"), ("a.sw", "s16le")]
)
def test_headerless_audio_takes_a_rate_or_is_refused(command, database, tmp_path, name, codec):
    path = write_audio(tmp_path / "calls" / name, speech(), 16000, f"pcm_{codec}", codec)
    result = command("verify", database, "john", path)
    assert (result.status, result.out, f"{name}: has no header" in result.err) == (1, "", True)
    assert "need --rate" in command("identify", database, path.parent).err
    for source in (path, path.parent):
        (found,) = records(command("identify", database, source, "--rate", 16000, "--format", "json").out)
        assert found["speaker"] == "john"


def test_a_header_knows_better_than_a_rate_or_a_name(tmp_path):
    for container, codec in (("wav", "pcm_s16le"), ("mp3", "libmp3lame"), ("adts", "aac"), ("ogg", "libopus")):
        path = write_audio(tmp_path / "a.pcm", speech(), 16000, codec, container)
        for audio, rate in ((path, None), (path.read_bytes(), 8000)):
            assert len(decoded(audio, sample_rate=rate)) == pytest.approx(len(speech()), abs=2100)


def turned_above(samples, hertz):
    spectrum = np.fft.rfft(samples)
    return np.fft.irfft(np.where(np.fft.rfftfreq(len(samples), 1 / 16000) > hertz, -spectrum, spectrum), len(samples))


@pytest.mark.parametrize(
    "other", [lambda x: turned_above(x, 800), lambda x: -turned_above(x, 800), lambda x: np.roll(x, 8)]
)
def test_channels_that_cancel_in_part_of_the_spectrum_keep_the_voice(team, other):
    for voice in VOICES:
        both = np.c_[speech(voice), other(speech(voice))]
        assert team.identify(both, sample_rate=16000).speaker == voice
        powers = [
            scipy.signal.welch(each, nperseg=256)[1][2:-8] for each in (decoded(both, sample_rate=16000), speech(voice))
        ]
        assert np.abs(10 * np.log10(powers[0] / powers[1])).max() < 3


def test_a_voice_in_opposite_phase_survives_beside_one_in_phase(team):
    both = np.c_[np.r_[JOHN, CORI / 3], np.r_[JOHN, -CORI / 3]]
    assert spans(team.timeline(both, sample_rate=16000)) == [("john", 0, 3), ("cori", 3, 6)]


def test_any_chunking_mixes_alike():
    samples = np.c_[JOHN, np.roll(JOHN, 5), CORI]

    def mixed(size):
        converter = Converter(22050, 16000)
        return np.concatenate(
            [*map(converter.push, np.split(samples, range(size, len(samples), size))), converter.flush()]
        )

    assert_allclose(mixed(97), mixed(10**6), atol=1e-6)


@pytest.mark.parametrize(
    ("place", "value", "cause"), [(20, 0x7A21, "codec"), (22, 100, "100 channels"), (22, 600, "channels")]
)
def test_an_unknown_codec_or_too_many_channels_is_named(tmp_path, place, value, cause):
    data = bytearray(write_audio(tmp_path / "a.wav", speech()).read_bytes())
    data[place : place + 2] = value.to_bytes(2, "little")
    with pytest.raises(AudioError, match=cause):
        decoded(io.BytesIO(data))
