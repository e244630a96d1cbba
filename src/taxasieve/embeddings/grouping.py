"""The groups of one results folder, as a person splits them and they form again."""

import io
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from taxasieve.data.files import write_bytes
from taxasieve.embeddings import groups as forming
from taxasieve.embeddings.store import DAMAGE, FOLDER, Looks

GROUPS = "groups.csv"
# In no group: thrown out of one, or without an image.
LOOSE = -1


class Grouping:
    """`groups` has each individual's. Groups that form again get new numbers."""

    def __init__(self, folder: Path, looks: Looks, count: int | None = None) -> None:
        """The saved groups, or new ones if `count` is given or the results have changed."""
        self._path, self._looks = folder / FOLDER / "groups.npz", looks
        self.vectors, self.present = looks.vectors, np.asarray(looks.vectors.any(1))
        self._shapes: tuple[np.ndarray, np.ndarray] | None = None
        with suppress(*DAMAGE), np.load(self._path) as saved:
            if saved["stamp"] == looks.stamp and count is None:
                self.groups, self.strangeness = saved["groups"], saved["strangeness"]
                self._next = int(saved["next"])
                return
        self.strangeness = forming.strangeness(self.vectors) * self.present
        self.groups, self._next = np.full(len(self.vectors), LOOSE, np.int32), 1
        self.reform(np.flatnonzero(self.present), count)

    def reform(self, rows: np.ndarray, count: int | None = None) -> list[int]:
        """Put these individuals into new groups, and return those, the most promising first."""
        if not len(rows):
            return []
        vectors = self.vectors if len(rows) == len(self.vectors) else self.vectors[rows]
        found = forming.form_groups(vectors, count or forming.usual_count(len(rows)))
        sizes, centres = np.bincount(found), forming.centres_of(vectors, found)
        worth = forming.promise(sizes, forming.tightness(sizes, centres))
        self.groups[rows] = self._next + np.argsort(np.argsort(-worth, kind="stable"))[found]
        first, self._next = self._next, self._next + len(worth)
        self._shapes = None
        self._save()
        return list(range(first, self._next))

    def move(self, rows: np.ndarray, group: int) -> None:
        """Into a group, or out of theirs with `LOOSE`."""
        touched = np.setdiff1d([*self.groups[rows], group], [LOOSE])
        self.groups[rows] = group
        centres, tight = self.shapes()
        for each in touched:
            if len(own := self.vectors[self.groups == each]):
                centre = forming.centres_of(own, np.zeros(len(own), int))
                centres[each], tight[each] = centre, forming.tightness(np.r_[len(own)], centre)[0]
        self._save()

    def shapes(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre and the tightness of each group, by its number."""
        if self._shapes is None:
            codes = self.groups.clip(0)
            centres = forming.centres_of(self.vectors, codes)
            self._shapes = centres, forming.tightness(np.bincount(codes), centres)
        return self._shapes

    def ranked(self, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The groups with members in the mask, large and tight ones first, and how many."""
        tight = self.shapes()[1]
        sizes = np.bincount(self.groups[among & (self.groups > 0)], minlength=len(tight))
        order = np.argsort(-forming.promise(sizes, tight), kind="stable")
        return order[sizes[order] > 0], sizes[order[sizes[order] > 0]]

    def members(self, group: int, among: np.ndarray) -> np.ndarray:
        """Those in the mask, the most typical first."""
        if not len(rows := np.flatnonzero((self.groups == group) & among)):
            return rows
        typical = forming.typicality(self.vectors[rows], self.groups[rows], self.shapes()[0])
        return rows[np.argsort(-typical, kind="stable")]

    def _save(self) -> None:
        arrays = {"groups": self.groups, "strangeness": self.strangeness, "next": self._next}
        np.savez(buffer := io.BytesIO(), stamp=self._looks.stamp, **arrays)
        write_bytes(self._path, buffer.getvalue())

    def table(self) -> pl.DataFrame:
        """`id`, `group`, `typicality` and `strangeness`, by group and the most typical first."""
        codes = self.groups.clip(0)
        typical = forming.typicality(self.vectors, codes, self.shapes()[0])
        facts = pl.DataFrame(
            {"group": self.groups, "typicality": typical, "strangeness": self.strangeness}
        )
        members = self._looks.members
        table = members.select("id").hstack(facts[members["number"]]).filter(pl.col("group") > 0)
        table = table.sort("group", "typicality", descending=[False, True], maintain_order=True)
        return table.with_columns(pl.col(pl.Float32).round(3))
