"""How much water an EcoTaxa table's objects stand for. Each instrument says it in its own way."""

import polars as pl

from taxasieve.formats.instruments.ecotaxa import planktoscope
from taxasieve.formats.instruments.ecotaxa.sizes import from_ifcb
from taxasieve.formats.instruments.ifcb.volume import MOST_ML
from taxasieve.formats.tables import values

_NET = ("sample_tot_vol", "acq_sub_part")
_IFCB = "acq_volume_sampled"
_UNUSED = ("acq_volimage", "acq_fluid_volume_imaged", _IFCB, "acq_volume")
COLUMNS = (*_NET, *planktoscope.COLUMNS, *_UNUSED)
# Projects of these instruments have litres in `sample_tot_vol` as often as cubic metres.
_SMALL_VOLUMES = "flowcam|planktoscope|ifcb|cyto|uvp|lisst|microscope"


def facts(table: pl.DataFrame, present: set[str]) -> pl.DataFrame:
    """Each row's `volume_ml`, its `source`, `fraction`, `unknown_share`, `note` and `adds`.

    `table` is text, but for its `day`. With `adds`, the volume is that of one acquisition, and
    those of a sample add up.
    """
    if present.intersection(planktoscope.VOLUMES) and not table["sample_tot_vol"].count():
        usual = _imaged(*planktoscope.water(table), planktoscope.IMAGED)
    else:
        usual = _net(present)
    volume = values.positive(pl.col(_IFCB))
    too_much = pl.format(f"{_IFCB} '{{}}' is more mL than an IFCB's syringe holds", _IFCB)
    unread = pl.when(volume.is_null()).then(values.unusable(_IFCB))
    note = unread.when(volume > MOST_ML).then(too_much)
    ifcb = _imaged(pl.when(volume <= MOST_ML).then(volume), note, _IFCB)
    analysed = from_ifcb() & pl.col(_IFCB).is_not_null()
    return table.select(
        **{name: pl.when(analysed).then(ifcb[name]).otherwise(usual[name]) for name in usual}
    )


def _imaged(volume: pl.Expr, note: pl.Expr, source: str) -> dict[str, pl.Expr]:
    """The columns of `facts` for an instrument that images all of the water that it states."""
    return {
        "volume_ml": volume,
        "source": pl.lit(source),
        "fraction": pl.lit(None, pl.Float64),
        "unknown_share": pl.lit(False),
        "note": note,
        "adds": pl.lit(True),
    }


def _net(present: set[str]) -> dict[str, pl.Expr]:
    total, part = (pl.col(name) for name in _NET)
    unit_known = ~pl.col("instrument").str.contains(_SMALL_VOLUMES).fill_null(False)
    volume, shares = values.positive(total), values.positive(part)
    fraction = pl.when(shares >= 1).then(1 / shares)
    # A blank in this column, unlike its absence, leaves the imaged share unknown.
    unknown = fraction.is_null() & pl.lit("acq_sub_part" in present)
    unused = pl.coalesce(pl.when(pl.col(n).is_not_null()).then(pl.lit(n)) for n in _UNUSED)
    notes = (
        pl.when(volume.is_null()).then(values.unusable("sample_tot_vol")),
        pl.when(volume.is_not_null() & ~unit_known).then(
            pl.format(
                "sample_tot_vol '{}' may be litres or cubic metres for this instrument", total
            )
        ),
        pl.when(total.is_null()).then(pl.format("{} does not give the sample's volume", unused)),
        pl.when(unknown).then(
            pl.format(
                "acq_sub_part is {} and not a number of parts such as 4, so give the fraction in a "
                "sample table",
                pl.format("'{}'", part).fill_null("blank"),
            )
        ),
    )
    return {
        "volume_ml": pl.when(unit_known).then(volume * 1e6),
        "source": pl.lit("sample_tot_vol"),
        "fraction": fraction,
        "unknown_share": unknown,
        "note": pl.concat_str(notes, separator="; ", ignore_nulls=True).replace("", None),
        "adds": pl.lit(False),
    }


def by_sample(rows: pl.DataFrame) -> pl.DataFrame:
    """Each `sample`'s volume and note. One made of several `origin` samples has their sum."""
    volume, note = pl.col("volume_ml"), pl.col("note")
    runs = rows.group_by("sample", "origin", "acquisition", maintain_order=True).agg(
        pl.col("unknown_share", "adds").any(),
        pl.first("source"),
        volume.max(),
        note.drop_nulls().unique(maintain_order=True),
        varies=volume.drop_nulls().n_unique() > 1,
    )
    adds = pl.col("adds").all()
    origins = runs.group_by("sample", "origin", maintain_order=True).agg(
        pl.col("unknown_share").any(),
        pl.first("source"),
        note.explode(),
        volume_ml=pl.when(adds).then(_whole_sum(volume)).otherwise(volume.max()),
        varies=pl.col("varies").any() | (~adds & (volume.drop_nulls().n_unique() > 1)),
    )
    samples = origins.group_by("sample", maintain_order=True).agg(
        pl.col("varies").any(),
        pl.first("source"),
        fraction_unknown=pl.col("unknown_share").any(),
        total=_whole_sum(volume),
        note=note.explode().drop_nulls().unique(maintain_order=True).head(3).str.join("; "),
    )
    total, unknown = pl.when(~pl.col("varies")).then("total"), pl.col("fraction_unknown")
    varies = pl.when("varies").then(pl.lit("the volume is not used, since it varies between rows"))
    return samples.select(
        "sample",
        "fraction_unknown",
        volume_ml=pl.when(~unknown).then(total),
        pending_ml=pl.when(unknown).then(total),
        volume_source=pl.when(total.is_not_null()).then("source"),
        note=pl.concat_str(note.replace("", None), varies, separator="; ", ignore_nulls=True),
    )


def _whole_sum(volume: pl.Expr) -> pl.Expr:
    return pl.when(volume.null_count() == 0).then(volume.sum())
