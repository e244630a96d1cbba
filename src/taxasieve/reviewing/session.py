"""What the page asks of the results: pages of individuals, and decisions on them."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from taxasieve.counting.samples import describe_samples
from taxasieve.data.decisions import STATE_SCHEMA, Decisions, Identity
from taxasieve.data.errors import TaxasieveError, listing
from taxasieve.data.record import IDENTITY_SCHEMA
from taxasieve.data.results import ResultsFolder
from taxasieve.data.reviewed import report_set_aside
from taxasieve.reviewing.index import Index
from taxasieve.reviewing.queues import Queue, make_queues

Json = dict[str, Any]

PAGE_SIZE = 120
# A page ends early once its specimens have this many views between them.
PAGE_IMAGES = 400
_SCAN_ROWS = 4096


class Session:
    """One server's view of a review. Other servers may write too, so each call first catches up."""

    def __init__(self, results: ResultsFolder, samples: Path | None = None) -> None:
        self.results = results
        self.store = Decisions(results.folder)
        self.store.create()
        report_set_aside(results)
        self.index = Index(results)
        described = describe_samples(results, samples)
        day = pl.col("time").dt.date().cast(pl.String)
        self.samples = described.select("sample", "size", "site", day=day).sort("sample")
        self.queues = make_queues(results, self.index)
        self._lock = threading.Lock()
        self._revision = 0
        self._decided = np.zeros(self.index.individuals.height, bool)
        self._states = pl.DataFrame(schema={**STATE_SCHEMA, "number": pl.UInt32})
        self._places = {name: self._place(queue) for name, queue in self.queues.items()}
        self._totals = {name: _tally(queue.rows) for name, queue in self.queues.items()}

    def _place(self, queue: Queue) -> np.ndarray:
        """Each individual's position in a queue, or -1."""
        places = np.full(len(self._decided), -1, np.int32)
        places[queue.rows["number"].to_numpy()] = np.arange(queue.rows.height)
        return places

    def states(self) -> pl.DataFrame:
        """The latest state of each individual that was ever decided on, the latest last."""
        with self._lock:
            news = self.store.states(self._revision)
            if news.height:
                self._revision = news["revision"][-1]
                numbers = news["id"].replace_strict(
                    self.index.numbers_of(news["id"]), default=None, return_dtype=pl.UInt32
                )
                news = news.with_columns(number=numbers).drop_nulls("number")
                news = news.unique("number", keep="last", maintain_order=True)
                self._decided[news["number"].to_numpy()] = news["decided"].to_numpy()
                kept = self._states.filter(~pl.col("number").is_in(news["number"].implode()))
                self._states = pl.concat([kept, news], rechunk=True)
            return self._states

    def decided(self) -> pl.DataFrame:
        """The decided individuals, the latest first: `number`, `label`, `sample`, `prediction`."""
        states = self.states().filter("decided").reverse().select("number", "label")
        return states.hstack(self.index.individuals["sample", "prediction"][states["number"]])

    def _own_queues(self) -> dict[str, Queue]:
        decided = self.decided().with_columns(
            taxon=pl.coalesce("label", pl.col("prediction").cast(pl.String)), alternative=None
        )
        unsure = pl.col("label").is_null()
        return {
            "unsure": Queue("Unsure", "Set aside for a second look.", decided.filter(unsure)),
            "decided": Queue(
                "Decided", "By the label given, the latest first.", decided.filter(~unsure)
            ),
        }

    def _done(self, name: str) -> pl.DataFrame:
        places = self._places[name][self.states().filter("decided")["number"].to_numpy()]
        return self.queues[name].rows[places[places >= 0]]

    def overview(self) -> Json:
        """Each queue with what is left in it, and the labels that experts have used."""
        left = {name: q.rows.height - self._done(name).height for name, q in self.queues.items()}
        queues = self.queues | self._own_queues()
        return {
            "queues": [
                {
                    "name": name,
                    "title": q.title,
                    "hint": q.hint,
                    "left": left.get(name, q.rows.height),
                }
                for name, q in queues.items()
            ],
            "labels": self.states()["label"].drop_nulls().unique().to_list(),
        }

    def _rows(self, name: str, sample: str | None) -> pl.DataFrame:
        queue = self.queues.get(name) or self._own_queues().get(name)
        if queue is None:
            raise TaxasieveError(f"These results have no queue '{name}'.")
        return _only(queue.rows, "sample", sample)

    def taxa(self, name: str, sample: str | None) -> list[tuple[str, int]]:
        """How many of a queue are left under each taxon."""
        if name not in self.queues:
            return sorted(_tally(self._rows(name, sample)).items())
        totals = self._totals[name] if sample is None else _tally(self._rows(name, sample))
        done = _tally(_only(self._done(name), "sample", sample))
        return [(taxon, total - done.get(taxon, 0)) for taxon, total in sorted(totals.items())]

    def page(self, name: str, taxon: str | None, sample: str | None, start: int) -> Json:
        """The next individuals of a queue from position `start`, and where the next page starts."""
        self.states()
        rows = _only(self._rows(name, sample), "taxon", taxon)
        places: list[int] = []
        while start < rows.height and len(places) <= PAGE_SIZE:
            numbers = rows["number"].slice(start, _SCAN_ROWS).to_numpy()
            waiting = ~self._decided[numbers] | (name not in self.queues)
            places += (start + np.flatnonzero(waiting)[: PAGE_SIZE + 1]).tolist()
            start += _SCAN_ROWS
        items = self.describe(rows[pl.Series(places[:PAGE_SIZE], dtype=pl.UInt32)])
        return {"items": items, "next": places[len(items)] if len(places) > len(items) else None}

    def describe(self, rows: pl.DataFrame, blind: bool = False) -> list[Json]:
        """Tiles for as many of a queue's `rows` as fit a page. `blind` hides the model's view."""
        numbers = rows["number"].to_list()
        images = self.index.images_of(numbers).rows_by_key("number", named=True)
        facts = self.index.individuals["sample", "prediction", "confidence", "novelty"][
            rows["number"]
        ]
        states = self._states_of(numbers)
        items: list[Json] = []
        shown = 0
        for row, fact in zip(rows.iter_rows(named=True), facts.iter_rows(named=True), strict=True):
            views = images[row["number"]]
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
                    **({} if blind else answer),
                }
            )
        return items

    def _states_of(self, numbers: Sequence[int]) -> dict[int, Json]:
        known = self.states().filter(pl.col("number").is_in(numbers)).drop("id")
        untouched = {number: {"revision": 0, "decided": False} for number in numbers}
        return untouched | {row.pop("number"): row for row in known.to_dicts()}

    def states_by_id(self, ids: Sequence[str]) -> dict[str, Json]:
        numbers = self.index.numbers_of(ids)
        states = self._states_of(list(numbers.values()))
        return {name: states[number] for name, number in numbers.items()}

    def decide(self, seen: Mapping[str, int], label: str | None, who: str, queue: str) -> int:
        """Decide on whole individuals, each named by any one of its ids."""
        numbers = self.index.numbers_of(seen)
        if unknown := [name for name in seen if name not in numbers]:
            raise TaxasieveError(f"Not in these results: {listing(unknown)}. Reload the page.")
        revisions = {number: seen[name] for name, number in numbers.items()}
        members = self.index.images_of(revisions).filter(view=0)
        everything = {name: revisions[number] for name, number in members["id", "number"].rows()}
        images = {name: Identity(*rest) for name, *rest in members["id", *IDENTITY_SCHEMA].rows()}
        return self.store.decide(everything, label, who=who, queue=queue, images=images)


def _only(rows: pl.DataFrame, column: str, value: str | None) -> pl.DataFrame:
    if value is None:
        return rows
    wanted = pl.Series([value]).cast(rows[column].dtype, strict=False)
    return rows.filter(rows[column] == wanted)


def _tally(rows: pl.DataFrame) -> dict[str, int]:
    return dict(rows["taxon"].value_counts().iter_rows())
