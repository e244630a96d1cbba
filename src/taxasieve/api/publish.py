"""For a paper, a data portal or another lab."""

from pathlib import Path

import polars as pl

from taxasieve.data import files
from taxasieve.data.errors import TaxasieveError, listing, log
from taxasieve.data.files import StrPath
from taxasieve.data.items import OTHER
from taxasieve.data.manifests import MANIFEST
from taxasieve.data.outputs import Output, report_output
from taxasieve.data.reviewed import all_decisions, is_results, open_reviewed
from taxasieve.formats import cells
from taxasieve.formats.count_tables import EVERY
from taxasieve.formats.tables import ROW, read_table
from taxasieve.prediction.model_file import pack
from taxasieve.prediction.model_folder import open_model
from taxasieve.publishing import statement, worms

_MOST_NAMES = 5000
_FILLED = (
    "scientific_name",
    "scientific_name_id",
    "worms_match",
    "worms_candidates",
    "worms_asked",
)


def publish(
    run: StrPath, output: StrPath, *, results: StrPath | None = None, overwrite: bool = False
) -> str:
    """Write methods.md, MODEL_CARD.md and model.zip, which serves wherever a run does.

    With `results`, the methods also say what was classified. Return their text.
    """
    (target := report_output(Path(output))).require_free(overwrite)
    model = open_model(run)
    facts = statement.facts_of(model, open_reviewed(Path(results)) if results else None)
    with target.replacing(overwrite) as staging:
        for name in (statement.CARD, statement.METHODS):
            files.write_text(staging / name, text := statement.text_of(name, facts))
        own = (model.folder / name for name in (MANIFEST, *model.manifest.checksums))
        pack(staging / "model.zip", [*own, staging / statement.CARD])
    return text


def names(
    source: StrPath, output: StrPath, *, service: str = worms.SERVICE, overwrite: bool = False
) -> pl.DataFrame:
    """Write a table of taxa with their accepted names in WoRMS, and return it.

    `source` is a table of taxa, a run or a results folder. The names are sent to the `service`.
    Rows that have an id keep it. A doubtful match gets no name, but a list of candidates.
    """
    path, table = Path(output), _taxa(Path(source))
    (target := Output(path.parent, path.name)).require_free(overwrite)
    if table.height > _MOST_NAMES:
        raise TaxasieveError(f"{source} has over {_MOST_NAMES:,} rows. Give each taxon once.")
    rows = table.with_columns(pl.lit(None, pl.String).alias(n) for n in _FILLED if n not in table)
    asked = {
        number: name
        for number, row in enumerate(rows.iter_rows(named=True))
        if row["label"] not in (EVERY, OTHER) and not row["scientific_name_id"]
        if (name := worms.as_asked(row["scientific_name"] or row["label"]))
    }
    answers = worms.look_up(list(asked.values()), path.with_name(".worms-cache.json"), service)
    filled = [
        row | {"worms_candidates": None} | worms.verdict(answers[asked[number]])
        if number in asked
        else row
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


def _taxa(source: Path) -> pl.DataFrame:
    if source.is_file() and source.suffix.lower() != ".zip":
        table = read_table(source, ["label"])
        return table.with_columns(cells.filled(table, "label", source)).drop(ROW).cast(pl.String)
    if not is_results(source):
        return pl.DataFrame({"label": open_model(source).manifest.classes})
    results = open_reviewed(source)
    known = results.manifest.classes * (results.manifest.kind != "exploration")
    labels = dict.fromkeys([*known, *all_decisions(results)["label"].drop_nulls().unique().sort()])
    return pl.DataFrame({"label": list(labels)}, {"label": pl.String})
