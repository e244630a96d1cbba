"""Writes labelled items as one folder a class."""

import re
import shutil
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from taxasieve.core import progress
from taxasieve.core.errors import ImageError, TaxasieveError, listing, log
from taxasieve.core.files import write_csv
from taxasieve.formats.pixels import load_images
from taxasieve.store.images import encode_png

TABLE = "labels.csv"
_MAX_NAME_BYTES = 120
_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[. ]+|[. ]+$')
_WINDOWS_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d) *(\.|$)")


class Names:
    """Hands out file names that are safe and distinct on every system, whatever its letter case."""

    def __init__(self, *taken: str) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def claim(self, text: str, suffix: str = "") -> str:
        short = text.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")
        stem = _UNSAFE.sub("_", unicodedata.normalize("NFC", short))
        stem = f"_{stem}" if _WINDOWS_DEVICE.match(stem) else stem
        name = stem + suffix
        first = name.casefold()
        while name.casefold() in self._uses:
            self._uses[first] += 1
            name = f"{stem}-{self._uses[first]}{suffix}"
        self._uses[name.casefold()] = 1
        return name


def write_class_folders(folder: Path, items: pl.DataFrame) -> pl.DataFrame:
    """Write the items' images, and a table with their exact labels, which is also returned."""
    items = items.with_columns(image=pl.Series(list(_copy(items, folder)), dtype=pl.String))
    written = items.drop_nulls("image")
    if written.height < items.height:
        lost = items.filter(pl.col("image").is_null())["id"]
        message = (
            f"{len(lost):,} of the images can no longer be read as they were: {listing(lost)}."
        )
        if written.is_empty():
            raise TaxasieveError(f"{message} Put them back where `predict` found them.")
        log.warning(f"{message} They are not in the export.")
    # Views of one object must stay on one side of a later split.
    specimen = pl.coalesce("specimen", pl.when(pl.len().over("id") > 1).then("id"))
    table = written.select("image", "label", "id", "sample", "time", specimen=specimen)
    if "labelled_by" in written:
        table = table.hstack(written["labelled_by", "confidence"])
    write_csv(folder / TABLE, table)
    return table


def _copy(items: pl.DataFrame, root: Path) -> Iterator[str | None]:
    """Write each image and yield its place, or None. Image files are copied byte for byte."""
    labels, files = Names(TABLE), Names()
    folders = {label: labels.claim(label) for label in items["label"].unique().sort()}
    with progress.task("Writing images", items.height) as advance:
        for item, pixels in zip(items.iter_rows(named=True), load_images(items), strict=True):
            advance(1)
            if isinstance(pixels, ImageError):
                yield None
                continue
            suffix = Path(item["path"]).suffix if item["reader"] == "file" else ".png"
            name = files.claim(item["id"].removesuffix(suffix) or "image", suffix)
            target = root / folders[item["label"]] / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if item["reader"] == "file":
                shutil.copyfile(item["path"], target)
            else:
                target.write_bytes(encode_png(pixels))
            yield target.relative_to(root).as_posix()
