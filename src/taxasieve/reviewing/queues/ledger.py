"""The labels as they now stand, by individual number, kept up with the stored file."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.reviewing.queues.index import Index
from taxasieve.store.record import IDENTITY_SCHEMA
from taxasieve.store.review.class_changes import Changes, changes_in
from taxasieve.store.review.class_history import ClassHistory
from taxasieve.store.review.decisions import Decisions, Identity, last_action, names_given
from taxasieve.store.review.image_labels import (
    BY_A_PERSON,
    DECIDED,
    DECISION,
    GIVEN,
    NO,
    SOURCE,
    VALIDATED,
    Log,
    labels_from,
    read_log,
    statements,
)

Json = dict[str, Any]
_AT_ONCE = 100_000
_UNSIGNED = ["number", "source", "label", "action"]


@dataclass(frozen=True)
class Labels:
    """The review as of one `revision`. `table` is from `labels_from`, in any order.

    `revisions` has the `revision` of each `number` that was ever decided on. `names` has the
    `label` and `action` of everything that was ever said, undone or not.
    """

    size: int
    revision: int
    history: ClassHistory
    table: pl.DataFrame
    revisions: pl.DataFrame
    names: pl.DataFrame

    @cached_property
    def changes(self) -> Changes:
        return changes_in(self.history)

    def marks(self, condition: pl.Expr) -> np.ndarray:
        """True for each individual whose row in `table` meets the condition."""
        found = np.zeros(self.size, bool)
        found[self.table.select(pl.col("number").filter(condition)).to_series().to_numpy()] = True
        return found

    @cached_property
    def settled(self) -> np.ndarray:
        """Those that were decided on, or came with a class that is dropped."""
        return self.marks(DECIDED | pl.col("dropped").is_not_null())

    @cached_property
    def named(self) -> np.ndarray:
        """Those that a person or a group has named. A training run's own labels do not count."""
        seen = pl.col("source").is_in([DECISION, VALIDATED]) & pl.col("dropped").is_null()
        return self.marks(seen.fill_null(False) | pl.col("grouped"))

    @cached_property
    def seen(self) -> pl.DataFrame:
        """The rows whose label a person gave to the individual itself."""
        return self.table.filter(BY_A_PERSON).drop_nulls("label")

    def states_of(self, numbers: Sequence[int]) -> dict[int, Json]:
        wanted = pl.col("number").is_in(numbers)
        revisions = dict(self.revisions.filter(wanted)["number", "revision"].rows())
        states = {
            number: {"revision": revisions.get(number, 0), "decided": False}
            | {"named": None, "source": None}
            for number in numbers
        }
        for row in self.table.filter(wanted).iter_rows(named=True):
            source = "dropped" if row["dropped"] and not row["label"] else row["source"]
            states[row["number"]] |= {"named": row["label"], "source": source}
            if source == DECISION:
                told = {name: row[name] for name in ("label", "who", "time")}
                states[row["number"]] |= {"decided": True, **told}
        return states


