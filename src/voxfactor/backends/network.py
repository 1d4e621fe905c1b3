"""Running an ONNX model that turns Kaldi's log filterbank into a speaker embedding."""

from functools import lru_cache

import numpy as np

from voxfactor.arrays import Array
from voxfactor.backends.model_files import ModelFile
from voxfactor.errors import ModelFileError
from voxfactor.features.bands import N_FBANKS
from voxfactor.runtime import session_of

# Kaldi's floor is absolute. This one, below the strongest band, is the same for speech at a usual level.
_FLOOR_NATS = 19.0
_FEWEST_FRAMES = 25
_MOST_DIMENSIONS = 4096


def network_input(fbank: Array, kept: slice = slice(None)) -> Array:
    """(T, 80), floored and less each band's mean. Bands that are not `kept` are flat, as if they held nothing."""
    heard = np.maximum(fbank[:, kept], fbank[:, kept].max() - _FLOOR_NATS)
    features = np.zeros(fbank.shape, np.float32)
    features[:, kept] = heard - heard.mean(0)
    return features


class Network:
    """Threads may share one. Each call uses one core."""

    def __init__(self, model: ModelFile | bytes) -> None:
        """`model` is a user's file, or the bytes of a background model's own network."""
        self.model, self._subject = model, model.source if isinstance(model, ModelFile) else "the background model"
        self._session = session_of(model.read() if isinstance(model, ModelFile) else model, self._subject)
        inputs, metadata = self._session.get_inputs(), self._session.get_modelmeta().custom_metadata_map
        shapes = [each.shape for each in inputs]
        if len(shapes) != 1 or shapes[0][2:] != [N_FBANKS] or metadata.get("sample_rate", "16000") != "16000":
            raise ModelFileError(
                f"takes {shapes}; a WeSpeaker or 3D-Speaker model takes (batch, frames, 80) at 16 kHz", self._subject
            )
        self._input = inputs[0].name
        self.taper = "povey" if metadata.get("framework") == "3d-speaker" else "hamming"
        self.fbank = "fbank" if self.taper == "povey" else "hamming_fbank"
        stated = self._session.get_outputs()[-1].shape[-1]
        noise = np.random.default_rng(0).normal(size=(100, N_FBANKS))
        self.n_dimensions = stated if isinstance(stated, int) else len(self.embed(noise))

    def __reduce__(self) -> tuple[object, tuple[ModelFile | bytes]]:
        return network_of, (self.model,)

    def embed(self, fbank: Array, kept: slice = slice(None)) -> Array:
        """(T, 80) -> a vector of unit length."""
        features = np.tile(network_input(fbank, kept), (-(-_FEWEST_FRAMES // len(fbank)), 1))
        try:
            vector: Array = self._session.run(None, {self._input: features[None]})[-1][0].astype(np.float32)
        except Exception as error:
            raise ModelFileError(f"the model failed on {len(features)} frames", self._subject) from error
        length = float(np.linalg.norm(vector))
        if vector.ndim != 1 or not 1 < len(vector) <= _MOST_DIMENSIONS or not 0 < length < np.inf:
            raise ModelFileError("does not give one finite vector for a clip", self._subject)
        return vector / length


def network_of(model: ModelFile | bytes) -> Network:
    return _loaded(model, model.source if isinstance(model, ModelFile) else "")


@lru_cache(4)
def _loaded(model: ModelFile | bytes, source: str) -> Network:
    """`source` keeps two places of one file apart."""
    return Network(model)
