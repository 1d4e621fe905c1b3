"""Running tasks in other processes: a thread's own local one, or a cluster's worker.

A local one is started afresh, so it neither runs the user's main module again nor inherits their threads' locks,
as those of `multiprocessing` would. It ends when it has been idle for a moment, or its parent is gone.
"""

import logging
import os
import pickle
import secrets
import subprocess
import sys
import threading
from collections.abc import Callable
from logging.handlers import BufferingHandler
from typing import Any, TypeVar

import cloudpickle

Task = TypeVar("Task")
Result = TypeVar("Result")
Notes = list[tuple[int, str]]

_KEPT_FUNCTIONS = 4
_IDLE_SECONDS = 5

# In a worker: the latest functions, with the models that they hold, by token.
_functions: dict[str, Callable[[Any], Any]] = {}
_functions_lock = threading.Lock()
_this_thread = threading.local()


def run_shipped(token: str, function: bytes, task: object) -> tuple[Any, Notes]:
    """A task's result, and what it logged. The function is unpickled only the first time."""
    with _functions_lock:
        work = _functions[token] = _functions.pop(token) if token in _functions else pickle.loads(function)
        for old in list(_functions)[:-_KEPT_FUNCTIONS]:
            del _functions[old]
    logger, notes = logging.getLogger("voxfactor"), BufferingHandler(sys.maxsize)
    logger.addHandler(notes)
    try:
        result, thread = work(task), threading.get_ident()
        return result, [(each.levelno, each.getMessage()) for each in notes.buffer if each.thread == thread]
    finally:
        logger.removeHandler(notes)


def relayed(result: Result, notes: Notes) -> Result:
    for level, note in notes:
        logging.getLogger(__name__).log(level, "%s", note)
    return result


class _Process:
    def __init__(self) -> None:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.popen: Any = subprocess.Popen([sys.executable, "-Pm", __name__], env=environment, **pipes)
        self._tokens: set[str] = set()

    def run(self, token: str, function: bytes, task: object) -> Any:
        with_function = token not in self._tokens
        self._tokens.add(token)
        self.popen.stdin.write(pickle.dumps((os.getcwd(), token, function if with_function else b"", task)))  # noqa: PTH109
        self.popen.stdin.flush()
        return relayed(*pickle.load(self.popen.stdout))


def in_processes(function: Callable[[Task], Result]) -> Callable[[Task], Result]:
    """The same function, for a pool's threads. The first to call it runs it here, and each other in its own process."""
    token, shipped = secrets.token_hex(8), cloudpickle.dumps(function)
    local: set[int] = set()

    def run(task: Task) -> Result:
        thread = threading.get_ident()
        if not local or hasattr(sys, "frozen"):
            local.add(thread)
        if thread not in local:
            try:
                if not hasattr(_this_thread, "process") or _this_thread.process.popen.poll() is not None:
                    _this_thread.process = _Process()
                result: Result = _this_thread.process.run(token, shipped, task)
                return result
            except Exception:  # the process failed or the task did; here the caller will see the latter's error
                local.add(thread)
        return function(task)

    return run


def _serve() -> None:
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    while True:
        (idle := threading.Timer(_IDLE_SECONDS, os._exit, [0])).start()
        folder, *request = pickle.load(sys.stdin.buffer)
        idle.cancel()
        os.chdir(folder)
        replies.write(pickle.dumps(run_shipped(*request)))
        replies.flush()


if __name__ == "__main__":
    try:
        _serve()
    finally:
        os._exit(1)
