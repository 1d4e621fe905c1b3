"""Where work runs: how many local cores, or which Dask cluster. Nothing else imports Dask."""

import logging
import pickle
import secrets
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import cloudpickle

from voxfactor.errors import SettingsError, VoxfactorError, needing_extra
from voxfactor.parallel import working_with
from voxfactor.processes import relayed, run_shipped
from voxfactor.release import __version__

_CONNECT_SECONDS = 10


@contextmanager
def workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[None]:
    """Within this, work uses `jobs` local cores, and bulk work the Dask cluster whose `scheduler` has that address.

    Workers need the same voxfactor, and the audio at the same paths. They run what they are sent, and are trusted.
    """
    if jobs is not None and not 1 <= jobs <= 1024:
        raise SettingsError(f"jobs is a number from 1 to 1024, not {jobs}")
    with ExitStack() as stack:
        stack.enter_context(working_with(jobs, None if scheduler is None else _Dask(scheduler, stack)))
        yield


class _Dask:
    """Everything is submitted and nothing scattered, so the scheduler can redo whatever a lost worker held."""

    def __init__(self, address: str, stack: ExitStack) -> None:
        with needing_extra("dask"):
            from distributed import Client

        self._address = address
        try:
            client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, direct_to_workers=True)  # type: ignore[no-untyped-call]
        except (OSError, ValueError, RuntimeError) as error:
            raise SettingsError(
                "no Dask scheduler answers there; an address is like tcp://host:8786", address
            ) from error
        self._client = stack.enter_context(client)
        if not client.nthreads():
            logging.getLogger(__name__).warning("%s: waiting for the cluster's first worker", address)
            client.wait_for_workers(1)
        try:
            releases = set(client.run(_release).values())
        except ImportError:
            releases = {"none"}
        if releases != {__version__}:
            raise SettingsError(f"its workers need voxfactor {__version__}, and have {', '.join(releases)}", address)

    def _submit(self, function: Callable[..., Any], *arguments: object) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, pure=False)

    def resident(self, task: object) -> Any:
        return self._submit(pickle.loads, cloudpickle.dumps(task))

    def map(self, function: Callable[[Any], Any], tasks: Iterable[Any], ahead: int) -> Iterator[Any]:
        from distributed import Future

        token = secrets.token_hex(8)
        shipped, n_threads = self._submit(bytes, cloudpickle.dumps(function)), sum(self._client.nthreads().values())
        in_flight: deque[Any] = deque()
        for task in tasks:
            sent = task if isinstance(task, Future) else cloudpickle.dumps(task)
            in_flight.append(self._submit(_run, token, shipped, sent))
            if len(in_flight) >= ahead * max(n_threads, 1):
                yield self._result(in_flight.popleft())
        while in_flight:
            yield self._result(in_flight.popleft())

    def _result(self, future: Any) -> Any:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        try:
            return relayed(*future.result())
        except (KilledWorker, CancelledError, OSError) as error:
            raise VoxfactorError(
                f"the cluster could not finish the work ({type(error).__name__})", self._address
            ) from error


def _release() -> str:
    return __version__


def _run(token: str, function: bytes, task: object) -> tuple[Any, list[tuple[int, str]]]:
    return run_shipped(token, function, pickle.loads(task) if isinstance(task, bytes) else task)