class Ledger:
    """Keeps `Labels` up to date with the stored decisions, which other servers may add to.

    Each call of `now` reads only what is new, and works out again only the labels that it touches.
    """

    def __init__(self, store: Decisions, index: Index, is_run: bool) -> None:
        self.store, self.index = store, index
        self._lock = threading.Lock()
        came = index.individuals.with_row_index("number").select("number", label="came")
        source = pl.lit(GIVEN if is_run else VALIDATED, SOURCE)
        self._came = statements(came.drop_nulls().with_columns(source=source, action=0))[_UNSIGNED]
        # What stands in the log. A decision keeps its `id`, by which a later one replaces it.
        self._marks = statements()[_UNSIGNED]
        self._decisions = statements().with_columns(id=pl.lit(None, pl.String))
        self._labels = Labels(
            index.individuals.height,
            0,
            history := ClassHistory(),
            _table_of([self._came], history),
            pl.DataFrame(schema={"number": pl.UInt32, "revision": pl.Int64}),
            self._came["label", "action"].unique(),
        )

    def now(self) -> Labels:
        with self._lock:
            with self.store.transaction(write=False) as db:
                if last_action(db) == (since := self._labels.revision):
                    return self._labels
            news = read_log(self.store, since)
            with self.store.transaction(write=False) as db:
                names = names_given(db, undone=True, since=since)
            self._labels = self._after(self._labels, news, names)
            return self._labels

    def _after(self, before: Labels, news: Log, names: pl.DataFrame) -> Labels:
        # `match_decisions` has already set aside the decisions that were made on other images.
        decisions = news.decisions.with_columns(pixel_hash=pl.lit(None, pl.UInt64))
        decisions, marks = map(self.index.numbered, (decisions, news.marks))
        touched = [decisions["number"], marks["number"]]
        if marks.height or news.ended:
            ended = pl.col("action").is_in(news.ended)
            touched.append(self._marks.select(pl.col("number").filter(ended)).to_series())
            self._marks = pl.concat([self._marks.filter(~ended), marks[_UNSIGNED]], rechunk=True)
        kept = self._decisions.filter(~pl.col("id").is_in(decisions["id"].implode()))
        standing = decisions.drop_nulls("action")[kept.columns]
        self._decisions = pl.concat([kept, standing], rechunk=True)
        said = self._came, self._marks, self._decisions
        if news.history == before.history:
            again = pl.col("number").is_in(pl.concat(touched).implode())
            rows = _table_of([each.filter(again) for each in said], news.history)
            table = pl.concat([before.table.filter(~again), rows], rechunk=True)
        else:
            table = _table_of(said, news.history)
        revisions = pl.concat([before.revisions, decisions["number", "revision"]], rechunk=True)
        revisions = revisions.unique("number", keep="last", maintain_order=True)
        names = pl.concat([before.names, names], rechunk=True)
        return Labels(before.size, news.revision, news.history, table, revisions, names)

    def outranked(self, ids: Sequence[str], history: ClassHistory) -> set[str]:
        """Today's classes that these individuals were in before their latest decision."""
        own = pl.col("number").is_in(self.numbers(ids)) & (pl.col("source") != NO)
        with self._lock:
            earlier = [each.filter(own)["label", "action"] for each in (self._came, self._marks)]
        rows = pl.concat([*earlier, self.store.replaced(ids)])
        return set(history.applied(rows)["label"].drop_nulls())

    def states_by_id(self, ids: Sequence[str]) -> Json:
        numbers, labels = self.index.numbers_of(ids), self.now()
        states = labels.states_of(list(numbers.values()))
        return {
            "states": {name: states[number] for name, number in numbers.items()},
            "class_revision": labels.history.revision,
        }

    def numbers(self, ids: Sequence[str]) -> list[int]:
        numbers = self.index.numbers_of(ids)
        if unknown := [name for name in ids if name not in numbers]:
            raise TaxasieveError(f"Not in these results: {listing(unknown)}. Reload the page.")
        return [numbers[name] for name in ids]

    def whole(self, seen: Mapping[str, int]) -> tuple[dict[str, int], dict[str, Identity]]:
        """Extend `seen`, from id to revision, to all ids of a specimen, with their identities."""
        revisions = dict(zip(self.numbers(list(seen)), seen.values(), strict=True))
        members = self.index.images_of(revisions).filter(view=0)
        everything = {name: revisions[number] for name, number in members["id", "number"].rows()}
        images = {name: Identity(*rest) for name, *rest in members["id", *IDENTITY_SCHEMA].rows()}
        return everything, images


def _table_of(said: Sequence[pl.DataFrame], history: ClassHistory) -> pl.DataFrame:
    """`labels_from`, for some individuals at a time, to bound the memory."""
    shares = sum(each.height for each in said) // _AT_ONCE + 1
    tables = (
        labels_from(statements(*(t.filter(pl.col("number") % shares == n) for t in said)), history)
        for n in range(shares)
    )
    return pl.concat(each.drop("changed").cast({pl.String: pl.Categorical}) for each in tables)
