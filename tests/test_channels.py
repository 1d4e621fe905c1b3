"""Other bandwidths and codecs, sounds that are no speech, and the detector that tells of both."""

import numpy as np
import pytest
from scipy.signal import resample

from signals import VOICES, clip_path, decoded, music, speech, talk, write_audio
from test_real_files import by_telephone
from voxfactor import Speakers
from voxfactor.backends.cohort import cohort_statistics, normalised
from voxfactor.features.bands import Filterbanks
from voxfactor.features.quality import quality_of
from voxfactor.features.utterances import utterance_of
from voxfactor.training.channels import _through_codec

TEAM = ("1462", "1272", "84", "174")


def quality(samples):
    return quality_of(utterance_of([np.asarray(samples, np.float32)], Filterbanks()).speech)


def at_rate(samples, rate):
    return decoded(decoded(samples, rate, 16000), 16000, rate)


def crudely_raised(samples):
    narrow = resample(samples, len(samples) // 2)
    return np.interp(np.arange(len(samples)) / 2, np.arange(len(narrow)), narrow)


def ringing(seconds):
    time = np.arange(seconds * 16000) / 16000
    return 0.05 * (np.sin(2 * np.pi * 400 * time) + np.sin(2 * np.pi * 450 * time)) * (time % 3 < 1)


def hum(seconds):
    time = np.arange(seconds * 16000) / 16000
    return 0.02 * sum(np.sin(2 * np.pi * 50 * k * time) / k for k in range(1, 20)) * (1.2 + np.sin(3 * time))


@pytest.fixture(scope="module")
def readers(shared):
    """Four real people, two of them alike, and 8 s more of each."""

    def voice(part, name):
        paths = sorted((shared / "speech" / "librispeech" / part / name).iterdir())
        samples = np.concatenate([*map(decoded, paths)])
        return samples * (0.05 / samples.std())

    with Speakers.open(":memory:") as team:
        for name in TEAM:
            team.enroll(name, voice("enroll", name), sample_rate=16000)
        yield team, {name: voice("same", name)[: 8 * 16000] for name in TEAM}


@pytest.mark.parametrize(
    "change",
    [
        lambda x: at_rate(x, 11025),
        lambda x: at_rate(x, 12000),
        lambda x: _through_codec(x, "libmp3lame", "mp3", 16000, 16000),
        lambda x: _through_codec(x, "libmp3lame", "mp3", 16000, 24000),
        lambda x: _through_codec(x, "libmp3lame", "mp3", 44100, 32000),
        lambda x: resample(x, len(x) // 2).repeat(2),
        crudely_raised,
    ],
)
def test_people_keep_their_names_through_any_channel(readers, change):
    team, clips = readers
    for name, samples in clips.items():
        changed = change(samples)
        assert team.identify(changed, sample_rate=16000).speaker == name
        assert not any(
            team.verify(other, changed, sample_rate=16000, false_accept=0.01) for other in set(TEAM) - {name}
        )


@pytest.mark.parametrize(
    "noise", [lambda x: np.rint(x * 128) / 128 - x, lambda x: music(3, 8) * 0.009 / music(3, 8).std()]
)
def test_coarse_samples_or_music_behind_the_voice_leave_it_nearest(readers, noise):
    team, clips = readers
    matches = [team.identify(samples + noise(samples), sample_rate=16000) for samples in clips.values()]
    assert [match.candidates[0].speaker for match in matches] == list(TEAM)
    assert sum(match.speaker is not None for match in matches) >= 3


@pytest.mark.parametrize("sound", [ringing(18), hum(10), music(1, 30), music(2, 45)], ids=len)
def test_other_sounds_are_left_out_of_clips_timelines_and_streams(readers, sound):
    team, clips = readers
    samples, start = np.r_[sound, clips["1462"]], len(sound) / 16000
    match = team.identify(samples, sample_rate=16000)
    assert (match.speaker, match.speech_seconds) == ("1462", pytest.approx(7.5, abs=0.7))
    (turn,) = team.timeline(samples, sample_rate=16000).turns
    assert (turn.speaker, turn.start, turn.end) == (
        "1462",
        pytest.approx(start, abs=0.7),
        pytest.approx(start + 8, abs=0.3),
    )
    events = team.stream(16000).push(samples)
    assert (events[0].start > start - 0.2, events[-1].speaker) == (True, "1462")


def test_a_soft_speaker_is_kept_beside_a_loud_one(team):
    samples = np.r_[speech("john"), speech("cori") / 50, speech("john", 2)]
    found = team.timeline(samples, sample_rate=16000)
    assert [turn.speaker for turn in found.turns] == ["john", "cori", "john"]
    assert found.talk_time["cori"] > 0.8 * len(speech("cori")) / 16000


@pytest.mark.parametrize("voice", VOICES)
def test_the_bandwidth_is_what_the_channel_passed(voice):
    samples = speech(voice)
    assert quality(samples)[1] > 7000
    for rate in (8000, 11025, 12000):
        assert 0.88 * rate / 2 < quality(at_rate(samples, rate))[1] < 1.03 * rate / 2
    assert quality(crudely_raised(samples))[1] < 4500


def test_damage_grows_with_noise_and_gain_changes_nothing():
    noise = np.random.default_rng(0).normal(0, speech().std(), len(speech()))
    damages = [quality(speech() + gain * noise)[2] for gain in (0, 0.03, 0.1, 0.3)]
    assert (np.diff(damages) > 0.1).all()
    np.testing.assert_allclose(quality(speech() / 1000), quality(speech()), rtol=1e-3)


def test_one_telephone_enrolment_changes_nothing_for_anyone_else(team):
    def answers():
        scores = [
            {each.speaker: each.score for each in team.identify(clip_path(voice), top=9).candidates} for voice in VOICES
        ]
        turns = team.timeline(talk()[0], sample_rate=16000).turns
        return [[each[voice] for voice in VOICES] for each in scores], [(t.start, t.end, t.speaker) for t in turns]

    before = answers()
    stranger = resample(speech("john", 1, "enroll"), len(speech("john", 1, "enroll")) * 4 // 3)
    team.enroll("caller", by_telephone(stranger), sample_rate=8000)
    scores, turns = answers()
    np.testing.assert_allclose(scores, before[0], atol=1e-4)
    assert turns == before[1]
    assert team.tune(held_out=0).applied
    assert team.identify(stranger, sample_rate=16000).speaker == "caller"


def test_a_person_with_both_kinds_of_audio_is_judged_on_the_wide(team, tmp_path):
    before = team.identify(clip_path()).candidates
    team.enroll("john", write_audio(tmp_path / "call.wav", by_telephone(speech("john", 2)), 8000))
    assert team.identify(clip_path()).candidates == before


def test_cohort_normalisation_takes_away_each_sides_offset_and_scale():
    random = np.random.default_rng(0)
    scores, clips, speakers = random.normal(size=(3, 4)), random.normal(size=(3, 50)), random.normal(size=(4, 50))
    found = normalised(scores, cohort_statistics(clips), cohort_statistics(speakers))
    own, theirs = sorted(clips[1])[-10:], sorted(speakers[2])[-10:]
    halves = [(scores[1, 2] - np.mean(each)) / np.std(each) for each in (own, theirs)]
    assert found[1, 2] == pytest.approx(np.mean(halves))
    moved = normalised(3 * scores + 7, cohort_statistics(3 * clips + 7), cohort_statistics(3 * speakers + 7))
    np.testing.assert_allclose(moved, found)
