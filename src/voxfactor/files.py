"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from voxfactor.errors import SettingsError


def check_replaceable(path: str | os.PathLike[str], mark: bytes, kind: str) -> None:
    """Refuse a place that has no folder, or a file that is not an earlier one of this `kind`, known by its `mark`."""
    target = Path(path)
    if not target.absolute().parent.is_dir():
        raise SettingsError("its folder does not exist", os.fspath(path))
    if target.exists():
        with target.open("rb") as file:
            start = file.read(1024)
        if start and mark not in start:
            raise SettingsError(f"exists and is not {kind} of voxfactor's, so it is left alone", os.fspath(path))


@contextmanager
def drafting(path: str | os.PathLike[str]) -> Iterator[Path]:
    """The place for a new file, which replaces `path` once it is complete."""
    target = Path(path)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        yield draft
        draft.replace(target)
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: str | os.PathLike[str], *, private: bool = True) -> Iterator[IO[bytes]]:
    """The same, as an open file. A `private` one is for its owner alone, as what holds people's names should be."""
    opener = partial(os.open, mode=0o600 if private else 0o666)
    with drafting(path) as draft, open(draft, "xb", opener=opener) as file:
        yield file
