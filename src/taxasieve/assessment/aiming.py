"""The classes that an audit must count, to answer a question about a taxon or an index."""

from collections.abc import Sequence

import polars as pl

from taxasieve.assessment.families import EPT
from taxasieve.assessment.lineages import TaxonList
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.formats.tables.origins import Origin
from taxasieve.formats.tables.taxonomy_table import read_taxonomy
from taxasieve.store.individuals import answered
from taxasieve.store.results import ResultsFolder
from taxasieve.store.review.class_changes import class_changes
from taxasieve.store.review.decisions import Decisions

_OF_EPT = ("ept", "ept_taxa", "ept_share")
# These turn on the taxa that have less than this share of the images.
_OF_THE_RARE, _RARE = ("rare", "richness", "bmwp", "aspt"), 0.01


def classes_aimed_at(
    results: ResultsFolder, aims: Sequence[str], table: Origin | None
) -> list[str]:
    """Under the model's names. The `aims` are under today's."""
    results.require_model("an audit")
    manifest, changes = results.manifest, class_changes(Decisions(results.folder))
    today = {name: new for name in manifest.classes if (new := changes.get(name, name))}
    taxonomy = read_taxonomy(table) if table else manifest.taxonomy
    taxa = TaxonList.of(
        list(dict.fromkeys(today.values())), taxonomy and taxonomy.after(changes), {}
    )
    wanted = set()
    for aim in aims:
        if aim in taxa.labels or aim.lower() not in (*_OF_EPT, *_OF_THE_RARE):
            found = taxa.labels_named(aim, ("ept", "rare"))
        elif aim.lower() in _OF_EPT:
            found = taxa.labels_within(EPT)
        else:
            named = answered(results).group_by(pl.col("prediction").replace(today)).len().collect()
            common = named.filter(pl.col("len") >= _RARE * pl.col("len").sum())["prediction"]
            found = [name for name in taxa.labels if name not in {*common, *taxa.left_out}]
        if not found:
            raise TaxasieveError(
                f"No class of the model is '{aim}'. Give a --taxonomy, or name a taxon."
            )
        wanted.update(found)
    log.info(f"The audit is aimed at {listing(sorted(wanted), 10)}.")
    return [name for name, new in today.items() if new in wanted]
