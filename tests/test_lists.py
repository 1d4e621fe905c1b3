import csv
import json
import tracemalloc
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from signals import VOICES, clip_path, records, speech, talk, write_audio
from test_audio import read_clips, tone
from voxfactor import Clip, Speakers, find_clips


def listed(folder, text, name="list.csv", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.fixture
def call(tmp_path):
    return write_audio(tmp_path / "call.wav", np.stack([speech("john")[:33000], speech("cori")[:33000]], axis=1))


def test_bad_rows_name_themselves_and_spare_the_others(tmp_path):
    write_audio(tmp_path / "a.wav", tone(16000, 2))
    rows = ["a.wav,5,6", "a.wav,1,9", "a.wav,1,0.5", "a.wav,soon,", ",1,2", "b.wav,,", "a.wav,0,5,1,5", "a.wav,0,1"]
    (tmp_path / "list.csv").write_text("\n".join(["path,start,end", *rows]))
    *errors, good = read_clips(find_clips(tmp_path / "list.csv"))
    causes = ["outside", "outside", "before the end", "not a time", "no path", "no such file", "more cells"]
    for number, (error, cause) in enumerate(zip(errors, causes, strict=True), 2):
        assert f"list.csv, row {number}" in str(error)
        assert cause in error.cause
    assert len(good) == 16000


@pytest.mark.parametrize(
    "text",
    [
        "path,speaker,start,end\nsub/a.wav,007,1.5,83.5\n",
        "\ufeffPath;Speaker;Start;End\r\nsub\\a.wav;007;1,5;83,5\r\n;;;\r\n",
        "My recordings\n\nEND\tnotes\tpath\tstart\tspeaker\n1:23.5\tx, y\tsub/a.wav\t0:00:01.5\t007\n",
        'sep=,\npath , speaker, start, end\n "sub/a.wav", 007 , "1,5", 8.35e1\n\n',
    ],
)
def test_lists_read_the_same_however_they_were_saved(tmp_path, text):
    (tmp_path / "list.CSV").write_bytes(text.encode())
    (clip,) = find_clips(tmp_path / "list.CSV")
    assert (clip.path, clip.speaker, clip.start, clip.end) == (str(tmp_path / "sub/a.wav"), "007", 1.5, 83.5)
    assert clip.problem is None


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a.wav,ada\n", "'path' column"),
        (b"path,speaker\n", "no rows"),
        (b"path,start (ms)\na.wav,100\n", "'start (ms)'"),
        (b"path,start_ms,end\na.wav,100,2\n", "'start_ms'"),
        (b"path,start_frame,end_frame\na.wav,1,2\n", "'start_frame' and 'end_frame'"),
        (b"path,start (min),end (min)\na.wav,1,2\n", "'start (min)' and 'end (min)'"),
        (b"path,start,offset\na.wav,1,2\n", "'offset'"),
        (b"path,start,finish,stop\na.wav,1,2,3\n", "'finish' and 'stop'"),
        (b"path,start,end,segstart\na.wav,,,3\n", "'segstart'"),
        (b"path,In,Out\na.wav,1,2\n", "'In' and 'Out'"),
        (b"path,when\na.wav,0:08-0:16\n", "'when'"),
        (b"path,x,y\na.wav,1,2\na.wav,3,4\n", "'x' and 'y'"),
        (b"path,channel\na.wav,1\na.wav,0\n", "count channels from 1"),
        (b"path,channel\na.wav,agent\n", "the channel 'agent'"),
        (b"path,agent_channel\na.wav,2\n", "'agent_channel'"),
        (b"path,side\na.wav,A\n", "'side'"),
        (b"path,ts,te\na.wav,1,2\n", "'ts' and 'te'"),
        (b"path,s,e\na.wav,1,2\n", "'s' and 'e'"),
        (b"path,talk_start\na.wav,1\n", "'talk_start'"),
        (b'path,text\na.wav,"Well\nb.wav,"So\n', "row 2 opens a quote"),
        (b"path,path\na,b\n", "two 'path'"),
        ("path,speaker\nа.wav,Владимир Владимирович\nб.wav,Ольга Петрова\n".encode("cp1251"), "UTF-8"),  # noqa: RUF001
        (b"path;start_ms;end_ms\na.wav;1.234;5.000\n", "decimals or thousands"),
        (b'path,start\na.wav,"1,234"\n', "decimals or thousands"),
    ],
)
def test_an_ambiguous_list_is_not_guessed_at(tmp_path, content, cause):
    (tmp_path / "list.csv").write_bytes(content)
    (clip,) = find_clips(tmp_path / "list.csv")
    assert cause in clip.problem


