"""Counts and concentrations with 95% intervals, from the results of `predict`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import polars as pl

from taxasieve.counting import tables
from taxasieve.counting.concentrations import concentrations, facts_of
from taxasieve.counting.experts import apply_audits, expert_labels, read_audits
from taxasieve.counting.occurrences import require_facts, write_darwin_core
from taxasieve.counting.samples import (
    add_up,
    appearance_warning,
    by_day,
    describe_samples,
)
from taxasieve.counting.tallies import tally
from taxasieve.counting.taxa import list_taxa
from taxasieve.data.errors import TaxasieveError, listing, log
from taxasieve.data.files import StrPath, refuse_existing, write_csv, write_text
from taxasieve.data.results import Results, open_results
from taxasieve.data.reviewed import open_reviewed
from taxasieve.formats.count_tables import TAXON_FACTS, read_taxa


def count(
    results: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    samples: StrPath | None = None,
    taxa: StrPath | None = None,
    by: Literal["sample", "day"] = "sample",
    rank: str | None = None,
    taxonomy: StrPath | None = None,
    wide: str | None = None,
    page: bool = False,
    darwin_core: bool = False,
    overwrite: bool = False,
) -> pl.DataFrame:
    """Write a CSV file with a row for each sample and taxon, and return that table.

    `results` is the output of `predict`, or those of its shards. `samples` and `taxa` are tables of
    facts about them. Beside `counts.csv` go `counts-wide.csv` (samples by taxa, of the column that
    `wide` names), `counts.html`, `counts-dwca.zip` and, if there are audits, `counts-audits.csv`.
    """
    if by not in ("sample", "day"):
        raise TaxasieveError(f"Counts are by 'sample' or by 'day', not by '{by}'.")
    tables.check_wide(wide)
    stores = _open([results] if isinstance(results, str | os.PathLike) else results)
    opened, path = stores[0], Path(output)
    sample_table, taxon_table, rank_table = (
        Path(t) if t else None for t in (samples, taxa, taxonomy)
    )

    described = describe_samples(opened, sample_table)
    placed = by_day(described) if by == "day" else described.with_columns(unit="sample")
    units = add_up(placed)
    labels = expert_labels(stores)
    listed = list_taxa(opened.manifest, labels.table["label"].to_list(), rank, rank_table)
    names = listed.rows["label"].to_list()
    given = read_taxa(taxon_table, names) if taxon_table else TAXON_FACTS.to_frame()
    facts = facts_of(listed, given)
    if darwin_core:
        require_facts(units, facts.filter(grouped=rank is not None))
    audits = read_audits(stores, described, listed, labels)
    endings = {"-audits.csv": audits, "-wide.csv": wide, ".html": page, "-dwca.zip": darwin_core}
    beside = {end: path.parent / (path.stem + end) for end, wanted in endings.items() if wanted}
    inputs = [table for table in (sample_table, taxon_table, rank_table) if table]
    inputs += [store.folder / "predictions.csv" for store in stores]
    _check_outputs([path, *beside.values()], inputs, overwrite)

    tallies = tally(opened, placed, listed, labels.table)
    if audits:
        tallies = apply_audits(tallies, units, audits)
    counts = concentrations(tallies, units, facts)
    pools = concentrations(audits.tallies, audits.pools, facts) if audits else None
    table = tables.long_form(counts)
    warnings = list(filter(None, [appearance_warning(opened), *tables.warnings(counts)]))
    for warning in warnings:
        log.warning(warning)
    if wide:
        write_csv(beside["-wide.csv"], tables.wide_form(counts, wide))
    write_csv(path, table)
    if pools is not None:
        write_csv(beside["-audits.csv"], tables.long_form(pools))
    if page:
        from taxasieve.counting.page import count_page  # Matplotlib is slow to import.

        asked = given["label"].to_list()
        write_text(beside[".html"], count_page(counts, pools, asked, warnings, by, path.name))
    if darwin_core:
        write_darwin_core(beside["-dwca.zip"], counts, opened.manifest, by)
    for extra in beside.values():
        log.info(f"Wrote {extra}")
    return table


def _open(folders: Sequence[StrPath]) -> list[Results]:
    """All the results, once for each folder, since each folder keeps its own review."""
    paths = list({Path(folder).resolve(): Path(folder) for folder in folders}.values())
    if not paths:
        raise TaxasieveError("Name the folder that `predict` wrote.")
    if len(paths) == 1:
        return [open_reviewed(paths[0])]
    results = open_results(*paths)
    if results.manifest.shards == 1:
        ids = results.scan().filter(pl.col("view") == 0).group_by("id").len()
        if len(twice := ids.filter(pl.col("len") > 1).collect(engine="streaming")["id"]):
            raise TaxasieveError(
                f"{listing(paths)} share ids such as {listing(twice.sort(), 2)}, which would count "
                "twice. Count them one at a time, or give all inputs to one `predict`."
            )
    return [replace(results, folder=path) for path in paths]


def _check_outputs(paths: Sequence[Path], inputs: Sequence[Path], overwrite: bool) -> None:
    if paths[0].suffix.lower() != ".csv" or paths[0].is_dir():
        raise TaxasieveError(f"The output is a CSV file, not '{paths[0]}'. Try -o counts.csv.")
    for path in paths:
        if path.resolve() in {each.resolve() for each in inputs}:
            raise TaxasieveError(f"{path} is one of the inputs. Choose another output.")
        refuse_existing(path, overwrite)
