import json
import tracemalloc
from itertools import pairwise, product

import numpy as np
import pytest
import srt
import webvtt

from signals import VOICES, clip_path, decoded, music, records, talk, write_audio
from voxfactor import Clip, Speakers, Turn
from voxfactor.diarization import cells
from voxfactor.evaluation.timelines import read_rttm, timeline_errors

SPOKEN = [name for _, _, name in talk()[1]]


def test_turns_have_the_right_names_and_times(team):
    samples, truth = talk()
    found = team.timeline(samples, sample_rate=16000)
    assert [turn.speaker for turn in found.turns] == SPOKEN
    assert timeline_errors(truth, found.turns, 0.25).error_rate < 0.06
    assert all(one.start < one.end <= other.start for one, other in pairwise(found.turns))
    assert found.talk_time["john"] == pytest.approx(sum(b - a for a, b, name in truth if name == "john"), abs=0.8)
    late = team.timeline(Clip(samples, start=truth[2][0], sample_rate=16000))
    assert (late.turns[0].speaker, late.turns[0].start) == ("ljspeech", pytest.approx(truth[2][0], abs=0.2))


def test_a_change_with_no_pause_is_placed_finely(team):
    samples, truth = talk(pause=0)
    starts = [turn.start for turn in team.timeline(samples, sample_rate=16000).turns]
    assert starts[1:] == pytest.approx([start for start, _, _ in truth[1:]], abs=0.3)


def test_strangers_keep_their_labels_even_with_nobody_enrolled(team, tmp_path):
    found = team.timeline(talk()[0], sample_rate=16000, speakers=["LJspeech"])
    assert [turn.speaker for turn in found.turns] == ["unknown-1", "unknown-2", "ljspeech", "unknown-1", "unknown-2"]
    with Speakers.open(tmp_path / "nobody.db") as nobody:
        turns = nobody.timeline(np.tile(talk()[0], 20), sample_rate=16000).turns
    assert [turn.speaker for turn in turns] == [f"unknown-{number}" for number in (1, 2, 3, 1, 2)] * 20
    assert not (tmp_path / "nobody.db").exists()


def test_silence_noise_and_music_give_no_names(team):
    assert team.timeline(np.zeros(16000 * 200), sample_rate=16000).turns == ()
    assert team.timeline(np.random.default_rng(0).normal(size=16000 * 20), sample_rate=16000).turns == ()
    assert not any(turn.known for turn in team.timeline(music(0, 20), sample_rate=16000).turns)


def test_memory_does_not_grow_with_the_recording(team, tmp_path):
    peaks = []
    for repeats in (40, 160):
        path = write_audio(tmp_path / "long.wav", np.tile(talk()[0], repeats))
        tracemalloc.start()
        assert len(team.timeline(path).turns) == 5 * repeats
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_the_path_is_the_best_of_all_paths():
    random, places = np.random.default_rng(0), np.array([0, 1, 2, 9, 10, 11, 12])
    costs = np.where(np.diff(places) > 1, cells._SWITCH_COST_IN_A_PAUSE, cells._SWITCH_COST)
    paths = np.array(list(product(range(3), repeat=len(places))))
    for _ in range(20):
        scores = random.normal(0, 30, (len(places), 3))
        totals = scores[np.arange(len(places)), paths].sum(1) - (np.diff(paths) != 0) @ costs
        assert cells.best_path(scores, places).tolist() == paths[totals.argmax()].tolist()


@pytest.mark.filterwarnings("ignore:'uem'")
@pytest.mark.parametrize("seed", range(10))
def test_scoring_agrees_with_pyannote(oracle, seed):
    core, metrics, random = (
        oracle("pyannote.core"),
        oracle("pyannote.metrics.identification"),
        np.random.default_rng(seed),
    )
    names = ["a", "b", "c", None]
    reference = [
        (start, start + random.uniform(0.1, 8), names[random.integers(4)]) for start in random.uniform(0, 99, 25)
    ]
    spans = [
        (*edges, names[random.integers(4)]) for edges in np.sort(random.uniform(0, 110, 40)).reshape(-1, 2).tolist()
    ]
    annotations = [core.Annotation(), core.Annotation()]
    for annotation, own in zip(annotations, (reference, spans), strict=True):
        for track, (start, end, name) in enumerate(own):
            annotation[core.Segment(start, end), track] = str(name)
    theirs = metrics.IdentificationErrorRate(collar=0.25)(*annotations, detailed=True)
    ours = timeline_errors(reference, [Turn(a, b, str(name), name is not None, None) for a, b, name in spans], 0.25)
    confused = ours.wrong_name + ours.called_unknown + ours.stranger_named
    parts = ("total", "missed detection", "false alarm", "confusion", "identification error rate")
    assert [ours.speech, ours.missed, ours.false_speech, confused, ours.error_rate] == pytest.approx(
        [theirs[p] for p in parts], abs=1e-4
    )


