"""Speed and memory of `predict` on raw IFCB bins, with the quick model.

Bins are built from the real IFCB images in the test data, repeated. Speed is measured on bins of
5,000 ROIs, start-up and the class-score files included, against the bare engine in the same run.
The memory check uses smaller bins so that it ends soon; `--memory-rois 5000` runs it in full.

    python -m benchmarks.prediction.bins [--bins 8] [--rois 5000] [--memory-rois 400]
"""

import argparse
import re
import tempfile
from datetime import datetime, timedelta
from itertools import cycle, islice
from pathlib import Path

from benchmarks import streams
from benchmarks.harness import DATA, publish, quick_run
from benchmarks.prediction.baselines import bare_engine_rate
from taxasieve.formats.pixels import load_images
from taxasieve.formats.sources import read_dataset
from taxasieve.store.items import ReadOptions

TEMPLATE = DATA / "ifcb-bins" / "raw" / "D20220519T124533_IFCB134"


def real_images():
    sets = (read_dataset(DATA / "ifcb-bins" / name, ReadOptions()) for name in ("raw", "labelled"))
    return [pixels for each in sets for pixels in load_images(each.items, grey=True)]


def write_bins(folder, images, bins, rois):
    """Write one bin, and link it under further names."""
    chosen = list(islice(cycle(images), rois))
    cells = TEMPLATE.with_suffix(".adc").read_text().splitlines()[0].split(",")
    lines, start = [], 0
    for number, pixels in enumerate(chosen, 1):
        clock = 1200 * number / rois
        cells[:2] = number, clock
        cells[15:18] = pixels.shape[1], pixels.shape[0], start
        cells[22:24] = clock, 0.08 * number
        lines.append(",".join(map(str, cells)) + "\n")
        start += pixels.size
    header = TEMPLATE.with_suffix(".hdr").read_text()
    contents = {
        ".adc": "".join(lines).encode(),
        ".hdr": re.sub(r"roiCount: \d+", f"roiCount: {rois}", header).encode(),
        ".roi": b"".join(pixels.tobytes() for pixels in chosen),
    }
    times = (datetime(2022, 5, 1) + timedelta(minutes=25 * number) for number in range(bins))
    first, *others = (folder / f"D{time:%Y%m%dT%H%M%S}_IFCB134" for time in times)
    folder.mkdir()
    for suffix, data in contents.items():
        first.with_suffix(suffix).write_bytes(data)
        for other in others:
            other.with_suffix(suffix).hardlink_to(first.with_suffix(suffix))


def predict(model, images, bins, rois):
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Path(scratch, "bins")
        write_bins(inputs, images, bins, rois)
        cost = streams.predict(model, inputs, "--format", "csv", "--format", "ifcb-h5")
    assert cost["images"] == bins * rois
    return cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bins", type=int, default=8)
    parser.add_argument("--rois", type=int, default=5000)
    parser.add_argument("--memory-rois", type=int, default=400)
    options = parser.parse_args()
    model, images = quick_run("resnet") / "model", real_images()
    sample = list(islice(cycle(images), options.rois))
    # Measured before and after, since a shared machine's speed drifts.
    before = bare_engine_rate(model, sample)
    cost = predict(model, images, options.bins, options.rois)
    bare = (before + bare_engine_rate(model, sample)) / 2
    rate = cost["rate"]
    few, many = (
        predict(model, images, bins, options.memory_rois)["peak_gib"] for bins in (10, 100)
    )
    figures = {
        "images_per_second": rate,
        "bare_engine_images_per_second": bare,
        "share_of_bare_engine": rate / bare,
        "peak_gib": cost["peak_gib"],
        "peak_gib_10_bins": few,
        "peak_gib_100_bins": many,
        "memory_ratio": many / few,
    }
    publish("bins", vars(options) | figures)


if __name__ == "__main__":
    main()
