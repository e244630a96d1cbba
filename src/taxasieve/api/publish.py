"""For a paper, a data portal or another lab."""

from pathlib import Path
from typing import Any

import polars as pl

from taxasieve.core import files
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import StrPath
from taxasieve.core.manifests import MANIFEST
from taxasieve.core.outputs import Output, report_output
from taxasieve.formats.tables import cells
from taxasieve.formats.tables.count_tables import EVERY
from taxasieve.formats.tables.reading import ROW, read_table
from taxasieve.prediction.model_file import pack
from taxasieve.prediction.model_folder import open_model
from taxasieve.publishing import statement, worms
from taxasieve.store.items import OTHER
from taxasieve.store.results import EXAMPLES
from taxasieve.store.review.class_changes import class_changes
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.image_labels import DECIDED
from taxasieve.store.review.reviewed import is_results, labels_of, open_reviewed

_MOST_NAMES = 5000
_PLACING = ("kingdom", "taxon_rank")
_FILLED = (
    "scientific_name",
    "scientific_name_id",
    *_PLACING,
    "worms_match",
    "worms_candidates",
    "worms_asked",
)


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
    source: StrPath, output: StrPath, *, service: str = worms.SERVICE, overwrite: bool = False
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
    path, table = Path(output), _taxa(Path(source))
    (target := Output(path.parent, path.name)).require_free(overwrite)
    if table.height > _MOST_NAMES:
        raise TaxasieveError(f"{source} has over {_MOST_NAMES:,} rows. Give each taxon once.")
    rows = table.with_columns(pl.lit(None, pl.String).alias(n) for n in _FILLED if n not in table)
    asked = {
        number: name
        for number, row in enumerate(rows.iter_rows(named=True))
        if (name := _to_ask(row))
    }
    answers = worms.look_up(list(asked.values()), path.with_name(".worms-cache.json"), service)
    filled = [
        _answered(row, asked[number], answers[asked[number]]) if number in asked else row
        for number, row in enumerate(rows.iter_rows(named=True))
    ]
    table = pl.DataFrame(filled, rows.schema)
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


def _to_ask(row: dict[str, Any]) -> str:
    """The name to look up. A row that has an id is looked up only for its kingdom and rank."""
    if not row["scientific_name_id"]:
        nameless = row["label"] in (EVERY, OTHER)
        return "" if nameless else worms.as_asked(row["scientific_name"] or row["label"])
    return "" if all(map(row.get, _PLACING)) else worms.as_asked(row["scientific_name"] or "")


def _answered(row: dict[str, Any], name: str, answer: worms.Answer) -> dict[str, Any]:
    if row["scientific_name_id"]:
        found = worms.placing(row["scientific_name_id"], answer)
    else:
        found = {"worms_candidates": None} | worms.verdict(name, answer)
    return row | found | {column: row[column] for column in _PLACING if row[column]}


def _taxa(source: Path) -> pl.DataFrame:
    if source.is_file() and source.suffix.lower() != ".zip":
        table = read_table(source, ["label"])
        return table.with_columns(cells.filled(table, "label", source)).drop(ROW).cast(pl.String)
    if not is_results(source):
        return pl.DataFrame({"label": open_model(source).manifest.classes})
    results = open_reviewed(source)
    changes = class_changes(Decisions(results.folder))
    classes = results.manifest.classes * (results.manifest.kind != "exploration")
    known = filter(None, (changes.get(name, name) for name in classes))
    decided = labels_of(results, marks=False).filter(DECIDED)["label"]
    labels = dict.fromkeys([*known, *decided.drop_nulls().unique().sort()])
    return pl.DataFrame({"label": list(labels)}, {"label": pl.String})
