"""Finds out what has become of the images of earlier parts: the same, moved, replaced or gone."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from taxasieve.store.pairing import file_name, pair
from taxasieve.store.results import ResultsFolder

_NO_HASH = pl.col("pixel_hash").is_null()
# Millions of images are compared at once, so text is stood in for by its 64-bit hash.
ID = pl.col("id").hash()
_NAME = file_name(pl.col("id")).hash()


@dataclass(frozen=True)
class Fates:
    """Tables with a row an image, in the columns of `keys_of`.

    `found` are earlier images that the inputs still have, with those columns again as `*_now`,
    and `copy` if only a copy is left. `added` are the fresh images that are none of them. `missing`
    are the images that have just left.
    """

    found: pl.DataFrame
    added: pl.DataFrame
    missing: pl.DataFrame

    @property
    def replaced(self) -> pl.DataFrame:
        """Those of `found` whose id now names other pixels."""
        return self.found.filter(pl.col("pixel_hash") != pl.col("pixel_hash_now"))

    @property
    def moved(self) -> pl.DataFrame:
        """Those of `found` that have another id or sample."""
        changed = (pl.col(name) != pl.col(f"{name}_now") for name in ("id", "sample"))
        return self.found.filter(pl.any_horizontal(changed))


def keys_of(results: ResultsFolder, parts: Sequence[str]) -> pl.LazyFrame:
    """One row an id. An IFCB's images are left out, as their bin's name identifies them."""
    rows = results.named(parts).scan(with_part=True)
    # Records of version 1 have no hash. One model gives one image the same answer, though.
    answer = pl.struct(_NAME, "width", "height", "prediction", pl.col("confidence").round(2))
    return rows.filter(pl.col("view") == 0, pl.col("reader") != "ifcb").select(
        "pixel_hash",
        id=ID,
        name=_NAME,
        stem=pl.col("id").str.replace(r"\.\w+$", "").hash(),
        sample=pl.col("sample").fill_null("").cast(pl.Categorical),
        part=pl.col("part").str.extract(r"([^/\\]*)$").cast(pl.Categorical),
        read=pl.col("error").is_null(),
        answer=pl.when(pl.col("error").is_null()).then(answer.hash()),
        # EcoTaxa's ids name objects for good, while a path can be used again.
        by_path=~pl.col("reader").str.starts_with("ecotaxa"),
    )


def fates(
    results: ResultsFolder,
    left: Sequence[str],
    archived: Sequence[str],
    fresh: Sequence[str],
    current: Sequence[str],
) -> Fates:
    """Pair earlier images with present ones.

    The parts in `left` have just ceased to stand for the inputs, and those in `archived` did so
    earlier. `current` stand for them now, and `fresh` are the new ones among those.
    """
    new = keys_of(results, fresh).collect(engine="streaming")
    again = _among("id", new) | _among("pixel_hash", new) | (_NO_HASH & _among("answer", new))
    shelved = keys_of(results, archived if new.height else []).filter(again)
    old = pl.concat(
        [keys_of(results, left).with_columns(left=True), shelved.with_columns(left=False)]
    ).collect(engine="streaming")
    old = old.with_columns(answer=pl.when(_NO_HASH).then("answer"))

    same = [["pixel_hash", "id"], ["pixel_hash", "name"], ["pixel_hash"], ["answer", "id"]]
    found = [pair(old, new, [*same, ["answer"]])]
    rest, added = _without(old, found[0]), new.join(_now(found[0]), "id", "anti")
    found.append(_copies(results, rest.filter("left"), current).with_columns(copy=True))
    # An image that was seen to leave is not replaced by another that takes its path.
    reusable = pl.col("left") | ~pl.col("by_path") | _NO_HASH | pl.col("pixel_hash_now").is_null()
    named = new.select(pl.all().name.suffix("_now"))
    by_id = _without(rest, found[1]).join(named, left_on="id", right_on="id_now", coalesce=False)
    found.append(by_id.filter(reusable))
    added = added.join(_now(found[2]), "id", "anti")
    # A file that was converted to another format has other pixels, but is no further organism.
    unpaired = _without(rest.filter("left"), pl.concat(found[1:], how="diagonal"))
    found.append(converted := pair(unpaired, added, [["stem"]]))
    return Fates(
        found=pl.concat(found, how="diagonal"),
        added=added.join(_now(converted), "id", "anti"),
        missing=_without(unpaired, converted),
    )


def _among(column: str, rows: pl.DataFrame) -> pl.Expr:
    return pl.col(column).is_in(rows[column].drop_nulls().implode()).fill_null(False)


def _without(rows: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    return rows.join(others, ["part", "id"], "anti", maintain_order="left")


def _now(found: pl.DataFrame) -> pl.DataFrame:
    return found.select(id="id_now")


def _copies(results: ResultsFolder, gone: pl.DataFrame, current: Sequence[str]) -> pl.DataFrame:
    """Pair images with their copies. A move is often a copy now and a deletion later.

    A few copies in another sample were picked as examples, and do not make a move of an archiving.
    """
    twins = keys_of(results, current if gone["pixel_hash"].count() else [])
    twins_now = twins.filter(_among("pixel_hash", gone)).collect(engine="streaming")

    def paired(rows: pl.DataFrame, key: list[str]) -> pl.DataFrame:
        one = twins_now.unique(key, keep="first").select(pl.all().name.suffix("_now"))
        return rows.join(one, left_on=key, right_on=[f"{n}_now" for n in key], coalesce=False)

    within = paired(gone, ["pixel_hash", "sample"])
    rest = _without(gone, within).with_columns(gone=pl.len().over("sample"))
    moved = paired(rest, ["pixel_hash", "name"]).filter(
        2 * pl.len().over("sample") > pl.col("gone")
    )
    return pl.concat([within, moved.drop("gone")])
