"""One offline page on which an outside expert names specimens, and saves the answers as a table."""

import io
from pathlib import Path
from typing import Any

import polars as pl
from PIL import Image

from taxasieve.core import progress
from taxasieve.core.errors import ImageError, TaxasieveError, log
from taxasieve.core.files import digest, write_text
from taxasieve.counting.audits.check_tables import UNSURE, members_of
from taxasieve.evaluation.pages import render
from taxasieve.formats.pixels import load_images
from taxasieve.reviewing.exports.images import MOST_ON_A_SHEET
from taxasieve.store.images import Pixels
from taxasieve.store.results import ResultsFolder
from taxasieve.store.review.class_changes import class_changes
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.reviewed import rows_with

_LONGEST, _QUALITY = 1200, 92


def write_expert_page(path: Path, results: ResultsFolder, ids: pl.Series) -> None:
    """With all views of these individuals, in order. It shows no answer of the model's."""
    views = rows_with(results, members_of(results, ids).rename({"member": "id"}))
    if views.height > MOST_ON_A_SHEET:
        raise TaxasieveError(
            f"That is {views.height:,} images, and a page takes {MOST_ON_A_SHEET:,}. Ask for fewer."
        )
    specimens: dict[str, dict[str, Any]] = {name: {"id": name, "views": []} for name in ids}
    with progress.task("Reading images", views.height) as advance:
        for row, pixels in zip(views.iter_rows(named=True), load_images(views), strict=True):
            view = f"{row['id']}: {pixels}" if isinstance(pixels, ImageError) else _jpeg(pixels)
            (own := specimens[row["asked"]])["views"].append(view)
            own.setdefault("about", _about(row))
            advance(1)
    if lost := sum(isinstance(view, str) for own in specimens.values() for view in own["views"]):
        log.warning(f"{lost:,} images cannot be read from where they were. The page says which.")
    store = Decisions(results.folder)
    changes = class_changes(store)
    names = {*(changes.get(x, x) for x in results.manifest.classes), *store.states()["label"]}
    page = render(
        "expert.html",
        specimens=list(specimens.values()),
        names=[*sorted(filter(None, names)), UNSURE],
        key=f"taxasieve-{digest(results.folder, *ids)}",
        answers=f"{path.stem}-answers.csv",
    )
    write_text(path, page)


def _about(row: dict[str, Any]) -> str:
    """Where it is from, and the size of its first image."""
    scale, size = row["pixel_um"], None
    if scale and row["width"]:
        size = f"first image {row['width'] * scale / 1000:.3g} mm wide"
    return ", ".join(filter(None, (row["sample"], row["specimen"], size)))


def _jpeg(pixels: Pixels) -> bytes:
    (image := Image.fromarray(pixels)).thumbnail((_LONGEST, _LONGEST))
    image.save(buffer := io.BytesIO(), "JPEG", quality=_QUALITY, subsampling=0)
    return buffer.getvalue()
