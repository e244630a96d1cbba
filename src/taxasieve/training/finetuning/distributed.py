"""Runs a training job in several processes on this machine: one a GPU, or several on the CPU."""

import os
import pickle
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.multiprocessing.spawn import ProcessException, start_processes

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError

Work = Callable[[Path, progress.Advance], None]


def run_in_processes(
    work: Work, checkpoint: Path, processes: int, threads: int, advance: progress.Advance
) -> None:
    """Each runs a copy of `work`. This process then resumes from their finished checkpoint."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    steps = torch.multiprocessing.get_context("spawn").Value("q", 0)
    # Pickled here, since torch would otherwise give all processes one shared copy of the weights.
    job = pickle.dumps(partial(work, checkpoint))
    arguments = job, processes, max(1, threads // processes), port, steps
    group = start_processes(_work, arguments, processes, join=False)
    shown = 0
    try:
        while not group.join(timeout=0.5):
            done = steps.value
            advance(done - shown)
            shown = done
    except ProcessException as error:
        reason = str(error).strip().splitlines()[-1]
        raise TaxasieveError(
            f"A training process failed: {reason}. Run the command again to resume."
        ) from error
    work(checkpoint, lambda _: None)
    advance(steps.value - shown)


def _work(rank: int, job: bytes, processes: int, threads: int, port: int, steps: Any) -> None:
    os.environ.update(
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=str(port),
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        WORLD_SIZE=str(processes),
        LOCAL_WORLD_SIZE=str(processes),
        OMP_NUM_THREADS=str(threads),
    )
    torch.set_num_threads(threads)

    def advance(count: int) -> None:
        if rank == 0:
            steps.value += count

    pickle.loads(job)(advance)
