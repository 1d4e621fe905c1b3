"""Mixtures as plain arrays in NumPy's .npz format. Nothing is pickled, and what is read is checked."""

import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import IO, Any

import numpy as np

from voxfactor.arrays import Array
from voxfactor.errors import ModelFileError
from voxfactor.mixture.model import Covariance, Diagonal, Factored, Full, Mixture

# Format 2 is that of background models. Every other archive has format 1.
LATEST_FORMAT = 2
_MOST_BYTES = 2**31
_EXTRA = "extra."


def write_mixtures(file: IO[bytes], mixtures: Sequence[Mixture], header: Mapping[str, Any], **extras: Array) -> None:
    """Write mixtures with a JSON header, and any further arrays of floats or bytes."""
    header = {"voxfactor_format": 1, **header, "n_mixtures": len(mixtures)}
    arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    for index, mixture in enumerate(mixtures):
        parts = {field.name: getattr(mixture.covariance, field.name) for field in fields(mixture.covariance)}
        parts |= {"weights": mixture.weights, "means": mixture.means}
        arrays |= {f"{index}.{name}": array for name, array in parts.items()}
    np.savez(file, **arrays, **{_EXTRA + name: array for name, array in extras.items()})  # type: ignore[arg-type]


def read_mixtures(file: IO[bytes], subject: str) -> tuple[list[Mixture], dict[str, Any], dict[str, Array]]:
    """The mixtures, header and further arrays that `write_mixtures` wrote. `subject` names the file in errors."""
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            if arrays.zip and sum(member.file_size for member in arrays.zip.infolist()) > _MOST_BYTES:
                raise ModelFileError("holds more than the limit of 2 GB of parameters", subject)
            header = json.loads(arrays["header"].tobytes())
            if header["voxfactor_format"] > LATEST_FORMAT:
                raise ModelFileError("was saved by a newer voxfactor; upgrade to read it", subject)
            extras = {name.removeprefix(_EXTRA): arrays[name] for name in arrays if name.startswith(_EXTRA)}
            if not all(array.dtype.kind in "fu" and np.isfinite(array).all() for array in extras.values()):
                raise ValueError("an array has impossible values")
            return [_mixture(arrays, f"{index}.") for index in range(header["n_mixtures"])], header, extras
    except (ValueError, KeyError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise ModelFileError(f"is damaged or is not a voxfactor model ({error})", subject) from error


def _mixture(arrays: Mapping[str, Array], prefix: str) -> Mixture:
    def read(name: str, *lengths: set[int] | None, positive: bool = False) -> Array:
        array = arrays[prefix + name]
        fits = array.ndim == len(lengths) and all(
            length > 0 if allowed is None else length in allowed
            for length, allowed in zip(array.shape, lengths, strict=True)
        )
        if not fits or array.dtype.kind != "f":
            raise ValueError(f"{name} have the wrong shape or type")
        if not np.isfinite(array).all() or (positive and array.min() <= 0):
            raise ValueError(f"{name} have impossible values")
        return array.astype(np.float64, copy=False)

    means = read("means", None, None)
    components, features = ({length} for length in means.shape)
    weights = read("weights", components, positive=True)
    if abs(weights.sum() - 1) > 1e-8:
        raise ValueError("weights do not add up to 1")
    covariance: Covariance
    if prefix + "loadings" in arrays:
        loadings = read("loadings", components | {1}, features, None)
        covariance = Factored(loadings, read("noise", components | {1}, features | {1}, positive=True))
    elif prefix + "matrices" in arrays:
        covariance = Full(read("matrices", components, features, features))
        _ = covariance.cholesky  # refuses what is not positive definite
    else:
        covariance = Diagonal(read("variances", components, features, positive=True))
    return Mixture(weights, means, covariance)
