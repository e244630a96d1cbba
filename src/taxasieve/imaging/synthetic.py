"""Draws made-up plankton, for the demo. No real organism is shown."""

from collections.abc import Callable, Mapping
from datetime import date, timedelta
from pathlib import Path

import cv2
import numpy as np
import polars as pl

from taxasieve.core.files import write_csv
from taxasieve.store.images import Pixels, encode_png

Random = np.random.Generator
_SIDE = 200
_MIDDLE = _SIDE // 2
_WATER = 205


def _cell(ink: Pixels, x: float, half_length: float, half_width: float, shade: float) -> None:
    centre, axes = (round(_MIDDLE + x), _MIDDLE), (round(half_length), round(half_width))
    cv2.ellipse(ink, centre, axes, 0, 0, 360, shade, -1, cv2.LINE_AA)
    cv2.ellipse(ink, centre, axes, 0, 0, 360, shade + 60, 2, cv2.LINE_AA)


def _spine(ink: Pixels, x: float, angle: float, start: float, end: float, width: int = 1) -> None:
    near, far = (
        (round(_MIDDLE + x + reach * np.cos(angle)), round(_MIDDLE + reach * np.sin(angle)))
        for reach in (start, end)
    )
    cv2.line(ink, near, far, 140, width, cv2.LINE_AA)


def _detritus(ink: Pixels, rng: Random) -> None:
    spread = rng.uniform(4, 18, 2)
    for _ in range(rng.integers(4, 30)):
        centre = np.clip(_MIDDLE + rng.normal(0, spread), 30, _SIDE - 30).astype(int).tolist()
        cv2.circle(ink, centre, int(rng.integers(2, 9)), rng.uniform(30, 170), -1, cv2.LINE_AA)


def _round_cell(ink: Pixels, rng: Random) -> None:
    radius = rng.uniform(12, 26)
    _cell(ink, 0, radius, radius * rng.uniform(0.8, 1), rng.uniform(40, 90))


def _oval_cell(ink: Pixels, rng: Random) -> None:
    """Overlaps the round cell on purpose, so that the report has mistakes to show."""
    radius = rng.uniform(15, 30)
    _cell(ink, 0, radius, radius * rng.uniform(0.62, 0.92), rng.uniform(40, 90))


def _needle(ink: Pixels, rng: Random) -> None:
    _cell(ink, 0, rng.uniform(35, 80), rng.uniform(3, 8), rng.uniform(40, 90))


def _chain(ink: Pixels, rng: Random, spiny: bool = False) -> None:
    cells, length, width = rng.integers(3, 8), rng.uniform(6, 9), rng.uniform(5, 10)
    for x in (np.arange(cells) - (cells - 1) / 2) * 2.2 * length:
        _cell(ink, x, length, width, rng.uniform(40, 90))
        for side in (-1, 1) if spiny else ():
            _spine(ink, x, side * rng.normal(np.pi / 2, 0.3), width, width + rng.uniform(0, 25))


def _ciliate(ink: Pixels, rng: Random) -> None:
    radius = rng.uniform(16, 28)
    for angle in rng.normal(0, 0.6, rng.integers(4, 25)):
        _spine(ink, 0, angle, 0.8 * radius, radius + rng.uniform(4, 14))
    _cell(ink, 0, radius, 0.8 * radius, rng.uniform(60, 110))


def _horned_cell(ink: Pixels, rng: Random, horns: int = 3) -> None:
    for angle in np.arange(horns) * 2 * np.pi / horns + rng.normal(0, 0.2, horns):
        _spine(ink, 0, angle, 0, rng.uniform(30, 70), 4)
    _cell(ink, 0, rng.uniform(12, 18), rng.uniform(10, 15), rng.uniform(70, 120))


# For each taxon, how to draw it and its group.
TAXA: dict[str, tuple[Callable[[Pixels, Random], None], str]] = {
    "detritus": (_detritus, "non-living"),
    "round cell": (_round_cell, "plain cells"),
    "needle": (_needle, "plain cells"),
    "oval cell": (_oval_cell, "plain cells"),
    "chain": (_chain, "chains"),
    "ciliate": (_ciliate, "armed cells"),
    "spiny chain": (lambda ink, rng: _chain(ink, rng, spiny=True), "chains"),
    "horned cell": (_horned_cell, "armed cells"),
    "star": (lambda ink, rng: _horned_cell(ink, rng, horns=7), "armed cells"),
}


