"""The background model: all that is known of voices before anyone is enrolled, as data."""

import hashlib
import io
import json
import os
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from voxfactor.arrays import Array
from voxfactor.backends.protocol import VoiceModel
from voxfactor.eigenvoice.scatter import Plda
from voxfactor.eigenvoice.space import Eigenspace
from voxfactor.errors import ModelFileError, system_cause
from voxfactor.features.bands import CUSTOM, MASKING, N_FEATURES, Band, WideBand
from voxfactor.features.catalogue import from_plain, to_plain
from voxfactor.features.front_end import FrontEnd
from voxfactor.files import replacing
from voxfactor.mixture.archive import LATEST_FORMAT, read_mixtures, write_mixtures
from voxfactor.mixture.model import Factored, Mixture
from voxfactor.recognition.calibration import Calibration
from voxfactor.recognition.impostors import Scales, scales_from

BUNDLED = Path(__file__).parent.parent / "models" / "background.npz"
# Release 0.1 had one set of mixtures and no network. An export holds no audio, so it keeps those, with these.
FORMAT_1_CALIBRATIONS = BUNDLED.with_name("format-1.json")
# The names of the calibrations: without an embedding model, and with one.
BUILTIN, EMBEDDED = "builtin", "embedded"

# Before a band, this marks the eigenspace of a corpus that is too small to replace the one that auto fuses.
CORPUS = "corpus-"

_MOST_FILE_BYTES = 2**29
_MOST_GRAM_ENTRIES = 2**28
_loaded: "weakref.WeakValueDictionary[str, Background]" = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class Background:
    """Two are equal when their files are. `provenance` says what it was trained on, and how.

    `models` are by the front end's output, `network` is an ONNX file, and `familiar` has the scales of embedding
    models by their files' digests. A file of format 1 has only a model of a custom `front_end`.
    """

    digest: str
    data: bytes = field(compare=False, repr=False)
    models: Mapping[str, VoiceModel] = field(compare=False, repr=False)
    network: bytes = field(compare=False, repr=False)
    calibrations: Mapping[str, Calibration] = field(compare=False, repr=False)
    familiar: Mapping[str, Scales] = field(compare=False, repr=False)
    provenance: dict[str, Any] = field(compare=False)
    front_end: FrontEnd = field(compare=False)
    masking: float = field(compare=False)

    @property
    def space(self) -> Eigenspace:
        """The eigenspace of the features that `front_end` extracts."""
        return self.eigenspace_model(Band.WIDE)[1].space

    def eigenspace_model(self, band: Band) -> tuple[str, VoiceModel]:
        """That of the map, eigenvoice and eigendistance methods, with the output that it models."""
        if CUSTOM in self.models:
            return CUSTOM, self.models[CUSTOM]
        return band, self.models.get(CORPUS + band, self.models[band])

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return _from_data, (self.data,)

    @classmethod
    def of(
        cls,
        models: Mapping[str, VoiceModel],
        network: bytes,
        calibrations: Mapping[str, Calibration],
        familiar: Mapping[str, Scales],
        provenance: dict[str, Any],
        custom: FrontEnd | None = None,
        masking: float = MASKING,
    ) -> "Background":
        mixtures: dict[str, Mixture] = {}
        arrays: dict[str, Any] = {"network": np.frombuffer(network, np.uint8)}
        for output, model in models.items():
            mixtures |= ({f"{output}.ubm": model.ubm} if model.ubm else {}) | {
                f"{output}.space": model.space.background
            }
            parts = {"voices": model.space.voices.astype(np.float16), **vars(model.plda)}
            parts |= {f"cohort.{name}": vectors.astype(np.float16) for name, vectors in model.cohorts.items()}
            arrays |= {f"{output}.{name}": array for name, array in parts.items()}
        header = {
            "voxfactor_format": LATEST_FORMAT,
            "background": provenance,
            "mixtures": [*mixtures],
            "prior_strengths": {output: model.prior_strength for output, model in models.items()},
            "calibrations": {kind: calibration.to_plain() for kind, calibration in calibrations.items()},
            "familiar": familiar,
            "masking": masking,
        }
        file = io.BytesIO()
        write_mixtures(file, [*mixtures.values()], header | (to_plain(custom) if custom else {}), **arrays)
        return cls.from_bytes(file.getvalue(), "the new background model")

    def completed(self, other: "Background") -> "Background":
        """The other one, with any custom front end's model that this one has."""
        if CUSTOM not in self.models:
            return other
        models = {**other.models, CUSTOM: self.models[CUSTOM]}
        rest = other.network, other.calibrations, other.familiar, self.provenance, self.front_end, other.masking
        return Background.of(models, *rest)

    @classmethod
    def from_bytes(cls, data: bytes, subject: str) -> "Background":
        if known := _loaded.get(digest := hashlib.sha256(data).hexdigest()):
            return known
        mixtures, header, arrays = read_mixtures(io.BytesIO(data), subject)
        try:
            if header["voxfactor_format"] == 1:
                header, arrays = _from_format_1(header, arrays)
            named = dict(zip(header["mixtures"], mixtures, strict=True))
            masking = float(header["masking"])
            front_end = from_plain(header) if CUSTOM in header["prior_strengths"] else WideBand(masking=masking)
            n_features = N_FEATURES | {CUSTOM: front_end.n_features}
            models = {
                output: _model(output, n_features[output.removeprefix(CORPUS)], float(strength), named, arrays)
                for output, strength in header["prior_strengths"].items()
            }
            calibrations = {kind: Calibration.from_plain(each) for kind, each in header["calibrations"].items()}
            familiar = {model: scales_from(scales) for model, scales in header["familiar"].items()}
            network, provenance = arrays["network"].tobytes(), dict(header["background"])
            background = cls(digest, data, models, network, calibrations, familiar, provenance, front_end, masking)
        except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
            raise ModelFileError(f"is damaged or is not a background model ({error})", subject) from error
        return _loaded.setdefault(digest, background)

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
        with replacing(path, private=False) as file:
            file.write(self.data)


