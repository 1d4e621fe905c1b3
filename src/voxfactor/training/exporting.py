"""From a PyTorch module on filterbanks to a small ONNX file."""

import io
from collections.abc import Mapping

import numpy as np
import onnx
import torch
from onnx.numpy_helper import from_array, to_array

from voxfactor.features.bands import N_FBANKS


def to_onnx(module: torch.nn.Module, outputs: Mapping[str, Mapping[int, str]]) -> bytes:
    """With 3D-Speaker's input, and `outputs` by name with their free axes.

    Weights are stored in half precision, and the runtime widens them as it loads.
    """
    file, axes = io.BytesIO(), {"feats": {0: "batch", 1: "frames"}, **outputs}
    names = {"input_names": ["feats"], "output_names": [*outputs], "dynamic_axes": axes}
    torch.onnx.export(module.eval(), (torch.zeros(2, 100, N_FBANKS),), file, opset_version=17, dynamo=False, **names)
    model = onnx.load_from_string(file.getvalue())
    for weights in model.graph.initializer:
        if len(weights.dims) > 1 and weights.data_type == onnx.TensorProto.FLOAT:
            name = weights.name
            weights.CopyFrom(from_array(to_array(weights).astype(np.float16), f"{name}.half"))
            model.graph.node.insert(0, onnx.helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT))
    onnx.helper.set_model_props(model, {"framework": "3d-speaker", "sample_rate": "16000"})
    return bytes(model.SerializeToString())
