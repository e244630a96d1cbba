"""A taxon's kingdom, rank and life stage for Darwin Core, where the taxon table lacks them."""

import re

import polars as pl

from taxasieve.core.errors import listing, log
from taxasieve.store.taxonomy import Taxonomy

# Eggs are not among them, since a label such as `copepod_eggs` often means a female with eggs.
_STAGES = {
    "adult": "adults?",
    "copepodite": "copepodites?",
    "juvenile": "juveniles?",
    "larva": "larvae?",
    "megalopa": "megalopae?",
    "nauplius": "naupli(us|i)",
    "nymph": "nymphs?",
    "pupa": "pupae?",
    "veliger": "veligers?",
    "zoea": "zoeae?",
}
_DOUBTS = {"no", "non", "not", "like", "or", "and", "with", "without"}
_RANKS = r"(super|sub|infra)?(kingdom|phylum|division|class|order|family|tribe|genus|species)"


def life_stage(label: str) -> str | None:
    """The one stage that a label such as `Elmis_aenea_larva` names."""
    words = re.findall(r"[^\W\d_]+", label.lower())
    found = [name for name, form in _STAGES.items() if any(re.fullmatch(form, w) for w in words)]
    return found[0] if len(found) == 1 and _DOUBTS.isdisjoint(words) else None


def with_terms(facts: pl.DataFrame, taxonomy: Taxonomy | None) -> pl.DataFrame:
    """The stage comes from the label, and the others from where the taxonomy has the name."""
    places = set()
    ranks = [rank.lower() for rank in taxonomy.ranks] if taxonomy else []
    for lineage in taxonomy.lineages.values() if taxonomy else ():
        named = dict(zip(ranks, lineage, strict=False))
        kingdom = named.get("kingdom") or None
        places |= {(n, kingdom, rank) for rank, n in named.items() if re.fullmatch(_RANKS, rank)}
    schema = dict.fromkeys(("scientific_name", "its_kingdom", "its_rank"), pl.String)
    known = pl.DataFrame(list(places), schema, orient="row").unique("scientific_name", keep="none")
    stages = pl.Series([life_stage(label) for label in facts["label"]], dtype=pl.String)
    facts = facts.join(known, "scientific_name", "left", maintain_order="left").with_columns(
        pl.coalesce("kingdom", "its_kingdom"),
        pl.coalesce("taxon_rank", "its_rank").str.to_lowercase(),
        pl.coalesce("life_stage", pl.lit(stages)),
    )
    lacking = pl.col("kingdom").is_null() | pl.col("taxon_rank").is_null()
    shown = facts.filter(pl.col("grouped") == pl.col("grouped").any())
    if len(bare := shown.filter(lacking)["scientific_name"].drop_nulls().unique().sort()):
        log.warning(
            f"The kingdom or the rank of {listing(bare)} is not known, and GBIF needs them to tell "
            "namesakes apart. `taxasieve names` fills in kingdom and taxon_rank in the taxon table."
        )
    return facts.drop("its_kingdom", "its_rank")
