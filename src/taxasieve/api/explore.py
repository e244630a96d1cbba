"""Groups of look-alikes, and the search for more like some examples. Neither needs a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from taxasieve.api.arguments import several
from taxasieve.core import files
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import StrPath
from taxasieve.core.locks import locked
from taxasieve.core.outputs import Output
from taxasieve.core.threads import allowed_cores
from taxasieve.embeddings import search, store
from taxasieve.embeddings.exploring import NoModel, embed_missing
from taxasieve.embeddings.grouping import GROUPS, Grouping
from taxasieve.embeddings.groups import LIMIT
from taxasieve.embeddings.search import vectors_of
from taxasieve.embeddings.space import in_chunks, unit
from taxasieve.formats.tables.origins import Table
from taxasieve.prediction.jobs.inputs import Inputs
from taxasieve.prediction.jobs.job import Job
from taxasieve.prediction.jobs.listing import require_units_of
from taxasieve.prediction.jobs.summary import SUMMARY, archived_images, report_archived
from taxasieve.reviewing.exports.decisions import refuse_own_files
from taxasieve.store.items import ReadOptions
from taxasieve.store.results import open_results
from taxasieve.store.review.reviewed import open_reviewed, report_set_aside


def explore(
    inputs: Table | Sequence[Table],
    output: StrPath,
    *,
    groups: int | None = None,
    sample: str | None = None,
    specimen: str | None = None,
    time: str | None = None,
    threads: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Sort any input into groups of look-alikes, to be named in `review`, and write groups.csv.

    Calling this again reads only what is new.

    Args:
        inputs: Folders, images, tables, or an instrument's own files.
        output: The results folder to write.
        groups: How many groups. Default: one for 20 images, and at most 2,000.
        sample: The column, or a regular expression on the path, that names the sample.
        specimen: The column, or a regular expression on the path, that names the specimen.
        time: The column, or a regular expression on the path, that gives the time.
        threads: Cores to use. Default: all that this process is allowed.
        overwrite: Replace earlier results in the output.

    Returns:
        The numbers of `images`, `unreadable` ones and `groups`.
    """
    if groups is not None and not 1 <= groups <= LIMIT:
        raise TaxasieveError(f"--groups is {groups}. Give a number from 1 to {LIMIT:,}.")
    given = Inputs.of(several(inputs), folder := Path(output).resolve())
    options, threads = ReadOptions(specimen, sample, time=time), threads or allowed_cores()
    job = Job(folder, NoModel(), given.names, options, 1, 1)
    job.require_suitable(overwrite)
    with given.readable(job, overwrite):
        units = require_units_of(job := job.continued(overwrite), "explore")
    with locked(job.folder, job.lock):
        job.claim(overwrite)
        if overwrite:
            store.forget(job.folder)
        listed, _ = embed_missing(job, units, threads)
        with (written := job.output()).writing(wait=True) as staging:
            job.finish(listed)
            results = open_results(job.folder)
            table = Grouping(job.folder, store.embeddings_of(results, threads), groups).table()
            failed = (
                results.scan().filter(view=0).drop_nulls("error").select("id", "error").collect()
            )
            files.write_csv(staging / GROUPS, pl.concat([table, failed], how="diagonal"))
            parts = zip(results.parts, results.notes, strict=True)
            retry = [part.name for part, notes in parts if failed.height and notes["retry"]]
            files.write_json(staging / SUMMARY, {"retry": retry})
            written.publish(whole=False)
    report_set_aside(results)
    report_archived(archived_images(results))
    for problem in [each for notes in results.notes for each in notes["problems"]][:20]:
        log.warning(problem)
    if failed.height:
        log.warning(f"In no group, with the reason in {GROUPS}: {listing(failed['id'], 3)}.")
    sizes = {"images": table.height + failed.height, "unreadable": failed.height}
    return sizes | {"groups": table["group"].drop_nulls().n_unique()}


def similar(
    results: StrPath,
    examples: StrPath | Sequence[StrPath],
    output: StrPath | None = None,
    *,
    unlike: StrPath | Sequence[StrPath] = (),
    top: int | None = None,
    threads: int | None = None,
    overwrite: bool = False,
) -> pl.DataFrame:
    """Rank a results folder's images, those most like the examples first.

    The first search of a folder from `predict` reads all its images once.

    Args:
        results: The folder that `explore` or `predict` wrote.
        examples: Ids or image files. Those that are ids are left out of the list.
        output: The CSV file to write.
        unlike: A wrong find to steer away from: an id or an image file.
        top: List only this many of the best. All images of a specimen count as one.
        threads: Cores to use. Default: all that this process is allowed.
        overwrite: Replace earlier results in the output.

    Returns:
        A table with each `id` and its `similarity` to the nearest example.
    """
    opened, path = open_reviewed(Path(results)), Path(output) if output else None
    if not several(examples) or (top is not None and top < 1):
        raise TaxasieveError("Name at least one example, and for --top a number from 1.")
    if path:
        refuse_own_files(opened, path)
        (target := Output(path.parent, path.name)).require_free(overwrite)
    found = store.embeddings_of(opened, threads or allowed_cores())
    (yes, given), (no, refused) = (vectors_of(several(e), found) for e in (examples, unlike))
    scored = search.scores(found.vectors, yes, no)
    scored[[*given, *refused]] = scored[~found.vectors.any(1)] = -np.inf
    order, shown = search.best(scored, top or len(scored)), unit(yes[:64])
    nearest = in_chunks(found.vectors, lambda some: (some @ shown.T).max(1))
    ranked = pl.DataFrame(
        {"number": order.astype(np.uint32), "similarity": nearest[order].round(3)}
    )
    table = ranked.join(found.members, "number", maintain_order="left_right")["id", "similarity"]
    if path:
        with target.replacing(overwrite) as staging:
            files.write_csv(staging / path.name, table)
    return table
