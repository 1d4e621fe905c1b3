"""The reference model: all that the default recogniser knows before anyone is enrolled."""

import hashlib
import io
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import TypeAlias

from voxfactor.arrays import Array
from voxfactor.errors import ModelFileError
from voxfactor.features.bands import Band
from voxfactor.mixture.archive import read_mixtures, write_mixtures
from voxfactor.mixture.model import Factored
from voxfactor.recognition.background import checked_space, space_arrays
from voxfactor.recognition.calibration import Calibration
from voxfactor.recognition.voiceprints import BandModel

BUNDLED = Path(__file__).parent.parent / "models" / "reference.npz"

# The mean and deviation of an embedding model's cosine between different voices, in each band.
Scales: TypeAlias = Mapping[Band, tuple[float, float]]

_KINDS = ("builtin", "embedded")
_loaded: dict[str, "Reference"] = {}


@dataclass(frozen=True, eq=False)
class Reference:
    """`calibrations` are by band and by whether there is an embedding. `familiar` is by a model file's digest."""

    digest: str
    data: bytes
    bands: Mapping[Band, BandModel]
    calibrations: Mapping[tuple[Band, bool], Calibration]
    familiar: Mapping[str, Scales]

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return _unpickled, (self.data,)

    @classmethod
    def of(
        cls,
        bands: Mapping[Band, BandModel],
        calibrations: Mapping[tuple[Band, bool], Calibration],
        familiar: Mapping[str, Scales],
    ) -> "Reference":
        file = io.BytesIO()
        arrays: dict[str, Array] = {}
        for band, model in bands.items():
            arrays |= {f"{band}.{name}": array for name, array in space_arrays(model.space, model.plda).items()}
        for (band, embedded), calibration in calibrations.items():
            arrays |= {f"{band}.{_KINDS[embedded]}.{name}": array for name, array in vars(calibration).items()}
        mixtures = [mixture for band in Band for mixture in (bands[band].prior, bands[band].space.background)]
        write_mixtures(file, mixtures, {"familiar": familiar}, **arrays)
        return cls.from_bytes(file.getvalue(), "the new reference model")

    @staticmethod
    def already_loaded(digest: str) -> "Reference | None":
        return _loaded.get(digest)

    @classmethod
    def from_bytes(cls, data: bytes, subject: str) -> "Reference":
        digest = hashlib.sha256(data).hexdigest()
        if digest in _loaded:
            return _loaded[digest]
        mixtures, header, arrays = read_mixtures(io.BytesIO(data), subject)

        def under(prefix: str) -> dict[str, Array]:
            return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

        try:
            bands, calibrations = {}, {}
            for band, prior, aligning in zip(Band, mixtures[::2], mixtures[1::2], strict=True):
                if prior.n_features != band.n_features or not isinstance(prior.covariance, Factored):
                    raise ValueError("its arrays do not fit together")
                bands[band] = BandModel(band, prior, *checked_space(aligning, under(f"{band}."), band.n_features))
                for embedded in (False, True):
                    parts = under(f"{band}.{_KINDS[embedded]}.")
                    calibrations[band, embedded] = Calibration(*(parts[field.name] for field in fields(Calibration)))
                    calibrations[band, embedded].check(embedded=embedded)
            familiar = {model: scales_from(scales) for model, scales in header["familiar"].items()}
        except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
            raise ModelFileError(f"is damaged ({error})", subject) from error
        return _loaded.setdefault(digest, cls(digest, data, bands, calibrations, familiar))


def _unpickled(data: bytes) -> Reference:
    return Reference.from_bytes(data, "the reference model")


def scales_from(plain: Mapping[str, list[float]]) -> Scales:
    return {Band(band): (float(mean), float(deviation)) for band, (mean, deviation) in plain.items()}


@cache
def bundled_reference() -> Reference:
    return Reference.from_bytes(BUNDLED.read_bytes(), str(BUNDLED))
