"""Random checks, for people who check images in another tool."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

import polars as pl

from taxasieve.api.arguments import several
from taxasieve.assessment.aiming import classes_aimed_at
from taxasieve.core.errors import TaxasieveError, log
from taxasieve.core.files import StrPath, write_csv
from taxasieve.counting.audits import check_tables, drawing
from taxasieve.counting.audits.estimates import audit_table
from taxasieve.counting.audits.marks import renew_marks_and_tables
from taxasieve.counting.outputs.files import PAGE, table_files
from taxasieve.counting.samples import describe_samples
from taxasieve.formats.tables.origins import Table, optional_origin, origin_of
from taxasieve.prediction.doubts import warn_if_outdated
from taxasieve.reviewing.exports.decisions import refuse_own_files
from taxasieve.reviewing.exports.expert_page import write_expert_page
from taxasieve.store.review.decisions import Decisions, reviewer_name
from taxasieve.store.review.reviewed import open_reviewed


def audit(
    results: StrPath,
    output: StrPath | None = None,
    *,
    draw: int | None = None,
    aim: str | Sequence[str] = (),
    taxonomy: Table | None = None,
    page: bool = False,
    seed: int | None = None,
    only: str | Sequence[str] = (),
    site: str | None = None,
    first: date | None = None,
    last: date | None = None,
    samples: Table | None = None,
    answers: Table | None = None,
    abandon: str | None = None,
    within: float = 0.25,
    reviewer: str | None = None,
    overwrite: bool = False,
) -> pl.DataFrame:
    """Draw random images to check, take the answers back, or abandon an audit.

    The images are drawn from a pool of samples, which by default is all of them.

    Args:
        results: The folder that `predict` wrote.
        output: The CSV file for the images that are drawn. It is needed with `draw`.
        draw: Draw this many images to check.
        aim: Count only this taxon, with far fewer checks. It may be a higher taxon, ept, or rare.
        taxonomy: A table of ranks, for the aim. Default: the model's.
        page: Also write a page with all views, for an expert elsewhere (checks.html).
        seed: Makes the draw repeatable.
        only: Draw from this sample.
        site: Draw from this site.
        first: Draw from this day on.
        last: Draw up to this day, which is included.
        samples: A table with sample, and any of time, site, volume_ml, fraction, area_m2, latitude,
            longitude and depth_m.
        answers: The table of checks, with its labels filled in.
        abandon: Stop using the audit of this name. The labels given in it stay.
        within: Say how many more checks give each count within this share of its estimate.
        reviewer: The name saved with your decisions. Default: your login name.
        overwrite: Replace an unfilled table of checks, or labels that were given before.

    Returns:
        With `draw`, the table of checks. Otherwise each audited pool's counts, how many `more`
        checks each needs, and the next image to label.
    """
    pool = drawing.PoolChoice(several(only), site, first, last)
    _check(draw, output, answers, abandon, within, pool)
    if draw is None and (aim or taxonomy is not None or page):
        raise TaxasieveError(
            "--aim, --taxonomy and --page are for drawing. Add --draw 100 -o checks.csv."
        )
    opened, who = open_reviewed(Path(results)), reviewer_name(reviewer) or "unnamed"
    warn_if_outdated(opened)
    if draw and output:
        refuse_own_files(opened, path := Path(output))
        chosen = pool.samples(describe_samples(opened, optional_origin(samples, "samples")))
        aims, store = several(aim), Decisions(opened.folder)
        classes = (
            classes_aimed_at(opened, aims, optional_origin(taxonomy, "taxonomy")) if aims else []
        )
        with table_files(path, "checks.csv", [PAGE] * page, [PAGE], [], overwrite) as files:
            name = pool.name([each.name for each in store.audits()], aims)
            number = drawing.start_audit(
                opened, name, chosen, who=who, blind=True, seed=seed, aim=classes
            )
            ids = store.draws(number)["id"].head(draw)
            write_csv(files[""], table := check_tables.table_of_checks(opened, ids))
            try:
                if page:
                    write_expert_page(files[PAGE], opened, ids)
            except TaxasieveError:
                store.abandon(number, who=who)
                raise
        log.info(f"Drew {table.height:,} for the audit '{name}'.")
        return table
    if answers is not None:
        check_tables.take_answers(opened, origin_of(answers, "answers"), who, overwrite)
    if abandon:
        drawing.abandon_audit(opened, abandon, who)
        log.info(f"The audit '{abandon}' is no longer used. The labels given in it stay.")
    table = audit_table(opened, within)
    renew_marks_and_tables(opened)
    return table


def _check(
    draw: int | None,
    output: StrPath | None,
    answers: Table | None,
    abandon: str | None,
    within: float,
    pool: drawing.PoolChoice,
) -> None:
    if sum(each is not None for each in (draw, answers, abandon)) > 1:
        raise TaxasieveError("Give only one of --draw, --answers and --abandon.")
    if (draw is None) != (output is None) or (draw is None and any(vars(pool).values())):
        raise TaxasieveError("To draw, give both a number and a file: --draw 300 -o checks.csv.")
    if draw is not None and not 1 <= draw <= drawing.MAX_CHECKS:
        raise TaxasieveError(f"--draw is {draw}. Give a number from 1 to {drawing.MAX_CHECKS:,}.")
    if not 0 < within <= 1:
        raise TaxasieveError(f"--within is {within}. Give a share of the count, such as 0.25.")
