"""Simulated seasons, on which the constants of counting are chosen.

A season is 30 weeks of images from the training and validation images of PlanktonSet or of the
LifeWatch sample; no test image is used. Its first ten weeks are labelled. Over all of it, taxa
bloom and fade, groups of look-alikes within a taxon come and go, some taxa arrive only later, and
blur, contrast and size wander. `severity` scales all but the blooms, so at 0 only the mix changes.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
import polars as pl
from scipy.cluster.vq import kmeans2, whiten

from benchmarks.harness import WORK, unpacked
from taxasieve.imaging.preprocessing import measure, prepare
from taxasieve.store.images import decode, encode_png

WEEKS, LABELLED_WEEKS, CLUSTERS = 30, 10, 4
START = datetime(2024, 3, 4, 12, tzinfo=UTC)


@dataclass(frozen=True)
class Season:
    source: str
    seed: int
    severity: float
    taxa: int
    # Images in a labelled week, and in a later one.
    labelled: int
    later: int
    # The share of labels that are replaced by those of other images.
    noise: float = 0.0
    # As in the field: most labels are from the first days, each day has its own light, and images
    # that are too blurred to name get a catch-all label.
    rough: bool = False

    @property
    def folder(self) -> Path:
        return WORK / "seasons" / f"{self.source}-{self.seed}"


SEASONS = [
    Season(source, seed, *rest)
    for source in ("planktonset", "lifewatch-sample")
    for seed, rest in enumerate(
        [
            (0.0, 30, 200, 200),
            (0.5, 45, 250, 150, 0.03),
            (1.0, 30, 200, 100, 0.08),
            (1.0, 60, 300, 350),
            (1.5, 25, 150, 120, 0.05),
            (0.7, 20, 100, 300),
            (0.3, 30, 200, 200, 0.1, True),
            (0.7, 25, 200, 100, 0.15, True),
            (0.5, 45, 250, 300, 0.05, True),
        ]
    )
]


def wander(rng, *shape):
    """(weeks, *shape) smooth paths of unit variance that forget in about six weeks."""
    gaps = np.subtract.outer(np.arange(WEEKS), np.arange(WEEKS))
    root = np.linalg.cholesky(np.exp(-((gaps / 6) ** 2) / 2) * 0.85 + 0.15 * np.eye(WEEKS))
    return np.tensordot(root, rng.normal(size=(WEEKS, *shape)), 1)


def look_alikes(pixels, rng):
    """Each image's cluster within its class, by size, shape and darkness."""
    sizes = measure([prepare(each, colour=False) for each in pixels])[:, :4]
    looks = np.c_[sizes[:, 0], sizes[:, 0] - sizes[:, 1], sizes[:, 3] - sizes[:, 2]]
    looks = np.c_[looks, sizes[:, 2] - sizes[:, 0] - sizes[:, 1]]
    return kmeans2(whiten(looks), CLUSTERS, minit="++", seed=rng)[1]


def altered(pixels, blur, contrast, size, brightness):
    shape = [max(8, round(side * np.exp(size))) for side in pixels.shape[::-1]]
    pixels = cv2.resize(pixels, shape, interpolation=cv2.INTER_AREA) if size else pixels
    pixels = cv2.GaussianBlur(pixels, (0, 0), blur) if blur > 0.3 else pixels
    water = prepare(pixels, colour=False).fill[0]
    levels = water + brightness + (pixels - float(water)) * np.exp(contrast)
    return np.clip(levels + 0.5, 0, 255).astype(np.uint8)


def build(season):
    """Write the season's images once. Returns `image`, `label` and `time`."""
    if (table := season.folder / "season.csv").exists():
        return pl.read_csv(table, try_parse_dates=True)
    root, rng = unpacked(season.source), np.random.default_rng([season.seed, len(season.source)])
    rows = pl.read_csv(root / "labels.csv").filter(pl.col("split") != "test")
    sizes = rows.group_by("label").len().filter(pl.col("len") >= 20).sort("label")
    chance = sizes["len"].to_numpy() / sizes["len"].sum()
    names = rng.choice(sizes["label"].to_list(), season.taxa, replace=False, p=chance)
    files = [rows.filter(label=name)["image"] for name in names]
    pixels = [[decode((root / f).read_bytes(), grey=True) for f in each] for each in files]
    taxon = np.repeat(np.arange(season.taxa), list(map(len, files)))
    cluster = np.concatenate([look_alikes(each, rng) for each in pixels])
    pixels = [image for each in pixels for image in each]

    abundance = 0.7 * rng.normal(size=season.taxa) + 1.2 * wander(rng, season.taxa)
    late = rng.random(season.taxa) < 0.12 * season.severity
    arrival = np.where(late, rng.integers(LABELLED_WEEKS // 2, WEEKS - 4, season.taxa), 0)
    forms = np.exp(2.5 * season.severity * wander(rng, season.taxa, CLUSTERS))[:, taxon, cluster]
    optics = wander(rng, 3)
    optics = season.severity * (optics - optics[0]) * [0.55, 0.17, 0.12]
    unused, chosen = np.ones(len(taxon), bool), []
    (season.folder / "images").mkdir(parents=True, exist_ok=True)
    for week in range(WEEKS):
        within = forms[week] / np.bincount(taxon, forms[week])[taxon] * np.bincount(taxon)[taxon]
        chance = within * (np.exp(abundance[week]) * (week >= arrival))[taxon] * unused
        count = season.labelled if week < LABELLED_WEEKS else season.later
        if season.rough and week < LABELLED_WEEKS:
            count *= 3.5 if week < 2 else 0.4
        light = rng.normal(size=(3, 2)) * [0.2, 8] if season.rough else np.zeros((3, 2))
        count = round(count * np.exp(0.4 * rng.normal()))
        # An image may come again in a later week, but not once it has been labelled.
        drawn = rng.choice(len(taxon), count, replace=False, p=chance / chance.sum())
        unused[drawn] = week >= LABELLED_WEEKS
        labels = np.where(rng.random(count) < season.noise, rng.permutation(drawn), drawn)
        blur, contrast, size = optics[week]
        for number, label in zip(drawn, names[taxon[labels]].tolist(), strict=True):
            haze, day = abs(blur) * rng.uniform(0.5, 1.5), int(rng.integers(3))
            if season.rough and rng.random() < 0.3 * np.exp(0.4 * np.sin(week / 3)):
                haze += rng.uniform(0, 0.04) * max(pixels[number].shape)
                label = "unknown" if rng.random() < 0.8 else label
            image = altered(pixels[number], haze, contrast + light[day, 0], size, light[day, 1])
            name = f"images/{len(chosen):05}.png"
            (season.folder / name).write_bytes(encode_png(image))
            chosen.append((name, label, START + timedelta(weeks=week, days=2 * day)))
    made = pl.DataFrame(chosen, ["image", "label", "time"], orient="row")
    made.write_csv(table)
    return made