def test_a_stray_quote_between_tabs_is_text(tmp_path):
    clips = find_clips(listed(tmp_path, 'path\ttext\tspeaker\na.wav\t"Well\tada\nb.wav\t"So" it is\t"bo\n', "list.tsv"))
    assert [(each.columns["text"], each.speaker) for each in clips] == [('"Well', "ada"), ('"So" it is', '"bo')]


def test_a_quoted_cell_may_hold_lines(tmp_path):
    (clip,) = find_clips(listed(tmp_path, 'path,text\na.wav,"one\ntwo"\n'))
    assert clip.columns == {"text": "one\ntwo"}


def test_a_call_centres_own_measures_are_no_times_in_the_recording(tmp_path):
    text = "path,date,time,hold_time,Talk Time,utc_offset,weekend,channels,Kanal\na.wav,2026-01-05,9:30,12,3:20,1,0,2,2"
    (clip,) = find_clips(listed(tmp_path, text))
    assert (clip.problem, clip.start, clip.end, clip.channel, len(clip.columns)) == (None, None, None, 2, 7)


@pytest.mark.parametrize(("unit", "times"), [("ss.msec", "1.5,8"), ("msec", "1500,8000")])
def test_elans_units_are_read(tmp_path, unit, times):
    (clip,) = find_clips(listed(tmp_path, f"path,Begin Time - {unit},End Time - {unit}\na.wav,{times}"))
    assert (clip.start, clip.end) == (1.5, 8)


def test_repeated_speakers_add_up(command, database):
    options = "--speakers", "john", "--speakers", "cori", "--format", "json"
    (found,) = records(command("identify", database, clip_path("john"), *options).out)
    assert [each["speaker"] for each in found["candidates"]] == ["john", "cori"]


def test_folders_name_speakers_and_pass_over_the_rest(tmp_path):
    for name in (
        "ada/1.WAV",
        "ada/book/2.mp3",
        "ada/._1.WAV",
        "ada/notes.txt",
        ".trash/3.wav",
        "bo/4.m4a",
        "$RECYCLE.BIN/S-1-5/5.wav",
        "System Volume Information/6.wav",
        "bo/@eaDir/4.m4a",
        "loose.wav",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "bo" / "loop").symlink_to(tmp_path)
    found = [(Path(clip.path).relative_to(tmp_path).as_posix(), clip.speaker) for clip in find_clips(tmp_path)]
    assert found == [("ada/1.WAV", "ada"), ("ada/book/2.mp3", "ada"), ("bo/4.m4a", "bo"), ("loose.wav", None)]
    assert {clip.speaker for clip in find_clips(tmp_path, speaker="cy")} == {"cy"}


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("seg_start,seg_end", "8,16"),
        ("tmin,tmax", "8,16"),
        ("Clip Start,Clip End", "0:08,0:16"),
        ("start,finish", "8,16 s"),
        ("startTime,endTime", "8,16"),
        ("Begin Time (s),End Time (s)", "8,16"),
        ("from (mm:ss),to (mm:ss)", "0:08,0:16"),
        ("onset,offset", "8,16"),
        ("offset,duration", "8,8"),
        ("start_ms,END_MS", "8000,16000"),
        ("start,end,seg_start,seg_end", ",,8,16"),
        ("start,end,call_start,duration", "8,16,10:30:00,600"),
    ],
)
def test_the_obvious_pairs_of_times_are_read(tmp_path, header, cells):
    (clip,) = find_clips(listed(tmp_path, f"path,{header}\na.wav,{cells}\n"))
    assert (clip.start, clip.end, clip.problem) == (8, 16, None)


