"""Speed and agreement of `--measure`.

Speed is on one core, against tests/plain_v4.py, on every real IFCB image in the test data. The two
take turns, and each image's fastest time counts. `cold` builds the filters anew for every image.
Agreement is with the published IFCB features, and with the areas in other instruments' tables.

    python -m benchmarks.prediction.measuring
"""

import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

import taxasieve
from benchmarks.harness import DATA, publish
from taxasieve.formats.pixels import load_images
from taxasieve.imaging.measuring import filter_banks
from taxasieve.imaging.measuring.blobs import Blob
from taxasieve.imaging.measuring.features import feature_row
from taxasieve.imaging.measuring.other_images import by_threshold, organism_of
from taxasieve.imaging.measuring.segmentation import find_blobs

sys.path.append(str(Path(__file__).parents[2] / "tests"))
import plain_v4

TABLES = {
    "zooscan": "ecotaxa/backup-export",
    "uvp6": "cases/ecotaxa-nested-images-zip/b_da_19_Images.zip",
    "zooimage": "cases/zooimage-zid",
    "flowcam": "cases/flowcam-collage",
}


def volumes(image):
    return [Blob(mask).volume for mask in find_blobs(image)]


def cold(image):
    filter_banks._kept_bank.cache_clear()
    return volumes(image)


def speed(images, rounds=7):
    ways = {
        "plain": lambda image: [plain_v4.volume(blob) for blob in plain_v4.find_blobs(image)],
        "cold": cold,
        "sizes": volumes,
        "features": lambda image: feature_row([Blob(mask) for mask in find_blobs(image)]),
    }
    best = np.full((len(ways), len(images)), np.inf)
    for _ in range(rounds):
        for column, image in enumerate(images):
            for row, way in enumerate(ways.values()):
                start = time.perf_counter()
                way(image)
                best[row, column] = min(best[row, column], time.perf_counter() - start)
    rates = dict(zip(ways, len(images) / best.sum(1), strict=True))
    return {
        "images": len(images),
        "mean_pixels": np.mean([image.size for image in images]),
        "per_second": rates,
        "times_plain": {name: rate / rates["plain"] for name, rate in rates.items()},
    }


def largest_ifcb_error():
    items, errors = taxasieve.read(DATA / "biovolume"), []
    for name, image in zip(items["id"], load_images(items), strict=True):
        table = pl.read_csv(next(DATA.glob(f"biovolume/*/{name[:-6]}_features_v4.csv")))
        expected = table.filter(roi_number=int(name[-5:]))["Biovolume"].item()
        errors.append(abs((volumes(image) or [0])[0] - expected) / max(expected, 1))
    return max(errors)


def area_ratios(path):
    """The 10th, 50th and 90th percentile of our area over the table's."""
    items = taxasieve.read(path).filter(view=0).drop_nulls("area_px")
    ways = {
        "ours": lambda image: organism_of(image)[0],
        "v4": find_blobs,
        "threshold": by_threshold,
    }
    images, found = list(load_images(items, grey=True)), {"images": items.height}
    for name, way in ways.items():
        areas = np.array([(way(image) or [np.zeros(1)])[0].sum() for image in images])
        found[name] = (
            np.quantile(areas / items["area_px"].to_numpy(), [0.1, 0.5, 0.9]).round(2).tolist()
        )
    return found


def main():
    folders = ("biovolume", "ifcb-bins/raw", "ifcb-bins/labelled")
    items = pl.concat(taxasieve.read(DATA / name) for name in folders)
    images = list(load_images(items.unique("id", maintain_order=True), grey=True))
    with threadpool_limits(1):
        figures = {"speed": speed(images), "largest_ifcb_error": largest_ifcb_error()}
    publish("measuring", figures | {name: area_ratios(DATA / p) for name, p in TABLES.items()})


if __name__ == "__main__":
    main()
