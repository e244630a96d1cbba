"""Writes particles as boxes in their frames, for YOLO or COCO."""

import shutil
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import checksum, write_json, write_text
from taxasieve.formats.boxes.frames import UNLABELLED
from taxasieve.formats.exports.class_folders import Names

_BOX = ("x", "y", "width", "height")


def write_boxes(
    folder: Path, frames: pl.DataFrame, particles: pl.DataFrame, coco: bool
) -> pl.DataFrame:
    """Copy the frames into `images`, and write their particles' boxes. Returns those particles.

    `frames` are rows of `FRAME_SCHEMA`. `particles` have a `label`, which may be null.
    """
    files = _copied(frames, folder / "images")
    particles = particles.filter(pl.col("frame").is_in(list(files)))
    particles = particles.with_columns(pl.col("label").fill_null(UNLABELLED))
    numbers = {name: number for number, name in enumerate(particles["label"].unique().sort())}
    boxes = particles.select("frame", "label", *_BOX, "area_px").rows_by_key("frame")
    sizes = {path: size for path, *size in frames["frame", "width", "height"].rows()}
    if coco:
        write_json(folder / "annotations.json", _coco(files, sizes, boxes, numbers))
        return particles
    for path, name in files.items():
        across, down = sizes[path]
        lines = (
            f"{numbers[label]} {(x + width / 2) / across:.7f} {(y + height / 2) / down:.7f} "
            f"{width / across:.7f} {height / down:.7f}\n"
            for label, x, y, width, height, _ in boxes.get(path, ())
        )
        (folder / "labels").mkdir(exist_ok=True)
        (folder / "labels" / f"{Path(name).stem}.txt").write_text("".join(lines))
    stated = {"train": "images", "val": "images", "names": dict(enumerate(numbers))}
    write_text(folder / "data.yaml", yaml.safe_dump(stated, allow_unicode=True, sort_keys=False))
    return particles


def _copied(frames: pl.DataFrame, folder: Path) -> dict[str, str]:
    """From the path of each frame that is still as it was searched, to the name of its copy."""
    names, files, lost = Names(), {}, []
    folder.mkdir(parents=True)
    with progress.task("Copying frames", frames.height) as advance:
        for name, path, searched in frames["name", "frame", "checksum"].rows():
            if Path(path).is_file() and checksum(Path(path)) == searched:
                suffix = Path(path).suffix
                files[path] = names.claim(name.removesuffix(suffix)) + suffix
                shutil.copyfile(path, folder / files[path])
            else:
                lost.append(path)
            advance(1)
    message = f"{len(lost):,} frame(s) have changed or gone: {listing(lost, 3)}."
    if not files:
        raise TaxasieveError(f"{message} Put them back where `extract` found them.")
    if lost:
        log.warning(f"{message} They are not in the export.")
    return files


def _coco(
    files: dict[str, str],
    sizes: dict[str, list[int]],
    boxes: dict[str, list[Any]],
    numbers: dict[str, int],
) -> dict[str, Any]:
    images, annotations = [], list[dict[str, Any]]()
    for number, (path, name) in enumerate(files.items(), 1):
        width, height = sizes[path]
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        for label, *box, area in boxes.get(path, ()):
            own = {
                "id": len(annotations) + 1,
                "image_id": number,
                "category_id": numbers[label] + 1,
            }
            annotations.append(own | {"bbox": box, "area": area, "iscrowd": 0})
    categories = [{"id": number + 1, "name": name} for name, number in numbers.items()]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}
