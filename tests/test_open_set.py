import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_curve

from signals import SAMPLE, VOICES, clip_path, music, records, speech, write_audio
from voxfactor import Clip, Match, NoSpeechError, SourceError, Speakers, evaluate, find_clips
from voxfactor.evaluation.detection import calibration_error, detection
from voxfactor.features.utterances import SpeechSample
from voxfactor.recognition.calibration import Question
from voxfactor.recognition.impostors import Impostors


def trials(shared, name):
    return find_clips(shared / "speech" / "librispeech" / f"{name}.csv")


def test_a_stranger_is_unknown_unless_the_set_is_closed(command, database):
    command("speakers", "remove", database, "john")
    (stranger,) = records(command("identify", database, clip_path(), "--format", "json").out)
    assert (stranger["speaker"], len(stranger["candidates"])) == (None, 2)
    assert stranger["confidence"] < 0.05
    for option in (["--closed-set"], ["--false-accept", "1"]):
        (named,) = records(command("identify", database, clip_path(), "--format", "json", *option).out)
        assert named["speaker"] == stranger["candidates"][0]["speaker"]
    assert "(unknown" in command("identify", database, clip_path()).out
    assert command("identify", database, clip_path(), "--false-accept", "5").status == 2


def test_verify_accepts_only_the_person_named(command, database):
    result = command("verify", database, "JOHN", SAMPLE / "test", "--format", "json")
    assert [each["accepted"] for each in records(result.out)] == [name == "john" for name in VOICES for _ in "12"]
    assert all((each["score"] > 0) == each["accepted"] for each in records(result.out))
    assert "did you mean 'john'" in command("verify", database, "jon", clip_path()).err
    with Speakers.open(database) as team:
        assert [bool(team.verify(name, clip_path())) for name in VOICES] == [False, True, False]


def test_music_noise_and_tones_get_no_name(team):
    time, noise = np.arange(48000) / 16000, np.random.default_rng(0).normal(0, 0.1, 48000)
    beats = 1.1 + np.sin(2 * np.pi * 4 * time)
    sounds = [*map(music, range(20)), noise, noise * beats, np.sin(2764 * time) * beats, np.sin(3000 * time**2) * beats]
    for result in team.identify_clips([Clip(sound, sample_rate=16000) for sound in sounds]):
        assert isinstance(result, NoSpeechError) or (result.speaker is None and result.confidence < 0.5)


def test_real_strangers_are_named_no_more_than_asked_and_confidence_holds(libri, shared):
    with Speakers.open(libri) as team:
        result = evaluate(team, trials(shared, "same-3s") + trials(shared, "cross-3s"), false_accept=0.05)
    assert result.open_set.n_stranger_trials > 1000
    assert result.open_set.strangers_named < 0.075
    assert result.open_set.named_rightly > 0.75
    assert result.verification.equal_error_rate < 0.06
    assert result.calibration_error < 0.08


def test_the_shortlist_gives_the_answers_of_scoring_everyone(libri, shared):
    with Speakers.open(libri) as team:
        clips = [clip for clip in trials(shared, "cross-3s") if clip.speaker in team]
        short, full = ([m.speaker for m in team.identify_clips(clips, top=top, closed_set=True)] for top in (1, 99))
    assert np.mean(np.array(short) == full) > 0.99


def test_much_enrolment_does_not_draw_other_peoples_clips(shared, tmp_path):
    words = shared / "speech" / "words"
    few, many = (find_clips(words / f"enroll-{count}.csv") for count in (27, 216))
    names = sorted({clip.speaker for clip in few})[:16:2]
    with Speakers.open(tmp_path / "a.db") as team:
        list(
            team.enroll_clips(
                [c for c in few if c.speaker in names[::2]] + [c for c in many if c.speaker in names[1::2]]
            )
        )
        clips = [clip for clip in find_clips(words / "test.csv") if clip.speaker in names]
        answers = [match.speaker for match in team.identify_clips(clips, closed_set=True)]
    assert np.isin(answers, names[1::2]).mean() < 0.58


