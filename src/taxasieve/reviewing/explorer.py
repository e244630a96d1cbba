"""The part of a review that needs the images' vectors: it loads them, and learns from labels."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import polars as pl

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError
from taxasieve.core.threads import allowed_cores
from taxasieve.embeddings import store
from taxasieve.embeddings.grouping import Grouping
from taxasieve.embeddings.suggestions import (
    FEWEST_CHECKS,
    Suggester,
    held_out_answers,
    labelling_order,
)
from taxasieve.evaluation.scores.resampling import exact_bounds
from taxasieve.reviewing.queues.catalogue import Queue
from taxasieve.reviewing.queues.ledger import Json, Labels
from taxasieve.reviewing.session import Session
from taxasieve.store.pooling import numbered
from taxasieve.store.review.image_labels import BY_A_PERSON, GIVEN
from taxasieve.store.review.reviewed import random_order, unbroken_run

SUGGESTED = "suggested"
_FEW = 10


class LoadedGroups(NamedTuple):
    grouping: Grouping
    # As `Embeddings.members`.
    members: pl.DataFrame
    # The individuals in the order of the random checks.
    shuffled: np.ndarray
    # Marks those that have a vector, and an image that can be shown.
    showable: np.ndarray


class Explorer:
    """Loads the vectors in a thread, since the first use of a folder reads every image."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._loaded: LoadedGroups | None = None
        self._loading: threading.Thread | None = None
        self._problem, self._done, self._total = "", 0, 0
        self._lock = threading.Lock()

    @property
    def ready(self) -> bool:
        return self._loaded is not None

    @property
    def loaded(self) -> LoadedGroups:
        if self._loaded is None:
            raise TaxasieveError("The images have not been looked at yet. Reload the page.")
        return self._loaded

    def prepare(self) -> Json:
        """Start loading, wait a moment, and say how far it is."""
        with self._lock:
            if self._loading is None:
                self._loading = threading.Thread(target=self._load, daemon=True)
                self._loading.start()
            loading = self._loading
        loading.join(1)
        if not loading.is_alive() and not self.ready:
            self._loading = None
            raise TaxasieveError(self._problem or "The server failed. Its terminal says why.")
        return {"ready": self.ready, "done": self._done, "total": self._total}

    @contextmanager
    def _counting(self, description: str, total: int | None) -> Iterator[progress.Advance]:
        self._done, self._total = 0, total or 0
        yield lambda steps: setattr(self, "_done", self._done + steps)

    def _load(self) -> None:
        progress.display.set(self._counting)
        results = self.session.results
        try:
            looks = store.embeddings_of(results, allowed_cores())
            if len(looks.vectors) != len(self.session.archived):
                raise TaxasieveError("The results have changed. Start `taxasieve review` again.")
            grouping = Grouping(results.folder, looks)
        except (TaxasieveError, OSError) as error:
            self._problem = str(error)
            return
        firsts = looks.members.unique("number", keep="first", maintain_order=True)["id"]
        shuffled = random_order(firsts)
        shuffled = shuffled[~self.session.archived[shuffled]]
        loaded = LoadedGroups(
            grouping, looks.members, shuffled, grouping.present & ~self.session.archived
        )
        strange = np.argsort(-grouping.strangeness, kind="stable")[: grouping.present.sum()]
        self.session.vector_queues = {
            "outliers": Queue(
                "Outliers",
                "Least like anything else here. Rare taxa are among them.",
                self.rows(strange),
                unnamed=True,
            ),
            SUGGESTED: self._suggestions(self.rows(strange)),
            "random": Queue(
                "Random checks",
                "Label every one, in order. They show how good a model would be.",
                self.rows(loaded.shuffled),
            ),
        }
        self._loaded = loaded

    def rows(self, numbers: np.ndarray, taxon: str | None = None) -> pl.DataFrame:
        """These individuals as the `rows` of a `Queue`."""
        rows = self.session.index.individuals.select("sample")[numbers]
        return rows.with_columns(
            number=pl.Series(numbers, dtype=pl.UInt32),
            taxon=pl.lit(taxon, pl.Categorical),
            alternative=pl.lit(None, pl.Categorical),
        )

    def unnamed(self, labels: Labels) -> np.ndarray:
        return np.asarray(self.loaded.showable & ~labels.named)

    @contextmanager
    def grouping(self) -> Iterator[Grouping]:
        """The groups as they now are. No other call reads or changes them meanwhile."""
        with self._lock:
            (grouping := self.loaded.grouping).catch_up()
            yield grouping

    def _labelled(self, labels: Labels) -> tuple[pl.Series, np.ndarray, np.ndarray, np.ndarray]:
        """The class names; and the labelled individuals, their classes, and if they were seen."""
        rows = labels.table.filter(pl.col("source") != GIVEN).drop_nulls("label")
        rows = rows.select("number", pl.col("label").cast(pl.String), seen=BY_A_PERSON)
        rows = rows.filter(self.loaded.grouping.present[rows["number"].to_numpy()])
        names = rows["label"].unique().sort().cast(pl.Categorical)
        return names, rows["number"].to_numpy(), numbered(rows["label"]), rows["seen"].to_numpy()

    def _suggestions(self, rows: pl.DataFrame, class_revision: int | None = None) -> Queue:
        hint = "Learnt anew for each page. The doubtful images of taxa with few labels come first."
        return Queue("Suggestions", hint, rows, unnamed=True, class_revision=class_revision)

    def suggest(self) -> None:
        """Learn from the labels so far, and order the queue of suggestions again."""
        names, numbers, codes, _ = self._labelled(labels := self.session.ledger.now())
        if len(names) < 2:
            raise TaxasieveError("Suggestions need two taxa. Name some groups or images first.")
        vectors, left = self.loaded.grouping.vectors, np.flatnonzero(self.unnamed(labels))
        first, second, chance = (x[left] for x in Suggester.fit(vectors, numbers, codes)(vectors))
        order = labelling_order(first, chance, np.bincount(codes))
        rows = self.rows(left[order]).with_columns(
            taxon=names.gather(first[order]), alternative=names.gather(second[order])
        )
        self.session.vector_queues[SUGGESTED] = self._suggestions(rows, labels.history.revision)

    def standing(self) -> Json:
        """How many labels there are, and how often a model from them would be right.

        Only random checks can say that: what a person picks to label is easier than the rest.
        """
        names, numbers, codes, seen = self._labelled(labels := self.session.ledger.now())
        answered = labels.settled.copy()
        answered[numbers[seen]] = True
        run = unbroken_run(self.loaded.shuffled, answered)
        truth = np.full(len(answered), -1)
        truth[numbers[seen]] = codes[seen]
        checks = run[truth[run] >= 0]
        found: Json = {
            "taxa": len(names),
            "seen": int(seen.sum()),
            "assumed": int((~seen).sum()),
            "scarce": int((np.bincount(codes) < _FEW).sum()),
            "checks": len(checks),
            "unsure": len(run) - len(checks),
            "minimum": FEWEST_CHECKS,
        }
        if len(checks) >= FEWEST_CHECKS:
            said = held_out_answers(self.loaded.grouping.vectors, numbers, codes, checks)
            hits = (said == truth[checks]).sum()
            low, high = exact_bounds(hits, np.array(len(checks))).tolist()
            found["accuracy"] = {"estimate": hits / len(checks), "low": low, "high": high}
        return found
