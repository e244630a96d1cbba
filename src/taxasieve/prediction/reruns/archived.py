"""Keeps the records of images that have left the inputs, in parts of their own."""

import os
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Any

import polars as pl

from taxasieve.core.errors import listing, log
from taxasieve.core.files import digest
from taxasieve.formats.images.pages import READER as PAGES
from taxasieve.prediction.reruns.fates import ID, Fates, keys_of
from taxasieve.store.particles import folder as particles
from taxasieve.store.record import EMPTY_FOLDER, group_of, read_part, save_part
from taxasieve.store.results import ResultsFolder

# Parts' notes, by the parts' names.
Notes = Mapping[str, dict[str, Any]]
# Places in a stored row of `SAMPLE_SCHEMA`.
_VOLUME, _NOTE, _PENDING = 2, 4, -1


def named_samples(notes: Collection[Mapping[str, Any]], measured: bool = False) -> set[str]:
    """The samples that some parts name; or only those that they give a volume."""
    rows = (row for each in notes for row in each["samples"])
    return {row[0] for row in rows if not measured or _is_measured(row)}


def _is_measured(row: Sequence[Any]) -> bool:
    return row[_VOLUME] is not None or row[_PENDING] is not None


def _is_in_place(path: str) -> bool:
    """`extract` replaces the files of its particles, so for those it is their folder that tells."""
    return os.path.exists(path) or particles.was_replaced(path)


