"""How much water an EcoTaxa table's objects stand for. Each instrument says it in its own way."""

import polars as pl

from taxasieve.formats import values

_NET = ("sample_tot_vol", "acq_sub_part")
_PLANKTOSCOPE = (
    "acq_imaged_volume",
    "sample_total_volume",
    "sample_concentrated_sample_volume",
    "sample_dilution_factor",
)
_UNUSED = ("acq_volimage", "acq_fluid_volume_imaged", "acq_volume_sampled", "acq_volume")
COLUMNS = (*_NET, *_PLANKTOSCOPE, *_UNUSED)
# Projects of these instruments have litres in `sample_tot_vol` as often as cubic metres.
_SMALL_VOLUMES = "flowcam|planktoscope|ifcb|cyto|uvp|lisst|microscope"


def facts(table: pl.DataFrame, present: set[str]) -> pl.DataFrame:
    """From a table of text: `volume_ml`, `fraction`, `unknown_share` and a `note` on each row.

    With `adds`, the volume is that of one acquisition, and those of a sample add up.
    """
    if present.intersection(_PLANKTOSCOPE[:3]) and not table["sample_tot_vol"].count():
        return table.select(**_planktoscope())
    total, part = (pl.col(name) for name in _NET)
    unit_known = ~pl.col("instrument").str.contains(_SMALL_VOLUMES).fill_null(False)
    volume, shares = values.positive(total), values.positive(part)
    fraction = pl.when(shares >= 1).then(1 / shares)
    # A blank in this column, unlike its absence, leaves the imaged share unknown.
    unknown = fraction.is_null() & pl.lit("acq_sub_part" in present)
    unused = pl.coalesce(pl.when(pl.col(n).is_not_null()).then(pl.lit(n)) for n in _UNUSED)
    notes = (
        pl.when(volume.is_null()).then(_unusable("sample_tot_vol")),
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
    return table.select(
        volume_ml=pl.when(unit_known).then(volume * 1e6),
        fraction=fraction,
        unknown_share=unknown,
        note=pl.concat_str(notes, separator="; ", ignore_nulls=True).replace("", None),
        adds=False,
    )


def _unusable(column: str) -> pl.Expr:
    why = pl.when(values.is_fill(pl.col(column))).then(pl.lit("stands for unknown"))
    return pl.format(f"{column} '{{}}' {{}}", column, why.otherwise(pl.lit("is not understood")))


def _planktoscope() -> dict[str, pl.Expr]:
    """Water examined = imaged mL x dilution factor x litres filtered / mL of concentrate."""
    given = {name: values.positive(pl.col(name)) for name in _PLANKTOSCOPE}
    factor = _PLANKTOSCOPE[-1]
    given[factor] = pl.when(pl.col(factor).is_null()).then(1.0).otherwise(given[factor])
    imaged, litres, concentrate, dilution = given.values()
    return {
        "volume_ml": imaged * dilution * litres * 1000 / concentrate,
        "fraction": pl.lit(None, pl.Float64),
        "unknown_share": pl.lit(False),
        "note": pl.coalesce(
            pl.when(value.is_null()).then(_unusable(name).fill_null(f"{name} is not given"))
            for name, value in given.items()
        ),
        "adds": pl.lit(True),
    }


def by_sample(rows: pl.DataFrame) -> pl.DataFrame:
    """Each `sample`'s volume and note. One made of several `origin` samples has their sum."""
    volume, note = pl.col("volume_ml"), pl.col("note")
    runs = rows.group_by("sample", "origin", "acquisition", maintain_order=True).agg(
        pl.col("unknown_share", "adds").any(),
        volume.max(),
        note.drop_nulls().unique(maintain_order=True),
        varies=volume.drop_nulls().n_unique() > 1,
    )
    adds = pl.col("adds").all()
    origins = runs.group_by("sample", "origin", maintain_order=True).agg(
        pl.col("unknown_share").any(),
        note.explode(),
        adds,
        volume_ml=pl.when(adds).then(_whole_sum(volume)).otherwise(volume.max()),
        varies=pl.col("varies").any() | (~adds & (volume.drop_nulls().n_unique() > 1)),
    )
    samples = origins.group_by("sample", maintain_order=True).agg(
        pl.col("varies", "adds").any(),
        fraction_unknown=pl.col("unknown_share").any(),
        total=_whole_sum(volume),
        note=note.explode().drop_nulls().unique(maintain_order=True).head(3).str.join("; "),
    )
    total, unknown = pl.when(~pl.col("varies")).then("total"), pl.col("fraction_unknown")
    varies = pl.when("varies").then(pl.lit("the volume is not used, since it varies between rows"))
    source = pl.when("adds").then(pl.lit("acq_imaged_volume")).otherwise(pl.lit("sample_tot_vol"))
    return samples.select(
        "sample",
        "fraction_unknown",
        volume_ml=pl.when(~unknown).then(total),
        pending_ml=pl.when(unknown).then(total),
        volume_source=pl.when(total.is_not_null()).then(source),
        note=pl.concat_str(note.replace("", None), varies, separator="; ", ignore_nulls=True),
    )


def _whole_sum(volume: pl.Expr) -> pl.Expr:
    return pl.when(volume.null_count() == 0).then(volume.sum())
