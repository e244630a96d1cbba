"""Counts and concentrations with 95% intervals, from the results of `predict`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import polars as pl

from taxasieve.api.arguments import optional_tables, several
from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import StrPath, write_csv, write_text
from taxasieve.core.outputs import written_as
from taxasieve.counting.audits.marks import renew_marks_and_tables
from taxasieve.counting.communities.tables import DrawTable
from taxasieve.counting.counts import CountOptions, count_results, model_name, open_all, together
from taxasieve.counting.credits import with_credits
from taxasieve.counting.outputs import tables
from taxasieve.counting.outputs.files import (
    AUDITS,
    DARWIN_CORE,
    DRAWS,
    PAGE,
    SIZE_CLASSES,
    SPECTRUM,
    WIDE,
    count_files,
)
from taxasieve.counting.outputs.occurrences import write_darwin_core
from taxasieve.counting.outputs.size_tables import USUAL_EDGES, checked_edges
from taxasieve.counting.samples import PERIODS
from taxasieve.formats.tables.origins import Table
from taxasieve.store.results import ResultsFolder


def count(
    results: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    samples: Table | None = None,
    taxa: Table | None = None,
    by: str = "sample",
    method: str | None = None,
    rank: str | None = None,
    group: str | None = None,
    taxonomy: Table | None = None,
    pool: bool = False,
    sizes: bool = False,
    size_classes: str | Sequence[float] | None = None,
    wide: str | None = None,
    draws: int | None = None,
    page: bool = False,
    darwin_core: bool = False,
    identified_by: str | None = None,
    models: Literal["all", "last"] | None = None,
    overwrite: bool = False,
) -> pl.DataFrame:
    """Write counts and concentrations with 95% intervals, one row for each sample and taxon.

    Further files go beside the output, and are named after it. Where there are audits, one is
    counts-audits.csv.

    Args:
        results: The folder that `predict` wrote, or each shard's.
        output: The CSV file to write, such as counts.csv.
        samples: A table with sample, and any of time, site, volume_ml, fraction, area_m2, latitude,
            longitude and depth_m.
        taxa: A table with label, and any of cells_per_image, carbon_equation, carbon_pg, living,
            a, b, size_unit, mass_unit, carbon_share,
            alert_cells_per_l, alert_per_ml, alert_per_l, alert_per_m3, alert_per_m2,
            scientific_name, scientific_name_id, kingdom, taxon_rank and life_stage.
        by: Count each sample, site, UTC day, week or month, or each value of a column of `samples`.
        method: How to estimate: raw, summed, sharpened, cautious, blend or corrected. Default: the
            best for this model, or else what an audit shows.
        rank: Sum the taxa to this rank, such as family.
        group: Sum the taxa by this column of `taxa`, such as feeding.
        taxonomy: A table with a label column and one column a rank. Default: the model's.
        pool: Add up a period's different places, depths and instruments.
        sizes: Also write size classes (counts-sizes.csv) and the size spectrum
            (counts-spectrum.csv).
        size_classes: The diameters that part the size classes, in micrometres. Default:
            2,20,200,20000.
        wide: Also write a sample-by-taxon table of this column, such as per_ml (counts-wide.csv).
        draws: Also write this many joint draws of each sample's counts (counts-draws.parquet).
        page: Also draw time series in an HTML page (counts.html).
        darwin_core: Also write a Darwin Core archive (counts-dwca.zip).
        identified_by: Whom the archive credits for labels that were saved under a login name.
        models: Each folder is from another model. A sample gets the rows of all that have it, or of
            the last one named, and a column says which.
        overwrite: Replace earlier results in the output.

    Returns:
        The table that was written.
    """
    given = optional_tables(samples=samples, taxa=taxa, taxonomy=taxonomy)
    edges = (
        checked_edges(size_classes) if size_classes is not None else USUAL_EDGES if sizes else None
    )
    options = CountOptions(by, method, rank, *given, pool=pool, edges=edges, group=group)
    tables.check_wide(wide)
    _check_models(models, bool(edges or darwin_core or draws), bool(wide or page))
    if darwin_core and (group or by.lower() not in ("sample", *PERIODS)):
        raise TaxasieveError("--darwin-core needs taxa, by sample or by period. Count it apart.")
    drawn = None if draws is None else DrawTable(draws)
    if identified_by is not None and not darwin_core:
        raise TaxasieveError("--identified-by is for the archive. Add --darwin-core.")
    folders, path = several(results), Path(output)
    stores = [open_all([each])[0] for each in folders] if models and folders else open_all(folders)
    inputs = [each for each in given if isinstance(each, Path)]
    inputs += [store.folder / "predictions.csv" for store in stores]
    wanted = [end for end, on in ((WIDE, wide), (PAGE, page), (DARWIN_CORE, darwin_core)) if on]
    wanted += [SIZE_CLASSES, SPECTRUM] if edges else []
    wanted += [DRAWS] if drawn else []
    with count_files(path, wanted, inputs, overwrite) as files:
        if len(stores) == 1:
            stores = [renew_marks_and_tables(stores[0])]
        if models:
            each = [count_results([store], options) for store in stores]
            counts = together(each, _model_names(stores), models == "last")
        else:
            counts = count_results(stores, options, darwin_core, drawn)
        write_csv(files[""], table := tables.long_form(counts.rows))
        if wide:
            write_csv(files[WIDE], tables.wide_form(counts.rows, wide))
        if drawn:
            drawn.write(files[DRAWS], counts.units)
        if counts.pools is not None:
            write_csv(files[AUDITS], tables.long_form(counts.pools))
        if counts.size_classes is not None and counts.spectrum is not None:
            write_csv(files[SIZE_CLASSES], counts.size_classes)
            write_csv(files[SPECTRUM], counts.spectrum)
        if page:
            from taxasieve.counting.outputs.page import count_page

            write_text(files[PAGE], count_page(counts, stores[-1], by, written_as(path).name))
        if darwin_core:
            by_size = counts.size_classes, counts.spectrum if edges else None
            rows = with_credits(counts.rows, identified_by)
            write_darwin_core(files[DARWIN_CORE], rows, stores[0].manifest, by.lower(), *by_size)
    return table


def _check_models(models: str | None, needs_one_model: bool, needs_one_row: bool) -> None:
    if models not in (None, "all", "last"):
        raise TaxasieveError(f"--models is '{models}'. Choose all or last.")
    if models and needs_one_model:
        raise TaxasieveError(
            "--sizes, --draws and --darwin-core take one model at a time. Count each alone."
        )
    if models == "all" and needs_one_row:
        raise TaxasieveError("--wide and --page need one model for a sample. Use --models last.")


def _model_names(stores: Sequence[ResultsFolder]) -> list[str]:
    if len({store.manifest.model_fingerprint for store in stores}) < len(stores):
        raise TaxasieveError("--models takes one results folder for each model. Name others.")
    return [model_name(store.manifest) for store in stores]
