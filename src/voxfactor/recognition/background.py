"""A background model: what speech and voices are like in general, before anyone is enrolled."""

import hashlib
import io
import os
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from voxfactor.arrays import Array
from voxfactor.eigenvoice.scatter import Plda
from voxfactor.eigenvoice.space import Eigenspace
from voxfactor.errors import ModelFileError, system_cause
from voxfactor.features.catalogue import from_plain, to_plain
from voxfactor.features.front_end import FrontEnd
from voxfactor.files import replacing
from voxfactor.mixture.archive import read_mixtures, write_mixtures
from voxfactor.mixture.model import Mixture

BUNDLED = Path(__file__).parent.parent / "models" / "background.npz"

_MOST_FILE_BYTES = 2**29
_MOST_GRAM_ENTRIES = 2**28
_loaded: "weakref.WeakValueDictionary[str, Background]" = weakref.WeakValueDictionary()


def as_stored(space: Eigenspace) -> Eigenspace:
    """The space with the rounding that its file will have: eigenvoices are kept as float16."""
    return Eigenspace(space.background, space.voices.astype(np.float16).astype(np.float32))


def space_arrays(space: Eigenspace, plda: Plda) -> dict[str, Array]:
    return {
        "voices": space.voices.astype(np.float16),
        "centre": plda.centre,
        "axes": plda.axes,
        "between": plda.between,
    }


def checked_space(mixture: Mixture, arrays: Mapping[str, Array], n_features: int) -> tuple[Eigenspace, Plda]:
    """The inverse of `space_arrays`. Raises ValueError or KeyError for arrays that are no eigenspace."""
    voices, plda = arrays["voices"], Plda(*(arrays[name].astype(np.float64) for name in ("centre", "axes", "between")))
    size = voices.shape[-1:]
    shapes = (voices.shape, plda.centre.shape, plda.axes.shape, plda.between.shape)
    if shapes != ((mixture.n_components, n_features, *size), size, size * 2, size):
        raise ValueError("its arrays do not fit together")
    if mixture.n_features != n_features or plda.between.min() < 0:
        raise ValueError("its arrays have impossible values")
    if mixture.n_components * size[0] ** 2 > _MOST_GRAM_ENTRIES:
        raise ValueError("components times the square of eigenvoices is above the limit of 2**28")
    return Eigenspace(mixture, voices.astype(np.float32)), plda


@dataclass(frozen=True)
class Background:
    """Two are equal when their files are. `provenance` says what it was trained on, and how."""

    digest: str
    data: bytes = field(compare=False, repr=False)
    front_end: FrontEnd = field(compare=False)
    space: Eigenspace = field(compare=False, repr=False)
    plda: Plda = field(compare=False, repr=False)
    provenance: dict[str, Any] = field(compare=False)

    @classmethod
    def of(cls, front_end: FrontEnd, space: Eigenspace, plda: Plda, provenance: dict[str, Any]) -> "Background":
        file, header = io.BytesIO(), {"background": provenance, **to_plain(front_end)}
        write_mixtures(file, [space.background], header, **space_arrays(space, plda))
        return cls.from_bytes(file.getvalue(), "the new background model")

    @staticmethod
    def already_loaded(digest: str) -> "Background | None":
        return _loaded.get(digest)

    @classmethod
    def from_bytes(cls, data: bytes, subject: str) -> "Background":
        mixtures, header, arrays = read_mixtures(io.BytesIO(data), subject)
        try:
            if "background" not in header:
                raise ValueError("it holds another kind of model")
            (mixture,), front_end, digest = mixtures, from_plain(header), hashlib.sha256(data).hexdigest()
            space, plda = checked_space(mixture, arrays, front_end.n_features)
            return _loaded.setdefault(digest, cls(digest, data, front_end, space, plda, dict(header["background"])))
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise ModelFileError(f"is damaged or is not a background model ({error})", subject) from error

    @classmethod
    def load(cls, path: str | os.PathLike[str] = BUNDLED) -> "Background":
        """Read a file of `voxfactor background train`, or the model that comes with the package."""
        try:
            if Path(path).stat().st_size > _MOST_FILE_BYTES:
                raise ModelFileError("is above the limit of 512 MB for a background model", os.fspath(path))
            return cls.from_bytes(Path(path).read_bytes(), os.fspath(path))
        except OSError as error:
            raise ModelFileError(system_cause(error), os.fspath(path)) from error

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as file:
            file.write(self.data)
