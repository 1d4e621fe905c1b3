"""The array type used in annotations, whose shapes docstrings give, and helpers."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def namespace_of(array: Any) -> Any:
    """The array API's functions for a NumPy array or a PyTorch tensor."""
    if isinstance(array, np.ndarray):
        return np
    import array_api_compat.torch

    return array_api_compat.torch


def row_products(rows: Array, matrix: Array) -> Array:
    """rows @ matrix, always four rows to a product. BLAS would round a row differently in a batch of another size."""
    padded = np.concatenate([rows, np.zeros((-len(rows) % 4, len(matrix)), rows.dtype)])
    products: Array = (padded.reshape(-1, 4, len(matrix)) @ matrix).reshape(len(padded), matrix.shape[1])
    return products[: len(rows)]


def unit_length(vectors: Array) -> Array:
    units: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return units


def finite_numbers(blobs: Iterable[bytes], dtype: str) -> Array:
    """The numbers in stored bytes, as float32. Raises ValueError if they are damaged."""
    numbers = np.frombuffer(b"".join(blobs), dtype).astype(np.float32, copy=False)
    if not np.isfinite(numbers).all():
        raise ValueError("it has impossible values")
    return numbers
