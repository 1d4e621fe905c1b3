"""Everything that voxfactor raises about its input."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


class VoxfactorError(Exception):
    """Input that voxfactor cannot use. `subject` names the file or row; `cause` says what is wrong."""

    def __init__(self, cause: str, subject: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.subject = subject

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause}" if self.subject else self.cause


class AudioError(VoxfactorError):
    """Audio that is missing or cannot be decoded."""


class NoSpeechError(AudioError):
    """Audio that is silent or too short."""


class SourceError(VoxfactorError):
    """A list or folder that cannot be read as clips."""


class DatabaseError(VoxfactorError):
    """A speaker database that cannot be opened, read or changed."""


class SpeakerError(VoxfactorError):
    """A name that is unusable, unknown or taken."""


class ModelFileError(VoxfactorError):
    """A saved model that is damaged, foreign or from a newer release."""


class SettingsError(VoxfactorError, ValueError):
    """An option outside its range, or at odds with the database."""


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Wraps the imports of an optional dependency."""
    try:
        yield
    except ImportError as error:
        advice = f'in voxfactor\'s folder, run: pip install ".[{extra}]"'
        raise SettingsError(f"this needs {error.name}, of the '{extra}' extra; {advice}") from error


def system_cause(error: OSError) -> str:
    """The operating system's reason, without the number and file name that `str` adds."""
    return (os.strerror(error.errno) if error.errno else str(error)).lower()