bundled_background = cache(Background.load)


def _from_data(data: bytes) -> Background:
    return Background.from_bytes(data, "the background model")


def _from_format_1(header: dict[str, Any], arrays: dict[str, Array]) -> tuple[dict[str, Any], dict[str, Array]]:
    """Format 1 had two kinds of file: one eigenspace of a custom front end, and the bands with their calibrations."""
    header, no_network = header | {"masking": 0}, {"network": np.empty(0, np.uint8)}
    if "background" in header:
        layout = {"mixtures": ["custom.space"], "prior_strengths": {CUSTOM: 1}, "calibrations": {}, "familiar": {}}
        return header | layout, no_network | {f"custom.{name}": array for name, array in arrays.items()}
    if "familiar" not in header:
        raise ValueError("it holds another kind of model")
    layout = {
        "mixtures": ["wide.ubm", "wide.space", "telephone.ubm", "telephone.space"],
        "prior_strengths": {"wide": 0.3, "telephone": 0.3},
        "calibrations": json.loads(FORMAT_1_CALIBRATIONS.read_bytes()),
    }
    return header | layout | {"background": {}}, no_network | arrays


def _model(
    output: str, n_features: int, prior_strength: float, mixtures: Mapping[str, Mixture], arrays: Mapping[str, Array]
) -> VoiceModel:
    mixture, voices = mixtures[f"{output}.space"], arrays[f"{output}.voices"]
    ubm = mixtures[f"{output}.ubm"] if output in N_FEATURES else None
    plda = Plda(*(arrays[f"{output}.{name}"].astype(np.float64) for name in ("centre", "axes", "between")))
    prefix, size = f"{output}.cohort.", voices.shape[-1:]
    cohorts = {key.removeprefix(prefix): each.astype("f4") for key, each in arrays.items() if key.startswith(prefix)}
    shapes = (voices.shape, plda.centre.shape, plda.axes.shape, plda.between.shape, mixture.n_features)
    fits = not ubm or (isinstance(ubm.covariance, Factored) and ubm.n_features == n_features)
    fits &= all(each.ndim == 2 for each in cohorts.values()) and cohorts.get("plda", plda.axes).shape[1:] == size
    if not fits or shapes != ((mixture.n_components, n_features, *size), size, size * 2, size, n_features):
        raise ValueError("its arrays do not fit together")
    if plda.between.min() < 0:
        raise ValueError("its arrays have impossible values")
    if mixture.n_components * size[0] ** 2 > _MOST_GRAM_ENTRIES:
        raise ValueError("components times the square of eigenvoices is above the limit of 2**28")
    return VoiceModel(Eigenspace(mixture, voices.astype(np.float32)), plda, prior_strength, ubm, cohorts)
