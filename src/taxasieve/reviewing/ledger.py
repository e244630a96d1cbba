"""What has been decided and named so far, by individual number, kept up with the stored file."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from taxasieve.data import group_labels
from taxasieve.data.decisions import STATE_SCHEMA, Decisions, Identity
from taxasieve.data.errors import TaxasieveError, listing
from taxasieve.data.record import IDENTITY_SCHEMA
from taxasieve.reviewing.index import Index

Json = dict[str, Any]


class Ledger:
    """Other servers may write too, so each reading first catches up."""

    def __init__(self, store: Decisions, index: Index) -> None:
        self.store, self.index = store, index
        self._lock = threading.Lock()
        self.revision = 0
        self._decided = np.zeros(index.individuals.height, bool)
        self._states = pl.DataFrame(schema={**STATE_SCHEMA, "number": pl.UInt32})
        self._marked: dict[int, np.ndarray] = {}

    def states(self) -> pl.DataFrame:
        """The latest state of each individual that was ever decided on, the latest last."""
        with self._lock:
            news = self.store.states(self.revision)
            if news.height:
                self.revision = news["revision"][-1]
                numbers = news["id"].replace_strict(
                    self.index.numbers_of(news["id"]), default=None, return_dtype=pl.UInt32
                )
                news = news.with_columns(number=numbers).drop_nulls("number")
                news = news.unique("number", keep="last", maintain_order=True)
                self._decided[news["number"].to_numpy()] = news["decided"].to_numpy()
                kept = self._states.filter(~pl.col("number").is_in(news["number"].implode()))
                self._states = pl.concat([kept, news], rechunk=True)
            return self._states

    def is_decided(self) -> np.ndarray:
        self.states()
        return self._decided

    def marks(self, kind: group_labels.Kind) -> list[tuple[str, np.ndarray]]:
        """Each group label, or each "no", with its individuals; the oldest first."""
        standing = group_labels.standing(self.store, kind)
        for action in standing.keys() - self._marked.keys():
            members = group_labels.members_of(self.store, kind, [action])
            self._marked[action] = self.index.numbers_still(members)
        return [(label, self._marked[action]) for action, label in standing.items()]

    def assumed(self) -> pl.DataFrame:
        """The `number` and `label` of the undecided individuals that were named with a group."""
        marks = self.marks("assumed")
        source = np.full(len(self._decided), -1, np.int32)
        for place, (_, numbers) in enumerate(marks):
            source[numbers] = place
        numbers = np.flatnonzero((source >= 0) & ~self.is_decided()).astype(np.uint32)
        labels = pl.Series([label for label, _ in marks], dtype=pl.Categorical)
        return pl.DataFrame({"number": numbers, "label": labels.gather(source[numbers])})

    def states_of(self, numbers: Sequence[int]) -> dict[int, Json]:
        known = self.states().filter(pl.col("number").is_in(numbers)).drop("id")
        untouched = {number: {"revision": 0, "decided": False} for number in numbers}
        return untouched | {row.pop("number"): row for row in known.to_dicts()}

    def states_by_id(self, ids: Sequence[str]) -> dict[str, Json]:
        numbers = self.index.numbers_of(ids)
        states = self.states_of(list(numbers.values()))
        return {name: states[number] for name, number in numbers.items()}

    def numbers(self, ids: Sequence[str]) -> list[int]:
        numbers = self.index.numbers_of(ids)
        if unknown := [name for name in ids if name not in numbers]:
            raise TaxasieveError(f"Not in these results: {listing(unknown)}. Reload the page.")
        return [numbers[name] for name in ids]

    def whole(self, seen: Mapping[str, int]) -> tuple[dict[str, int], dict[str, Identity]]:
        """`seen` for all ids of these individuals, and which images those are."""
        revisions = dict(zip(self.numbers(list(seen)), seen.values(), strict=True))
        members = self.index.images_of(revisions).filter(view=0)
        everything = {name: revisions[number] for name, number in members["id", "number"].rows()}
        images = {name: Identity(*rest) for name, *rest in members["id", *IDENTITY_SCHEMA].rows()}
        return everything, images