def test_columns_that_are_no_place_in_the_audio_are_carried(tmp_path):
    columns = {
        "call_start": "2026-03-01 10:30:00",
        "from": "+44 20 7946 0000",
        "to": "support",
        "timestamp": "1772361000",
        "duration": "1:05",
        "talk length": "1:05",
        "gender": "1",
        "channels": "2",
    }
    (clip,) = find_clips(listed(tmp_path, f"path,{','.join(columns)}\na.wav,{','.join(columns.values())}\n"))
    assert (clip.start, clip.end, clip.channel, clip.problem, clip.columns) == (None, None, None, None, columns)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("names", [["Zoë"], ["Åsa", "€uro"], ["Ñuño"] * 9])
def test_text_is_read_as_windows_saves_it(tmp_path, encoding, names):
    text = "path\tspeaker\r\n" + "".join(f"{number}.wav\t{name}\r\n" for number, name in enumerate(names))
    assert [clip.speaker for clip in find_clips(listed(tmp_path, text, "list.txt", encoding))] == names


def test_evaluate_tells_a_tabbed_list_from_pairs(command, database, tmp_path):
    path = listed(tmp_path, f"path\tspeaker\n{clip_path()}\tjohn\n", "list.txt", "utf-16")
    assert json.loads(command("evaluate", database, path, "--format", "json").out)["n_trials"] == 1


@pytest.mark.parametrize(("folder", "file", "written"), [("NFD", "NFD", "NFC"), ("NFC", "NFD", "NFD")])
def test_a_path_is_found_whatever_its_accents_and_case(team, tmp_path, folder, file, written):
    write_audio(tmp_path / unicodedata.normalize(folder, "Zoë") / unicodedata.normalize(file, "é.wav"), speech())
    path = listed(tmp_path, unicodedata.normalize(written, "path\nZoë/é.wav\nzoë/É.WAV\nZoë/e.wav\n"))
    *found, missing = team.identify_clips(path)
    assert ([match.speaker for match in found], "no such file" in missing.cause) == (["john"] * 2, True)


def test_each_row_has_its_channel_and_claim_and_keeps_its_columns(command, database, call, tmp_path):
    rows = ["john,1,c7,=1+1", "cori,right,c7,", "john,2,c8,", "nobody,1,c9,", ",1,c10,"]
    path = listed(tmp_path, "path,speaker,channel,call_id,Score\n" + "".join(f"call.wav,{row}\n" for row in rows))
    named = records(command("identify", database, path, "--format", "json").out)
    assert [(each["speaker"], each["channel"], each["call_id"]) for each in named[:3]] == [
        ("john", 1, "c7"),
        ("cori", 2, "c7"),
        ("cori", 2, "c8"),
    ]
    result = command("verify", database, path, "--format", "csv")
    verdicts = list(csv.DictReader(result.out.splitlines()))
    assert [(each["speaker"], each["accepted"], each["channel"], each["call_id"]) for each in verdicts] == [
        ("john", "True", "1", "c7"),
        ("cori", "True", "2", "c7"),
        ("john", "False", "2", "c8"),
        ("", "", "1", "c9"),
        ("", "", "1", "c10"),
    ]
    assert (verdicts[0]["list_Score"], float(verdicts[0]["score"]) > 0) == ("'=1+1", True)
    assert (result.status, "row 5" in result.err, "claims nobody" in result.err) == (1, True, True)
    as_cori = records(command("verify", database, "cori", path, "--channel", 1, "--format", "json").out)
    assert [each["accepted"] for each in as_cori] == [False, True, True, False, False]
    assert "c10" in command("identify", database, path).out


def test_a_name_that_is_also_a_folder_is_the_claim(command, database, tmp_path, monkeypatch):
    write_audio(tmp_path / "john" / "a.wav", speech("cori"))
    monkeypatch.chdir(tmp_path)
    assert "not john" in command("verify", database, "john", "john").out
    assert [command("verify", database, alone).status for alone in ("john", "cori", clip_path())] == [2, 2, 2]
    assert "did you mean 'cori'" in command("verify", database, "cory", "john").err


