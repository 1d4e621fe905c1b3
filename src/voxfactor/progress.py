"""How long work reports to its caller: stages of progress, and the inputs that it left out."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

from voxfactor.errors import VoxfactorError

Result = TypeVar("Result")

Advance: TypeAlias = Callable[[float], object]

# What opens a stage, given its description and number of steps. The command sets a progress bar here.
display: ContextVar[Callable[[str, int], AbstractContextManager[Advance]]] = ContextVar("display")


def stage(description: str, total: int) -> AbstractContextManager[Advance]:
    return display.get(lambda *_: nullcontext(lambda steps: None))(description, total)


def tracked(description: str, results: Iterable[Result], total: int) -> Iterator[Result]:
    """The results, as a stage with one step for each."""
    with stage(description, total) as advance:
        for result in results:
            advance(1)
            yield result


def log_error(error: VoxfactorError) -> None:
    """Tell of an input that was left out, while the work goes on."""
    logging.getLogger("voxfactor").error("%s", error)


def reporting(results: Iterable[Result | VoxfactorError]) -> Iterator[Result | None]:
    """The results, with None in place of each error, which is logged."""
    for result in results:
        if isinstance(result, VoxfactorError):
            log_error(result)
        yield None if isinstance(result, VoxfactorError) else result
