"""For a paper, a data portal or another lab."""

from pathlib import Path

import polars as pl

from taxasieve.core import files
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import StrPath
from taxasieve.core.manifests import MANIFEST
from taxasieve.core.outputs import Output, report_output
from taxasieve.formats.tables.origins import Table, origin_of
from taxasieve.prediction.model_file import pack
from taxasieve.prediction.model_folder import open_model
from taxasieve.publishing import statement, worms
from taxasieve.publishing.names import taxa_of, with_names
from taxasieve.store.results import EXAMPLES
from taxasieve.store.review.reviewed import open_reviewed

_MOST_NAMES = 5000


def publish(
    run: StrPath,
    output: StrPath,
    *,
    results: StrPath | None = None,
    examples: bool = False,
    overwrite: bool = False,
) -> str:
    """Write methods.md, MODEL_CARD.md and model.zip, which serves wherever a run does.

    Args:
        run: A training run.
        output: The folder to write.
        results: Also describe what this model classified in this results folder.
        examples: Put a few training images of each class into model.zip, for `review` to show.
        overwrite: Replace earlier results in the output.

    Returns:
        The text of methods.md.
    """
    (target := report_output(Path(output))).require_free(overwrite)
    model = open_model(run)
    if Path(run).is_file():
        raise TaxasieveError(f"{run} has no test scores to take figures from. Give the whole run.")
    if examples and not (model.folder / EXAMPLES).exists():
        raise TaxasieveError(f"{run} has no example images. Leave out --examples.")
    facts = statement.facts_of(model, open_reviewed(Path(results)) if results else None)
    packed = [name for name in model.manifest.checksums if examples or name != EXAMPLES]
    with target.replacing(overwrite) as staging:
        for name in (statement.CARD, statement.METHODS):
            files.write_text(
                staging / name, text := statement.text_of(name, facts | {"examples": examples})
            )
        own = (model.folder / name for name in (MANIFEST, *packed))
        pack(staging / "model.zip", [*own, staging / statement.CARD])
    return text


def names(
    source: Table, output: StrPath, *, service: str = worms.SERVICE, overwrite: bool = False
) -> pl.DataFrame:
    """Write a table of taxa with their accepted names in WoRMS.

    Rows that have an id keep it, and gain a kingdom and a rank. A doubtful match gets no name, but
    a list of candidates.

    Args:
        source: A table of taxa, a run or a results folder.
        output: The CSV file to write.
        service: WoRMS's REST service, to which the names are sent.
        overwrite: Replace earlier results in the output.

    Returns:
        The table that was written.
    """
    path, table = Path(output), taxa_of(source := origin_of(source, "taxa"))
    (target := Output(path.parent, path.name)).require_free(overwrite)
    if table.height > _MOST_NAMES:
        raise TaxasieveError(f"{source} has over {_MOST_NAMES:,} rows. Give each taxon once.")
    table = with_names(table, path.with_name(".worms-cache.json"), service)
    with target.replacing(overwrite) as staging:
        files.write_csv(staging / path.name, table)
    left = table.filter(
        pl.col("worms_candidates").is_not_null(), pl.col("scientific_name_id").is_null()
    )
    if left.height:
        log.warning(
            f"Choose among the candidates for {listing(left['label'])}, and put the name and id "
            "into scientific_name and scientific_name_id."
        )
    return table
