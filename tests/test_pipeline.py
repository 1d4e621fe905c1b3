"""What must not change an answer: batches, processes, names and order. And what a change to the database costs."""

import os
import shutil
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from signals import SAMPLE, VOICES, clip_path, decoded, speech, write_audio
from test_embedding import write_model
from test_real_files import by_telephone
from voxfactor import Clip, SpeakerError, Speakers, VoxfactorError, evaluate, find_clips, processes, workers
from voxfactor.enrolment import loading
from voxfactor.parallel import ordered_map
from voxfactor.recognition.calibration import regressors
from voxfactor.store.tables import Tables, tables


def libri_list(shared, name):
    return find_clips(shared / "speech" / "librispeech" / f"{name}.csv")


def mixed_clips():
    """Of every length and both bands, with bad ones between."""
    random, clips = np.random.default_rng(0), []
    for index in range(150):
        samples = np.tile(speech(VOICES[index % 3], 1 + index % 2), 3)[: random.integers(2000, 90_000)]
        clips.append(Clip(by_telephone(samples), sample_rate=8000) if index % 4 else Clip(samples, sample_rate=16000))
    return [*clips, Clip("gone.wav"), Clip(np.zeros(9000), sample_rate=16000), *clips[:3]]


def plain(results):
    return [str(each) if isinstance(each, VoxfactorError) else each for each in results]


@pytest.mark.parametrize("options", [{}, {"method": "map"}, {"method": "gmm-diag"}, {"embedding": None}], ids=str)
def test_a_batch_gives_the_answers_of_its_clips_one_by_one(database, tmp_path, options):
    options = {name: value or write_model(tmp_path / "m.onnx") for name, value in options.items()}
    with Speakers.open(database, **options) as team, workers(jobs=2):
        team.enroll("caller", by_telephone(speech("cori", 2)), sample_rate=8000)
        clips = mixed_clips()
        for ask in (team.identify_clips, lambda some: team.verify_clips("john", some)):
            assert plain(ask(clips)) == plain(result for clip in clips for result in ask([clip]))


