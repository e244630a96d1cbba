"""An audit as a table, for people who check images in another tool."""

import os
import re
from collections.abc import Sequence
from difflib import get_close_matches

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing, log, nearest
from taxasieve.counting.audits.estimates import audits_of
from taxasieve.counting.audits.progress import AuditProgress
from taxasieve.formats.tables import cells
from taxasieve.formats.tables.origins import Origin
from taxasieve.formats.tables.reading import read_header, read_table
from taxasieve.formats.tables.sheets import ROW
from taxasieve.store.individuals import answered
from taxasieve.store.pooling import INDIVIDUAL
from taxasieve.store.results import ResultsFolder
from taxasieve.store.review.asked import asked_ids
from taxasieve.store.review.class_changes import class_changes
from taxasieve.store.review.decisions import ASKED, MAX_NAME_LENGTH, Decisions
from taxasieve.store.review.following import renamed_draws
from taxasieve.store.review.reviewed import identities

UNSURE = "unsure"
_QUEUE = "answers"
_NAMED = 10


def table_of_checks(results: ResultsFolder, names: pl.Series) -> pl.DataFrame:
    """These ids, to be given a `label`. The model's answers are left out, lest they sway."""
    ids = names.to_frame("id")
    blank = ids.with_columns(label=pl.lit(None, pl.String), order=pl.int_range(1, pl.len() + 1))
    rows = answered(results).join(ids.lazy(), "id", "semi")
    facts = rows.select("id", "sample", "specimen", file="path").collect(engine="streaming")
    table = blank.join(facts, "id", maintain_order="left")
    absent = [path for path in table["file"].unique() if not os.path.exists(path)]
    if (unseen := table.filter(pl.col("file").is_in(absent))).height:
        log.warning(
            f"The files of {unseen.height:,} of these checks, in "
            f"{listing(unseen['sample'].unique(maintain_order=True), 3)}, are no longer where they "
            "were. Look at them in your archive, or bring them back and run `taxasieve predict`."
        )
    return table if table["specimen"].count() else table.drop("specimen")


def take_answers(results: ResultsFolder, path: Origin, who: str, overwrite: bool) -> None:
    """Save the labels of a table of checks as decisions, all or none, and say how many count.

    The order of the draws is the stored one, whatever the table's rows and its `order` say.
    """
    store, sheet = Decisions(results.folder), read_table(path, ["id", "label"], [])
    states = store.states()
    known = [*results.manifest.classes, *states["label"].drop_nulls().unique()]
    # A table may be older than a change of class. A name that is in use again means itself.
    changes = class_changes(store)
    in_use = {*changes.values(), *states["label"].unique()}
    renamed = {old: new for old, new in changes.items() if new and old not in in_use}
    sheet = sheet.with_columns(
        cells.filled(sheet, "id", path)
        .str.replace_all("\\", "/", literal=True)
        .replace(renamed_draws(store)),
        label=_spelled(cells.labels(sheet["label"]), [*known, *renamed, *renamed.values()]).replace(
            renamed
        ),
    )
    table = sheet.drop_nulls("label")
    if table.is_empty():
        raise TaxasieveError(
            f"The column 'label' of {path} is empty. Fill it in, and save the file."
        )
    unfit = table["label"].str.contains(r"[\x00-\x1f]") | (
        table["label"].str.len_chars() > MAX_NAME_LENGTH
    )
    cells.refuse_rows(table, unfit, "label", path, "is not a name. Write one short line.")
    members = members_of(results, table["id"])
    fix = f"is no image of {results.folder}. Check that the table was drawn from these results."
    cells.refuse_rows(table, ~table["id"].is_in(members["asked"].implode()), "id", path, fix)
    rows = table.join(members, left_on="id", right_on="asked").sort(ROW)
    twice = rows.select(pl.col("label") != pl.col("label").first().over("member")).to_series()
    cells.refuse_rows(rows, twice, "id", path, "already has another label above. Keep one of them.")

    earlier = states.select("revision", "decided", member="id", was="label")
    rows = rows.join(earlier, "member", "left", maintain_order="left").with_columns(
        pl.col("label").replace(UNSURE, None), pl.col("revision").fill_null(0)
    )
    rows = rows.filter(
        pl.col("decided").ne_missing(True) | pl.col("label").ne_missing(pl.col("was"))
    )
    if not overwrite:
        fix = (
            "was labelled differently before. Correct the row, or add --overwrite to replace that."
        )
        cells.refuse_rows(rows, rows["was"].is_not_null(), "id", path, fix)
    seen = {
        label: dict(own["member", "revision"].rows()) for (label,), own in rows.group_by("label")
    }
    queue = ASKED if sheet["id"].is_in(asked_ids(results.folder)).all() else _QUEUE
    store.decide_all(seen, who=who, queue=queue, images=identities(results, rows["member"]))
    log.info(f"Saved {table['id'].n_unique():,} answers.")
    if queue == ASKED:
        log.info("Now run `taxasieve ask` again, with another output, to see what is left.")
    else:
        _explain(results, sheet, path)