class Archived:
    """The earlier images that were not found again, and the samples that they stay in.

    `earlier` are the parts that do not stand for the inputs, and `fresh` the new ones that do.
    `current` names all that do, and `standing` all that did until now.
    """

    def __init__(
        self,
        results: ResultsFolder,
        found: Fates,
        earlier: Notes,
        fresh: Notes,
        current: Sequence[str],
        standing: Collection[str],
    ) -> None:
        self._results, self._found, self._earlier = results, found, earlier
        self._current, self._standing = current, standing
        self._leaving = found.found.select("part", "id")
        self._holding = set(self._leaving["part"].unique())
        self._fresh = named_samples(fresh.values())
        self._grown = named_samples(fresh.values(), True) & set(
            found.added.filter("read")["sample"]
        )
        stirred = self._fresh.union(
            found.found["sample"].unique(), found.missing["sample"].unique()
        )
        self._measured = named_samples(earlier.values(), True) & stirred
        # From a sample to the one that its remaining images belong to from now on.
        self.homes = self._renamed()
        self._parted = self._reused()

    def _renamed(self) -> dict[str, str]:
        """The new name of each renamed folder, which its archived images then get too.

        It was renamed if most of the images that it last held are now together in a new sample.
        """
        steps = self._found.found.join(self._found.replaced, ["part", "id"], "anti")
        steps = steps.group_by("sample", "sample_now").agg(found=pl.len(), left=pl.sum("left"))
        steps = steps.filter(pl.col("sample").is_unique(), pl.col("sample") != pl.col("sample_now"))
        if steps.is_empty():
            return {}
        just_left = pl.col("part").cast(pl.String).is_in(list(self._standing))
        sizes = keys_of(self._results, list(self._earlier)).group_by("sample")
        held = sizes.agg(ever=pl.len(), last=just_left.sum()).collect(engine="streaming")
        most = pl.when(pl.col("last") > 0).then(2 * pl.col("left") > pl.col("last"))
        steps = steps.join(held, "sample").filter(
            most.otherwise(2 * pl.col("found") > pl.col("ever"))
        )
        names = dict(steps["sample", "sample_now"].rows())
        present = named_samples(self._results.named(self._current).notes) - {*names.values()}
        older = named_samples([*self._results.named(self._standing).notes, *self._earlier.values()])
        older -= names.keys()
        return {old: new for old, new in names.items() if old not in present and new not in older}

    def _reused(self) -> set[str]:
        """The samples with archived images whose ids other images have now taken."""
        taken = self._fresh_ids.implode()
        rows = keys_of(self._results, list(self._earlier)).filter(pl.col("id").is_in(taken))
        rows = rows.filter("read").join(self._leaving.lazy(), ["part", "id"], "anti")
        return set(rows.select("sample").unique().collect(engine="streaming")["sample"])

    def drop_unlisted(self, gone_inputs: Collection[str]) -> None:
        """An image whose file is still there, but that the input no longer lists, is dropped.

        If an instrument's whole sample is unlisted, its list is taken to be archived, and it stays.
        """
        samples = pl.Series(dtype=pl.String)
        for (name,), own in self._found.missing.group_by("part", maintain_order=True):
            if group_of(str(name)) in gone_inputs:
                continue
            part = self._results.named([str(name)])
            rows = next(part.tables(["id", "view", "reader", "path", "sample"]))
            still = [sample for sample in own["sample"].unique() if sample in self._fresh]
            readers = ["file", PAGES, particles.READER]
            listed = pl.col("reader").is_in(readers) | pl.col("sample").is_in(still)
            rows = rows.filter(ID.is_in(own["id"].implode()), pl.col("view") == 0, listed)
            there = [path for path in rows["path"].unique() if _is_in_place(path)]
            if (rows := rows.filter(pl.col("path").is_in(there))).height:
                samples.append(rows["sample"])
                unlisted = own.filter(pl.col("id").is_in(rows.select(ID).to_series().implode()))
                self._leaving = self._leaving.vstack(unlisted.select("part", "id"))
        if len(samples):
            log.warning(
                f"{len(samples):,} image(s) of {listing(samples.unique(maintain_order=True), 3)} "
                "no longer count: their files are still there, but the inputs do not list them."
            )

    def concerns(self, name: str) -> bool:
        """Whether an archived part has to be looked at."""
        changing = self.homes, self._parted, self._grown, self._measured
        return name in self._holding or any(
            any(row[0] in names for names in changing)
            or (row[_NOTE] == EMPTY_FOLDER and row[0] in self._fresh)
            for row in self._earlier[name]["samples"]
        )

    def write(self, names: Sequence[str]) -> dict[str, str | None]:
        """Save what remains of these parts. Return each one's name now, or None if it is empty."""
        every = keys_of(self._results, names).collect(engine="streaming")
        kept = every.join(self._leaving, ["part", "id"], "anti")
        # A damaged file that was deleted by itself has not gone to an archive.
        kept = kept.filter(pl.col("read").any().over("sample"))
        self._settle_homes(set(kept["sample"].unique()))
        remaining = set(kept["sample"].unique())
        ended = (set(every["sample"].unique()) | self._fresh) - remaining
        ids = kept.partition_by("part", as_dict=True)
        return {
            name: self._write(name, ids.get((name,), kept.clear()), remaining, ended)
            for name in names
        }

    def _settle_homes(self, remaining: set[str]) -> None:
        """Give a new name to each archived sample whose ids new images have taken."""
        self.homes = {old: new for old, new in self.homes.items() if old in remaining}
        if self.homes:
            log.warning(
                f"The archived images of {listing(self.homes, 3)} go with the rest of that folder, "
                f"and now count in {listing(self.homes.values(), 3)}."
            )
        if not (parted := sorted(self._parted - self.homes.keys())):
            return
        used = named_samples([*self._results.named(self._current).notes, *self._earlier.values()])
        for name in parted:
            options = (f"{name} (archived{f' {n}' * (n > 1)})" for n in count(1))
            self.homes[name] = next(each for each in options if each not in used)
        log.warning(
            f"New images have the names of archived ones in {listing(parted, 3)}. The archived "
            f"ones now count as {listing((self.homes[name] for name in parted), 3)}."
        )

    def _write(
        self, name: str, kept: pl.DataFrame, remaining: set[str], ended: set[str]
    ) -> str | None:
        notes, path = self._earlier[name], self._results.folder / "parts" / name
        own = set(kept["sample"].unique())
        stated = [
            row
            for row in notes["samples"]
            if row[0] not in ended
            and (row[0] in own or row[0] not in remaining or _is_measured(row))
        ]
        if not (stated or kept.height):
            return None
        whole = read_part(path, len(self._results.manifest.classes))
        rows = self._rehomed(whole.filter(ID.is_in(kept["id"].implode())))
        names = {row[0] for row in stated}
        grown = {n for n in names if n in self._grown and n not in self.homes}
        grown |= names.intersection(notes.get("grown", ()))
        changes: dict[str, Any] = {"samples": [[self._home(r[0]), *r[1:]] for r in stated]}
        if grown or "grown" in notes:
            changes["grown"] = sorted(map(self._home, grown))
        if rows.height < whole.height:
            changes |= {"problems": [], "unlike": {}}
        elif notes | changes == notes:
            return name
        renamed = f"{group_of(name)}-{digest(name, changes, rows['id'].to_list())}.parquet"
        save_part(path.with_name(renamed), rows, notes | changes | {"retry": False})
        return renamed

    def _home(self, sample: str) -> str:
        return self.homes.get(sample, sample)

    def _rehomed(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Give rows their new sample, and an id that no present image has."""
        if not (homes := {n: self.homes[n] for n in rows["sample"].unique() if n in self.homes}):
            return rows
        old, ids = pl.col("sample"), pl.col("id")
        new = old.replace(homes)
        inner = ids.str.strip_prefix(old + "/")
        rooted = (inner != ids) | old.is_in([name for name in homes if name in self._parted])
        rows = rows.with_columns(
            id=pl.when(new != old, rooted).then(new + "/" + inner).otherwise(ids), sample=new
        )
        keys = rows.select(ID).to_series()
        taken = self._fresh_ids.search_sorted(keys, "left") < self._fresh_ids.search_sorted(
            keys, "right"
        )
        rows = rows.with_columns(id=pl.when(taken).then(ids + " (archived)").otherwise(ids))
        return rows.filter(~pl.lit(taken) | pl.col("error").is_null())

    @cached_property
    def _fresh_ids(self) -> pl.Series:
        return pl.concat([self._found.added["id"], self._found.found["id_now"]]).sort()
