"""The page of an assessment: each sample's indices, status and taxon list."""

from typing import Any

import polars as pl

from taxasieve.assessment.assessing import Assessment
from taxasieve.assessment.standards import SURE
from taxasieve.counting.outputs.tables import number
from taxasieve.evaluation.pages import render

_MOST_SHOWN = 300
_MEANINGS = {
    "abundance": ("Abundance", "Individuals, scaled up to the whole sample."),
    "richness": (
        "Richness",
        "The number of taxa. A coarse name adds nothing to a finer one within it.",
    ),
    "shannon": ("Shannon", "Diversity. It rises with the number of taxa and with their evenness."),
    "simpson": ("Simpson", "The chance that two individuals are of different taxa."),
    "evenness": ("Evenness", "Pielou's: 1 if all taxa are equally common."),
    "ept_taxa": ("EPT taxa", "The taxa of mayflies, stoneflies and caddisflies."),
    "ept_share": ("EPT share", "Their share of the individuals."),
    "bmwp": ("BMWP", "The sum of the scores of the families that are present."),
    "aspt": ("ASPT", "The mean of those scores."),
    "pma": ("PMA", "The share of the community that matches your reference."),
    "rarefied_richness": (
        "Rarefied richness",
        "The taxa expected in the number of individuals that you chose.",
    ),
}


def assessment_page(
    found: Assessment, by: str, warnings: list[str], own_scores: bool, table: str
) -> str:
    """`table` is the name of the file with all rows."""
    names = found.indices["sample"].unique(maintain_order=True)
    parts = [
        each.filter(pl.col("sample").is_in(names.head(_MOST_SHOWN).implode())).rows_by_key(
            "sample", named=True
        )
        for each in (_with_gauges(found.indices), found.taxa, found.status)
    ]
    units = [_unit(name, *(each.get(name, []) for each in parts)) for name in parts[0]]
    meanings = {
        name: _MEANINGS[name] for name in found.indices["index"].unique(maintain_order=True)
    }
    if own_scores:
        meanings["bmwp"] = "Sum of scores", "The sum of your scores for the taxa that are present."
        meanings["aspt"] = "Mean score", meanings["aspt"][1]
    return render(
        "assessment.html",
        units=units,
        more=len(names) - len(units),
        by=by,
        meanings=meanings,
        classed=found.status["index"].unique(maintain_order=True).to_list(),
        exact=(found.taxa["low"] == found.taxa["high"]).all(),
        ranged=(found.indices["low"] != found.indices["high"]).any(),
        warnings=warnings,
        table=table,
        number=number,
        sure=SURE,
    )


def _with_gauges(indices: pl.DataFrame) -> pl.DataFrame:
    """Add each value's place, in percent of the highest of its index."""
    most = pl.max_horizontal("estimate", "high").max().over("index") + 1e-12
    return indices.with_columns((pl.col("estimate", "low", "high") / most * 100).name.prefix("at_"))


def _unit(
    name: str,
    indices: list[dict[str, Any]],
    taxa: list[dict[str, Any]],
    status: list[dict[str, Any]],
) -> dict[str, Any]:
    chances = [each["present"] for each in taxa if each["present"] is not None]
    return {
        "name": name,
        "indices": indices,
        "taxa": taxa,
        "status": status,
        "doubtful": sum(1 - SURE < each < SURE for each in chances),
        "notes": list(dict.fromkeys(each["note"] for each in indices if each["note"])),
    }
