"""How `predict` grows from 100,000 to 1,000,000 images, what a rerun costs, and what Ray gains.

    python -m benchmarks.prediction.scale [growth] [ray]

Growth is measured with a very small network (ResNet-18's first stage at 24 px) and planktonset's
121 classes. That takes minutes, and leaves listing, reading and writing less to hide behind.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks import harness, streams

RAY_BINS = 12
SMALL = "[network]\nsize = 24\ncut = 3\nint8 = false\n[head]\nviews = 1\nepochs = 2\nhidden = 64\n"


def small_model():
    run = harness.WORK / "small"
    if not (run / "metrics.json").exists():
        (harness.WORK / "small.toml").write_text(SMALL)
        data = harness.unpacked("planktonset") / "labels.csv"
        harness.measure("train", data, "-o", run, "--config", harness.WORK / "small.toml")
    return run


def growth(scratch, images):
    model, bins = small_model(), scratch / "bins"
    streams.write_bins(bins, images, range(20))
    few = harness.measure("predict", model, bins, "-o", scratch / "few")
    streams.write_bins(bins, images, range(20, 200))
    out = scratch / "many"
    many, again = (harness.measure("predict", model, bins, "-o", out) for _ in range(2))
    before = {(path, path.stat().st_mtime_ns) for path in out.glob("parts/*")}
    streams.write_bins(bins, images, [200])
    added = harness.measure("predict", model, bins, "-o", out)
    return {
        "100000": vars(few),
        "1000000": vars(many),
        "time_ratio": many.seconds / few.seconds,
        "memory_ratio": many.peak_gib / few.peak_gib,
        "rerun_share": again.seconds / many.seconds,
        "one_more_bin_seconds": added.seconds,
        "parts_written_for_it": len(
            {(p, p.stat().st_mtime_ns) for p in out.glob("parts/*")} - before
        ),
    }


def ray(scratch, images):
    """The `quick` model on one node of one core, and then on two."""
    # The second setting keeps Ray on loopback. It is read on import.
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    from ray.cluster_utils import Cluster

    streams.write_bins(scratch / "bins", images, range(RAY_BINS))
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 * 2**20}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    job = ("predict", harness.quick_run(), scratch / "bins", "--ray", cluster.address, "-o")
    try:
        one = harness.measure(*job, scratch / "one").seconds
        cluster.add_node(**node)
        two = harness.measure(*job, scratch / "two").seconds
    finally:
        cluster.shutdown()
    tables = {(scratch / name / "predictions.csv").read_bytes() for name in ("one", "two")}
    times = {"one_worker_seconds": one, "two_workers_seconds": two, "speed_up": one / two}
    return {"images": RAY_BINS * streams.ROIS, **times, "equal": len(tables) == 1}


if __name__ == "__main__":
    sources = streams.decoded(streams.planktonset()["path"][: streams.ROIS])
    for part in sys.argv[1:] or ("growth", "ray"):
        with tempfile.TemporaryDirectory(dir=harness.WORK) as folder:
            figures = {"growth": growth, "ray": ray}[part](Path(folder), sources)
        harness.publish(f"predict_{part}", figures)