def test_local_processes_give_the_answers_and_notes_of_one_thread(database, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(loading, "_MOST_READ_AT_ONCE", 1)
    monkeypatch.chdir(tmp_path)
    for index in range(520):
        data = write_audio(Path(f"{index}.wav"), speech(VOICES[index % 3])[index:][:12_000]).read_bytes()
        Path(f"{index}.wav").write_bytes(data[: -2000 if index % 7 == 0 else None] if index % 50 else b"")
    ran, run = [], processes._Process.run
    monkeypatch.setattr(processes._Process, "run", lambda *arguments: ran.append(run(*arguments)) or ran[-1])
    outcomes = []
    for jobs in (1, 2):
        caplog.clear()
        with Speakers.open(database) as team, workers(jobs=jobs):
            outcomes.append(
                (plain(team.identify_clips([f"{index}.wav" for index in range(520)])), sorted(caplog.messages))
            )
    assert (outcomes[0] == outcomes[1], len(outcomes[0][1]) > 60, len(ran) > 0) == (True, True, True)


def test_a_lost_process_loses_no_task_and_an_error_reaches_the_caller():
    parent = os.getpid()

    def work(number):
        threading.Event().wait(0.02)
        if number > 20 and os.getpid() != parent:
            os._exit(9)
        if number == 50:
            raise SpeakerError("on purpose")
        return number, os.getpid()

    with workers(jobs=3):
        results = list(ordered_map(work, range(40), portable=True, long=True))
        assert ([number for number, _ in results], len({pid for _, pid in results})) == ([*range(40)], 3)
        with pytest.raises(SpeakerError, match="on purpose"):
            list(ordered_map(work, range(60), portable=True, long=True))


def test_memory_does_not_grow_with_the_number_of_clips(team):
    peaks = []
    for count in (300, 1500):
        clips = (Clip(speech()[:16_000].copy(), sample_rate=16000) for _ in range(count))
        with workers(jobs=1):
            tracemalloc.start()
            assert sum(match.speaker == "john" for match in team.identify_clips(clips)) == count
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize("embedded", [False, True])
def test_renaming_and_reordering_people_change_no_score(shared, tmp_path, embedded):
    enrolment, clips = libri_list(shared, "enroll-6s")[:20], libri_list(shared, "same-3s")[:200:7]
    embedding, ratios = write_model(tmp_path / "m.onnx") if embedded else None, []
    for name, order in (("a.db", enrolment), ("b.db", enrolment[::-1])):
        with Speakers.open(tmp_path / name, embedding=embedding) as team:
            list(team.enroll_clips(order))
            for prefix in ("", "zzz "):
                for person in team.names[:7] if prefix else ():
                    team.rename(person, prefix + person)
                found = evaluate(team, clips).trials
                ratios.append(
                    [{c.removeprefix("zzz "): r for c, r in zip(t.claims, t.ratios, strict=True)} for t in found]
                )
    assert ratios[0] == ratios[1] == ratios[2] == ratios[3]


def test_no_claim_changes_another_claims_score(libri, shared):
    with Speakers.open(libri) as team:
        clips = libri_list(shared, "same-3s")[::40]
        together = evaluate(team, clips).trials
        for index, name in enumerate(team.names):
            alone = [each.score for each in team.verify_clips(name, clips)]
            assert alone == pytest.approx([each.ratios[index] for each in together], abs=1e-9)


def test_the_score_that_ranks_is_the_one_that_gives_the_odds(team):
    """Long enrolments and noise are allowed for in it, so they move the odds too."""
    noisy = speech() + np.random.default_rng(0).normal(0, speech().std() / 3, len(speech())).astype(np.float32)
    team.enroll("cori", np.tile(decoded(clip_path("cori", 2, "enroll")), 12), sample_rate=16000)
    recogniser = team.recogniser()
    trials = recogniser.score([recogniser.settings.filterbanks.extract(noisy, 16000)], top=3)
    people, scores = trials.best(3)
    terms = regressors(trials.calibration.fusion, trials.scores, people, trials.leaders, 3)
    np.testing.assert_allclose(terms[:, :, 1], scores)
    np.testing.assert_allclose(terms[0, 0, 0], scores[0, 0] - np.logaddexp(*scores[0, 1:]))


@pytest.mark.parametrize("how", ["export", "copy"])
def test_an_export_that_is_written_again_is_read_again(team, tmp_path, how):
    team.export(path := tmp_path / "models.db")
    with Speakers.open(path) as export:
        assert export.verify("john", clip_path())
        team.remove("john")
        team.export(path if how == "export" else tmp_path / "next.db")
        if how == "copy":
            shutil.copyfile(tmp_path / "next.db", path)
        with pytest.raises(SpeakerError, match="nobody named 'john'"):
            export.verify("john", clip_path())


def test_a_change_loads_only_what_changed(team, database, monkeypatch):
    read, voiceprints = [], Tables.voiceprints
    monkeypatch.setattr(Tables, "voiceprints", lambda view, key, ids: read.extend(ids) or voiceprints(view, key, ids))
    with Speakers.open(database) as other:
        for change, expected in (
            (lambda: None, {1, 2, 3}),
            (lambda: other.rename("john", "jon"), set()),
            (lambda: other.enroll("ada", SAMPLE / "test" / "cori"), {4}),
            (lambda: other.enroll("jon", clip_path(number=2)), {2}),
            (lambda: other.remove("ada"), set()),
        ):
            change()
            read.clear()
            match = team.identify(clip_path())
            assert set(read) == expected
            with Speakers.open(database) as fresh:
                assert match == fresh.identify(clip_path())


def test_readers_do_not_wait_for_a_large_write(team, database):
    answers = []
    with tables(team._database, write=True) as view:
        view.add_clips("john", [("digest", "long.wav", None, None, 3600, 3600, bytes(80_000_000))])
        reader = threading.Thread(target=lambda: answers.append(team.identify(clip_path()).speaker), daemon=True)
        reader.start()
        reader.join(30)
        assert answers == ["john"]
