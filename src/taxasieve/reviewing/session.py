"""What the page asks of the results: pages of individuals, and decisions on them."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.counting.samples import describe_samples
from taxasieve.formats.tables.origins import Origin
from taxasieve.reviewing.classes import class_names, described_classes
from taxasieve.reviewing.queues.catalogue import (
    Queue,
    asked_queue,
    make_queues,
    with_choices,
    without_taxa,
)
from taxasieve.reviewing.queues.index import Index
from taxasieve.reviewing.queues.ledger import Json, Labels, Ledger
from taxasieve.store.results import ResultsFolder
from taxasieve.store.review.asked import asked_ids
from taxasieve.store.review.class_changes import Changes
from taxasieve.store.review.decisions import ASKED, ConflictError, Decisions, Identity
from taxasieve.store.review.group_labels import Member, save_marks
from taxasieve.store.review.image_labels import ANSWERED, BY_A_PERSON, DECIDED, GROUP, UNSURE
from taxasieve.store.review.reviewed import is_run, report_set_aside
from taxasieve.store.review.steps import Step, take_step

PAGE_SIZE = 120
# A page ends early once its specimens have this many views between them.
PAGE_IMAGES = 400
# Deciding changes some queues' rows, so their pages start at a key and not at a position. Keys
# count down from the first number by the second for each revision, and are exact in JavaScript.
_LAST_KEY, _A_REVISION = 2**52, 2**25


class Session:
    """One server's view of a review."""

    def __init__(self, results: ResultsFolder, samples: Origin | None = None) -> None:
        self.results = results
        self.store = Decisions(results.folder)
        self.store.create()
        report_set_aside(results)
        self.index = Index(results)
        self.ledger = Ledger(self.store, self.index, is_run(results))
        self.archived = self.index.individuals["archived"].to_numpy()
        self.sample_table = samples
        described = describe_samples(results, samples) if samples else self.index.samples
        day = pl.col("time").dt.date().cast(pl.String)
        self.samples = described.select("sample", "size", "site", day=day).sort("sample")
        self.has_model = results.manifest.kind != "exploration"
        # The queues that need the images' vectors. `Explorer` puts them here.
        self.vector_queues: dict[str, Queue] = {}
        self._lock = threading.Lock()
        self._made: tuple[Changes, pl.DataFrame, dict[str, Queue]] | None = None
        self.choices(self.ledger.now())

    def _choices_and_queues(self, changes: Changes) -> tuple[pl.DataFrame, dict[str, Queue]]:
        """The choices and the fixed queues, which are made again when a class is changed."""
        with self._lock:
            if self._made is None or self._made[0] != changes:
                choices = with_choices(self.results, self.index, changes)
                self._made = changes, choices, make_queues(self.results, self.index, choices)
            return self._made[1:]

    def choices(self, labels: Labels) -> pl.DataFrame:
        """Each individual with the `taxon` to confirm and an `alternative`, as named now."""
        return self._choices_and_queues(labels.changes)[0]

    def decided(self, labels: Labels, which: pl.Expr = DECIDED) -> pl.DataFrame:
        """The decided individuals as a queue's rows, with a `key` that is lowest for the latest."""
        rows = labels.table.filter(which).join(labels.revisions, "number", "left")
        key = _LAST_KEY - pl.col("revision").fill_null(0) * _A_REVISION + pl.col("number")
        rows = rows.select("number", "label", "dropped", key=key)
        return rows.hstack(self.choices(labels)["sample", "taxon", "alternative"][rows["number"]])

    def _queues(self, labels: Labels) -> dict[str, Queue]:
        choices, fixed = self._choices_and_queues(labels.changes)
        # Suggestions that were learnt before a class was changed would name the old class.
        by_vectors = {
            name: queue
            if queue.class_revision in (None, labels.history.revision)
            else replace(queue, rows=without_taxa(queue.rows))
            for name, queue in self.vector_queues.items()
        }
        queues = fixed | by_vectors if self.has_model else by_vectors | fixed
        if ids := asked_ids(self.results.folder):
            queues = {ASKED: asked_queue(ids, self.index, choices)} | queues
        assumed = labels.table.select(pl.col("number", "label").filter(source=GROUP))
        samples = choices["sample"].gather(assumed["number"])
        key = pl.col("number").cast(pl.Int64) + _LAST_KEY
        rows = assumed.select("number", samples, taxon="label", alternative=None, key=key)
        hint = "Nobody has seen these one by one. Confirm or correct one to validate it."
        queues["assumed"] = Queue("Named with a group", hint, rows)
        own = self.decided(labels, DECIDED | (BY_A_PERSON & pl.col("dropped").is_not_null()))
        hint = "These have no label, and are neither counted nor learnt from."
        dropped = without_taxa(own.drop_nulls("dropped"))
        queues["dropped"] = Queue("Of dropped classes", hint, dropped)
        unsure = own.filter(pl.col("label").is_null(), pl.col("dropped").is_null())
        labelled = own.drop_nulls("label").with_columns(taxon="label", alternative=None)
        return queues | {
            "unsure": Queue("Unsure", "Set aside for a second look.", unsure),
            "decided": Queue("Decided", "By the label given, the latest first.", labelled),
        }

    def _queue(self, labels: Labels, queues: dict[str, Queue], name: str, decided: bool) -> Queue:
        """The named queue. With `decided`, those decided on stay in it, under their own label."""
        if (queue := queues.get(name)) is None:
            raise TaxasieveError(f"These results have no queue '{name}'.")
        if not decided:
            return queue
        own = labels.table.filter(ANSWERED, ~UNSURE)
        own = own.select("number", own=pl.when(BY_A_PERSON).then("label"), known=True)
        rows = queue.rows.join(own, "number", "left", maintain_order="left")
        unsure = pl.Series(labels.marks(UNSURE)[rows["number"].to_numpy()])
        predicted = self.choices(labels)["prediction"].gather(rows["number"])
        taxon = pl.when("known").then("own").when(unsure).then(predicted).otherwise("taxon")
        return replace(queue, rows=rows.with_columns(taxon=taxon), whole=True)

    def _waiting(
        self, labels: Labels, queue: Queue, sample: str | None, taxon: str | None = None
    ) -> np.ndarray:
        """Marks the rows of a queue that are left and pass the filters, archived ones too."""
        rows = queue.rows
        waiting = np.ones(rows.height, bool)
        if not queue.whole and "key" not in rows:
            gone = labels.named if queue.unnamed else labels.settled
            waiting = ~gone[rows["number"].to_numpy()]
        for column, value in (("sample", sample), ("taxon", taxon)):
            if value is not None:
                waiting &= rows[column].eq_missing(value).to_numpy()
        return waiting

    def _showable(self, queue: Queue, waiting: np.ndarray) -> np.ndarray:
        if not self.results.manifest.archived:
            return waiting
        return np.asarray(waiting & ~self.archived[queue.rows["number"].to_numpy()])

    def left_in(self, name: str, sample: str | None) -> np.ndarray:
        """The numbers of the individuals that still wait in a queue."""
        queue = self._queue(labels := self.ledger.now(), self._queues(labels), name, decided=False)
        waiting = self._showable(queue, self._waiting(labels, queue, sample))
        return queue.rows["number"].to_numpy()[waiting]

    def overview(self, name: str | None, sample: str | None, decided: bool = False) -> Json:
        """Each queue with what is left in it, the `taxa` of one of them, and the classes."""
        labels = self.ledger.now()
        queues, taxa = self._queues(labels), []

        def left(queue: Queue) -> np.ndarray:
            return self._showable(queue, self._waiting(labels, queue, sample))

        if name in queues:
            queue = queues[name] = self._queue(labels, queues, name, decided)
            rows = queue.rows.select("taxon", left=left(queue))
            if sample is not None:
                rows = rows.filter(queue.rows["sample"] == sample)
            taxa = sorted(rows.group_by("taxon").sum().drop_nulls().rows())
        listed = [
            {"name": key, "title": each.title, "hint": each.hint, "left": int(left(each).sum())}
            for key, each in queues.items()
            if each.rows.height or key not in ("assumed", "dropped") or key == name
        ]
        return {"queues": listed, "taxa": taxa} | described_classes(self.results.manifest, labels)

    def page(
        self, name: str, taxon: str | None, sample: str | None, start: int, decided: bool = False
    ) -> Json:
        """The next individuals of a queue from `start`, and where the next page starts."""
        labels = self.ledger.now()
        rows = (queue := self._queue(labels, self._queues(labels), name, decided)).rows
        if "key" in rows:
            queue = replace(queue, rows=(rows := rows.sort("key")))
        if decided and taxon and taxon not in class_names(self.results.manifest, labels):
            # A link in an old alert may name a class that has since been renamed.
            taxon = labels.changes.get(taxon) or taxon
        keys = rows["key"].to_numpy() if "key" in rows else None
        if keys is not None and start > rows.height:
            start = int(keys.searchsorted(start))
        shown = self._showable(queue, waiting := self._waiting(labels, queue, sample, taxon))
        places = start + np.flatnonzero(shown[start:])
        found = self.tiles(labels, rows[places[:PAGE_SIZE]])
        later = places[len(found["items"]) :][:1]
        return found | {
            "next": next(iter((later if keys is None else keys[later]).tolist()), None),
            "archived": int(np.count_nonzero(waiting) - np.count_nonzero(shown)),
        }

    def tiles(self, labels: Labels, rows: pl.DataFrame, blind: bool = False) -> Json:
        """The `items` for as many of a queue's `rows` as fit a page. `blind` hides all answers."""
        numbers = rows["number"].to_list()
        images = self.index.images_of(numbers).rows_by_key("number", named=True)
        told = ["prediction", "confidence", "novelty"] * self.has_model
        facts = self.choices(labels)[rows["number"]].select(
            "sample", "pixel_um", *told, **{} if is_run(self.results) else {"validated": "came"}
        )
        states = labels.states_of(numbers)
        items: list[Json] = []
        shown = 0
        for row, fact in zip(rows.iter_rows(named=True), facts.iter_rows(named=True), strict=True):
            views, scale, state = images[row["number"]], fact.pop("pixel_um"), states[row["number"]]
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
                    "state": state | {"named": None, "source": None} if blind else state,
                    **({"pixel_um": scale} if scale else {}),
                    **({} if blind else answer),
                }
            )
        return {"items": items, "class_revision": labels.history.revision}

    def step(
        self,
        step: Step,
        work: Callable[[Decisions], Json],
        labels: Collection[str | None] = (),
        ids: Sequence[str] = (),
    ) -> Json:
        """Save all that `work` does, once, and add to its answer the states that `ids` now have."""
        return take_step(self.store, step, labels, work) | self.ledger.states_by_id(ids)

    def decide_all(
        self, store: Decisions, labels: Mapping[str | None, Mapping[str, int]], who: str, queue: str
    ) -> None:
        """Decide on whole individuals, each named by any one of its ids: on all, or on none."""
        whole: dict[str | None, dict[str, int]] = {}
        images: dict[str, Identity] = {}
        for label, seen in labels.items():
            whole[label], own = self.ledger.whole(seen)
            images |= own
        store.decide_all(whole, who=who, queue=queue, images=images)

    def name_members(
        self,
        store: Decisions,
        group: int,
        members: np.ndarray,
        ids_of: Callable[[np.ndarray], list[Member]],
        label: str,
        who: str,
        seen: Mapping[str, int],
        size: int | None = None,
    ) -> Json:
        """Decide on the `members` of a group that were `seen`, and assume the others' label.

        It is refused if one that was seen has left, or if the group has grown beyond `size`.
        """
        shown = self.ledger.numbers(list(seen))
        if len(members) > (size or len(members)) or not np.isin(shown, members).all():
            raise ConflictError(f"Nothing was saved: group {group} has changed in another tab.")
        others = np.setdiff1d(members, shown)
        save_marks(store, "assumed", ids_of(others), label, who, *self.ledger.whole(seen))
        return {"assumed": len(others)}
