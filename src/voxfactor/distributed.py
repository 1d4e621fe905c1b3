"""Where work runs: how many local cores, or which Dask cluster. Nothing else imports Dask."""

import logging
import pickle
import secrets
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any

from voxfactor.errors import SettingsError, VoxfactorError, needing_extra
from voxfactor.parallel import become_worker, single_threaded_blas, working_with
from voxfactor.release import __version__

_CONNECT_SECONDS = 10
_KEPT_FUNCTIONS = 4

# On a worker: the latest functions, with the models that they hold, by token.
_functions: dict[str, Callable[[Any], Any]] = {}
_functions_lock = threading.Lock()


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
            import cloudpickle
            from distributed import Client

        self._address, self._pickled = address, cloudpickle.dumps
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
        return self._submit(pickle.loads, self._pickled([task]))

    def map(self, function: Callable[[Any], Any], tasks: Iterable[Any], ahead: int, batch: int) -> Iterator[Any]:
        from distributed import Future

        token, tasks = secrets.token_hex(8), iter(tasks)
        shipped, n_threads = self._submit(bytes, self._pickled(function)), sum(self._client.nthreads().values())
        in_flight: deque[Any] = deque()
        while lot := list(islice(tasks, batch)):
            sent = lot[0] if isinstance(lot[0], Future) else self._pickled(lot)
            in_flight.append(self._submit(_run, token, shipped, sent))
            if len(in_flight) >= ahead * max(n_threads, 1):
                yield from self._results(in_flight.popleft())
        while in_flight:
            yield from self._results(in_flight.popleft())

    def _results(self, future: Any) -> Any:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        try:
            results, notes = future.result()
        except (KilledWorker, CancelledError, OSError) as error:
            raise VoxfactorError(
                f"the cluster could not finish the work ({type(error).__name__})", self._address
            ) from error
        for level, note in notes:
            logging.getLogger(__name__).log(level, "%s", note)
        return results


def _release() -> str:
    return __version__


class _Notes(logging.Handler):
    """Keeps what one thread logs, for the client to show."""

    def __init__(self) -> None:
        super().__init__()
        self._thread = threading.get_ident()
        self.kept: list[tuple[int, str]] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.kept.append((record.levelno, record.getMessage()))


def _run(token: str, shipped: bytes, lot: bytes | list[Any]) -> tuple[list[Any], list[tuple[int, str]]]:
    become_worker()
    with _functions_lock:
        function = _functions[token] = _functions.pop(token) if token in _functions else pickle.loads(shipped)
        for old in list(_functions)[:-_KEPT_FUNCTIONS]:
            del _functions[old]
    logger, notes = logging.getLogger("voxfactor"), _Notes()
    logger.addHandler(notes)
    try:
        with single_threaded_blas():
            return [*map(function, pickle.loads(lot) if isinstance(lot, bytes) else lot)], notes.kept
    finally:
        logger.removeHandler(notes)