def test_calibration_brings_strangers_to_the_rate_asked_for(command, libri, shared, tmp_path):
    with Speakers.open(libri) as full:
        full.export(path := tmp_path / "own.db")
    with Speakers.open(path) as team:
        team.remove(*team.names[3:])
        clips = [clip for clip in trials(shared, "same-3s") if clip.speaker not in team]
        stock = evaluate(team, clips[1::2], false_accept=0.2).open_set.strangers_named
        assert team.calibrate(clips[::2]) == len(clips[::2])
        assert evaluate(team, clips[1::2], false_accept=0.2).open_set.strangers_named == pytest.approx(0.2, abs=0.06)
        assert command("calibrate", path, "--undo").status == 0
        assert evaluate(team, clips[1::2], false_accept=0.2).open_set.strangers_named == stock < 0.14
        with pytest.raises(SourceError, match="needs 20 stretches"):
            team.calibrate(clips[:5])
        with pytest.raises(SourceError, match="is enrolled"):
            team.calibrate([replace(clips[0], speaker=team.names[0])])


@pytest.mark.parametrize("wanted", [0.001, 0.05, 0.5])
def test_recalibrated_rates_are_unbiased(wanted):
    rates = np.sort(np.random.default_rng(0).random((4000, 59)), axis=1)
    found = [Impostors({Question.OPEN: row}, {}).stock_rate(Question.OPEN, wanted) for row in rates]
    assert np.mean(found) == pytest.approx(wanted, rel=0.06)


def test_detection_measures_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    targets, others = random.normal(2, 2, 700).round(1), random.normal(-2, 2, 3000).round(1)
    labels, scores = np.r_[np.ones(700), np.zeros(3000)], np.r_[targets, others]
    accepts, hits, _ = roc_curve(labels, scores, drop_intermediate=False)
    found = detection(targets, others)
    assert found.equal_error_rate == pytest.approx(np.interp(0, accepts - 1 + hits, accepts))
    assert found.min_dcf == pytest.approx((1 - hits + 99 * accepts).min())
    weights = np.where(labels, 1 / 700, 1 / 3000)
    assert found.cllr == pytest.approx(log_loss(labels, 1 / (1 + np.exp(-scores)), sample_weight=weights) / np.log(2))
    stated = random.random(100_000)
    assert calibration_error(stated, random.random(100_000) < stated) < 0.01
    assert calibration_error(stated, random.random(100_000) < stated**2) == pytest.approx(1 / 6, abs=0.01)


def test_the_report_and_scores_keep_names_as_text_and_overwrite_nothing_foreign(command, database, tmp_path):
    name, page, scores = "=<script>$\\x$ 王", tmp_path / "report.html", tmp_path / "scores.csv"
    command("speakers", "rename", database, "john", name)
    (tmp_path / "list.csv").write_text(f"path,speaker\n{clip_path()},cori\n{clip_path()},{name}\n", encoding="utf-8")
    for _ in range(2):
        assert command("evaluate", database, tmp_path / "list.csv", "--report", page, "--scores", scores).status == 0
    text = page.read_text(encoding="utf-8")
    assert (text.count("<img"), "<script" in text, "&lt;script&gt;" in text) == (3, False, True)
    rows = list(csv.DictReader(scores.read_text(encoding="utf-8").splitlines()))
    assert [(row["claim"], row["target"]) for row in rows[3:]] == [(f"'{name}", "1"), ("cori", "0"), ("ljspeech", "0")]
    before = database.read_bytes()
    for option in ("--report", "--scores"):
        assert "left alone" in command("evaluate", database, SAMPLE / "test", option, database).err
    assert database.read_bytes() == before


