"""Shares tasks between this process and helper processes on the same machine.

Much of the work on a small image is Python's own, which threads cannot do side by side.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

from loky import BrokenProcessPool, ProcessPoolExecutor

from taxasieve.core.errors import TaxasieveError

# Each process has one core, so its libraries need no threads of their own.
_ONE_THREAD = {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_own: dict[str, Callable[[Any], Any]] = {}


def run(
    setup: Callable[[int], Callable[[Any], Any]], tasks: Iterable[Any], processes: int
) -> Iterator[Any]:
    """As `workers.run`. This process starts at once, and each helper joins in when it is ready."""
    tasks, done = iter(tasks), object()
    with ExitStack() as stack:
        busy: dict[Future[Any], Executor] = {}
        for _ in range(processes - 1):
            lifeline, _ours = map(stack.enter_context, Pipe(duplex=False))
            helper = ProcessPoolExecutor(
                1, initializer=_end_with_parent, initargs=(lifeline,), env=_ONE_THREAD
            )
            stack.callback(helper.shutdown, kill_workers=True)
            busy[helper.submit(_begin, setup)] = helper
        starting, work = set(busy), setup(1)
        here = stack.enter_context(ThreadPoolExecutor(1))
        free: list[Executor] = [here]
        while True:
            while free and (task := next(tasks, done)) is not done:
                worker = free.pop()
                busy[worker.submit(work if worker is here else _work, task)] = worker
            if busy.keys() <= starting:
                return
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                free.append(busy.pop(future))
                try:
                    result = future.result()
                except BrokenProcessPool as error:
                    raise TaxasieveError(
                        "A helper process was stopped, perhaps for lack of memory. Run the "
                        "command again to go on, with fewer --threads."
                    ) from error
                if future not in starting:
                    yield result


def _end_with_parent(lifeline: Connection) -> None:
    """A parent that is killed cannot stop its helpers, but the system closes its end of a pipe.

    The parent's process id would not tell, since on Windows it stays the same.
    """

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    # Ctrl-C is the parent's to answer.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _begin(setup: Callable[[int], Callable[[Any], Any]]) -> None:
    _own["work"] = setup(1)


def _work(task: Any) -> Any:
    return _own["work"](task)
