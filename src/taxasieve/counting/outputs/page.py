"""The page of counts: alerts first, then a time series for each taxon that matters most."""

from typing import Any

import polars as pl

from taxasieve.core import progress
from taxasieve.counting.counts import Counts
from taxasieve.counting.estimators.checked import AUDIT, RECALIBRATED
from taxasieve.counting.estimators.quantifiers import QUANTIFIERS
from taxasieve.counting.evidence import AT_LEAST, REVIEWED
from taxasieve.counting.experts import WANTED
from taxasieve.counting.outputs.plots import familiarity, series, size_spectrum
from taxasieve.counting.outputs.tables import UNITS, common_unit, number, volume_text
from taxasieve.counting.quantities.concentrations import SIDES
from taxasieve.counting.quantities.levels import (
    ABOVE,
    CERTAINLY,
    EXAMINED,
    POSSIBLY,
    PROBABLY,
    STATES,
    TOO_FEW,
    UNKNOWN,
)
from taxasieve.counting.quantities.shares import SETTLED, biovolume_shares, unsettled_share
from taxasieve.evaluation.pages import render
from taxasieve.prediction.drift import FINE, RETRAIN
from taxasieve.prediction.newcomers import new_groups
from taxasieve.store.items import UNFAMILIAR
from taxasieve.store.results import ResultsFolder
from taxasieve.training.run.model_contents import with_pictures

_PLOTS, _LISTED = 12, 200
_PICTURES, _PICTURE_SIDE = 10, 128
# Certain and probable alerts are all listed, up to this many.
_MOST_ALERTS = 2000
# A few individuals in little water are a taxon's peak only if it was found nowhere else.
_TELLS = ~TOO_FEW & (pl.col("estimate") >= 0.5)
# The columns of the table of biomass, if any row has them. Of the dry masses, the first is enough.
_AMOUNTS = {
    "biovolume_um3_per_ml": ("biovolume", "\u00b5m\u00b3 per mL"),
    "carbon_ug_per_l": ("carbon", "\u00b5g per litre"),
}
_DRY_MASSES = {
    "dry_mass_mg_per_m2": ("dry mass", "mg per m\u00b2"),
    "dry_mass_mg_per_m3": ("dry mass", "mg per m\u00b3"),
    "dry_mass_mg": ("dry mass", "mg"),
}
# The style of each state that is listed.
_TONES = {CERTAINLY: "check", PROBABLY: "mixed", POSSIBLY: "unknown", UNKNOWN: "unknown"}


