"""The one seam for parallel work: an ordered map, on threads, local processes or a cluster."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from itertools import chain, islice
from typing import Any, Protocol, TypeVar

from threadpoolctl import ThreadpoolController

from voxfactor.errors import SettingsError
from voxfactor.processes import in_processes

Task = TypeVar("Task")
Result = TypeVar("Result")

# This many tasks of about 0.1 s pay for the start of a process.
LONG_JOB_TASKS = 32
# Each takes memory, and a container often sees far more cores than it may use.
_MOST_UNASKED_PROCESSES = 8


class Cluster(Protocol):
    def map(self, function: Callable[[Any], Any], tasks: Iterable[Any], ahead: int) -> Iterator[Any]: ...

    def resident(self, task: object) -> Any:
        """A task that is sent once and stays on the workers, however many maps take it."""


_this_thread = threading.local()
_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)
_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


@contextmanager
def working_with(jobs: int | None, cluster: Cluster | None) -> Iterator[None]:
    jobs_token, cluster_token = _jobs.set(jobs or _jobs.get()), _cluster.set(cluster or _cluster.get())
    try:
        yield
    finally:
        _cluster.reset(cluster_token)
        _jobs.reset(jobs_token)


def _become_worker() -> None:
    _this_thread.is_worker = True


def _as_worker(function: Callable[[Task], Result], task: Task) -> Result:
    """Run a task that came from another process, on one core."""
    _become_worker()
    with single_threaded_blas():
        return function(task)


def active_cluster() -> Cluster | None:
    return None if hasattr(_this_thread, "is_worker") else _cluster.get()


def worker_count() -> int:
    """The jobs that were asked for, or `VOXFACTOR_THREADS`, or else the cores that this process may use."""
    if jobs := _jobs.get():
        return jobs
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    wanted = os.environ.get("VOXFACTOR_THREADS") or str(cores or 1)
    if not wanted.isdecimal() or not int(wanted):
        raise SettingsError(f"is a number from 1 up, not {wanted!r}", "VOXFACTOR_THREADS")
    return int(wanted)


@cache
def _executor(workers: int, process: int) -> Executor:
    # Keyed on the process, because a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(workers, "voxfactor", _become_worker)


class _BlasLimit:
    """Holds BLAS to one thread while any caller is inside. The limit is global, so callers are counted."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._restore = ExitStack()
        self._controller: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._controller = self._controller or ThreadpoolController().select(user_api="blas")
                self._restore.enter_context(self._controller.limit(limits=1))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._restore.close()


# Our matrices are cache-sized, so BLAS's own threads would only fight with ours.
single_threaded_blas = _BlasLimit()


def ordered_map(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    ahead: int = 4,
    *,
    portable: bool = False,
    long: bool = False,
) -> Iterator[Result]:
    """Yield `function(task)` in the order of the tasks, with at most `ahead` of them in flight for each worker.

    A map inside a task runs serially, so the outermost one owns the cores. A `portable` map, whose function and tasks
    can be pickled, goes to the cluster if there is one. If not, and it is `long` enough to pay for their start,
    all threads but one hand their tasks to processes, since Python's lock keeps short calls from running side by side.
    """
    if portable and (cluster := active_cluster()):
        yield from cluster.map(partial(_as_worker, function), tasks, ahead)
        return
    tasks = iter(tasks)
    first_two = list(islice(tasks, 2))
    tasks = chain(first_two, tasks)
    with single_threaded_blas():
        if len(first_two) < 2 or hasattr(_this_thread, "is_worker") or (workers := worker_count()) == 1:
            yield from map(function, tasks)
            return
        if portable and long:
            function = in_processes(partial(_as_worker, function))
            workers = workers if _jobs.get() else min(workers, _MOST_UNASKED_PROCESSES)
        executor = _executor(workers, os.getpid())
        in_flight: deque[Future[Result]] = deque()
        try:
            for task in tasks:
                in_flight.append(executor.submit(function, task))
                if len(in_flight) >= ahead * workers:
                    yield in_flight.popleft().result()
            while in_flight:
                yield in_flight.popleft().result()
        finally:
            for future in in_flight:
                future.cancel()


def batched(items: Iterable[Task], most: int) -> Iterator[list[Task]]:
    items = iter(items)
    while batch := list(islice(items, most)):
        yield batch


def spans(length: int, most: int) -> list[slice]:
    """Consecutive slices of at most `most` items that cover `range(length)`."""
    return [slice(start, min(start + most, length)) for start in range(0, length, most)]
