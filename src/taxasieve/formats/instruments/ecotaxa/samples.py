"""The samples of EcoTaxa's tables. One `sample_id` can hide several dates, places or depths."""

import polars as pl

from taxasieve.core.errors import listing
from taxasieve.formats.instruments.ecotaxa import volumes
from taxasieve.formats.instruments.samples import agreed
from taxasieve.formats.naming import samples_of
from taxasieve.store.items import PLACE_SCHEMA, make_samples

# A cast that goes on past midnight has no pause this long.
_PAUSE_HOURS = 6


def with_origins(rows: pl.DataFrame, problems: list[str]) -> pl.DataFrame:
    """Add `origin`: the `sample_id`, followed by whatever differs within it."""
    run, time = ("sample_id", "acquisition"), pl.col("time")
    paused = (time.diff() >= pl.duration(hours=_PAUSE_HOURS)) & (time.dt.date().diff() > 0)
    start = pl.when(paused.fill_null(True)).then(time).forward_fill()
    rows = rows.with_columns(day=start.dt.date().cast(pl.String).over(*run, order_by="time"))
    shallow, deep = pl.col("depth_min_m"), pl.col("depth_max_m")
    latitude, longitude = pl.col("latitude"), pl.col("longitude")

    def steady(*columns: pl.Expr) -> pl.Expr:
        """Whether a run's objects agree in these. A towed instrument gives each its own place."""
        return pl.all_horizontal(each.n_unique().over(*run, "day") == 1 for each in columns)

    layered = steady(shallow, deep) | (deep - shallow > 1)
    marks = [
        pl.col("day"),
        pl.col("instrument").str.extract(r"^([^\d]+\d?)").str.replace(r"v\d$", ""),
        pl.col("station"),
        pl.when(steady(latitude, longitude)).then(
            pl.format("{},{}", latitude.round(2), longitude.round(2))
        ),
        pl.when(layered).then(pl.format("{}-{} m", shallow, deep).str.replace_all(r"\.0\b", "")),
    ]
    origin = pl.col("origin")
    rows = rows.with_columns(origin="sample_id")
    for mark in marks:
        rows = rows.with_columns(mark=mark)
        differs = pl.when(pl.col("mark").drop_nulls().n_unique().over(origin) > 1).then("mark")
        rows = rows.with_columns(pl.concat_str(origin, differs, separator=" ", ignore_nulls=True))
    parted = rows.filter(origin != pl.col("sample_id"), pl.col("sample").is_null())["origin"]
    if len(parted):
        problems.append(
            "One sample_id is used for several dates, places, depths or instruments, so these are "
            f"samples of their own: {listing(parted.unique(maintain_order=True))}. To keep them "
            "together, add --sample sample_id."
        )
    return rows


def describe(rows: pl.DataFrame) -> pl.DataFrame:
    """Each sample's facts."""
    doubt = pl.col("position_note").drop_nulls().first().alias("note")
    table = samples_of(rows, agreed("instrument"), agreed("station"), doubt).select(
        "sample", "time", *PLACE_SCHEMA, "instrument", "station", position_note="note"
    )
    for more in (volumes.by_sample(rows), _filtered(rows)):
        table = table.join(more, "sample", "left", maintain_order="left")
    measured = pl.col("volume_source") == "sample_tot_vol"
    notes = pl.col("note").replace("", None), pl.when(measured).then("filtered"), "position_note"
    note = pl.concat_str(notes, separator="; ", ignore_nulls=True).replace("", None)
    return make_samples(table.with_columns(note=note))


def _filtered(rows: pl.DataFrame) -> pl.DataFrame:
    """A note on samples that seem filtered: ZooProcess numbers from 1, and these have wide gaps."""
    parts = pl.col("id").str.extract_groups(r"^(?<scan>.*)_(?<number>[1-9]\d{0,4})$")
    numbered = rows.filter(pl.col("view") == 0).select("sample", parts.struct.unnest())
    scans = numbered.drop_nulls().group_by("sample", "scan")
    counts = scans.agg(listed=pl.len(), last=pl.col("number").cast(pl.Int64).max())
    listed, last = pl.col("listed"), pl.col("last")
    totals = counts.group_by("sample").agg(listed.sum(), last.sum())
    text = (
        "the table lists {} objects whose numbers run to {}: if the export was filtered, the "
        "concentrations are too low"
    )
    gappy = totals.filter(listed < 0.8 * last, last - listed >= 10)
    return gappy.select("sample", filtered=pl.format(text, listed, last))
