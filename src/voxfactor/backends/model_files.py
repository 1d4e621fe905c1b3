"""Finding an embedding model: a local ONNX file, or one of WeSpeaker's by a short name."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from voxfactor.choices import HUB_MODELS
from voxfactor.errors import ModelFileError, needing_extra, system_cause

_MOST_FILE_BYTES = 2**30


@dataclass(frozen=True)
class ModelFile:
    """`source` is a short name or an absolute path. Two are equal when the files' contents are."""

    digest: str
    source: str = field(compare=False)

    @classmethod
    def named(cls, source: str | os.PathLike[str]) -> "ModelFile":
        name = os.fspath(source)
        name = name.lower() if name.lower() in HUB_MODELS else str(Path(name).absolute())
        return cls(hashlib.sha256(_contents(name)).hexdigest(), name)

    def read(self) -> bytes:
        """The very model that was named at first, or an error."""
        advice = "give its place with: voxfactor enroll DB --embedding FILE"
        try:
            data = _contents(self.source)
        except ModelFileError as error:
            raise ModelFileError(f"the database's embedding model: {error.cause}; {advice}", self.source) from error
        if hashlib.sha256(data).hexdigest() != self.digest:
            raise ModelFileError(f"is not the embedding model that the database was made with; {advice}", self.source)
        return data


def _contents(source: str) -> bytes:
    path = Path(_downloaded(source) if source in HUB_MODELS else source)
    try:
        if path.stat().st_size > _MOST_FILE_BYTES:
            raise ModelFileError("is above the limit of 1 GB for an embedding model", source)
        return path.read_bytes()
    except OSError as error:
        names = "" if path.suffix else f"; the short names are {', '.join(HUB_MODELS)}"
        raise ModelFileError(system_cause(error) + names, source) from error


def _downloaded(name: str) -> str:
    with needing_extra("embedding"):
        import huggingface_hub

    repository, file_name = HUB_MODELS[name]
    # The cache comes first: it needs no network, and a new upload cannot change a database's model.
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, file_name), str):
        return cached
    try:
        return str(huggingface_hub.hf_hub_download(repository, file_name))
    except Exception as error:  # the client's errors have no common base
        reason = str(error).strip().partition("\n")[0]
        raise ModelFileError(f"could not be downloaded from {repository} ({reason})", name) from error
