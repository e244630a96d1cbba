"""What has become of each class name. A name means the class that had it when it was given."""

import sqlite3
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import polars as pl

_FATE_SCHEMA = pl.Schema(
    {
        "given_as": pl.String(),
        "epoch": pl.Int64(),
        "label": pl.String(),
        "dropped": pl.String(),
        "merged": pl.Boolean(),
        "changed_in": pl.Int64(),
        "changed_by": pl.String(),
        "changed_at": pl.String(),
    }
)
_ACTION = attrgetter("action")


class ClassChange(NamedTuple):
    """`new` is None for a drop. `merges` says that a class of that name was there already."""

    action: int
    old: str
    new: str | None
    merges: bool
    who: str
    time: str


class Fate(NamedTuple):
    """`name` is None for a class that was dropped. `last` is the last change to rename or drop it.

    `merged` says that it was joined with another class, whichever of the two kept its name.
    """

    name: str | None
    merged: bool = False
    last: ClassChange | None = None


@dataclass(frozen=True)
class ClassHistory:
    """The `changes` that stand, the oldest first, and the others with what undid each."""

    changes: tuple[ClassChange, ...] = ()
    undone: tuple[tuple[ClassChange, int], ...] = ()

    @classmethod
    def read(cls, db: sqlite3.Connection) -> "ClassHistory":
        query = """SELECT action, old, label, action IN (SELECT action FROM merges), who, time, by
            FROM class_changes JOIN actions USING (action) LEFT JOIN ended USING (action)
            ORDER BY action"""
        rows = [(ClassChange(*row[:-1]), row[-1]) for row in db.execute(query)]
        standing = tuple(change for change, undoing in rows if undoing is None)
        return cls(standing, tuple(row for row in rows if row[1] is not None))

    @property
    def revision(self) -> int:
        """The latest action that changed a class or undid a change; 0 if there is none."""
        return max([0, *(each.action for each in self.changes), *(by for _, by in self.undone)])

    @cached_property
    def _by_name(self) -> dict[str | None, list[ClassChange]]:
        """The changes from or to each name."""
        found: dict[str | None, list[ClassChange]] = defaultdict(list)
        for change in self.changes:
            found[change.old].append(change)
            found[change.new].append(change)
        return dict(found)

    def fate(self, name: str, since: int = 0, until: float = np.inf) -> Fate:
        """What became of a name given in the action `since`, which is 0 for a model's classes."""
        fate = Fate(name)
        while fate.name is not None:
            own = self._by_name.get(fate.name, [])
            place = bisect_right(own, since, key=_ACTION)
            if place == len(own) or (change := own[place]).action >= until:
                break
            since, merged = change.action, fate.merged or change.merges
            renamed = fate.name == change.old
            fate = Fate(change.new, merged, change) if renamed else fate._replace(merged=merged)
        return fate

    def key(self, name: str, at: float = np.inf) -> str:
        """What identifies the class that had this name at an action, whatever it is renamed to."""
        while place := bisect_left(own := self._by_name.get(name, []), at, key=_ACTION):
            at = (change := own[place - 1]).action
            if change.old == name:
                return f"{at}:{name}"
            if not change.merges:
                name = change.old
        return f"0:{name}"

    def epochs(self, actions: pl.Series) -> pl.Series:
        """For each action, a number that all actions between the same two changes share.

        It is just after the earlier of the two, so it can stand in for them as `since` and `at`.
        """
        starts = np.array([0, *(each.action + 1 for each in self.changes)])
        return pl.Series(starts[starts.searchsorted(actions.fill_null(0).to_numpy(), "right") - 1])

    def applied(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows that have a `label` and the `action` that gave it, under today's names.

        They gain `given_as`, the name as it was given; `dropped`, the last name of a class that is
        no more; `merged`; and for the last change of the name, its action `changed_in`,
        `changed_by` and `changed_at`.
        """
        rows = rows.rename({"label": "given_as"}).with_columns(epoch=self.epochs(rows["action"]))
        fates = []
        for name, epoch in rows["given_as", "epoch"].drop_nulls().unique().iter_rows():
            today, merged, last = self.fate(name, epoch - 1)
            dropped = last.old if last and today is None else None
            change = (last.action, last.who, last.time) if last else (None, None, None)
            fates.append((name, epoch, today, dropped, merged, *change))
        table = pl.DataFrame(fates, _FATE_SCHEMA, orient="row")
        return rows.join(table, ["given_as", "epoch"], "left", maintain_order="left").drop("epoch")

    def outdated(self, names: Collection[str | None], revision: int) -> str | None:
        """Why one of these names no longer means what it did at a revision, if that is so."""
        for change in self.changes:
            if change.action > revision and change.old in names:
                how = "merged '{}' into '{}'" if change.merges else "renamed '{}' to '{}'"
                what = (how if change.new else "dropped '{}'").format(change.old, change.new)
                return f"{change.who} has since {what}"
        for change, undoing in self.undone:
            if change.action <= revision < undoing and change.new and change.new in names:
                return f"the change of '{change.old}' to '{change.new}' has since been undone"
        return None
