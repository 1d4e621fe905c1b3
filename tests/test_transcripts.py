import json

import pytest
import srt
import webvtt

from signals import talk
from voxfactor import SourceError, Timeline, Turn, label_cues, read_transcript
from voxfactor.diarization.cues import Cue
from voxfactor.diarization.formats import to_srt, to_vtt, turn_cues

SPOKEN = [name for _, _, name in talk()[1]]
SRT = "7\n00:00:00,500 --> 00:00:02,250\n<i>Tom & Jerry</i>\n{\\an8}42\n\n8\n00:00:03,200 --> 00:00:05,000\n- 1 < 2\n\n"
TWO_TURNS = Timeline("", 9, (Turn(0, 2, "ada", True, 1), Turn(2, 6, "bo", True, 1)), enrolled=("ada", "bo", "<cy>"))


@pytest.fixture
def labelled(tmp_path):
    def cues(content):
        (tmp_path / "words").write_bytes(content if isinstance(content, bytes) else content.encode())
        return label_cues(read_transcript(tmp_path / "words"), TWO_TURNS)

    return cues


def test_a_transcript_keeps_its_text_and_times(command, database, meeting, tmp_path):
    (path := tmp_path / "words.srt").write_bytes(SRT.replace("\n", "\r\n").encode("utf-8-sig"))
    named = srt.parse(command("timeline", database, meeting, "--transcript", path, "--format", "srt").out)
    expected = [
        (cue.start, cue.end, f"{name}: {cue.content}") for cue, name in zip(srt.parse(SRT), SPOKEN, strict=False)
    ]
    assert [(cue.start, cue.end, cue.content) for cue in named] == expected
    for _ in range(2):
        path.write_text(command("timeline", database, meeting, "--transcript", path, "--format", "vtt").out)
    assert path.read_text().count("<v ") == 2
    assert [(cue.start, cue.end, cue.plain_text) for cue in read_transcript(path)] == [
        (0.5, 2.25, "Tom & Jerry\n42"),
        (3.2, 5, "- 1 < 2"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        '{"text": "", "segments": [{"id": 0, "start": 61.5, "end": 63, "text": "Hi"}]}',
        '{"transcription": [{"offsets": {"from": 61500, "to": 63000}, "text": "Hi"}]}',
        "\n\nWEBVTT - title\nKind: captions\n\nNOTE by hand\n\nintro\n01:01.500 --> 01:03.000 align:start\nHi\n",
        "1\n00:01:01.500 --> 00:01:03.000\nHi",
        '{"text": "Hi", "chunks": [{"timestamp": [61.5, 63.0], "text": "Hi"}]}',
        '{"chunks": [{"timestamp": [61.5, 63.0], "text": "Hi"}, {"timestamp": [63.0, 0.0], "text": ""}]}',
        pytest.param("1\n00:01:01,500 --> 00:01:03,000\nHi" + "\n \n" * 10**6, id="a million blank lines"),
        pytest.param("WEBVTT" + "\n" * 10**6 + "01:01.500 --> 01:03.000\nHi", id="the same in WebVTT"),
    ],
)
def test_transcripts_of_every_kind_read_alike(tmp_path, text):
    (tmp_path / "words").write_text(text)
    assert [(cue.start, cue.end, cue.text) for cue in read_transcript(tmp_path / "words")] == [(61.5, 63, "Hi")]


@pytest.mark.parametrize(
    "text",
    [
        SRT.replace("05,000", "5 s"),
        "WEBVTT\n\n0:1 --> 0:2\nHi",
        '{"segments": [{"start": NaN, "end": 1, "text": ""}]}',
        "[1]",
        "Minutes",
        "",
    ],
)
def test_a_broken_transcript_is_refused(tmp_path, text):
    (tmp_path / "words").write_text(text)
    with pytest.raises(SourceError, match="words: "):
        read_transcript(tmp_path / "words")


def test_a_cue_takes_its_main_voice_and_says_when_it_has_two():
    timeline = Timeline("", 9, (Turn(0, 3, "a", True, 1), Turn(3, 6, "b", True, 1)))
    cues = label_cues([Cue(0, 3.1, ""), Cue(2, 6, ""), Cue(7, 8, "")], timeline)
    assert [(cue.speaker, cue.mixed) for cue in cues] == [("a", False), ("b", True), (None, False)]


TEXT = ' Is it 42? "Yes, certainly."'
WORDS = [(" Is", 0.2, 0.6), (" it", 0.6, 1), (" 42?", 1, 1.8), (' "Yes,', 2.1, 3), (' certainly."', 3, 4)]
TOKENS = [
    ("[_BEG_]", 0, 0),
    *WORDS[:2],
    (" 4", 1, 1.7),
    ("2", 1.7, 1.8),
    ("?", 1.8, 1.8),
    *WORDS[3:],
    ("[_TT_2]", 4, 4),
]


def segment(words):
    return {"start": 0, "end": 4.5, "text": TEXT, "words": words}


def in_milliseconds(text, start, end):
    return {"text": text, "offsets": {"from": round(1000 * start), "to": round(1000 * end)}}


