"""The page's calls for groups, searches and classes. Each public method is one."""

from functools import lru_cache

import numpy as np
import polars as pl

from taxasieve.data.class_changes import change_class
from taxasieve.data.decisions import ConflictError
from taxasieve.data.errors import TaxasieveError
from taxasieve.data.group_labels import Member, save_marks
from taxasieve.embeddings import layout, search
from taxasieve.embeddings.grouping import LOOSE
from taxasieve.embeddings.space import in_chunks
from taxasieve.reviewing.arguments import Ids, Number, Seen, Text
from taxasieve.reviewing.explorer import Explorer
from taxasieve.reviewing.ledger import Json
from taxasieve.reviewing.session import PAGE_SIZE

_CARDS, _ON_A_CARD, _AT_EACH_END, _FOUND, _PIECES = 20, 4, 20, 40, 3


class ExploringCalls:
    def __init__(self, explorer: Explorer) -> None:
        self._explorer, self._session = explorer, explorer.session
        self._ledger = explorer.session.ledger
        self._board = lru_cache(1)(self._lay_out)

    def prepare(self) -> Json:
        return self._explorer.prepare()

    def standing(self) -> Json:
        groups = self._explorer.loaded.grouping.ranked(self._explorer.unnamed())[0]
        return self._explorer.standing() | {"groups": len(groups)}

    def _tiles(self, numbers: np.ndarray, taxon: str | None = None) -> list[Json]:
        return self._session.describe(self._explorer.rows(numbers, taxon))

    def _first_images(self, numbers: np.ndarray) -> list[tuple[str, int, int, int]]:
        images = self._session.index.images_of(numbers.tolist()).unique("number", keep="first")
        found = {
            number: rest
            for number, *rest in images["number", "id", "view", "width", "height"].rows()
        }
        return [tuple(found[number]) for number in numbers.tolist()]

    def groups(self, start: Number = 0, only: list[Number] | None = None) -> Json:
        """Cards of the groups that have unnamed members."""
        with self._explorer.lock:
            grouping, left = self._explorer.loaded.grouping, self._explorer.unnamed()
            order = grouping.ranked(left)[0]
            order = order[np.isin(order, only)] if only else order
            shown = {g: grouping.members(g, left) for g in order[start : start + _CARDS].tolist()}
        cards = [
            {
                "group": group,
                "size": len(rows),
                "typical": self._first_images(rows[:_ON_A_CARD]),
                "untypical": self._first_images(rows[_ON_A_CARD:][-_ON_A_CARD:]),
            }
            for group, rows in shown.items()
        ]
        return {"cards": cards, "next": start + _CARDS if start + _CARDS < len(order) else None}

    def _lay_out(self, groups: tuple[int, ...]) -> np.ndarray:
        return layout.board(self._explorer.loaded.grouping.shapes()[0][list(groups)])

    def group_map(self) -> Json:
        """The most promising groups, named or not, each with a cell and its most typical image."""
        with self._explorer.lock:
            grouping = self._explorer.loaded.grouping
            groups = grouping.ranked(grouping.present)[0][: layout.MOST_SHOWN].tolist()
            cells, left = self._board(tuple(groups)).tolist(), self._explorer.unnamed()
            members = [grouping.members(group, grouping.present) for group in groups]
        images = self._first_images(np.array([rows[0] for rows in members], int))
        return {
            "places": [
                {"group": group, "cell": cell, "image": image, "size": int(left[rows].sum())}
                for group, cell, image, rows in zip(groups, cells, images, members, strict=True)
            ]
        }

    def _members(self, group: int) -> np.ndarray:
        with self._explorer.lock:
            rows = self._explorer.loaded.grouping.members(group, self._explorer.unnamed())
        if not len(rows):
            raise ConflictError(f"Group {group} has been named, split or formed again.")
        return rows

    def group(self, group: Number, start: Number = 0) -> Json:
        """Its two ends come first, since those show whether it is one taxon."""
        rows = self._members(group)
        ends = min(_AT_EACH_END, len(rows) // 2)
        middle = len(rows) - 2 * ends if len(rows) > 2 * _AT_EACH_END + 1 else 0
        first = len(rows) - ends - middle
        rows = np.r_[rows[:first], rows[first + middle :], rows[first : first + middle]]
        titles = ["Most typical"] * first + ["Least typical"] * ends + ["The rest"] * middle
        items = self._tiles(rows[start : start + PAGE_SIZE])
        for item, title in zip(items, titles[start:], strict=False):
            item["section"] = title
        end = start + len(items)
        return {"items": items, "size": len(rows), "next": end if end < len(rows) else None}

    def _ids_of(self, numbers: np.ndarray) -> list[Member]:
        members = self._explorer.loaded.members
        own = members.filter(pl.col("number").is_in(pl.Series(numbers, dtype=pl.UInt32).implode()))
        return own.select("id", pl.col("pixel_hash").cast(pl.String)).rows()

    def name_group(self, group: Number, label: Text, who: Text, seen: Seen | None = None) -> Json:
        """Only the members that were `seen` become decisions."""
        seen = seen or {}
        others = np.setdiff1d(self._members(group), self._ledger.numbers(list(seen)))
        marks = (self._ids_of(others), label, who, *self._ledger.whole(seen))
        return {
            "actions": save_marks(self._session.store, "assumed", *marks),
            "assumed": len(others),
            "states": self._ledger.states_by_id(list(seen)),
        }

    def split_group(self, group: Number) -> Json:
        with self._explorer.lock:
            return {"groups": self._explorer.loaded.grouping.reform(self._members(group), _PIECES)}

    def regroup(self) -> Json:
        """Form new groups among all that is unnamed, strays included."""
        with self._explorer.lock:
            left = np.flatnonzero(self._explorer.unnamed())
            return {"groups": len(self._explorer.loaded.grouping.reform(left))}

    def move_members(self, ids: Ids, group: Number | None = None) -> Json:
        """Into a group, or out of theirs."""
        with self._explorer.lock:
            if group is not None:
                self._members(group)
            rows = np.array(self._ledger.numbers(ids), int)
            self._explorer.loaded.grouping.move(rows, LOOSE if group is None else group)
        return {}

    def neighbours(self, group: Number) -> Json:
        """The unnamed individuals outside a group, the nearest to its centre first."""
        members, grouping = self._members(group), self._explorer.loaded.grouping
        centre = grouping.shapes()[0][group]
        scored = in_chunks(grouping.vectors, lambda some: some @ centre)
        scored[members] = scored[~self._explorer.unnamed()] = -np.inf
        items = self._tiles(search.best(scored, PAGE_SIZE))
        return {"items": items, "size": len(members), "next": None}

    def _found(self, yes: np.ndarray, no: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
        vectors = self._explorer.loaded.grouping.vectors
        if not len(yes := yes[vectors[yes].any(1)]):
            raise TaxasieveError("That image is no longer where it was, so nothing is like it.")
        scored = search.scores(vectors, vectors[yes], vectors[no])
        scored[~among] = -np.inf
        return search.best(scored, count)

    def like(
        self, ids: Ids, label: Text | None = None, sample: Text | None = None, start: Number = 0
    ) -> Json:
        """The undecided individuals most like `ids` and those that have the `label`."""
        yes, no = np.array(self._ledger.numbers(ids), int), np.zeros(0, int)
        among = self._explorer.loaded.grouping.present & ~self._ledger.is_decided()
        if label is not None:
            seen = self._explorer.labels().filter("seen")
            numbers, same = seen["number"].to_numpy(), (seen["label"] == label).to_numpy()
            refused = [rows for name, rows in self._ledger.marks("rejected") if name == label]
            no = np.setdiff1d(np.concatenate([numbers[~same][:5000], *refused]), numbers[same])
            yes = np.union1d(np.setdiff1d(yes, no), numbers[same])
            among[no] = False
        if sample is not None:
            among &= self._session.choices["sample"].eq_missing(sample).to_numpy()
        found = self._found(yes, no, among, min(start, len(among)) + _FOUND + 1)[start:]
        items = self._tiles(found[:_FOUND], label)
        return {"items": items, "next": start + len(items) if len(found) > len(items) else None}

    def reject(self, ids: Ids, label: Text, who: Text) -> Json:
        """They are not this taxon. What they are stays undecided."""
        members = self._ids_of(np.array(self._ledger.numbers(ids), int))
        return {"actions": save_marks(self._session.store, "rejected", members, label, who)}

    def classes(self) -> Json:
        """Each class that has labels, with how many were seen and how many were not."""
        sizes = self._explorer.labels().group_by("label")
        sizes_by_label = sizes.agg(pl.col("seen").sum(), assumed=(~pl.col("seen")).sum())
        return {"classes": sizes_by_label.sort("label").to_dicts()}

    def change_class(self, old: Text, new: Text | None, who: Text) -> Json:
        """Rename it, merge it into `new` if that exists, or drop it."""
        return {"actions": change_class(self._session.store, old, new, who)}
