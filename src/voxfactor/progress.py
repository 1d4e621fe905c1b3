"""How long work reports to its caller."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias, TypeVar

from voxfactor.errors import VoxfactorError

Result = TypeVar("Result")

Advance: TypeAlias = Callable[[float], object]
# Opens a stage, given its description and number of steps.
Progress: TypeAlias = Callable[[str, int], AbstractContextManager[Advance]]
# Hears of an input that was left out.
OnError: TypeAlias = Callable[[VoxfactorError], object]


def silent(description: str, total: int) -> AbstractContextManager[Advance]:
    return nullcontext(lambda steps: None)


def counting(results: Iterable[Result], advance: Advance) -> Iterator[Result]:
    for result in results:
        advance(1)
        yield result


def reporting(results: Iterable[Result | VoxfactorError], on_error: OnError) -> Iterator[Result | None]:
    """The results, with None in place of each error, which goes to `on_error`."""
    for result in results:
        if isinstance(result, VoxfactorError):
            on_error(result)
            yield None
        else:
            yield result


def log_error(error: VoxfactorError) -> None:
    logging.getLogger("voxfactor").warning("%s", error)