@pytest.mark.parametrize(
    "stored",
    [
        {"segments": [segment([{"word": w, "start": a, "end": b} for w, a, b in WORDS]) | {"tokens": [7, 8]}]},
        [segment([[a, b, w, 0.9] for w, a, b in WORDS])],
        {
            "segments": [
                segment([{"word": w.strip()} | ({} if "4" in w else {"start": a, "end": b}) for w, a, b in WORDS])
            ]
        },
        {"segments": [segment(None)], "words": [{"word": w.strip(' ",.?'), "start": a, "end": b} for w, a, b in WORDS]},
        {"transcription": [in_milliseconds(TEXT, 0, 4.5) | {"tokens": [in_milliseconds(*each) for each in TOKENS]}]},
    ],
    ids=["Whisper", "faster-whisper", "WhisperX", "OpenAI's service", "whisper.cpp"],
)
def test_a_cue_with_timed_words_is_split_where_the_speaker_changes(labelled, stored):
    first, second = labelled(json.dumps(stored))
    assert [(cue.speaker, cue.text, cue.mixed) for cue in (first, second)] == [
        ("ada", "Is it 42?", False),
        ("bo", '"Yes, certainly."', False),
    ]
    assert (first.start, first.end <= 1.8, second.start, second.end) == (0, True, 2.1, 4.5)


def test_tokens_cut_within_a_character_spoil_no_text(labelled):
    tokens = [in_milliseconds(*each) for each in [("你", 0, 1), ("@", 1, 1.5), ("#", 1.5, 2), ("再见", 2, 4)]]
    stored = json.dumps({"transcription": [in_milliseconds("你好再见", 0, 4) | {"tokens": tokens}]}, ensure_ascii=False)
    broken = stored.encode().replace(b"@", "好".encode()[:2]).replace(b"#", "好".encode()[2:])
    assert [(cue.speaker, cue.text) for cue in labelled(broken)] == [("ada", "你好"), ("bo", "再见")]


def test_a_chunk_with_no_end_takes_the_voice_at_its_start(labelled):
    assert [cue.speaker for cue in labelled('{"chunks": [{"timestamp": [3, null], "text": " Bye now"}]}')] == ["bo"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_transcript_is_read_as_windows_saves_it(labelled, encoding):
    for text in ("1\r\n00:00:00,000 --> 00:00:01,000\r\nCafé €5", '[{"start": 0, "end": 1, "text": "Café €5"}]'):
        assert labelled(text.encode(encoding))[0].text == "Café €5"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("unknown-1: Hello", "ada: Hello"),
        ("bo: unknown-12: Hello", "ada: Hello"),
        ("\uff1ccy\uff1e: Hello", "ada: Hello"),
        ("{\\an8}bo: Hello", "{\\an8}ada: Hello"),
        ("Note: bo: Hello", "ada: Note: bo: Hello"),
    ],
)
def test_labelling_again_replaces_our_label_and_no_other(labelled, text, expected):
    once = to_srt(labelled(f"1\n00:00:00,000 --> 00:00:01,000 X1:5 X2:9 Y1:5 Y2:9\n{text}\n"))
    assert [(cue.content, cue.proprietary) for cue in srt.parse(once)] == [(expected, "X1:5 X2:9 Y1:5 Y2:9")]
    assert to_srt(labelled(once)) == once


@pytest.mark.parametrize("write", [to_srt, to_vtt])
def test_subtitles_of_names_alone_stay_as_they_are(labelled, write):
    assert write(labelled(text := write(turn_cues(TWO_TURNS)))) == text


def test_styling_and_places_cross_between_the_formats(labelled):
    styled = '1\n00:00:00,000 --> 00:00:01,000\n{\\an8}<font color="#f00">A</font> <I>b</I> {\\b1}c{\\b0} <grins> & d\n'
    text = to_vtt(labelled(styled))
    assert text.splitlines()[2:] == [
        "00:00:00.000 --> 00:00:01.000 line:0",
        "<v ada>A <i>b</i> <b>c</b> &lt;grins&gt; &amp; d",
    ]
    assert to_vtt(labelled(text)) == text
    assert to_srt(labelled(text)).splitlines()[2] == "{\\an8}ada: A <i>b</i> <b>c</b> \uff1cgrins> & d"


def test_spoken_words_never_become_markup(labelled):
    cues = labelled(
        json.dumps([{"start": 0, "end": 1, "text": "<b>{\\an8}\n\n2\n00:00:05,000 --> 00:00:06,000\n1 < 2"}])
    )
    (subtitle,), (caption,) = srt.parse(to_srt(cues)), webvtt.from_string(to_vtt(cues))
    assert not any(mark in subtitle.content + caption.raw_text for mark in ("<b>", "-->"))
    assert ("{\\" in subtitle.content, subtitle.content.endswith("1 < 2")) == (False, True)


def test_captions_from_youtube_keep_their_places(labelled):
    settings = "align:start position:0%"
    cues = labelled(
        "WEBVTT\nKind: captions\nLanguage: en"
        f"\n\n00:00:00.100 --> 00:00:01.900 {settings}\n \nso<00:00:00.500><c> then</c>"
        f"\n\n00:00:02.100 --> 00:00:02.110 {settings}\nso then\n \n\n00:00:02.110 --> 00:00:04.000 {settings}\n \n \n"
    )
    assert [(cue.speaker, cue.plain_text.strip()) for cue in cues] == [
        ("ada", "so then"),
        ("bo", "so then"),
        ("bo", ""),
    ]
    assert [line.endswith(settings) for line in to_vtt(cues).splitlines() if "-->" in line] == [True] * 3


def test_segments_may_stand_one_to_a_line(labelled):
    cues = labelled('{"start": 0, "end": 1, "text": "a"}\n{"start": 3, "end": 4, "text": "b"}\n')
    assert [(cue.speaker, cue.text) for cue in cues] == [("ada", "a"), ("bo", "b")]


def test_an_edited_label_is_replaced_and_an_entity_is_escaped_once(labelled):
    cues = labelled("1\n00:00:00,000 --> 00:00:01,000\n<i>Bo: Tom &amp; Jerry &copy</i>\n")
    assert to_vtt(cues).endswith("<v ada><i>Tom &amp; Jerry &amp;copy</i>\n")