def _spelled(labels: pl.Series, known: Sequence[str]) -> pl.Series:
    """Each label as the model spells it, whatever its case and spacing. New names are announced."""

    def bare(name: str) -> str:
        return re.sub(r"[\s_-]+", " ", name).casefold()

    spellings = {bare(name): name for name in reversed(known)} | dict.fromkeys(
        ("?", "not sure", UNSURE), UNSURE
    )
    names = {}
    for name in labels.drop_nulls().unique(maintain_order=True):
        names[name] = name if name in known else spellings.setdefault(bare(name), name)
    if new := sorted(set(names.values()) - {*known, UNSURE}):
        others = {name: sorted({*known, *new} - {name}) for name in new[:100]}
        odd = next((x for x in others if get_close_matches(x, others[x], cutoff=0.8)), new[0])
        log.warning(
            f"New taxa, which the model lacks: {listing(new, 10)}. If one is misspelt, correct it "
            f"and give the table again with --overwrite. Nearest to '{odd}' are "
            f"{nearest(odd, others[odd])}."
        )
    return labels.replace(names)


def members_of(results: ResultsFolder, ids: pl.Series) -> pl.DataFrame:
    """For each `asked` id, every `member` id of its individual."""
    rows = answered(results).select("id", individual=INDIVIDUAL)
    asked = rows.filter(pl.col("id").is_in(ids.implode())).rename({"id": "asked"})
    keyed = [each.unnest("individual", separator="_") for each in (asked, rows)]
    key = [name for name in keyed[0].collect_schema() if name != "asked"]
    joined = keyed[0].join(keyed[1], key, nulls_equal=True).select("asked", member="id")
    return joined.collect(engine="streaming")


def _drawn_for(audits: Sequence[AuditProgress], ids: pl.Series) -> AuditProgress | None:
    """The audit that has most of these ids among its draws, and has them nearest the top."""

    def fit(audit: AuditProgress) -> tuple[int, int]:
        places = audit.draws["id"].is_in(ids.implode()).arg_true().cast(pl.Int64)
        return len(places), -int(places.sum())

    best = max(audits, key=fit, default=None)
    return best if best and fit(best)[0] else None


def _explain(results: ResultsFolder, sheet: pl.DataFrame, path: Origin) -> None:
    """Say how many of a table's answers count as random checks, and which to give next."""
    if (audit := _drawn_for(audits_of(results), sheet["id"])) is None:
        log.warning("No audit in use drew these images, so they are labels and no random checks.")
        return
    answers = sheet.drop_nulls("label")["id"].unique().implode()
    counted, drawn = (int(rows["id"].is_in(answers).sum()) for rows in (audit.checks, audit.draws))
    said = f"{counted:,} of {drawn:,} count as random checks in the audit '{audit.audit.name}'."
    if counted == drawn:
        log.info(said)
        return
    last = audit.draws["id"].is_in(answers).arg_true()[-1] + 1
    gaps = audit.to_do.filter(pl.col("order") < last)
    rows = dict(sheet["id", ROW].rows())
    first = ", ".join(
        f"{order} ({f'row {rows[name]}' if name in rows else repr(name)})"
        for order, name in gaps.head(_NAMED).rows()
    )
    how = (
        f"Sort {path} by its column 'order' and fill it in from the top"
        if "order" in read_header(path, ["id", "label"])
        else f"Fill in those, or all of {path}, or let `taxasieve review` show them in order"
    )
    log.warning(
        f"{said} Answers count in the order in which the images were drawn, up to the first "
        f"that has no label. The other {drawn - counted:,} are kept, and all count once "
        f"{gaps.height:,} more are labelled. Next in order: {first}. {how}, with '{UNSURE}' where "
        "you cannot decide. Then give it again."
    )
