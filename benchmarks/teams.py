"""Databases of the real speech. They are kept in `build/`, under the digest of the background model."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from timing import BUILD, CAMPPLUS, SPEECH
from voxfactor import Speakers
from voxfactor.features.utterances import utterance_of
from voxfactor.parallel import ordered_map
from voxfactor.recognition.background import bundled_background

ENGINES = {"built in": None, "with CAM++": CAMPPLUS}


def cached_path(name: str) -> Path:
    path = BUILD / "teams" / bundled_background().digest[:12] / f"{name.replace('/', '-')}.db"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def enrolled(name: str, embedding: Path | None = None, method: str = "auto") -> Path:
    """The database of a list such as "an4/enroll"."""
    path = cached_path(f"{name}-{embedding.stem if embedding else method}")
    if not path.exists():
        with Speakers.open(path.with_suffix(".part"), method=method, embedding=embedding) as team:
            for result in team.enroll_clips(SPEECH / f"{name}.csv"):
                assert not result.errors, result.errors
        path.with_suffix(".part").rename(path)
    return path


def names_given(team: Speakers, clips, **options) -> np.ndarray:
    return np.array([getattr(match, "speaker", None) or "" for match in team.identify_clips(clips, **options)])


def speech_of(team: Speakers, signals: Iterable[np.ndarray]) -> list[np.ndarray]:
    """For the measurements that need more of the scores than the public interface gives."""
    front_end = team.settings.filterbanks
    return list(ordered_map(lambda samples: utterance_of([samples], front_end).speech, signals))


def only(path: Path, names: Iterable[str], scratch: str) -> Speakers:
    """A copy from which everyone else has been removed."""
    export, copy = path.with_suffix(".export"), Path(scratch, "some.db")
    if not export.exists():
        with Speakers.open(path) as team:
            team.export(export)
    team = Speakers.open(shutil.copy(export, copy))
    team.remove(*set(team.names) - set(names))
    return team
