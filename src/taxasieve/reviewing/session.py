"""What the page asks of the results: pages of individuals, and decisions on them."""

import threading
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from taxasieve.counting.samples import describe_samples
from taxasieve.data.class_changes import Changes, class_changes
from taxasieve.data.decisions import Decisions, Identity
from taxasieve.data.errors import TaxasieveError
from taxasieve.data.results import ResultsFolder
from taxasieve.data.reviewed import report_set_aside
from taxasieve.reviewing.index import Index
from taxasieve.reviewing.ledger import Json, Ledger
from taxasieve.reviewing.queues import Queue, is_run, make_queues, with_choices

PAGE_SIZE = 120
# A page ends early once its specimens have this many views between them.
PAGE_IMAGES = 400
# Deciding reorders Unsure and Decided, so their pages start at a key and not at a position. Keys
# count down from the first number by the second for each revision, and are exact in JavaScript.
_LAST_KEY, _A_REVISION = 2**52, 2**25


class Session:
    """One server's view of a review."""

    def __init__(self, results: ResultsFolder, samples: Path | None = None) -> None:
        self.results = results
        self.store = Decisions(results.folder)
        self.store.create()
        report_set_aside(results)
        self.index = Index(results)
        self.ledger = Ledger(self.store, self.index)
        self.sample_table = samples
        described = describe_samples(results, samples) if samples else self.index.samples
        day = pl.col("time").dt.date().cast(pl.String)
        self.samples = described.select("sample", "size", "site", day=day).sort("sample")
        self.has_model = results.manifest.kind != "exploration"
        # The queues that need the images' vectors. `Explorer` puts them here.
        self.further: dict[str, Queue] = {}
        self._lock = threading.Lock()
        self.changes: Changes = class_changes(self.store)
        self._make_queues()

    def _make_queues(self) -> None:
        self.choices = with_choices(self.results, self.index, self.changes)
        self._queues = make_queues(self.results, self.index, self.choices)

    def queues(self) -> dict[str, Queue]:
        """The queues that what is decided leaves."""
        with self._lock:
            if (changes := class_changes(self.store)) != self.changes:
                self.changes = changes
                self._make_queues()
        queues = self._queues | self.further if self.has_model else self.further | self._queues
        if (assumed := self.ledger.assumed()).is_empty():
            return queues
        rows = assumed.select(
            "number",
            self.choices["sample"].gather(assumed["number"]),
            taxon="label",
            alternative=None,
        )
        hint = "Nobody has seen these one by one. Confirm or correct one to validate it."
        return queues | {"assumed": Queue("Named with a group", hint, rows)}

    def decided(self) -> pl.DataFrame:
        """The decided individuals, the latest first, with `label`, `sample`, `taxon` and `key`."""
        states = self.ledger.states().filter("decided")
        key = _LAST_KEY - pl.col("revision") * _A_REVISION + pl.col("number")
        states = states.select("number", "label", key=key).sort("key")
        return states.hstack(self.choices["sample", "taxon", "alternative"][states["number"]])

    def _own_queues(self) -> dict[str, Queue]:
        unsure, decided = pl.col("label").is_null(), self.decided()
        labelled = decided.filter(~unsure).with_columns(taxon="label", alternative=None)
        return {
            "unsure": Queue("Unsure", "Set aside for a second look.", decided.filter(unsure)),
            "decided": Queue("Decided", "By the label given, the latest first.", labelled),
        }

    def _waiting(self, queue: Queue, sample: str | None, taxon: str | None = None) -> np.ndarray:
        """Marks the rows of a queue that are left and pass the filters."""
        rows = queue.rows
        waiting = np.ones(rows.height, bool)
        if "key" not in rows:
            gone = self.named() if queue.unnamed else self.ledger.is_decided()
            waiting = ~gone[rows["number"].to_numpy()]
        for column, value in (("sample", sample), ("taxon", taxon)):
            if value is not None:
                waiting &= rows[column].eq_missing(value).to_numpy()
        return waiting

    def named(self) -> np.ndarray:
        """Marks the individuals that are decided, validated in EcoTaxa or named with a group."""
        named = self.ledger.is_decided() | self.choices["validated"].is_not_null().to_numpy()
        for _, numbers in self.ledger.marks("assumed"):
            named[numbers] = True
        return named

    def overview(self, sample: str | None = None) -> Json:
        """Each queue with what is left in it, and the labels that experts have used."""
        queues = [
            {
                "name": name,
                "title": queue.title,
                "hint": queue.hint,
                "left": np.count_nonzero(self._waiting(queue, sample)).item(),
            }
            for name, queue in (self.queues() | self._own_queues()).items()
        ]
        used = {*self.ledger.states()["label"].drop_nulls().unique()}
        used |= {label for label, _ in self.ledger.marks("assumed")}
        return {"queues": queues, "labels": sorted(used), "changes": self.changes}

    def _queue(self, name: str) -> Queue:
        if (queue := self.queues().get(name) or self._own_queues().get(name)) is None:
            raise TaxasieveError(f"These results have no queue '{name}'.")
        return queue

    def taxa(self, name: str, sample: str | None) -> list[tuple[str, int]]:
        """How many of a queue are left under each taxon."""
        queue = self._queue(name)
        rows = queue.rows.select("taxon", left=self._waiting(queue, sample))
        if sample is not None:
            rows = rows.filter(queue.rows["sample"] == sample)
        return sorted(rows.group_by("taxon").sum().drop_nulls().rows())

    def page(self, name: str, taxon: str | None, sample: str | None, start: int) -> Json:
        """The next individuals of a queue from `start`, and where the next page starts."""
        rows = (queue := self._queue(name)).rows
        keys = rows["key"].to_numpy() if "key" in rows else None
        if keys is not None and start > rows.height:
            start = int(keys.searchsorted(start))
        places = start + np.flatnonzero(self._waiting(queue, sample, taxon)[start:])
        items = self.describe(rows[places[:PAGE_SIZE]])
        later = places[len(items) : len(items) + 1]
        return {
            "items": items,
            "next": next(iter((later if keys is None else keys[later]).tolist()), None),
        }

    def describe(self, rows: pl.DataFrame, blind: bool = False) -> list[Json]:
        """Tiles for as many of a queue's `rows` as fit a page. `blind` hides every other answer."""
        numbers = rows["number"].to_list()
        images = self.index.images_of(numbers).rows_by_key("number", named=True)
        told = ["prediction", "confidence", "novelty"] * self.has_model
        told += ["validated"] * (not is_run(self.results))
        facts = self.choices["sample", "pixel_um", *told][rows["number"]]
        states = self.ledger.states_of(numbers)
        items: list[Json] = []
        shown = 0
        for row, fact in zip(rows.iter_rows(named=True), facts.iter_rows(named=True), strict=True):
            views, scale = images[row["number"]], fact.pop("pixel_um")
            shown += len(views)
            if items and shown > PAGE_IMAGES:
                break
            answer = {**fact, "taxon": row["taxon"], "alternative": row["alternative"]}
            items.append(
                {
                    "id": views[0]["id"],
                    "specimen": views[0]["specimen"],
                    "sample": fact["sample"],
                    "images": [[v["id"], v["view"], v["width"], v["height"]] for v in views],
                    "state": states[row["number"]],
                    **({"pixel_um": scale} if scale else {}),
                    **({} if blind else answer),
                }
            )
        return items

    def decide(self, seen: Mapping[str, int], label: str | None, who: str, queue: str) -> int:
        """Decide on whole individuals, each named by any one of its ids."""
        return self.decide_all({label: seen}, who, queue)[0]

    def decide_all(
        self, labels: Mapping[str | None, Mapping[str, int]], who: str, queue: str
    ) -> list[int]:
        """The same for several labels, in one transaction."""
        whole: dict[str | None, dict[str, int]] = {}
        images: dict[str, Identity] = {}
        for label, seen in labels.items():
            whole[label], own = self.ledger.whole(seen)
            images |= own
        return self.store.decide_all(whole, who=who, queue=queue, images=images)
