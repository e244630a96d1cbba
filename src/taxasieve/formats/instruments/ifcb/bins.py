"""Reads one raw bin, which is one sample: a `.hdr`, an `.adc` and a `.roi` file."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from taxasieve.core.errors import listing
from taxasieve.formats.exports.ifcb_features import with_features
from taxasieve.formats.instruments.ifcb.adc import image_rows, parse_adc
from taxasieve.formats.instruments.ifcb.header import Header, parse_header, position_of
from taxasieve.formats.instruments.ifcb.names import is_old_style, time_of
from taxasieve.formats.instruments.ifcb.roi import TRUNCATED
from taxasieve.formats.instruments.ifcb.volume import analysed_volume, early_end
from taxasieve.formats.instruments.samples import one_sample
from taxasieve.store.items import Dataset, make_items

SUFFIXES = (".adc", ".hdr", ".roi")
_MAX_TEXT_BYTES = 64 * 2**20
# An old bin's .roi file has a spare byte at each end.
_SPARE_BYTES = 2
_UNFINISHED = "if it is still being written or copied, run the command again when it is complete"


@dataclass(frozen=True, slots=True)
class Bin:
    """The paths of a bin's files, which need not all exist."""

    name: str
    adc: str
    hdr: str
    roi: str
    # A file of its features, if the input has one.
    features: str | None = None

    @classmethod
    def at(cls, folder: Path, name: str, spellings: Iterable[str] = ()) -> "Bin":
        """`spellings` are the suffixes that were seen, in their own letter case."""
        seen = {suffix.lower(): suffix for suffix in spellings}
        stem = os.path.join(folder, name)
        return cls(name, *[stem + seen.get(suffix, suffix) for suffix in SUFFIXES])

    @property
    def files(self) -> tuple[str, str, str]:
        return self.adc, self.hdr, self.roi

    def size(self) -> int:
        return sum(map(_size, self.files))


def roi_number(ids: pl.Expr) -> pl.Expr:
    return ids.str.extract(r"_(\d+)$").cast(pl.UInt32)


def read_bin(found: Bin) -> Dataset:
    """Read one bin. Damage is noted, and costs only the images or the volume that it touches."""
    header_text, adc_text = _text(found.hdr), _text(found.adc)
    header = parse_header(header_text or "")
    if header.beads:
        return Dataset(make_items({}), problems=(f"{found.name} is a bead run and is left out.",))
    old_style, size = is_old_style(found.name), _size(found.roi)
    adc = parse_adc(adc_text or "", old_style)
    images = image_rows(adc, stitch=old_style)
    cut = TRUNCATED if size >= 0 else "the .roi file is missing"
    images = images.with_columns(error=pl.when(pl.col("end") > size).then(pl.lit(cut)))
    malformed = adc.filter("malformed").select("roi", error=pl.lit("its .adc line is malformed"))
    rows = pl.concat([images, malformed], how="diagonal").sort("roi")

    last_byte = images.select(pl.col("end").max()).item() or 0
    unlisted = header.images > rows.height or (
        size > last_byte + _SPARE_BYTES and not len(malformed)
    )
    # The header's times cover the whole run: with them, unlisted images would pass for clear water.
    sound = adc.filter(~pl.col("malformed"))
    end = None if old_style or adc_text is None else early_end(sound, header)
    short = unlisted or end is not None or adc_text is None or adc["malformed"].mean() == 1
    times = replace(header, run_time=math.nan, inhibit_time=math.nan) if short else header
    volume = analysed_volume(found.name, sound, times)
    lacking = _lacking_images(rows, size, adc_text is not None, unlisted)
    lacking_header = _lacking_header(header_text, header, old_style)
    lines = rows.filter(pl.col("member").is_null())["roi"]
    notes = [f"malformed lines in the .adc file: {listing(lines)}"] if len(lines) else []
    if lacking:
        notes.append(f"{lacking} ({_UNFINISHED})")
    if end is not None:
        notes.append(f"the .adc file ends at {end:,.0f} s of the header's {header.run_time:,.0f} s")
    if lacking_header:
        notes.append(f"{lacking_header} ({_UNFINISHED})")
    if not header.speed > 0:
        notes.append("the sample was run fast, and the header has no RunFastFactor")
    if volume is None:
        odd = ", as its times do not fit its syringe" * (not short and header.run_time > 0)
        notes.append(f"the analysed volume is unknown{odd}")
    if found.features:
        rows = with_features(rows, found.features, notes)
    time = pl.select(time_of(pl.lit(found.name))).item()
    place, doubt = position_of(header, time)
    notes += filter(None, [doubt])
    items = rows.with_columns(
        id=f"{found.name}_" + pl.col("roi").cast(pl.String).str.zfill(5),
        reader=pl.lit("ifcb"),
        path=pl.lit(found.roi),
    )
    volume_ml, source = volume or (None, None)
    shared = {"sample": found.name, "time": time, **place}
    dataset = one_sample(items, notes, shared, volume_ml=volume_ml, volume_source=source)
    return replace(dataset, unfinished=bool(lacking or lacking_header))


def _lacking_images(rows: pl.DataFrame, size: int, has_adc: bool, unlisted: bool) -> str | None:
    """What is missing from the .adc and .roi files."""
    if not has_adc:
        return "the .adc file is missing or unreadable"
    if lost := rows.filter(pl.col("end") > size).height:
        state = "truncated" if size >= 0 else "missing"
        return f"the .roi file is {state}, which costs {lost:,} images"
    return f"the .adc file lists only {rows.height:,} of the bin's images" if unlisted else None


def _lacking_header(text: str | None, header: Header, old_style: bool) -> str | None:
    if text is None or not text.strip():
        return f"the header is {'missing' if text is None else 'empty'}"
    return None if old_style or header.run_time > 0 else "the header has no run time"


def _size(path: str) -> int:
    """A file's size in bytes, or -1 if there is no such file."""
    try:
        return os.path.getsize(path)
    except OSError:
        return -1


def _text(path: str) -> str | None:
    """None if the file is missing, unreadable or far larger than any instrument writes."""
    try:
        return Path(path).read_bytes().decode("latin-1") if _size(path) <= _MAX_TEXT_BYTES else None
    except OSError:
        return None
