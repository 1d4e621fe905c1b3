import importlib
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from signals import SAMPLE, VOICES, clip_path, talk, write_audio
from voxfactor import Speakers, find_clips
from voxfactor.cli.app import main


def missing(kind, reason):
    if kind in os.environ.get("VOXFACTOR_REQUIRE", "").split(","):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("VOXFACTOR_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "speech").is_dir():
        missing("shared", "the real speech is absent; see CONTRIBUTING.md")
    return folder


@pytest.fixture(scope="session")
def oracle():
    """Imports a library that `make test` does not install."""

    def imported(name):
        try:
            return importlib.import_module(name)
        except ImportError:
            missing("oracles", f"{name} is not installed; run 'make oracles'")

    return imported


@pytest.fixture(scope="session")
def pysptk(oracle):
    return oracle("pysptk")


@pytest.fixture(scope="session")
def libri(shared, tmp_path_factory):
    """A database of every fourth LibriSpeech speaker. Tests must not change it."""
    path = tmp_path_factory.mktemp("libri") / "libri.db"
    with Speakers.open(path) as team:
        list(team.enroll_clips(find_clips(shared / "speech" / "librispeech" / "enroll-21s.csv")[::4]))
    return path


@pytest.fixture(scope="session")
def _enrolled_once(tmp_path_factory):
    path = tmp_path_factory.mktemp("enrolled") / "team.db"
    with Speakers.open(path) as team:
        for name in VOICES:
            team.enroll(name, SAMPLE / "enroll" / name)
    return path


@pytest.fixture
def database(_enrolled_once, tmp_path):
    """A database of the three synthetic voices, which the test may change."""
    return Path(shutil.copy(_enrolled_once, tmp_path))


@pytest.fixture
def team(database):
    with Speakers.open(database) as speakers:
        yield speakers


@pytest.fixture
def meeting(tmp_path):
    return write_audio(tmp_path / "the meeting.wav", talk()[0])


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the command in this process."""

    def run(*arguments):
        logger = logging.getLogger("voxfactor")
        for name in ("handlers", "propagate", "level"):
            monkeypatch.setattr(logger, name, getattr(logger, name))
        monkeypatch.setattr(os, "environ", os.environ.copy())
        monkeypatch.setattr(sys, "argv", ["voxfactor", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Outcome(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def read_only(tmp_path):
    """Names John's clip with a read-only copy of a database, and then tries to remove him. Gives both answers."""
    script = """if True:
        import os, sys
        from voxfactor import Speakers, VoxfactorError
        warm, path, audio = sys.argv[1], sys.argv[2], open(sys.argv[3], "rb").read()
        Speakers.open(warm).identify(audio)  # imports everything while it can be read
        if not os.getuid():
            os.setuid(65534)
        team = Speakers.open(path)
        print(team.identify(audio).speaker)
        try:
            team.remove("john")
        except VoxfactorError as error:
            print(error.cause)
    """

    def answers(database):
        with tempfile.TemporaryDirectory() as folder:
            warm = shutil.copy(database, Path(tmp_path, "warm.db"))
            Path(path := shutil.copy(database, folder)).chmod(0o444)
            Path(folder).chmod(0o555)
            printed = subprocess.check_output([sys.executable, "-c", script, warm, path, clip_path()], text=True)
        return printed.splitlines()

    return answers
