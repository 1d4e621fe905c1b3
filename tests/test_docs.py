"""Runs each page's examples in order, in a folder with the files that they name. The speech is synthetic."""

import os
import re
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from signals import SAMPLE, VOICES, speech, talk, write_audio
from voxfactor import Speakers
from voxfactor.training.channels import at_speed

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name, voice in (("ada", "cori"), ("bo", "john")):
        shutil.copytree(SAMPLE / "enroll" / voice, folder / "people" / name)
        shutil.copytree(SAMPLE / "test" / voice, folder / "more-people" / name)
    for voice, speed, number in product(VOICES, (0.85, 1.15), (1, 2)):
        samples = at_speed(speech(voice, number, "enroll"), speed)
        write_audio(folder / "corpus" / f"{voice}-{speed}" / f"{number}.wav", samples)
    write_audio(folder / "strangers" / "a.wav", np.tile(speech("ljspeech"), 35))
    write_audio(folder / "meeting.wav", talk()[0])
    write_audio(folder / "call.mp3", speech("cori"), codec="libmp3lame")
    write_audio(folder / "ada-1.m4a", speech("cori", 1, "enroll"), codec="aac", container_format="ipod")
    write_audio(folder / "ada-2.wav", speech("cori", 2))
    (folder / "meeting.srt").write_text("1\n00:00:00,500 --> 00:00:02,000\nHello\n")
    (folder / "pairs.txt").write_text("1 ada-2.wav call.mp3\n0 ada-2.wav strangers/a.wav\n")
    with Speakers.open(folder / "team.db") as team:
        list(team.enroll_clips(folder / "people"))
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_the_examples_run(page, files, tmp_path):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    examples = EXAMPLE.findall(page.read_text("utf-8"))
    # The README's first two commands make environments, and run these very tests.
    shell = "".join(code for kind, code in examples if kind == "sh" and not code.startswith("make "))
    python = "".join(code for kind, code in examples if kind == "python")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for arguments in (["sh", "-ec", shell], [sys.executable, "-c", python]):
        ended = subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "src" / "voxfactor" / "models" / "README.md"], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
