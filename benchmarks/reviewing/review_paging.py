"""The time for a page of thumbnails, and the server's memory, at 10,000 and 1,000,000 predictions.

The images are planktonset's, used over and over; the probabilities are random. Needs Linux.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import numpy as np
import polars as pl

from benchmarks.harness import WORK, publish
from benchmarks.simulation import planktonset, write_results
from taxasieve.store.items import make_items

PART = 5_000
QUEUES = ("marked", "novel", "all")


def random_answers(images: pl.DataFrame, classes: pl.Series, size: int):
    """Yield `size` rows, a bin's worth at a time."""
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.full(len(classes), 0.01), PART).astype(np.float32)
    for number in range(size // PART):
        sample = f"D20240101T{number:06}_IFCB100"
        paths = images["path"].sample(PART, seed=number)
        ids = [f"{sample}_{roi:05}" for roi in range(PART)]
        shuffled = probabilities[:, rng.permutation(len(classes))]
        yield make_items({"id": ids, "path": paths, "sample": sample}).with_columns(
            width=64,
            height=64,
            prediction=classes.gather(shuffled.argmax(1)),
            confidence=shuffled.max(1),
            needs_review=shuffled.max(1) < 0.6,
            rejected=False,
            novelty=rng.random(PART),
            probabilities=pl.Series(shuffled),
        )


@contextmanager
def serve(folder: Path):
    """Yield a function that makes the page's calls, and the server's process id."""
    command = [sys.executable, "-m", "taxasieve", "review", folder, "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(filter(None, (re.search(r"http://\S+", s) for s in server.stderr)))[0]
            base = address.partition("?")[0]
            with httpx.Client(base_url=base, timeout=600, trust_env=False) as client:
                client.get(address)

                def call(path, **body):
                    return client.post(f"api/{path}", json=body).raise_for_status().json()

                yield call, server.pid
        finally:
            server.terminate()


def work_a_page(call, queue: str) -> float:
    """Time what the browser asks for to show a page; then decide on the page."""
    start = time.perf_counter()
    ids = [item["id"] for item in call("page", queue=queue)["items"]]
    for first in range(0, len(ids), 60):
        pictures = call("pictures", ids=ids[first : first + 60])["pictures"]
        assert all("url" in each for each in pictures)
    call("overview", queue=queue)
    seconds = time.perf_counter() - start
    labels = [["detritus_other", dict.fromkeys(ids, 0)]]
    call("decide_all", step=uuid.uuid4().hex, who="simulated", class_revision=0, labels=labels)
    assert len(ids) == 120
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", type=int, default=1_000_000)
    sizes = (10_000, parser.parse_args().large)
    figures = {size: {} for size in sizes}
    images = planktonset()
    classes = images["label"].unique().sort()
    with ExitStack() as stack:
        servers = {}
        for size in sizes:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=WORK)))
            tables = random_answers(images, classes, size)
            write_results(folder, tables, classes.to_list(), [0.6] * len(classes))
            start = time.perf_counter()
            servers[size] = stack.enter_context(serve(folder))
            figures[size]["first_start_s"] = time.perf_counter() - start
        rounds = [[work_a_page(servers[s][0], q) for s in sizes] for q in QUEUES * 7]
        for (size, (call, pid)), seconds in zip(servers.items(), np.median(rounds, 0), strict=True):
            samples = [each["sample"] for each in call("start")["samples"]]
            start = time.perf_counter()
            call("start_audit", name="all", samples=samples, blind=True, who="simulated")
            figures[size]["draw_audit_s"] = time.perf_counter() - start
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
            figures[size] |= {"page_ms": 1000 * seconds, "peak_gib": int(peak[1]) / 2**20}
    ratio = figures[sizes[1]]["page_ms"] / figures[sizes[0]]["page_ms"]
    publish("review_paging", {**{str(size): figures[size] for size in sizes}, "page_ratio": ratio})


if __name__ == "__main__":
    main()
