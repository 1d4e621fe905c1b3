"""Estimators in files: their parameters as JSON beside their mixtures' arrays."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from voxfactor.errors import ModelFileError, system_cause
from voxfactor.files import replacing
from voxfactor.mixture.archive import read_mixtures, write_mixtures
from voxfactor.mixture.model import Mixture

Estimator = TypeVar("Estimator")

_LOADABLE: dict[str, type] = {}


def loadable(cls: type[Estimator]) -> type[Estimator]:
    """Allow files to name this class. They can name no other."""
    _LOADABLE[cls.__name__] = cls
    return cls


def _plain(value: Any) -> Any:
    if isinstance(value, BaseEstimator):
        parameters = {name: _plain(item) for name, item in value.get_params(deep=False).items()}
        return {"class": type(value).__name__, "parameters": parameters}
    if isinstance(value, np.random.RandomState):
        return None
    return value.item() if isinstance(value, np.generic) else value


def _built(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return _LOADABLE[value["class"]](**{name: _built(item) for name, item in value["parameters"].items()})


def save(
    path: str | os.PathLike[str],
    estimator: BaseEstimator,
    mixtures: Sequence[Mixture],
    header: dict[str, Any],
) -> None:
    with replacing(path, private=False) as file:
        write_mixtures(file, mixtures, header | {"estimator": _plain(estimator)})


@contextmanager
def loading(
    path: str | os.PathLike[str], expected: type[Estimator]
) -> Iterator[tuple[Estimator, list[Mixture], dict[str, Any]]]:
    """The unfitted estimator, its mixtures and its header. Anything amiss in them is a `ModelFileError`."""
    subject = os.fspath(path)
    try:
        with Path(path).open("rb") as file:
            mixtures, header, _ = read_mixtures(file, subject)
        estimator = _built(header["estimator"])
        if not isinstance(estimator, expected):
            raise ModelFileError(f"holds a {type(estimator).__name__}, not a {expected.__name__}", subject)
        yield estimator, mixtures, header
    except OSError as error:
        raise ModelFileError(system_cause(error), subject) from error
    except (KeyError, TypeError, ValueError) as error:
        raise ModelFileError(f"is damaged or is not a saved estimator ({error})", subject) from error
