"""The page's calls for groups and searches."""

from functools import lru_cache

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.embeddings import layout, search
from taxasieve.embeddings.grouping import LOOSE, Grouping
from taxasieve.embeddings.space import in_chunks
from taxasieve.reviewing.explorer import Explorer
from taxasieve.reviewing.queues.ledger import Json, Labels
from taxasieve.reviewing.searching import plan_search
from taxasieve.reviewing.server.arguments import Ids, Number, Seen, StepName, Text
from taxasieve.reviewing.session import PAGE_SIZE
from taxasieve.store.review.decisions import ConflictError, Decisions
from taxasieve.store.review.group_labels import Member, save_marks
from taxasieve.store.review.steps import Step

_CARDS, _ON_A_CARD, _AT_EACH_END, _FOUND, _PIECES = 20, 4, 20, 40, 3


class ExploringCalls:
    def __init__(self, explorer: Explorer) -> None:
        self._explorer, self._session = explorer, explorer.session
        self._ledger = explorer.session.ledger
        self._board = lru_cache(1)(self._lay_out)

    def prepare(self) -> Json:
        return self._explorer.prepare()

    def _unnamed(self) -> np.ndarray:
        return self._explorer.unnamed(self._ledger.now())

    def standing(self) -> Json:
        with self._explorer.grouping() as grouping:
            groups = grouping.ranked(self._unnamed())[0]
        return self._explorer.standing() | {"groups": len(groups)}

    def _tiles(self, labels: Labels, numbers: np.ndarray, taxon: str | None = None) -> Json:
        return self._session.tiles(labels, self._explorer.rows(numbers, taxon))

    def _first_images(self, numbers: np.ndarray) -> list[tuple[str, int, int, int]]:
        images = self._session.index.images_of(numbers.tolist()).unique("number", keep="first")
        found = {
            number: rest
            for number, *rest in images["number", "id", "view", "width", "height"].rows()
        }
        return [tuple(found[number]) for number in numbers.tolist()]

    def groups(
        self, start: Number = 0, only: list[Number] | None = None, skip: list[Number] | None = None
    ) -> Json:
        """Cards of the groups that have unnamed members. Those to `skip` come last."""
        with self._explorer.grouping() as grouping:
            order = grouping.ranked(left := self._unnamed())[0]
            order = order[np.isin(order, only)] if only else order
            order = order[np.argsort(np.isin(order, skip or []), kind="stable")]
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
        return layout.board(self._explorer.loaded.grouping.centres[list(groups)])

    def group_map(self) -> Json:
        """The most promising groups, named or not, each with a cell and its most typical image."""
        with self._explorer.grouping() as grouping:
            showable = self._explorer.loaded.showable
            groups = grouping.ranked(showable)[0][: layout.MOST_SHOWN].tolist()
            cells, left = self._board(tuple(groups)).tolist(), self._unnamed()
            members = [grouping.members(group, showable) for group in groups]
        images = self._first_images(np.array([rows[0] for rows in members], int))
        return {
            "places": [
                {"group": group, "cell": cell, "image": image, "size": int(left[rows].sum())}
                for group, cell, image, rows in zip(groups, cells, images, members, strict=True)
            ]
        }

    def _members(self, grouping: Grouping, group: int) -> np.ndarray:
        if not len(rows := grouping.members(group, self._unnamed())):
            raise ConflictError(f"Group {group} has been named, split or formed again.")
        return rows

    def group(self, group: Number, start: Number = 0) -> Json:
        """A page of a group. Its most and least typical lead, to show whether it is one taxon."""
        with self._explorer.grouping() as grouping:
            rows = self._members(grouping, group)
        ends = min(_AT_EACH_END, len(rows) // 2)
        middle = len(rows) - 2 * ends if len(rows) > 2 * _AT_EACH_END + 1 else 0
        first = len(rows) - ends - middle
        rows = np.r_[rows[:first], rows[first + middle :], rows[first : first + middle]]
        titles = ["Most typical"] * first + ["Least typical"] * ends + ["The rest"] * middle
        found = self._tiles(self._ledger.now(), rows[start : start + PAGE_SIZE])
        for item, title in zip(found["items"], titles[start:], strict=False):
            item["section"] = title
        end = start + len(found["items"])
        return found | {"size": len(rows), "next": end if end < len(rows) else None}

    def _ids_of(self, numbers: np.ndarray) -> list[Member]:
        members = self._explorer.loaded.members
        own = members.filter(pl.col("number").is_in(pl.Series(numbers, dtype=pl.UInt32).implode()))
        return own.select("id", pl.col("pixel_hash").cast(pl.String)).rows()

    def name_group(
        self,
        step: StepName,
        who: Text,
        class_revision: Number,
        group: Number,
        label: Text,
        seen: Seen | None = None,
        size: Number | None = None,
    ) -> Json:
        """Label a group, unless it has grown beyond the `size` that the page showed.

        Only the members that were `seen` become decisions. The others' label is assumed.
        """
        seen = seen or {}

        def work(store: Decisions) -> Json:
            members = self._members(grouping, group)
            return self._session.name_members(
                store, group, members, self._ids_of, label, who, seen, size
            )

        with self._explorer.grouping() as grouping:
            return self._session.step(Step(step, who, class_revision), work, [label], list(seen))

    def split_group(self, step: StepName, who: Text, class_revision: Number, group: Number) -> Json:
        def work(store: Decisions) -> Json:
            rows = self._members(grouping, group)
            return {"groups": grouping.reform(store, rows, grouping.pieces(rows, _PIECES), who)}

        with self._explorer.grouping() as grouping:
            grouping.keep(np.array([group]))
            return self._session.step(Step(step, who, class_revision), work)

    def regroup(self, step: StepName, who: Text, class_revision: Number) -> Json:
        """Form new groups among all that is unnamed, strays included."""
        with self._explorer.grouping() as grouping:
            # This can take long, and others cannot save while a step is open.
            pieces = grouping.pieces(rows := np.flatnonzero(self._unnamed()))
            return self._session.step(
                Step(step, who, class_revision),
                lambda store: {"groups": len(grouping.reform(store, rows, pieces, who))},
            )

    def move_members(
        self,
        step: StepName,
        who: Text,
        class_revision: Number,
        ids: Ids,
        group: Number | None = None,
    ) -> Json:
        """Move individuals into `group`, or without one out of their own."""
        rows, target = np.unique(np.array(self._ledger.numbers(ids), int)), group or LOOSE

        def work(store: Decisions) -> Json:
            if group is not None:
                self._members(grouping, group)
            grouping.move(store, rows, target, who)
            return {}

        with self._explorer.grouping() as grouping:
            grouping.keep(np.r_[grouping.groups[rows], target])
            return self._session.step(Step(step, who, class_revision), work)

    def neighbours(self, group: Number) -> Json:
        """The unnamed individuals outside a group, the nearest to its centre first."""
        with self._explorer.grouping() as grouping:
            members, centre = self._members(grouping, group), grouping.centres[group].copy()
        scored, labels = in_chunks(grouping.vectors, lambda some: some @ centre), self._ledger.now()
        scored[members] = scored[~self._explorer.unnamed(labels)] = -np.inf
        found = self._tiles(labels, search.best(scored, PAGE_SIZE))
        return found | {"size": len(members), "next": None}

    def like(
        self, ids: Ids, label: Text | None = None, sample: Text | None = None, start: Number = 0
    ) -> Json:
        """The individuals most like `ids` and those that have the `label`."""
        labels, vectors = self._ledger.now(), self._explorer.loaded.grouping.vectors
        yes, no, among = plan_search(self._ledger, labels, ids, label)
        if not len(yes := yes[vectors[yes].any(1)]):
            raise TaxasieveError("No image is left to go by. Start the search from another.")
        among &= self._explorer.loaded.showable
        if sample is not None:
            among &= self._session.index.individuals["sample"].eq_missing(sample).to_numpy()
        scored = search.scores(vectors, vectors[yes], vectors[no])
        scored[~among] = -np.inf
        best = search.best(scored, min(start, len(among)) + _FOUND + 1)[start:]
        shown = len((found := self._tiles(labels, best[:_FOUND], label))["items"])
        return found | {"next": start + shown if len(best) > shown else None}

    def reject(
        self, step: StepName, who: Text, class_revision: Number, ids: Ids, label: Text
    ) -> Json:
        """Record that these individuals are not `label`. Any other label that they have stays."""
        numbers = self._ledger.numbers(ids)

        def work(store: Decisions) -> Json:
            given = self._ledger.now().seen.filter(pl.col("number").is_in(numbers))
            if (given["label"] == label.strip()).any():
                raise ConflictError(
                    f"Nothing was saved: one of these has been labelled '{label}' meanwhile. To "
                    "take that back, give it another label or mark it unsure."
                )
            save_marks(store, "rejected", self._ids_of(np.array(numbers, int)), label, who)
            return {}

        return self._session.step(Step(step, who, class_revision), work, [label], ids)
