"""The groups of one results folder: as k-means formed them, and as a person has changed them.

What k-means found is a cache. A person's changes are in the log of decisions, by image, so they can
be undone, and they stay when k-means runs again.
"""

import io
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from taxasieve.core.files import write_bytes
from taxasieve.embeddings import groups as forming
from taxasieve.embeddings.store import DAMAGE, FOLDER, Embeddings
from taxasieve.store.record import SAME_PIXELS
from taxasieve.store.review import group_labels
from taxasieve.store.review.decisions import MATCHER, Decisions

GROUPS = "groups.csv"
# In no group: thrown out of one, or without an image.
LOOSE = -1
_PLACES = {"action": pl.Int64, "number": pl.UInt32, "group": pl.Int32}


class Grouping:
    """`groups` has each individual's group at the last `catch_up`. Numbers are never reused."""

    def __init__(self, folder: Path, embeddings: Embeddings, count: int | None = None) -> None:
        """Groups are formed again if the results have changed, or another `count` is wanted."""
        self._path, self._embeddings = folder / FOLDER / "groups.npz", embeddings
        self._store = Decisions(folder)
        self.vectors, self.present = embeddings.vectors, np.asarray(embeddings.vectors.any(1))
        self._formed, self.strangeness = self._saved(count) or self._form(count)
        self._actions: list[int] = []
        self._places = pl.DataFrame(schema=_PLACES)
        self.groups = self._formed
        self._centres: np.ndarray | None = None
        self.catch_up()

    def _saved(self, count: int | None) -> tuple[np.ndarray, np.ndarray] | None:
        with suppress(*DAMAGE), np.load(self._path) as saved:
            if saved["stamp"] == self._embeddings.stamp and (
                count is None or saved["count"] == count
            ):
                return saved["groups"], saved["strangeness"]
        return None

    def _form(self, count: int | None) -> tuple[np.ndarray, np.ndarray]:
        strangeness = forming.strangeness(self.vectors) * self.present
        groups, rows = np.full(len(self.vectors), LOOSE, np.int32), np.flatnonzero(self.present)
        groups[rows] = self.pieces(rows, count)
        groups[rows] += (first := self._unused(self._store))
        arrays = {"groups": groups, "strangeness": strangeness, "count": count or 0}
        after = groups.max(initial=first - 1) + 1
        np.savez(buffer := io.BytesIO(), stamp=self._embeddings.stamp, next=after, **arrays)
        write_bytes(self._path, buffer.getvalue())
        return groups, strangeness

    def _unused(self, store: Decisions) -> int:
        """The first number that no group has had. Another process may have formed some since."""
        formed = 1
        with suppress(*DAMAGE), np.load(self._path) as saved:
            formed = int(saved["next"])
        return max(formed, group_labels.last_group(store) + 1)

    def pieces(self, rows: np.ndarray, count: int | None = None) -> np.ndarray:
        """New groups among these individuals, numbered from 0 with the most promising first."""
        if not len(rows):
            return np.zeros(0, np.int32)
        vectors = self.vectors if len(rows) == len(self.vectors) else self.vectors[rows]
        found = forming.form_groups(vectors, count or forming.usual_count(len(rows)))
        sizes, centres = np.bincount(found), forming.centres_of(vectors, found)
        worth = forming.priority(sizes, forming.tightness(sizes, centres))
        return np.argsort(np.argsort(-worth, kind="stable"))[found]

    def catch_up(self) -> None:
        """Apply the moves in the log: for each individual, the latest that was not undone."""
        if (actions := group_labels.placings(self._store)) == self._actions:
            return
        news = group_labels.places_of(self._store, set(actions) - set(self._actions))
        news = news.join(self._embeddings.members, "id").filter(SAME_PIXELS).select(*_PLACES)
        kept = self._places.filter(pl.col("action").is_in(actions))
        self._actions, self._places = actions, pl.concat([kept, news])
        latest = self._places.sort("action").unique("number", keep="last")
        before, groups = self.groups, self._formed.copy()
        groups[latest["number"].to_numpy()] = latest["group"].to_numpy()
        self.groups = np.where(self.present, groups, LOOSE)
        if self._centres is not None:
            moved = before != self.groups
            touched = np.setdiff1d(np.r_[before[moved], self.groups[moved]], [LOOSE])
            rows = np.flatnonzero(np.isin(self.groups, touched))
            centres = forming.centres_of(self.vectors[rows], self.groups[rows])
            more = max(len(centres) - len(self._centres), 0)
            self._centres = np.pad(self._centres, ((0, more), (0, 0)))
            filled = np.unique(self.groups[rows])
            self._centres[filled] = centres[filled]

    def keep(self, groups: np.ndarray) -> None:
        """Log these groups as they are, before a person changes them.

        Otherwise they would dissolve when images are added, with or without that change.
        """
        own = np.isin(self.groups, groups) & (self.groups != LOOSE)
        own[self._places["number"].to_numpy()] = False
        self.move(self._store, np.flatnonzero(own), self.groups[own], MATCHER)

    def move(self, store: Decisions, rows: np.ndarray, groups: np.ndarray | int, who: str) -> None:
        """Log that these individuals move into `groups`, or with `LOOSE` out of theirs."""
        columns = {"number": rows, "group": np.broadcast_to(groups, len(rows))}
        places = pl.DataFrame(columns).cast({"number": pl.UInt32})
        group_labels.save_places(store, self._embeddings.members.join(places, "number"), who)

    def reform(self, store: Decisions, rows: np.ndarray, pieces: np.ndarray, who: str) -> list[int]:
        """Make a group of each of the `pieces` of these individuals, and return their numbers."""
        groups = pieces + max(self._unused(store), self._formed.max(initial=0) + 1)
        self.move(store, rows, groups, who)
        return np.unique(groups).tolist()

    @property
    def centres(self) -> np.ndarray:
        """(groups, dimensions): each group's centre, by its number."""
        if self._centres is None:
            self._centres = forming.centres_of(self.vectors, self.groups.clip(0))
        return self._centres

    def ranked(self, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The groups with members in the mask, large and tight ones first, and how many."""
        whole = np.bincount(self.groups.clip(0), minlength=len(self.centres))
        tight = forming.tightness(whole, self.centres)
        sizes = np.bincount(self.groups[among & (self.groups > 0)], minlength=len(tight))
        order = np.argsort(-forming.priority(sizes, tight), kind="stable")
        return order[sizes[order] > 0], sizes[order[sizes[order] > 0]]

    def members(self, group: int, among: np.ndarray) -> np.ndarray:
        """The group's individuals that are in the mask, the most typical first."""
        if not len(rows := np.flatnonzero((self.groups == group) & among)):
            return rows
        typical = forming.typicality(self.vectors[rows], self.groups[rows], self.centres)
        return rows[np.argsort(-typical, kind="stable")]

    def table(self) -> pl.DataFrame:
        """`id`, `group`, `typicality` and `strangeness`, by group and the most typical first.

        What was thrown out of a group comes last, and has none.
        """
        codes = self.groups.clip(0)
        typical = forming.typicality(self.vectors, codes, self.centres)
        facts = pl.DataFrame(
            {"group": self.groups, "typicality": typical, "strangeness": self.strangeness}
        )
        grouped, members = pl.col("group") != LOOSE, self._embeddings.members
        facts = facts.with_columns(pl.when(grouped).then(pl.col("group", "typicality")))
        table = members.select("id").hstack(facts[members["number"]])
        table = table.filter(self.present[members["number"].to_numpy()]).sort(
            "group", "typicality", descending=[False, True], nulls_last=True, maintain_order=True
        )
        return table.with_columns(pl.col(pl.Float32).round(3))
