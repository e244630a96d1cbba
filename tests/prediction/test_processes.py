"""Work that is shared with helper processes."""

import os
import subprocess
import sys
import time

import psutil
import pytest

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.prediction.jobs import processes, running


def test_processes_give_the_table_that_threads_give(run, shapes, tmp_path, monkeypatch):
    taxasieve.predict(run, shapes, tmp_path / "threads", threads=2)
    shared, by = processes.run, set()

    def watched(setup, tasks, processes):
        parent, sign = os.getpid(), tmp_path / "a helper works"

        def signing(threads):
            work = setup(threads)

            def after_a_helper(task):
                if os.getpid() != parent:
                    sign.touch()
                while not sign.exists():
                    time.sleep(0.01)
                return os.getpid(), work(task)

            return after_a_helper

        for worker, result in shared(signing, tasks, processes):
            by.add(worker)
            yield result

    monkeypatch.setattr(processes, "run", watched)
    monkeypatch.setattr(running, "_UNITS_A_PROCESS", 1)
    monkeypatch.setattr(running, "_IMAGES_A_PROCESS", 1)
    taxasieve.predict(run, shapes, tmp_path / "processes", threads=2)
    tables = {path.read_text() for path in tmp_path.glob("*/predictions.csv")}
    assert len(by) == 2 and len(tables) == 1


@pytest.mark.parametrize(("dies", "message"), [(False, "bad unit"), (True, "fewer --threads")])
def test_a_helpers_failure_reaches_the_user(dies, message):
    parent = os.getpid()

    def work(task):
        if os.getpid() == parent:
            return time.sleep(0.05)
        if dies:
            os._exit(9)
        raise TaxasieveError("bad unit")

    with pytest.raises(TaxasieveError, match=message):
        list(processes.run(lambda threads: work, range(2000), 2))


def test_helpers_end_with_a_parent_that_is_killed():
    program = """
import os, time
from taxasieve.prediction.jobs import processes
work = lambda task: (print(os.getpid(), flush=True), time.sleep(600))
def setup(threads, parent=os.getpid()):
    os.getppid = lambda: parent  # As on Windows.
    return work
list(processes.run(setup, range(2), 2))
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as job:
        (helper,) = {int(job.stdout.readline()) for _ in range(2)} - {job.pid}
        job.kill()
    for _ in range(600):
        try:
            if psutil.Process(helper).status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
        time.sleep(0.05)
    psutil.Process(helper).kill()
    pytest.fail("the helper lives on")
