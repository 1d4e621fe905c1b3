"""An experiment's output folder, with the cache that lets an interrupted run carry on."""

import hashlib
import os
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from voxfactor.arrays import Array
from voxfactor.errors import VoxfactorError
from voxfactor.files import replacing
from voxfactor.release import __version__


class Cache:
    """Arrays under keys, which are anything with a faithful `repr`. Another release of voxfactor starts afresh."""

    def __init__(self, out: str | os.PathLike[str], experiment: str, outputs: Iterable[str]) -> None:
        """`outputs` are the files that the run will write in `out`. Only this experiment's own may be replaced."""
        self._folder = Path(out, f"{experiment}-cache").absolute()
        if not self._folder.is_dir():
            for name in outputs:
                if Path(out, name).exists():
                    raise VoxfactorError("is not from this experiment; choose another --out", str(Path(out, name)))

    def _path(self, kind: str, key: object) -> Path:
        digest = hashlib.sha256(ascii((__version__, key)).encode()).hexdigest()
        return self._folder / f"{kind}-{digest[:24]}.npz"

    def read(self, kind: str, key: object) -> dict[str, Array] | None:
        try:
            with self._path(kind, key).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                return dict(arrays)
        except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
            return None

    def write(self, kind: str, key: object, arrays: dict[str, Any]) -> dict[str, Array]:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)  # features are biometric data
        with replacing(self._path(kind, key)) as file:
            np.savez(file, **arrays)
        return arrays
