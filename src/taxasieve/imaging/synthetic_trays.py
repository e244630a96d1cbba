"""Draws photographs of trays with made-up animals, for the demo. No real organism is shown."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
import polars as pl

from taxasieve.core.files import write_bytes, write_csv, write_text
from taxasieve.imaging.synthetic import Random
from taxasieve.store.images import Pixels

_SHAPE, _SIDE, _RIM = (800, 1200), 120, 36
_MIDDLE = _SIDE // 2
# Each animal lies in a cell of its own.
_CELLS = [(x, y) for x in range(60, 1030, 135) for y in range(60, 630, 135)]


def _body(ink: Pixels, x: float, half_length: float, half_width: float) -> None:
    axes = round(half_length), round(half_width)
    cv2.ellipse(ink, (round(_MIDDLE + x), _MIDDLE), axes, 0, 0, 360, 255, -1, cv2.LINE_AA)


def _limbs(ink: Pixels, rng: Random, x: float, length: float, angles: Sequence[float]) -> None:
    for angle in rng.normal(angles, 0.12):
        end = round(_MIDDLE + x + length * np.cos(angle)), round(_MIDDLE + length * np.sin(angle))
        cv2.line(ink, (round(_MIDDLE + x), _MIDDLE), end, 200, 1, cv2.LINE_AA)


def _nymph(ink: Pixels, rng: Random) -> None:
    _body(ink, 8, rng.uniform(22, 30), rng.uniform(5, 8))
    _limbs(ink, rng, 18, 22, (-2.1, -1.5, -0.9, 0.9, 1.5, 2.1))
    _limbs(ink, rng, -12, 36, (2.8, 3.14, 3.5))


def _beetle(ink: Pixels, rng: Random) -> None:
    _body(ink, 0, rng.uniform(17, 24), rng.uniform(11, 15))
    _limbs(ink, rng, 0, 27, (-2.2, -1.5, -0.8, 0.8, 1.5, 2.2))


def _worm(ink: Pixels, rng: Random) -> None:
    along = np.linspace(-1, 1, 30) * rng.uniform(28, 46)
    course = np.c_[along, rng.uniform(4, 14) * np.sin(along / 16 + rng.uniform(0, 6))] + _MIDDLE
    cv2.polylines(ink, [course.astype(np.int32)], False, 255, int(rng.integers(5, 8)), cv2.LINE_AA)


def _snail(ink: Pixels, rng: Random) -> None:
    radius = rng.uniform(10, 15)
    for place, share in ((-0.5, 1), (0.4, 0.72), (1.1, 0.42)):
        _body(ink, place * radius, share * radius, share * radius)


ANIMALS: dict[str, Callable[[Pixels, Random], None]] = {
    "nymph": _nymph,
    "beetle": _beetle,
    "worm": _worm,
    "snail": _snail,
}


# What the tutorial takes the made-up animals for. The equations and the limits are made up too.
_TABLES = {
    "taxonomy.csv": """label,order,family
nymph,Ephemeroptera,Heptageniidae
beetle,Coleoptera,Elmidae
worm,Haplotaxida,Naididae
snail,Hygrophila,Lymnaeidae
""",
    "samples.csv": """sample,reach,area_m2,fraction
site-1,upstream,0.09,1/4
site-2,upstream,0.09,1/4
site-3,downstream,0.09,1/4
site-4,downstream,0.09,1/4
""",
    "taxa.csv": """label,feeding,a,b,size_unit,mass_unit,carbon_share
nymph,grazer,0.01,2.8,mm,mg,45%
beetle,grazer,0.04,2.6,mm,mg,45%
worm,collector,0.005,2,mm,mg,45%
snail,grazer,0.02,3,mm,mg,45%
""",
    "limits.csv": """index,class,from
ept_share,good,0.3
ept_share,moderate,0.1
ept_share,poor,0
""",
}


def draw_tray(animals: Sequence[str], rng: Random) -> tuple[Pixels, list[tuple[int, ...]]]:
    """A pale tray on a dark table, in uneven light and with glare; and each animal's box."""
    down, across = np.ogrid[-1 : 1 : _SHAPE[0] * 1j, -1 : 1 : _SHAPE[1] * 1j]
    x, y = rng.uniform(-0.5, 0.5, 2)
    spot = (across - x) ** 2 + (down - y) ** 2
    light = (205 - 22 * spot + 60 * np.exp(-spot / 0.002)).astype(np.float32)
    light[:_RIM], light[-_RIM:], light[:, :_RIM], light[:, -_RIM:] = 30, 30, 30, 30
    pixels, boxes = light[..., None] * np.array([1, 0.96, 0.88], np.float32), []
    for name, cell in zip(animals, rng.permutation(_CELLS)[: len(animals)], strict=True):
        ANIMALS[name](ink := np.zeros((_SIDE, _SIDE), np.uint8), rng)
        turn = cv2.getRotationMatrix2D((_MIDDLE,) * 2, rng.uniform(0, 360), rng.uniform(0.8, 1.1))
        turned, (left, top) = cv2.warpAffine(ink, turn, ink.shape), cell + rng.integers(8, size=2)
        absorbed = rng.uniform(0.75, 1) * np.array([0.7, 0.8, 0.9]) * turned[..., None] / 255
        pixels[top : top + _SIDE, left : left + _SIDE] *= 1 - absorbed
        own = cv2.boundingRect((turned > 40).view(np.uint8))
        boxes.append((int(left) + own[0], int(top) + own[1], *own[2:]))
    pixels += 2 * rng.standard_normal((*_SHAPE, 1), np.float32)
    return pixels.clip(0, 255).astype(np.uint8), boxes


def write_trays(folder: Path) -> None:
    """Trays of one taxon each, and a mixed tray from each of four sites, with their true counts."""
    rng, truth = np.random.default_rng(0), []

    def photograph(path: Path, animals: Sequence[str]) -> None:
        write_bytes(path, cv2.imencode(".jpg", draw_tray(animals, rng)[0][..., ::-1])[1].tobytes())

    for name in ANIMALS:
        for number in range(1, 6):
            photograph(folder / "sorted" / name / f"{number}.jpg", [name] * 12)
    for number, nymphs in enumerate((0.6, 0.4, 0.15, 0.02), 1):
        shares = np.array([nymphs, 0.2, 0.7 - nymphs, 0.1])
        animals = rng.choice(list(ANIMALS), 30, p=shares / shares.sum()).tolist()
        photograph(folder / "trays" / f"site-{number}.jpg", animals)
        truth += [(f"site-{number}", *each) for each in sorted(Counter(animals).items())]
    for name, text in _TABLES.items():
        write_text(folder / name, text)
    write_csv(folder / "truth.csv", pl.DataFrame(truth, ["sample", "label", "count"], orient="row"))
