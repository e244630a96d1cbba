"""How many cores this process may use, and ordered work on that many threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from loky import cpu_count

Task = TypeVar("Task")
Result = TypeVar("Result")


def allowed_cores() -> int:
    """The tightest of the affinity mask, a container's CPU quota and a SLURM allocation."""
    slurm = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return min(cpu_count(), int(slurm) if slurm.isdigit() and int(slurm) else cpu_count())


def threaded(
    function: Callable[[Task], Result], tasks: Iterable[Task], threads: int
) -> Iterator[Result]:
    """Like `map`, on threads, with at most twice as many tasks in flight as there are threads."""
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for task in tasks:
            pending.append(pool.submit(function, task))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
