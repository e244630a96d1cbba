"""`explore` beside `predict` on the same bins, and what a search then costs.

    python benchmarks/explore_scale.py [BINS]

Each bin has 5,000 images, and the default is 200 bins. With fewer, the results and their vectors
are also copied under new ids up to a million, and the steps after reading are measured on those.
"""

import resource
import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import harness
import numpy as np
import polars as pl
import streams

from taxasieve.data.results import open_results
from taxasieve.embeddings import search, store
from taxasieve.embeddings.grouping import Grouping
from taxasieve.embeddings.space import stored


def query_seconds(vectors):
    rng, times = np.random.default_rng(0), []
    for _ in range(5):
        yes, no = (vectors[rng.choice(len(vectors), count)] for count in (5, 50))
        start = time.perf_counter()
        search.best(search.scores(vectors, yes, no), 120)
        times.append(time.perf_counter() - start)
    return np.median(times)


def copied_to_a_million(source, folder):
    """A search of them, after which they are grouped as `explore` ends by doing."""
    shutil.copytree(source, folder)
    results, space = open_results(folder), store.space_of(folder, iter(()), 1)
    for part in results.parts:
        rows = pl.read_parquet(part)
        vectors, _ = store._of_part(folder, space, rows, 1)
        for copy in range(1, 200 // len(results.parts)):
            named = rows.with_columns(pl.col("id") + f"-{copy}")
            named.write_parquet(part.with_stem(f"{part.stem}-{copy}"))
            noise = np.random.default_rng(copy).integers(-3, 4, vectors.shape)
            store.save_vectors(folder, space, named, stored(vectors + noise))
    start = time.perf_counter()
    looks = store.looks_of(replace(results, parts=sorted(folder.glob("parts/*"))), 2)
    Grouping(folder, looks).table()
    return {
        "images": len(looks.vectors),
        "grouping_seconds": time.perf_counter() - start,
        "peak_gib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        "query_seconds": query_seconds(looks.vectors),
    }


def main(bins):
    model, images = harness.quick_run(), streams.decoded(streams.planktonset()["path"])
    with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
        inputs, out = Path(scratch, "bins"), harness.WORK / "explored-at-scale"
        for first in range(6):
            streams.write_bins(inputs, images[first * streams.ROIS :], range(first, bins, 6))
        explored = harness.measure("explore", inputs, "-o", out, "--overwrite")
        predicted = harness.measure("predict", model, inputs, "-o", Path(scratch, "predicted"))
        vectors = store.looks_of(open_results(out), 1).vectors
        copies = copied_to_a_million(out, Path(scratch, "copies")) if bins < 200 else None
    size = sum(path.stat().st_size for path in (out / store.FOLDER).iterdir())
    figures = {
        "images": len(vectors),
        "explore": vars(explored),
        "predict": vars(predicted),
        "time_ratio": explored.seconds / predicted.seconds,
        "bytes_an_image": size / len(vectors),
        "query_seconds": query_seconds(vectors),
        "copied": copies,
    }
    harness.publish("explore_scale", figures)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
