"""An individual's label, as a function of all that has been said of it.

The review page, `export`, `count` and `train` all take their labels from `labels_from`:

1. A name means the class that had it when it was given, and follows that class's changes.
2. The latest decision stands, be it a label or "unsure". Without one, the label stands that the
   images came with: validated in EcoTaxa, or given to a training run.
3. Without either, the latest label of a group stands, unless a search's "no" contradicts it.
4. What stands with a class that was dropped has no label. No earlier label comes back, but
   a group that is named after the drop gives one, to learn from.

What was undone was never said.
"""

import sqlite3
from dataclasses import dataclass

import polars as pl

from taxasieve.store.review.class_history import ClassHistory
from taxasieve.store.review.decisions import Decisions, last_action, latest_decisions
from taxasieve.store.review.decisions_file import STANDS, table_of

GROUP, GIVEN, VALIDATED, DECISION, NO = "group", "given", "validated", "decision", "no"
# Of these a later one outranks an earlier one. A "no" gives no label.
SOURCE = pl.Enum([NO, GROUP, GIVEN, VALIDATED, DECISION])
# What was said of the individual `number`. The `action` is 0 for a label that it came with.
STATEMENT_SCHEMA = pl.Schema(
    {
        "number": pl.UInt32(),
        "source": SOURCE,
        "label": pl.String(),
        "action": pl.Int64(),
        "who": pl.String(),
        "time": pl.String(),
    }
)
BY_A_PERSON = (pl.col("source") > GROUP).fill_null(False)
DECIDED = pl.col("source").eq_missing(DECISION)
# What a person said stands, though its class may have been dropped and its group named since.
ANSWERED = BY_A_PERSON | pl.col("dropped").is_not_null()
UNSURE = DECIDED & pl.col("label").is_null() & pl.col("dropped").is_null()


def labels_from(said: pl.DataFrame, history: ClassHistory) -> pl.DataFrame:
    """One row for each `number` of which something in `said` still holds.

    - `label`, with its `source`, `action`, `who` and `time`. For a label that the images came with,
      the last two are those of the change that made it `changed`.
    - `dropped`: the class that a person put it in, if that is no more. A `label` is then a group's.
    - `grouped`: whether it has a label from a group, even one that is outranked.
    - `refused`: the classes that a search said it is not, or null.
    """
    said = history.applied(said)
    noes, groups = said.filter(source=NO), _latest(said.filter(source=GROUP))
    personal = _latest(said.filter(BY_A_PERSON))
    drops = personal.drop_nulls("dropped").select("number", "dropped", drop="changed_in")
    groups = _uncontradicted(groups, noes, history).drop_nulls("label")
    groups = groups.drop("dropped").join(drops, "number", "left")
    groups = groups.filter(pl.col("action") > pl.col("drop").fill_null(0))
    named_since = groups.drop_nulls("dropped")
    pieces = groups[personal.columns], personal.join(named_since, "number", "anti")
    standing = _latest(pl.concat(pieces)).select(
        *("number", "source", "label", "dropped", "action"),
        who=pl.coalesce("who", "changed_by"),
        time=pl.coalesce("time", "changed_at"),
        changed=pl.col("label").ne_missing(pl.col("given_as")),
    )
    # What is not one taxon may well be the one that it was merged with.
    noes = noes.drop_nulls("label").filter(~pl.col("merged"))
    refused = noes.group_by("number").agg(refused=pl.col("label").unique().sort())
    table = standing.join(refused, "number", "full", coalesce=True)
    return table.with_columns(grouped=pl.col("number").is_in(groups["number"].implode()))


def _latest(said: pl.DataFrame) -> pl.DataFrame:
    """Each individual's strongest statement. Within a specimen, a label beats "unsure"."""
    # Up to format 4 a rename copied the decisions, which got later actions but kept their time.
    when, sure = pl.when(DECIDED).then("time"), pl.col("given_as").is_not_null()
    ordered = said.sort("source", sure, when, "action", maintain_order=True)
    return ordered.unique("number", keep="last")


def _uncontradicted(
    groups: pl.DataFrame, noes: pl.DataFrame, history: ClassHistory
) -> pl.DataFrame:
    """The group labels that no "no" contradicts. A person saw that image, so any "no" wins."""

    def clash(label: str, action: int, refused: str, answer: int) -> bool:
        then = max(action, answer)
        no = history.fate(refused, answer, then)
        return not no.merged and no.name == history.fate(label, action, then).name

    columns = ["given_as", "action", "given_as_no", "action_no"]
    pairs = groups.join(noes["number", "given_as", "action"], "number", suffix="_no")
    distinct = pairs.select(columns).unique()
    clashing = distinct.filter(
        pl.Series([clash(*row) for row in distinct.rows()], dtype=pl.Boolean)
    )
    return groups.join(pairs.join(clashing, columns, "semi"), "number", "anti")


@dataclass(frozen=True)
class Log:
    """What the decisions file has gained since a revision, up to `revision`, by id.

    `decisions` is from `latest_decisions`. `marks` has the labels of groups and the noes that
    stand, each with the `pixel_hash` of its image. `ended` are the actions that no longer do.
    """

    revision: int
    history: ClassHistory
    decisions: pl.DataFrame
    marks: pl.DataFrame
    ended: list[int]


def read_log(store: Decisions, since: int = 0, *, marks: bool = True) -> Log:
    """Without `marks` it is quicker, and gives what people said of single individuals."""
    with store.transaction(write=False) as db:
        revision = last_action(db)
        decisions = latest_decisions(db, since).with_columns(source=pl.lit(DECISION, SOURCE))
        ended = [
            action for (action,) in db.execute("SELECT action FROM ended WHERE by > ?", [since])
        ]
        found = _marks(db, since if marks else revision)
        return Log(revision, ClassHistory.read(db), decisions, found, ended)


def _marks(db: sqlite3.Connection, since: int) -> pl.DataFrame:
    schema = dict.fromkeys(("id", "pixel_hash", "label"), pl.String) | {"action": pl.Int64}
    tables = (
        table_of(
            db.execute(
                f"""SELECT id, pixel_hash, label, action FROM {table} JOIN actions USING (action)
                WHERE action > ? AND {STANDS}""",
                [since],
            ),
            schema,
        ).with_columns(source=pl.lit(source, SOURCE))
        for table, source in (("assumed", GROUP), ("rejected", NO))
    )
    return pl.concat(tables).cast({"pixel_hash": pl.UInt64})


def statements(*tables: pl.DataFrame) -> pl.DataFrame:
    """Tables as one in `STATEMENT_SCHEMA`. They may lack `who` and `time`, and have more."""
    empty = STATEMENT_SCHEMA.to_frame()
    own = (each.select(n for n in STATEMENT_SCHEMA if n in each) for each in tables)
    return pl.concat([empty, *own], how="diagonal_relaxed").cast(STATEMENT_SCHEMA)