def test_repeating_channel_gives_both(command, database, call):
    for name in ("identify", "timeline"):
        found = records(command(name, database, call, "--channel", 1, "--channel", 2, "--format", "json").out)
        assert sorted((each["channel"], each["speaker"]) for each in found) == [(1, "john"), (2, "cori")]
    strangers = Speakers.open(":memory:").timeline(call, channel=[1, 2]).turns
    assert sorted((turn.channel, turn.speaker) for turn in strangers) == [(1, "unknown-1"), (2, "unknown-2")]


def test_identify_names_only_the_speakers_given(command, database):
    clips = [clip_path(voice) for voice in VOICES]
    found = records(command("identify", database, *clips, "--speakers", "John,cori", "--format", "json").out)
    assert [each["speaker"] for each in found] == ["cori", "john", None]
    assert {each["speaker"] for record in found for each in record["candidates"]} == {"cori", "john"}
    assert "nobody named 'ada'" in command("identify", database, *clips, "--speakers", "ada").err


def test_kaldi_counts_channels_from_0(team, call, tmp_path):
    listed(tmp_path, "call call.wav\n", "wav.scp", "utf-16")
    listed(tmp_path, "a call 0 2 0\nb call 0 2 1\nc call 0 -1 B\n", "segments")
    assert [match.speaker for match in team.identify_clips(tmp_path)] == ["john", "cori", "cori"]


@pytest.mark.parametrize(("n_repeats", "counts"), [(2, (60, 240)), (9, (50, 100))])
def test_memory_does_not_grow_with_the_rows_of_one_file(team, tmp_path, n_repeats, counts):
    path, peaks = write_audio(tmp_path / "a.wav", np.tile(talk()[0], n_repeats)), []
    for count in counts:
        tracemalloc.start()
        results = list(team.identify_clips([Clip(path, start=row / 100) for row in range(count)]))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
    assert results[-1] == team.identify(Clip(path, start=(count - 1) / 100))


def test_long_clips_that_wait_for_another_pass_are_whole(monkeypatch):
    monkeypatch.setattr("voxfactor.audio.clips._HELD_SAMPLES", 1000)
    samples = np.random.default_rng(0).uniform(-1, 1, 16000 * 20).astype(np.float32)
    for row, result in enumerate(read_clips([Clip(samples, start=row / 4, sample_rate=16000) for row in range(40)])):
        assert_array_equal(result, samples[4000 * row :])


@pytest.mark.parametrize("name", ["Ada", "cori"])
def test_a_corrected_name_in_a_timeline_is_enrolled(command, database, meeting, tmp_path, name):
    turns = records(command("timeline", database, meeting, "--format", "json").out)
    turns[2]["speaker"], turns[3]["speaker"], turns[4]["speaker"] = name, "Unknown", None
    result = command("enroll", database, listed(tmp_path, json.dumps(turns, indent=2), "turns.json", "utf-16"))
    assert (f"Enrolled {name} from 1 clip" in result.out, "left out 2 turns" in result.err) == (True, True)
    with Speakers.open(database) as team:
        assert team.clips(name)[-1].start == turns[2]["start"]


def test_a_new_name_is_enrolled_from_turns_that_have_no_check(team, meeting, tmp_path):
    turns = [{"path": meeting.name, "start": a, "end": b, "speaker": who, "known": True} for a, b, who in talk()[1]]
    turns[2]["speaker"] = "Ada"
    results = team.enroll_clips(listed(tmp_path, "\n".join(map(json.dumps, turns)), "turns.json"))
    assert [(each.speaker, each.n_added) for each in results] == [("Ada", 1)]


def test_features_that_were_not_kept_give_the_same_voiceprints(meeting, monkeypatch):
    def scores():
        with Speakers.open(":memory:") as team:
            list(team.enroll_clips([Clip(meeting, name, start, end) for start, end, name in talk()[1] * 2]))
            return team.identify(clip_path()), team.summary()

    kept = scores()
    monkeypatch.setattr("voxfactor.enrolment.recordings._MOST_KEPT_FRAMES", 300)
    assert scores() == kept