def draw(taxon: str, rng: Random, fouling: float = 0.0) -> Pixels:
    """One dark particle on a light background, turned, cropped and blurred, more with `fouling`."""
    ink = np.zeros((_SIDE, _SIDE), np.uint8)
    TAXA[taxon][0](ink, rng)
    turn = cv2.getRotationMatrix2D((_MIDDLE, _MIDDLE), rng.uniform(0, 360), rng.uniform(0.6, 1))
    turned = cv2.warpAffine(ink, turn, (_SIDE, _SIDE))
    left, top, width, height = cv2.boundingRect(turned)
    cropped = np.pad(turned[top : top + height, left : left + width], 8)
    blurred = cv2.GaussianBlur(cropped, (0, 0), rng.uniform(0.4, 1.6) + fouling)
    grey = _WATER - rng.uniform(0.6, 1) * blurred + rng.normal(0, 2.5, blurred.shape)
    return np.asarray(np.clip(grey, 0, 255), np.uint8)


def write_classes(folder: Path, sizes: Mapping[str, int], seed: int) -> None:
    """A folder of images for each taxon."""
    rng = np.random.default_rng(seed)
    for taxon, size in sizes.items():
        (folder / taxon).mkdir(parents=True, exist_ok=True)
        for number in range(size):
            (folder / taxon / f"{number:04}.png").write_bytes(encode_png(draw(taxon, rng)))


def write_sample(folder: Path, sizes: Mapping[str, int], seed: int) -> None:
    """One folder with the taxa mixed and unnamed."""
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    taxa = rng.permutation(np.repeat(list(sizes), list(sizes.values())))
    for number, taxon in enumerate(taxa):
        (folder / f"{number:04}.png").write_bytes(encode_png(draw(taxon, rng)))


def write_demo(folder: Path) -> None:
    """A long-tailed labelled set with its taxonomy, and three new samples with a bloom."""
    sizes = dict(zip(TAXA, (600, 320, 200, 160, 110, 50, 25, 10, 2), strict=True))
    write_classes(folder / "labelled", sizes, seed=0)
    for day, bloom in enumerate((2, 25, 90), 1):
        mix = {taxon: size // 10 for taxon, size in sizes.items()} | {"spiny chain": bloom}
        write_sample(folder / "new" / f"day-{day}", mix, seed=day)
    lineages = [(taxon, group, taxon) for taxon, (_, group) in TAXA.items()]
    table = pl.DataFrame(lineages, ["label", "group", "kind"], orient="row")
    write_csv(folder / "taxonomy.csv", table)


def write_season(folder: Path) -> None:
    """Eight labelled weeks and twelve later ones, with a bloom, a new taxon and a fouling lens."""
    rng, truth, samples = np.random.default_rng(0), [], []
    for week in range(20):
        day, labelled = date(2024, 3, 4) + timedelta(weeks=week), week < 8
        bloom, newcomer = 8 + 70 * np.exp(-((week - 14) ** 2) / 6), 4 * max(week - 12, 0)
        rates = np.array([45, 24, 16, 13, 10, 6, bloom, 2, newcomer]) * rng.lognormal(0, 0.3, 9)
        for number, taxon in enumerate(rng.permutation(np.repeat(list(TAXA), rng.poisson(rates)))):
            name = f"{taxon if labelled else day}/{day:%Y%m%d}_{number:03}.png"
            path = folder / ("labelled" if labelled else "new") / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encode_png(draw(taxon, rng, fouling=0.09 * week)))
            truth += [] if labelled else [(name, str(taxon))]
        samples += [] if labelled else [(str(day), "Pier", 5.0)]
    for name, rows, columns in (
        ("truth", truth, ["id", "label"]),
        ("samples", samples, ["sample", "site", "volume_ml"]),
        ("taxa", [("spiny chain", 6000)], ["label", "alert_per_l"]),
    ):
        write_csv(folder / f"{name}.csv", pl.DataFrame(rows, columns, orient="row"))
