"""Applies one function to many tasks, on this machine or on a Ray cluster."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

from taxasieve.core.errors import require_extra
from taxasieve.core.threads import threaded
from taxasieve.prediction.jobs import processes

Task = TypeVar("Task")
Result = TypeVar("Result")


def run(
    setup: Callable[[int], Callable[[Task], Result]],
    tasks: Iterable[Task],
    threads: int,
    ray: str | None = None,
    *,
    overlap: int = 1,
    gpu: bool = False,
    in_processes: bool = False,
) -> Iterator[Result]:
    """Yield each task's result, in any order, with a bounded number of tasks in flight.

    `setup(threads)` runs once in each worker and returns the function. Here, `overlap` tasks run at
    a time, or with `in_processes` each core has its own worker. On Ray every worker has one core,
    and a task whose worker is lost runs again, so tasks must be safe to repeat.
    """
    tasks = iter(tasks)
    if not (first := list(islice(tasks, 1))):
        return
    tasks = chain(first, tasks)
    if ray is not None:
        require_extra("ray", "--ray", "ray")
        from taxasieve.prediction.jobs import cluster

        yield from cluster.run(setup, tasks, ray, threads if gpu else 1, gpu)
    elif in_processes:
        yield from processes.run(setup, tasks, threads)
    elif overlap > 1:
        yield from threaded(setup(threads), tasks, overlap)
    else:
        yield from map(setup(threads), tasks)
