import os
import stat
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from signals import SAMPLE, VOICES, clip_path, decoded, query, speech, write_audio
from voxfactor import AudioError, Clip, DatabaseError, MelCepstrum, NoSpeechError, SpeakerError, Speakers
from voxfactor.choices import Method


def scores(team):
    return team.identify(clip_path(), top=10).candidates


def test_every_form_of_audio_is_identified(team):
    path = clip_path("cori")
    with path.open("rb") as file:
        matches = [team.identify(audio) for audio in (path, str(path), path.read_bytes(), file, Clip(path))]
    (match,) = set(matches)
    assert team.identify(speech("cori"), sample_rate=16000).candidates[0].score == pytest.approx(
        match.candidates[0].score, abs=1e-3
    )
    assert match.speaker == match.candidates[0].speaker == "cori"
    assert [each.score for each in match.candidates] == sorted((each.score for each in match.candidates), reverse=True)
    assert 0.9 < match.confidence <= 1
    assert 1 < match.speech_seconds <= len(speech("cori")) / 16000


@pytest.mark.parametrize("options", [*({"method": method} for method in Method), {"front_end": MelCepstrum()}], ids=str)
def test_new_settings_refit_everyone_and_are_remembered(database, tmp_path, options):
    with Speakers.open(tmp_path / "fresh.db", **options) as fresh:
        for name in VOICES:
            fresh.enroll(name, SAMPLE / "enroll" / name)
        expected = scores(fresh)
    Speakers.open(database, **options).close()
    with Speakers.open(database) as team:
        assert scores(team) == expected
        assert [team.identify(clip_path(name)).speaker for name in VOICES] == list(VOICES)


def test_enrolling_the_same_audio_again_changes_nothing(team, database, tmp_path):
    before = database.read_bytes()
    copy = tmp_path / "renamed.bin"
    copy.write_bytes(clip_path(part="enroll").read_bytes())
    result = team.enroll("john", [SAMPLE / "enroll" / "john", copy])
    assert (result.n_added, result.n_duplicates) == (0, 5)
    assert database.read_bytes() == before


def test_removing_a_bad_clip_restores_the_model(team):
    before = scores(team)
    team.enroll("john", clip_path("cori"))
    assert scores(team) != before
    team.remove_clip(team.clips("john")[-1].id)
    assert scores(team) == before


def test_the_last_clip_takes_its_speaker(team):
    team.enroll("ada", speech(), sample_rate=16000)
    team.remove_clip(team.clips("ada")[0].id)
    assert team.names == list(VOICES)


def test_sixteen_bit_audio_is_kept_without_loss(tmp_path):
    samples = np.rint(speech() / np.abs(speech()).max() * 32767).astype(np.int16)
    with Speakers.open(tmp_path / "a.db") as team:
        team.enroll("ada", samples, sample_rate=16000)
    assert_array_equal(decoded(query(tmp_path / "a.db", "SELECT flac FROM clips")[0][0]) * 2**15, samples)


def test_removal_erases_name_and_audio_from_a_private_file(team, database):
    team.rename("john", "Quillfeather")
    flac = query(database, "SELECT flac FROM clips JOIN speakers s ON speaker_id = s.id WHERE name LIKE 'Q%'")[0][0]
    assert flac[20_000:20_032] in database.read_bytes() or flac[20_100:20_132] in database.read_bytes()
    team.remove("quillfeather")
    content = database.read_bytes()
    assert not any(part in content for part in (b"uillfeather", b"john", flac[20_000:20_032], flac[20_100:20_132]))
    assert "Quillfeather" not in [each.speaker for each in scores(team)]
    assert stat.S_IMODE(database.stat().st_mode) == 0o600 or os.name != "posix"


def test_spellings_of_one_name_are_one_person(team):
    team.enroll("Zoe\u0308 O'Neil; --", clip_path(number=1))
    team.enroll(" ZOË  o'neil; -- ", clip_path(number=2))
    assert team.names == [*VOICES, "Zoë O'Neil; --"]
    assert len(team.clips("zoë o'neil; --")) == 2


def test_failed_changes_change_nothing(team, database):
    before = database.read_bytes()
    with pytest.raises(NoSpeechError):
        team.enroll("ada", [speech(), np.zeros(16000)], sample_rate=16000)
    with pytest.raises(AudioError, match=r"gone\.wav"):
        team.enroll("ada", [clip_path(), "gone.wav"])
    for change, cause in [
        (lambda: team.remove("john", "nobody"), "nobody"),
        (lambda: team.rename("john", "CORI"), "already enrolled"),
        (lambda: team.enroll(" ", clip_path()), "empty"),
        (lambda: team.enroll("a\x1b[2J", clip_path()), "control"),
        (lambda: team.remove_clip(999), "no clip 999"),
    ]:
        with pytest.raises(SpeakerError, match=cause):
            change()
    assert database.read_bytes() == before


def test_nothing_is_created_before_an_enrolment(tmp_path):
    with Speakers.open(tmp_path / "typo.db") as team:
        assert team.names == []
        with pytest.raises(DatabaseError, match="no such database"):
            team.identify(clip_path())
    assert not list(tmp_path.iterdir())


def test_foreign_newer_and_cut_files_are_refused_untouched(database, tmp_path):
    cut = tmp_path / "cut.db"
    cut.write_bytes(database.read_bytes()[:100_000])
    query(tmp_path / "other.db", "CREATE TABLE speakers (name)")
    query(database, "PRAGMA user_version = 99")
    audio = write_audio(tmp_path / "a.wav", speech())
    for path, cause in [(cut, "damaged"), (tmp_path / "other.db", "not a"), (audio, "not a"), (database, "newer")]:
        before = path.read_bytes()
        with pytest.raises(DatabaseError, match=f"{path.name}: .*{cause}"), Speakers.open(path) as team:
            team.enroll("ada", clip_path())
        assert path.read_bytes() == before


def test_racing_enrolments_of_one_person_lose_nothing(team, tmp_path):
    def enroll(name, number):
        with Speakers.open(tmp_path / "raced.db") as own:
            own.enroll(name, clip_path(name, number, "enroll"))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(enroll, [name for name in VOICES for _ in range(4)], [4, 3, 2, 1] * 3))
    with Speakers.open(tmp_path / "raced.db") as raced:
        assert scores(raced) == scores(team)


def test_another_connections_changes_are_seen(team, database):
    assert team.identify(clip_path()).speaker == "john"
    with Speakers.open(database) as other:
        other.rename("john", "jon")
    assert team.identify(clip_path()).speaker == "jon"


def test_memory_does_not_grow_with_a_clips_length(team, tmp_path):
    peaks = []
    for repeats in (50, 250):
        path = write_audio(tmp_path / "long.wav", np.tile(speech(), repeats))
        tracemalloc.start()
        assert team.identify(path).speaker == "john"
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
