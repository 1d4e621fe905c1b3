import signal
import subprocess
import sys
import threading
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from signals import COMMAND, SAMPLE, clip_path, decoded, records, talk, write_audio
from voxfactor import Speakers

SPOKEN = [name for _, _, name in talk()[1]]


def pcm(samples):
    return np.rint(samples * 32767).astype("<i2")


def listening(database, *options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*COMMAND, "listen", database, "-", *options], bufsize=0, **pipes)


def test_each_change_is_announced_soon(team):
    samples, truth = talk()
    events = team.stream(16000).push(samples)
    assert [event.speaker for event in events] == SPOKEN
    assert all(0 < event.time - start < 1.2 for event, (start, _, _) in zip(events, truth, strict=True))
    assert [event.speaker for event in team.stream(16000, speakers=["cori"]).push(samples)] == [
        None,
        "cori",
        None,
        "cori",
    ]
    assert team.stream(16000).push(np.zeros(160_000)) == []


@pytest.mark.parametrize("rate", [16000, 44100, 8000])
def test_any_chunking_gives_the_same_events(team, rate):
    samples = pcm(decoded(talk()[0], rate, 16000))
    expected = team.stream(rate).push(samples)
    stream, cuts = team.stream(rate), np.sort(np.random.default_rng(0).integers(len(samples), size=400))
    assert [event for chunk in np.split(samples, [0, 1, *cuts[cuts > 1]]) for event in stream.push(chunk)] == expected
    assert [event.speaker for event in expected if event.speaker] == SPOKEN


def test_an_endless_stream_does_not_grow(team):
    stream, samples, sizes = team.stream(16000), talk()[0], []
    tracemalloc.start()
    for _ in range(6):
        stream.push(samples)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] < sizes[1] + 50_000


@pytest.mark.parametrize("kind", ["wav", "raw"])
def test_a_pipe_is_answered_before_it_ends_and_ctrl_c_is_clean(database, tmp_path, kind):
    header = write_audio(tmp_path / "a.wav", []).read_bytes() if kind == "wav" else b""
    with listening(database, "--rate", "48000" if header else "16000") as process:
        process.stdin.write(header + pcm(talk()[0][:28_000]).tobytes())
        watchdog = threading.Timer(30, process.kill)  # a reader that waits for more would otherwise hang the test
        watchdog.start()
        assert records(process.stdout.readline().decode())[0]["speaker"] == "john"
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read().strip()) == (130, b"")
        watchdog.cancel()


def test_closed_pipes_end_cleanly(database):
    with listening(database, "--rate", "16000") as process:
        out, err = process.communicate(pcm(talk()[0]).tobytes())
        assert ([event["speaker"] for event in records(out.decode())], err, process.returncode) == (SPOKEN, b"", 0)
    with listening(database, "--rate", "16000") as process:
        process.stdout.close()
        process.stdin.write(pcm(talk()[0][:30_000]).tobytes())
        process.stdin.close()
        assert process.stderr.read() == b""
    with listening(database) as process:
        assert b"give --rate" in process.communicate(pcm(talk()[0][:9000]).tobytes())[1]
    with listening(database, "--rate", "16000") as process:
        assert b"encoded file" in process.communicate(clip_path().read_bytes())[1]


@pytest.fixture
def microphone(monkeypatch):
    """A stand-in for sounddevice, which plays `samples` at 48 kHz and then fails, as an unplugged device does."""

    class Device:
        samplerate = 48000.0

        def __init__(self, **options):
            if module.samples is None:
                raise module.PortAudioError("Error querying device -1")
            self._rest = decoded(module.samples, 48000, 16000)[:, None]

        def __enter__(self):
            return self

        def __exit__(self, *exception):
            pass

        def read(self, count):
            if not len(self._rest):
                raise module.PortAudioError("Device unavailable")
            block, self._rest = self._rest[:count], self._rest[count:]
            return block, module.overflows

    module = SimpleNamespace(InputStream=Device, PortAudioError=type("PortAudioError", (Exception,), {}), samples=None)
    module.overflows = False
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    return module


def test_the_microphone_is_heard_and_its_absence_is_said(command, database, microphone, monkeypatch):
    assert "the microphone: no input device" in command("listen", database).err
    microphone.samples = talk()[0]
    assert [event["speaker"] for event in records(command("listen", database).out)] == SPOKEN
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    assert "'microphone' extra" in command("listen", database).err


def test_an_overflow_is_reported_but_not_at_every_read(command, database, microphone):
    microphone.samples = talk()[0]
    assert "overflowed" not in command("listen", database).err
    microphone.overflows = True
    assert command("listen", database).err.count("note: the microphone: its buffer overflowed") == 2


def test_recording_stops_at_enough_speech(command, database, microphone):
    command("speakers", "remove", database, "john")
    microphone.samples = np.tile(
        np.concatenate([decoded(path) for path in sorted((SAMPLE / "enroll" / "john").iterdir())]), 3
    )
    result = command("enroll", database, "--record", "--speaker", "Jo")
    assert (result.status, "10 s more of speech wanted" in result.err) == (0, True)
    with Speakers.open(database) as team:
        assert team.identify(clip_path()).speaker == "Jo"
        assert 20 <= team.clips("Jo")[0].seconds < 40
    microphone.samples = np.zeros(16000 * 20, np.float32)
    assert "muted" in command("enroll", database, "--record", "--speaker", "Mo").err
