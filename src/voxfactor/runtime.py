"""Loading a network into onnxruntime."""

from typing import Any

from voxfactor.errors import ModelFileError, SettingsError

_OLDEST = (1, 29)


def session_of(model: bytes, subject: str) -> Any:
    """Threads may share one. Each call uses one core."""
    import onnxruntime

    # We ask for a later one, but another package may have put an old one in its place.
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < _OLDEST:
        raise SettingsError(f"onnxruntime {onnxruntime.__version__} miscomputes these models; install 1.29 or later")
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors have no common base
        raise ModelFileError("is not an ONNX model that onnxruntime can load", subject) from error
