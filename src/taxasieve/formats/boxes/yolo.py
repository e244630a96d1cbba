"""YOLO's boxes: a text file for each frame, with a class's number and a box on each line.

A box is its middle, its width and its height, as shares of the frame's. A line may have the corners
of an outline instead.
"""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import yaml

from taxasieve.core.errors import ImageError, TaxasieveError, listing
from taxasieve.formats.boxes.frames import Boxed, LabelledBox
from taxasieve.formats.frames.decoding import read_header
from taxasieve.formats.reader import Source, once_per_source, read_file
from taxasieve.formats.text import decoded
from taxasieve.formats.walking import images_among

_NAMES = r"(?i)\.ya?ml$|^classes\.txt$|\.names$"
_NUMBERS = re.compile(r"\s*\d+(\.0)?([\s,;]+[\d.e+-]+){4,}\s*")
_SHARES = re.compile(r"\s*\d+(\s+[01]\.\d+){4,}\s*")
_LARGEST = 2**26


@once_per_source
def label_files(source: Source) -> dict[Path, Path | None]:
    """Each frame with its file of boxes, in the folders where any frame has one."""
    texts = {f: {Path(n).stem: f / n for n in names} for f, names in source.files(r"(?i)\.txt$")}
    found: dict[Path, Path | None] = {}
    for folder, names in source.folders if texts else ():
        inside = folder.relative_to(source.path).parts
        beside = [
            ("labels", *inside[n + 1 :]) for n, p in enumerate(inside) if p.lower() == "images"
        ]
        homes = [source.path.joinpath(*inside[: -len(each)], *each) for each in beside]
        if not (own := next((texts[each] for each in (*homes[::-1], folder) if each in texts), {})):
            continue
        stems = (images := images_among(names)).str.replace(r"\.\w+$", "")
        theirs = [own[stem] for stem in stems.filter(stems.is_in(list(own)))]
        if theirs and _are_boxes(theirs, named=bool(source.paths(_NAMES))):
            found |= {folder / name: own.get(s) for name, s in zip(images, stems, strict=True)}
    return found


def _are_boxes(files: Sequence[Path], named: bool) -> bool:
    """Going by the first that is not empty. Unless classes are `named`, it must have no fault."""
    for path in (each for each in files if each.stat().st_size):
        with path.open("rb") as file:
            if lines := decoded(file.read(2**16)).strip().splitlines():
                return (_NUMBERS if named else _SHARES).fullmatch(lines[0]) is not None
    return False


def read_yolo(source: Source) -> Iterator[Boxed]:
    files = label_files(source)
    lists = {path: names for path in source.paths(_NAMES) if (names := _names_in(path))}
    if not lists:
        raise TaxasieveError(
            f"{source.path} has YOLO boxes, but nothing names their classes. Add the data set's "
            "data.yaml, or a classes.txt with one name a line."
        )
    if bare := [frame.name for frame, path in files.items() if path is None]:
        source.note(f"{len(bare):,} frame(s) have no file of boxes: {listing(bare, 3)}.")
    source.use(files)
    for frame, path in files.items():
        if path is not None:
            nearest = max(lists, key=lambda each: len({*each.parents} & {*path.parents}))
            try:
                size = read_header(str(frame))[:2]
            except (ImageError, OSError):
                size = 1, 1  # Its boxes keep their rows, which will say why they have no pixels.
            yield Boxed(frame, list(_boxes(path, lists[nearest], size)))


def _names_in(path: Path) -> dict[int, str]:
    text = decoded(read_file(path, _LARGEST))
    if path.suffix.lower() in (".txt", ".names"):
        return dict(enumerate(map(str.strip, text.strip().splitlines())))
    try:
        stated = yaml.load(text, yaml.BaseLoader)
        names = stated.get("names", ()) if isinstance(stated, dict) else ()
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(number): name for number, name in pairs if isinstance(name, str)}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise TaxasieveError(f"{path} cannot be read. Correct it, or remove it.") from error


def _boxes(path: Path, names: dict[int, str], size: tuple[int, int]) -> Iterator[LabelledBox]:
    for row, line in enumerate(decoded(read_file(path, _LARGEST)).splitlines(), 1):
        cells = line.replace(",", ".").split() if len(line.split()) > 4 else re.split("[,;]", line)
        if not line.strip():
            continue
        try:
            number, *shares = map(float, cells)
        except ValueError:
            number, shares = math.nan, []
        if len(shares) < 4 or not all(-0.5 <= each <= 1.5 for each in shares):
            raise TaxasieveError(
                f"{path}, line {row} is no box. Write a class's number and four shares of the "
                "frame's size, from 0 to 1."
            )
        if number not in names:
            raise TaxasieveError(f"{path}, line {row} has the class {number:g}, which has no name.")
        # A fifth number is a detector's confidence.
        points = np.reshape(shares[: len(shares) // 2 * 2], (-1, 2)) * size
        outline = len(points) > 2
        corner = points.min(0) if outline else points[0] - points[1] / 2
        yield LabelledBox(
            names[int(number)], *corner, *(np.ptp(points, 0) if outline else points[1])
        )
