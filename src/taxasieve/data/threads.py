"""How many cores this process may use, and ordered work on that many threads."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def allowed_cores() -> int:
    """The tightest of the affinity mask, a container's CPU quota and a SLURM allocation."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    if (slurm := os.environ.get("SLURM_CPUS_PER_TASK", "")).isdigit():
        limits.append(int(slurm))
    for names in _QUOTA_FILES:
        # No file, or a quota of "max" or -1, means no limit.
        with suppress(OSError, ValueError):
            quota, period = " ".join((_CGROUP / name).read_text() for name in names).split()
            limits.append(math.ceil(int(quota) / int(period)))
    return min((limit for limit in limits if limit and limit > 0), default=1)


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