def count_page(counts: Counts, results: ResultsFolder, by: str, table: str) -> str:
    """Taxa that were asked for are always drawn, and the most abundant others fill the page.

    `results` are those that were counted, or the last model's.
    """
    rows = _with_values(counts.rows)
    units = rows.unique("unit", maintain_order=True)
    timed = bool(units["time"].count())
    taxa = rows.group_by("label", maintain_order=True).agg(
        pl.col("count", "estimate", "validated").sum(),
        pl.col("measure", "alert_level").first(),
        pl.col("unit", "value", "lower", "upper").sort_by(_TELLS, "value").last(),
        alarmed=pl.col("alert").cast(pl.Enum(STATES)).filter(pl.col("alert").is_in(ABOVE)).min(),
    )
    taxa = taxa.with_columns(asked=pl.col("label").is_in(counts.asked))
    taxa = taxa.sort(
        "alarmed",
        "asked",
        "estimate",
        descending=[False, True, True],
        nulls_last=True,
        maintain_order=True,
    )
    drawn = taxa.filter(pl.col("asked") | (pl.int_range(pl.len()) < _PLOTS))
    plots = []
    with progress.task("Drawing", drawn.height) as advance:
        for label, measure, level in drawn.select("label", "measure", "alert_level").rows():
            own = rows.filter(EXAMINED, label=label).drop_nulls(
                ["value", "time"] if timed else "value"
            )
            if own.height:
                left_out = units.height - own.height
                plots.append(
                    (
                        label,
                        series(own.with_columns(scant=TOO_FEW), measure, level, timed),
                        left_out,
                    )
                )
            advance(1)
    alerts, volume = _alerts(rows, counts.members), units["volume_ml"].sum()
    values: dict[str, Any] = {
        "units": units.height,
        "individuals": units["size"].sum(),
        "volume": volume and volume_text(float(volume)),
        "span": units["time"].drop_nulls().sort().to_list(),
        "validated": taxa["validated"].sum(),
        "watched": rows["alert"].count() > 0,
        "alarmed": {state: alerts.filter(alert=state)["unit"].n_unique() for state in _TONES},
        "alerts": _listed(alerts, min(_likely(alerts), _MOST_ALERTS)),
        "alerted_taxa": _by_taxon(alerts),
        "scant": rows.select(TOO_FEW.any()).item(),
        "tones": _TONES,
        "newcomers": [(each, _pictures(results, each.ids)) for each in new_groups(results)],
        "unfamiliar": taxa.filter(label=UNFAMILIAR)["estimate"].sum(),
        "open_world": UNFAMILIAR in taxa["label"],
        "remarks": _remarks(rows),
        "notes": _listed(units.drop_nulls("sample_note")),
        "audits": None if counts.pools is None else _pools(counts.pools),
        "quantifiers": {name: each.description for name, each in QUANTIFIERS.items()},
        "methods": dict(_methods(rows).rows()),
        "drift": _drift(units, timed),
        "biomass": None if counts.spectrum is None else _biomass(rows, counts.spectrum),
        "taxa": taxa.sort("estimate", descending=True, maintain_order=True).to_dicts(),
    }
    return render(
        "counts.html",
        **values,
        plots=plots,
        warnings=counts.warnings,
        plan=results.manifest.counting,
        wanted=WANTED,
        by=by,
        table=table,
        number=number,
    )


def _pictures(results: ResultsFolder, ids: pl.Series) -> list[tuple[str, bytes]]:
    """The first few of these images that can still be read."""
    first = ids.head(_PICTURES)
    found = results.scan().filter(pl.col("id").is_in(first.implode()), view=0)
    rows = found.drop("probabilities", "sketch").collect(engine="streaming")
    rows = first.to_frame("id").join(rows, "id", maintain_order="left")
    return [(each["id"], each["png"]) for each in with_pictures(rows, _PICTURE_SIDE)]


def _alerts(rows: pl.DataFrame, members: pl.DataFrame | None) -> pl.DataFrame:
    """The likeliest first: by state, then by the estimate and its upper limit over the level."""
    if members is not None:
        # Each alert is listed with the figure and the level that it is about.
        both = rows.with_columns(alert="own_alert"), _with_values(members)
        rows = pl.concat(both, how="diagonal_relaxed")
    return rows.filter(pl.col("alert").is_in(list(_TONES))).sort(
        pl.col("alert").cast(pl.Enum(STATES[::-1])),
        pl.col("value") / pl.col("alert_level"),
        pl.col("upper") / pl.col("alert_level"),
        "time",
        descending=True,
        nulls_last=True,
        maintain_order=True,
    )


def _likely(alerts: pl.DataFrame) -> int:
    return int(alerts["alert"].is_in([CERTAINLY, PROBABLY]).sum())


def _by_taxon(alerts: pl.DataFrame) -> dict[str, dict[str, int]]:
    """How many units are in each state. No taxon is missing here, however long the list is."""
    taxa: dict[str, dict[str, int]] = {}
    for label, state, count in alerts.group_by("label", "alert", maintain_order=True).len().rows():
        taxa.setdefault(label, {})[state] = count
    return taxa


def _remarks(rows: pl.DataFrame) -> list[dict[str, Any]]:
    """Each remark that asks for care once, with all the `label`s and `unit`s that it is about."""
    said = rows.filter(pl.col("method") != AUDIT).drop_nulls("remark")
    about = pl.col("label", "unit").unique(maintain_order=True)
    return said.group_by("remark", maintain_order=True).agg(about).to_dicts()