def test_a_reference_is_read_as_people_type_it(tmp_path):
    lines = [
        ";; a comment",
        "SPKR-INFO caf\u0065\u0301 1 <NA> <NA> <NA> unknown bo <NA> <NA>",
        "SPEAKER caf\u0065\u0301 1 0,5 2 <NA> <NA> Zoë de Wit <NA> <NA>",
        "speaker\tcaf\u0065\u0301\t1\t3\t1\t<NA>\t<NA>\tSpeaker 2\t0.9",
        "SPEAKER other 1 3 1 <NA> <NA> bo",
    ]
    (tmp_path / "a.rttm").write_text("\n".join(lines), "utf-16")
    assert read_rttm(tmp_path / "a.rttm", "café") == [(0.5, 2.5, "Zoë_de_Wit"), (3, 4, "Speaker_2")]


def test_a_voice_in_brief_pieces_keeps_its_name(shared):
    def voice(folder):
        samples = np.concatenate(
            [decoded(path) for path in sorted((shared / "speech" / "librispeech" / folder).iterdir())]
        )
        return samples * (0.05 / samples.std())

    with Speakers.open(":memory:") as team:
        for name in ("1462", "1272", "84", "174"):
            team.enroll(name, voice(f"enroll/{name}"), sample_rate=16000)
        samples = np.concatenate([voice(f"same/{name}")[: 8 * 16000] for name in ("1462", "1272", "84")])
        assert [turn.speaker for turn in team.timeline(samples, sample_rate=16000).turns] == ["1462", "1272", "84"]


def test_every_format_keeps_a_name_as_text(command, database, meeting, tmp_path):
    name = "<b>Jo & {\\i1} --> Ann"
    command("speakers", "rename", database, "john", name)

    def printed(output_format):
        return command("timeline", database, meeting, "--format", output_format, "--picture", tmp_path / "a.png").out

    assert [turn["speaker"] for turn in records(printed("json"))] == [name if who == "john" else who for who in SPOKEN]
    assert [len(line.split()) for line in printed("rttm").splitlines()] == [10] * 5
    assert [set(cue.content) & set("<>{\\") for cue in srt.parse(printed("srt"))] == [set()] * 5
    assert webvtt.from_string(printed("vtt"))[0].voice == "&lt;b&gt;Jo &amp; {\\i1} --&gt; Ann"
    assert "talk time" in printed("table")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    (tmp_path / "own.rttm").write_text(printed("rttm"))
    report = json.loads(
        command("evaluate", database, meeting, "--reference", tmp_path / "own.rttm", "--format", "json").out
    )
    assert report["error_rate"] == 0 < report["speech"]
    assert "this recording's?" in command("evaluate", database, clip_path(), "--reference", tmp_path / "own.rttm").err
    (tmp_path / "a.png").write_bytes(b"\x89PNG a photograph")
    assert "left alone" in command("timeline", database, meeting, "--picture", tmp_path / "a.png").err


def test_a_stranger_is_named_from_the_json_or_a_time_range(command, database, meeting, tmp_path):
    command("speakers", "remove", database, "john", "cori")
    (path := tmp_path / "turns.json").write_text(command("timeline", database, meeting, "--format", "json").out)
    assert "--voice: ljspeech, unknown-1, unknown-2" in command("enroll", database, path, "--speaker", "Jo").err
    assert command("enroll", database, path, "--voice", "unknown-1", "--speaker", "Jo").status == 0
    start, end, _ = talk()[1][1]
    assert (
        command("enroll", database, meeting, "--speaker", "Co", "--start", f"0:{start:.1f}", "--end", end).status == 0
    )
    with Speakers.open(database) as team:
        assert [team.identify(clip_path(name, 3, "enroll")).speaker for name in VOICES] == ["Co", "Jo", "ljspeech"]
    path.write_text(path.read_text().replace("unknown-2", "Edited"))
    assert "Enrolled Edited from 2 clips" in command("enroll", database, path).out
