"""Raw bins as items and samples. A bin is one sample: a `.hdr`, an `.adc` and a `.roi` file."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import digest
from taxasieve.formats.exports.ifcb_features import with_features
from taxasieve.formats.instruments.ifcb import manual
from taxasieve.formats.instruments.ifcb.adc import image_rows, parse_adc
from taxasieve.formats.instruments.ifcb.header import Header, parse_header
from taxasieve.formats.instruments.ifcb.names import is_old_style, time_of
from taxasieve.formats.instruments.ifcb.position import position_of, states_position
from taxasieve.formats.instruments.ifcb.roi import TRUNCATED
from taxasieve.formats.instruments.ifcb.volume import analysed_volume, early_end
from taxasieve.formats.naming import (
    capture,
    name_items,
    no_match,
    patterns_in,
    warn_of_unused_patterns,
)
from taxasieve.formats.walking import file_stamp
from taxasieve.store.items import Dataset, ReadOptions, Unit, make_items, make_samples

SUFFIXES = (".adc", ".hdr", ".roi")
MAX_TEXT_BYTES = 64 * 2**20
MAX_DATASET_IMAGES = 10_000_000
# An old bin's .roi file has a spare byte at each end.
_SPARE_BYTES = 2
UNFINISHED = "if it is still being written or copied, run the command again when it is complete"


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


def distinct(bins: Iterable[Bin]) -> list[Bin]:
    """One copy of each bin, in order of name. The largest copy is the most complete."""
    kept: dict[str, Bin] = {}
    repeated: dict[str, None] = {}
    for found in bins:
        if (first := kept.setdefault(found.name, found)) != found:
            repeated[found.name] = None
            kept[found.name] = max(first, found, key=lambda copy: sum(map(_size, copy.files)))
    if repeated:
        log.warning(f"Found more than once, and read once: {listing(repeated)}.")
    return [kept[name] for name in sorted(kept)]


def list_units(bins: Sequence[Bin], options: ReadOptions) -> Iterator[Unit]:
    """One unit a bin. Its stamp is taken before it is read, so later growth is always noticed."""
    if bins:
        warn_of_unused_patterns(options, "IFCB bin")
    for found in bins:
        files = [*found.files, *filter(None, [found.features])]
        stamps = list(map(file_stamp, files))
        stamp = digest(*files, *stamps, *["position"] * states_position(found.hdr, stamps[1]))
        yield Unit(found.name, stamp, partial(read_bin, found), path=found.adc)


def read_dataset(
    bins: Sequence[Bin], annotations: Mapping[str, Path], options: ReadOptions
) -> Dataset:
    """Read bins with their manual labels. Where some are annotated, only those are read."""
    problems = []
    if orphans := sorted(annotations.keys() - {found.name for found in bins}):
        problems.append(f"Annotation files without their bin are left out: {listing(orphans)}.")
    if 0 < len(annotated := [found for found in bins if found.name in annotations]) < len(bins):
        others = (found.name for found in bins if found.name not in annotations)
        problems.append(f"Bins without an annotation file are left out: {listing(others)}.")
    parts, total = [], 0
    with progress.task("Reading bins", len(annotated or bins)) as advance:
        for found in annotated or bins:
            part = read_bin(found)
            if found.name in annotations:
                part = _labelled(part, annotations[found.name], options)
            parts.append(part)
            problems += part.problems
            if (total := total + part.items.height) > MAX_DATASET_IMAGES:
                raise TaxasieveError(
                    f"These bins hold more than the {MAX_DATASET_IMAGES:,} images that `inspect` "
                    "and `train` can take. Give a folder with some of them; `predict` takes all."
                )
            advance(1)
    items = pl.concat([part.items for part in parts], rechunk=True)
    for role, pattern in patterns_in(options) if items.height else ():
        if not capture(items["id"], pattern, role).count():
            raise no_match(role, pattern, items["id"][0])
    items = name_items(items, options)
    return Dataset(items, pl.concat([part.samples for part in parts]), tuple(problems))


def _labelled(part: Dataset, path: Path, options: ReadOptions) -> Dataset:
    try:
        labels = manual.read_labels(path, options.unvalidated)
    except TaxasieveError as error:
        return replace(part, problems=(*part.problems, str(error)))
    label = roi_number(pl.col("id")).replace_strict(
        labels["roi"], labels["label"], default=None, return_dtype=pl.String
    )
    return replace(part, items=part.items.with_columns(label=label))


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
    notes = list(_damage(rows, size, adc_text is not None, unlisted))
    if end is not None:
        notes.append(f"the .adc file ends at {end:,.0f} s of the header's {header.run_time:,.0f} s")
    notes += _header_notes(header_text, header, old_style)
    if volume is None:
        odd = ", as its times do not fit its syringe" * (not short and header.run_time > 0)
        notes.append(f"the analysed volume is unknown{odd}")
    if found.features:
        rows = with_features(rows, found.features, notes)
    place, doubt = position_of(found.name, header)
    return _dataset(found, rows, volume, place, "; ".join(filter(None, [*notes, doubt])))


def _damage(rows: pl.DataFrame, size: int, has_adc: bool, unlisted: bool) -> Iterator[str]:
    """Clauses on what is missing from the .adc and .roi files."""
    lines = rows.filter(pl.col("member").is_null())["roi"]
    lost = rows.filter(pl.col("end") > size).height
    if len(lines):
        yield f"malformed lines in the .adc file: {listing(lines)}"
    if not has_adc:
        yield f"the .adc file is missing or unreadable ({UNFINISHED})"
    elif lost:
        state = "truncated" if size >= 0 else "missing"
        yield f"the .roi file is {state}, which costs {lost:,} images ({UNFINISHED})"
    elif unlisted:
        yield f"the .adc file lists only {rows.height:,} of the bin's images ({UNFINISHED})"


def _header_notes(text: str | None, header: Header, old_style: bool) -> Iterator[str]:
    if text is None or not text.strip():
        yield f"the header is {'missing' if text is None else 'empty'} ({UNFINISHED})"
    elif not old_style and not header.run_time > 0:
        yield f"the header has no run time ({UNFINISHED})"
    if not header.speed > 0:
        yield "the sample was run fast, and the header has no RunFastFactor"


def _dataset(
    found: Bin,
    rows: pl.DataFrame,
    volume: tuple[float, str] | None,
    place: Mapping[str, float],
    note: str,
) -> Dataset:
    name = pl.lit(found.name)
    volume_ml, source = volume or (None, None)
    known = {"volume_ml": volume_ml, "volume_source": source, "note": note or None, **place}
    samples = make_samples(
        pl.select(sample=name, time=time_of(name)).with_columns(**_literals(known))
    )
    shared = {"reader": "ifcb", "path": found.roi, "sample": found.name, "time": samples["time"][0]}
    items = rows.with_columns(
        id=name + "_" + pl.col("roi").cast(pl.String).str.zfill(5), **_literals({**shared, **place})
    )
    return Dataset(make_items(items), samples, (f"{found.name}: {note}.",) if note else ())


def _literals(values: Mapping[str, object]) -> dict[str, pl.Expr]:
    return {column: pl.lit(value) for column, value in values.items()}


def _size(path: str) -> int:
    """A file's size in bytes, or -1 if there is no such file."""
    try:
        return os.path.getsize(path)
    except OSError:
        return -1


def _text(path: str) -> str | None:
    """None if the file is missing, unreadable or far larger than any instrument writes."""
    try:
        return Path(path).read_bytes().decode("latin-1") if _size(path) <= MAX_TEXT_BYTES else None
    except OSError:
        return None
