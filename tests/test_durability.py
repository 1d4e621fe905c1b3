import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from signals import COMMAND, SAMPLE, VOICES, clip_path, query, speech, talk
from voxfactor import DatabaseError, ModelFileError, SpeakerError, Speakers

HERE = Path(__file__).parent


def test_being_killed_at_200_moments_leaves_it_as_before_or_as_after(database):
    environment = os.environ | {"VOXFACTOR_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    outcomes = json.loads(subprocess.check_output([sys.executable, HERE / "kill_points.py", database], env=environment))
    assert len(outcomes) == 200
    assert {outcome for _, outcome, _ in outcomes} == {"before", "after"}
    assert any(midway for _, _, midway in outcomes)


def test_a_full_disk_leaves_it_as_before(database, tmp_path):
    before = database.read_bytes()

    def limit(size):
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    calls = [
        (len(before) + 20_000, ("enroll", database, SAMPLE / "test" / "john", "--speaker", "ada")),
        (50_000, ("speakers", "remove", database, "john")),
        (50_000, ("export", database, tmp_path / "models.db")),
    ]
    for size, arguments in calls:
        ended = subprocess.run(
            [*COMMAND, *arguments], capture_output=True, text=True, preexec_fn=lambda size=size: limit(size)
        )
        assert (ended.returncode, "full" in ended.stderr, "Traceback" in ended.stderr) == (1, True, False)
        with Speakers.open(database) as team:
            assert [each.n_clips for each in team.summary()] == [4, 4, 4]
    assert [path.name for path in tmp_path.iterdir()] == [database.name]


def test_an_interrupted_bulk_enrolment_carries_on(team, tmp_path):
    with Speakers.open(tmp_path / "bulk.db") as bulk:
        next(bulk.enroll_clips(SAMPLE / "enroll"))
        assert [(each.n_added, each.n_duplicates) for each in bulk.enroll_clips(SAMPLE / "enroll")] == [
            (0, 4),
            (4, 0),
            (4, 0),
        ]
        assert bulk.identify(clip_path()) == team.identify(clip_path())


def test_eight_processes_enrol_while_threads_identify(team, database):
    jobs = [("ada" if index % 2 else f"p{index}", clip_path("cori", 1 + index // 2, "enroll")) for index in range(8)]
    writers = [
        subprocess.Popen([*COMMAND, "enroll", database, clip, "--speaker", name], stderr=subprocess.DEVNULL)
        for name, clip in jobs
    ]

    def answers(_):
        found = {team.identify(clip_path()).speaker}
        while any(writer.poll() is None for writer in writers):
            found.add(team.identify(clip_path()).speaker)
        return found

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(answers, range(3))) == [{"john"}] * 3
    assert [writer.wait() for writer in writers] == [0] * 8
    assert {each.name: each.n_clips for each in team.summary()} == dict.fromkeys([*VOICES, "ada"], 4) | dict.fromkeys(
        ["p0", "p2", "p4", "p6"], 1
    )


def test_a_read_only_database_is_searched_and_says_that_it_cannot_change(database, read_only):
    assert read_only(database) == ["john", "the database or its folder is read-only"]


def test_removal_leaves_nothing_that_was_fitted_on_the_person(team, database, tmp_path):
    team.tune(held_out=0, n_epochs=1)
    packed = query(database, "SELECT voiceprint FROM voiceprints WHERE speaker_id = 2 AND backend = 'mfa/wide'")[0][0]
    team.remove("john")
    assert not any(packed[start : start + 32] in database.read_bytes() for start in range(0, len(packed) - 32, 999))
    assert [path.name for path in tmp_path.iterdir()] == [database.name]
    with Speakers.open(tmp_path / "without.db") as without:
        for name in ("cori", "ljspeech"):
            without.enroll(name, SAMPLE / "enroll" / name)
        assert team.identify(clip_path()) == without.identify(clip_path())


@pytest.mark.parametrize("method", ["auto", "eigenvoice"])
def test_an_export_answers_alike_and_holds_no_audio(command, database, tmp_path, method):
    with Speakers.open(database, method=method) as team:
        team.tune(held_out=0, n_epochs=1)
        path = tmp_path / "models.db"
        for _ in range(2):
            assert command("export", database, path).status == 0
        with Speakers.open(path) as export:
            for ask in (
                lambda own: own.identify(clip_path()),
                lambda own: own.verify("cori", clip_path()),
                lambda own: own.timeline(talk()[0], sample_rate=16000),
                lambda own: own.stream(16000).push(talk()[0]),
                Speakers.summary,
            ):
                assert ask(export) == ask(team)
    assert not any(part in path.read_bytes() for part in (b"fLaC", b".opus"))
    for arguments in (
        ["tune", path],
        ["enroll", path, clip_path(), "--speaker", "ada"],
        ["enroll", path, "--method", "mfa"],
    ):
        assert "is an export" in command(*arguments).err
    before = database.read_bytes()
    assert "left alone" in command("export", path, database).err
    assert database.read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE voiceprints SET voiceprint = x'00' WHERE backend GLOB 'plda*'",
        "UPDATE voiceprints SET voiceprint = 'text'",
        "DELETE FROM voiceprints WHERE speaker_id = 1",
        "UPDATE voiceprints SET voiceprint = zeroblob(length(voiceprint)) WHERE backend GLOB 'mfa*'",
        "UPDATE voiceprints SET voiceprint = x'ffff' WHERE backend GLOB 'mfa*'",
        "UPDATE background SET digest = '', archive = substr(archive, 1, 99999)",
        "DELETE FROM background",
        "UPDATE state SET strangers = '[]'",
        "UPDATE state SET settings = '{}'",
    ],
)
def test_damaged_models_are_refused(database, damage):
    query(database, damage)
    with pytest.raises((DatabaseError, ModelFileError), match=r"team\.db.*damaged"), Speakers.open(database) as team:
        team.identify(clip_path())


def _one_name(name):
    return " ".join(name.lower().replace("e\u0301", "é").split())


class Enrolments(RuleBasedStateMachine):
    """Against a dictionary from each person to their spelling and clips."""

    names = st.sampled_from(["Zoé", " zoe\u0301", "ZOÉ", "007", "7", "王 芳", "王  芳", "'; DROP TABLE clips --"])

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.team, self.people = Speakers.open(Path(self.folder.name, "a.db")), {}

    def teardown(self):
        self.team.close()
        self.folder.cleanup()

    @rule(name=names, clip=st.integers(0, 2))
    def enroll(self, name, clip):
        _, clips = self.people.setdefault(_one_name(name), (" ".join(name.replace("e\u0301", "é").split()), set()))
        assert self.team.enroll(name, speech()[8000 * clip :][:12000], sample_rate=16000).n_added == (clip not in clips)
        clips.add(clip)

    @rule(name=names)
    def remove(self, name):
        if self.people.pop(_one_name(name), None):
            self.team.remove(name)
        else:
            with pytest.raises((SpeakerError, DatabaseError)):
                self.team.remove(name)

    @rule(old=names, new=names)
    def rename(self, old, new):
        if _one_name(old) in self.people and _one_name(new) not in self.people.keys() - {_one_name(old)}:
            self.team.rename(old, new)
            self.people[_one_name(new)] = (
                " ".join(new.replace("e\u0301", "é").split()),
                self.people.pop(_one_name(old))[1],
            )
        else:
            with pytest.raises((SpeakerError, DatabaseError)):
                self.team.rename(old, new)

    @invariant()
    def agrees(self):
        expected = {name: len(clips) for name, clips in self.people.values()}
        assert {each.name: each.n_clips for each in self.team.summary()} == expected
        if expected:
            assert {
                each.speaker for each in self.team.identify(speech()[:12000], sample_rate=16000, top=9).candidates
            } == set(expected)


TestEnrolments = Enrolments.TestCase
TestEnrolments.settings = settings(derandomize=True, deadline=None, max_examples=12, stateful_step_count=15)