def test_a_pair_list_is_scored(command, database, tmp_path):
    lines = [f"{int(a == b)} {a}/1.opus {b}/2.opus" for a in VOICES for b in VOICES]
    (tmp_path / "pairs.txt").write_text("\n".join([*lines, "", "1 john/1.opus gone.wav"]))
    result = command("evaluate", database, tmp_path / "pairs.txt", "--root", SAMPLE / "test", "--format", "json")
    report = json.loads(result.out)
    assert (report["n_pairs"], report["n_refused"], report["verification"]["equal_error_rate"]) == (9, 1, 0)
    assert (result.status, "gone.wav" in result.err) == (1, True)
    (tmp_path / "pairs.txt").write_text("1 a.wav b.wav\nyes a.wav b.wav")
    assert "pairs.txt, line 2" in command("evaluate", database, tmp_path / "pairs.txt").err


def test_a_clips_coordinates_lie_nearest_to_its_speakers(team):
    places = team.speaker_coordinates()
    for name in VOICES:
        point = team.coordinates(clip_path(name))
        assert min(places, key=lambda other: np.linalg.norm(places[other] - point)) == name


def test_enroll_advises(command, database, tmp_path):
    assert "has only" in command("enroll", database, clip_path("cori"), "--speaker", "brief").err
    assert (
        "like music" in command("enroll", database, write_audio(tmp_path / "a.wav", music(0)), "--speaker", "band").err
    )
    command("speakers", "remove", database, "brief", "band")
    assert (
        "jon and john sound like one voice"
        in command("enroll", database, SAMPLE / "test" / "john", "--speaker", "jon").err
    )
    command("speakers", "remove", database, "jon", "john")
    assert (
        "2.opus sounds unlike the other clips of cori"
        in command("enroll", database, clip_path(number=2), "--speaker", "cori").err
    )


def test_a_clip_of_another_enrolled_person_is_pointed_out(team):
    (advice,) = team.enroll("cori", [clip_path("cori"), clip_path("john"), clip_path("cori", 2)]).advice
    assert advice == f"{clip_path('john')} sounds like john, but is now a clip of cori"
    assert team.enroll("ljspeech", SAMPLE / "test" / "ljspeech").advice == ()


def test_one_phrase_is_pointed_out_and_varied_speech_is_not(shared):
    def is_told(chosen):
        with Speakers.open(":memory:") as team:
            return "one phrase" in " ".join(team.enroll("ada", chosen).advice)

    clips = find_clips(shared / "speech" / "words" / "enroll-216.csv")  # each person says 27 words, eight times over
    people = [clips[start : start + 216] for start in range(0, 8 * 216, 216)]
    assert sum(is_told(own[word::27]) for word, own in enumerate(people)) >= 7
    assert not any(is_told(own[word : word + 8]) for word, own in enumerate(people))


def test_clips_of_other_days_save_errors(shared):
    folder = shared / "speech" / "sessions"
    clips = find_clips(folder / "test-3s.csv")
    tests = [clip for clip in clips if "_02_" not in clip.path]
    with Speakers.open(":memory:") as team:
        list(team.enroll_clips(folder / "enroll.csv"))
        before = evaluate(team, tests)
        list(team.enroll_clips([clip for clip in clips if "_02_" in clip.path]))
        after = evaluate(team, tests)
    assert after.error_rate < 0.7 * before.error_rate < 0.7 * 0.18
    assert min(each.open_set.named_rightly for each in (before, after)) > 0.5


def test_distinct_real_speakers_get_no_warning_of_one_voice(libri):
    with Speakers.open(libri) as team:
        assert team.lookalikes() == []


@pytest.mark.parametrize("chunk", [1, 77, 5000])
def test_a_sample_is_bounded_and_spread_however_it_arrives(chunk):
    sample, frames = SpeechSample(2000), np.arange(30_000)[:, None]
    for start in range(0, len(frames), chunk):
        sample.add(frames[start : start + chunk])
    assert sample.frames[:, 0].tolist() == [frame for frame in range(30_000) if frame // 200 % 16 == 0]


def test_a_long_clip_counts_all_its_speech(team):
    match = team.identify(np.tile(speech(), 60), sample_rate=16000)
    assert isinstance(match, Match)
    assert match.speech_seconds == pytest.approx(60 * team.identify(clip_path()).speech_seconds, rel=0.05)