def _methods(rows: pl.DataFrame) -> pl.DataFrame:
    """How many units were counted in each way."""
    plain = rows.filter(pl.col("method") != AT_LEAST).unique("unit", maintain_order=True)
    method = pl.when("found_nothing").then(pl.lit("zero")).otherwise("method").alias("method")
    return plain.select(method)["method"].str.strip_suffix(" and reviewed").value_counts(sort=True)


def _pools(pools: pl.DataFrame) -> list[dict[str, Any]]:
    """Each audited pool's facts, with the taxa that it holds, the commonest first."""
    return [
        rows.row(0, named=True)
        | _listed(rows.filter(pl.col("estimate") > 0).sort("estimate", descending=True))
        for rows in _with_values(pools).partition_by("unit")
    ]


def _biomass(rows: pl.DataFrame, spectrum: pl.DataFrame) -> dict[str, Any]:
    """The size spectrum, and each taxon's share of the biovolume and highest concentrations."""
    sized = rows.drop_nulls("biovolume_um3")
    amounts, dry = ([x for x in each if sized[x].count()] for each in (_AMOUNTS, _DRY_MASSES))
    shown = {name: (_AMOUNTS | _DRY_MASSES)[name] for name in amounts + dry[:1]}
    order = pl.coalesce(*shown, 0)
    peaks = sized.with_columns(settled=SETTLED, found=order > 0).group_by("label")
    figures = pl.col("unit", "settled", "found", *(x + side for x in shown for side in SIDES))
    taxa = biovolume_shares(sized).join(
        peaks.agg(figures.sort_by(_TELLS, order).last()), "label", maintain_order="left"
    )
    drawn = spectrum.drop_nulls("nbss_per_m3")
    return {
        "plot": size_spectrum(drawn) if drawn.height else None,
        "taxa": _listed(taxa),
        "unsettled": unsettled_share(sized),
        "columns": shown,
        "sources": sized["size_source"].drop_nulls().unique(maintain_order=True).to_list(),
    }


def _drift(units: pl.DataFrame, timed: bool) -> dict[str, Any] | None:
    drawn = units.drop_nulls(["familiar", "time"] if timed else "familiar")
    if drawn.is_empty():
        return None
    due = units.filter(pl.col("advice") != FINE)
    unchecked = due.filter(~pl.col("method").is_in([AUDIT, RECALIBRATED, REVIEWED]))
    return {
        "plot": familiarity(drawn, timed),
        "due": _listed(due.sort("time", descending=True, nulls_last=True)),
        "unchecked": unchecked.height,
        "far": due.filter(advice=RETRAIN).height,
    }


def _with_values(counts: pl.DataFrame) -> pl.DataFrame:
    """Add `value`, `lower` and `upper` in each taxon's own unit, which `measure` names."""
    usable = (pl.when(pl.col(n).count().over("label") > 0).then(pl.lit(n)) for n in UNITS)
    usual_ml = counts.select(pl.col("volume_ml").median()).item()
    large = pl.lit(common_unit(counts["alert_on"].drop_nulls().unique(), usual_ml).column)
    counts = counts.with_columns(
        measure=pl.coalesce("alert_on", *usable), estimate_low="low", estimate_high="high"
    )
    by_default = pl.col("alert_on").is_null() & (pl.col("measure") == "per_ml")
    counts = counts.with_columns(measure=pl.coalesce(pl.when(by_default).then(large), "measure"))
    return counts.with_columns(
        pl.col("measure").replace(UNITS),
        flagged=pl.col("concern").is_not_null(),
        **{
            name: pl.coalesce(pl.when(measure=column).then(column + side) for column in UNITS)
            for name, side in (("value", ""), ("lower", "_low"), ("upper", "_high"))
        },
    )


def _listed(rows: pl.DataFrame, at_least: int = 0) -> dict[str, Any]:
    shown = rows.head(max(_LISTED, at_least))
    return {"rows": shown.to_dicts(), "more": rows.height - shown.height}
