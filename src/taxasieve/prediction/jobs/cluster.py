"""Runs tasks on a Ray cluster whose machines share a file system."""

import logging
import os
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

import ray

from taxasieve.core.errors import TaxasieveError

# Ray keeps a worker process between tasks, so the job's function, and its model, stay loaded here.
_loaded: dict[str, Callable[[Any], Any]] = {}
_RETRIES = 5


def _apply(job: str, setup: Callable[[int], Callable[[Any], Any]], threads: int, task: Any) -> Any:
    if job not in _loaded:
        _loaded.clear()
        _loaded[job] = setup(threads)
    return _loaded[job](task)


@contextmanager
def _connected(address: str) -> Iterator[None]:
    """Join the cluster, unless the calling program already has."""
    if ray.is_initialized():
        yield
        return
    if address == "local":
        raise TaxasieveError("To run on this machine alone, leave out --ray.")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        if address != "auto":
            # Ray itself retries a dead address for minutes.
            place = urlsplit(address if "://" in address else f"//{address}")
            socket.create_connection((place.hostname, place.port or 0), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise TaxasieveError(
            f"Cannot join a Ray cluster at '{address}': {error}. Give the HOST:PORT that "
            "`ray start --head` printed, or leave out --ray."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


def run(
    setup: Callable[[int], Callable[[Any], Any]],
    tasks: Iterator[Any],
    address: str,
    threads: int,
    gpu: bool,
) -> Iterator[Any]:
    """Keep two tasks in flight for each core, or GPU, that the cluster has at the moment."""
    with _connected(address):
        resource = "GPU" if gpu else "CPU"
        if gpu and not ray.cluster_resources().get(resource):
            raise TaxasieveError(
                "The Ray cluster has no GPU, so the work would wait for ever. Start a node that "
                "has one, or run on the CPUs: leave out --device."
            )
        remote = ray.remote(num_cpus=1, num_gpus=int(gpu), max_retries=_RETRIES, max_calls=0)(
            _apply
        )
        job, shared = uuid.uuid4().hex, ray.put(setup)
        pending: list[Any] = []
        while True:
            room = max(2, 2 * int(ray.cluster_resources().get(resource, 0))) - len(pending)
            pending += [remote.remote(job, shared, threads, t) for t in islice(tasks, max(0, room))]
            if not pending:
                return
            ray.wait(pending, num_returns=1)
            ready, pending = ray.wait(pending, num_returns=len(pending), timeout=0)
            yield from map(_result, ready)


def _result(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayError as error:
        reason = getattr(error, "cause", None) or error
        raise TaxasieveError(
            f"A Ray worker failed: {str(reason).strip().rstrip('.')}. Every worker needs the same "
            "taxasieve and the same paths. Finished work is kept: run the command again to go on."
        ) from error
