"""What the ids of each input begin with. Once given, a prefix stays, so that ids stay too."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

import polars as pl

from taxasieve.formats.pixels import Loaded, load_identified
from taxasieve.formats.sources import default_prefixes, list_units
from taxasieve.store.items import ReadOptions, make_items
from taxasieve.store.results import ResultsFolder

_COMPARED = 20
_ANY = "_/"


def fresh_prefixes(inputs: Sequence[str]) -> dict[str, str]:
    """Those of a results folder that begins with these inputs."""
    return {str(path): prefix for path, prefix in default_prefixes([*map(Path, inputs)]).items()}


def continued_prefixes(earlier: ResultsFolder, inputs: Sequence[str]) -> dict[str, str]:
    """Those of the earlier inputs, gone or not, and one for each new input.

    A new input that holds the images of a gone one is that input in another place, and takes its
    prefix. Any other gets its own name, with parent folders if that is needed to tell it apart.
    """
    given = dict(earlier.manifest.prefixes or fresh_prefixes(earlier.manifest.inputs))
    bare = [name for name, prefix in given.items() if not prefix]
    new = [n for n in inputs if n not in given or _is_shadowed(given[n], n, bare)]
    if not new:
        return given
    with (earlier := earlier.stored()).naming_damage():
        stored = _by_prefix(earlier, given.values())
        gone = {prefix: name for name, prefix in given.items() if not os.path.exists(name)}
        for name, prefix in _moved(stored, new, gone).items():
            given[name] = given.pop(gone[prefix])
            new.remove(name)
        own = stored.filter(pl.col("reader") != "ifcb", prefix="")
        tops = own.select(pl.col("inner").str.extract("^([^/]*)")).unique().collect()["inner"]
    # The images at the top of the input without a prefix are a sample with that input's name.
    bare = [name for name, prefix in given.items() if not prefix]
    taken = {*given.values(), *(f"{top}/" for top in (*tops, *(Path(n).name for n in bare)))}
    above = {start for prefix in taken for start in _starts(prefix)}
    for name in new:
        given[name] = prefix = next(
            each
            for each in _names(Path(name))
            if each not in above
            and taken.isdisjoint(_starts(each))
            and not _is_shadowed(each, name, bare)
        )
        taken.add(prefix)
        above.update(_starts(prefix))
    return given


def _starts(prefix: str) -> list[str]:
    return [prefix[: place + 1] for place, letter in enumerate(prefix) if letter == "/"]


def _names(path: Path) -> Iterator[str]:
    parts = path.parts[1:] or ("input",)
    yield from ("/".join(parts[-depth:]) + "/" for depth in range(1, len(parts) + 1))
    yield from (f"{parts[-1]} ({number})/" for number in count(2))


def _is_shadowed(prefix: str, name: str, bare: Sequence[str]) -> bool:
    """Whether an input without a prefix holds something else by this name."""
    twins = (Path(other, prefix) for other in bare if prefix)
    return any(os.path.lexists(twin) and twin.resolve() != Path(name) for twin in twins)


def _by_prefix(earlier: ResultsFolder, prefixes: Collection[str]) -> pl.LazyFrame:
    """The stored images, with each id parted into its `prefix` and the `inner` rest."""
    rows = earlier.scan().filter(view=0).select("id", "reader", "pixel_hash", "width", "height")
    # An image that is an input by itself has its prefix for an id, without the last slash.
    parts = pl.col("id").str.split("/")
    depths = sorted({prefix.count("/") for prefix in prefixes} - {0}, reverse=True)
    starts = (parts.list.head(depth).list.join("/") + "/" for depth in depths)
    known = (pl.when(start.is_in(list(prefixes))).then(start) for start in starts)
    rows = rows.with_columns(prefix=pl.coalesce(*known, pl.lit("")))
    return rows.with_columns(inner=pl.col("id").str.slice(pl.col("prefix").str.len_chars()))


def _moved(stored: pl.LazyFrame, new: Sequence[str], gone: Mapping[str, str]) -> dict[str, str]:
    """The prefix of each new input under which most of its ids name the images that they did."""
    if not (items := [_some_items(name) for name in new if gone and os.path.exists(name)]):
        return {}
    stored = stored.filter(pl.col("prefix").is_in(list(gone))).drop("id", "reader")
    known = pl.concat(items).lazy().join(stored, "inner", "semi", maintain_order="left")
    spread = pl.int_range(pl.len()) % (pl.len() // _COMPARED + 1) == 0
    tried = known.collect(engine="streaming").filter(spread.over("input"))
    seen = [
        (name, inner, image.pixel_hash, *image.pixels.shape)
        for (name, inner), image in zip(
            tried["input", "inner"].iter_rows(), load_identified(tried, grey=True), strict=True
        )
        if isinstance(image, Loaded)
    ]
    columns = {"hash": pl.UInt64, "height_now": pl.Int32, "width_now": pl.Int32}
    images = pl.DataFrame(seen, {"input": pl.String, "inner": pl.String, **columns}, orient="row")
    images = images.with_columns(tried=pl.len().over("input"))
    # Records of version 1 have no hash.
    sized = (pl.col("width") == pl.col("width_now")) & (pl.col("height") == pl.col("height_now"))
    same = stored.join(images.lazy(), "inner").filter(
        (pl.col("pixel_hash") == pl.col("hash")).fill_null(sized)
    )
    votes = same.group_by("input", "prefix", "tried").len().collect(engine="streaming")
    best = votes.filter(2 * pl.col("len") > pl.col("tried")).sort(-pl.col("len").cast(int), "input")
    best = best.unique("input", keep="first", maintain_order=True).unique("prefix", keep="first")
    return dict(best["input", "prefix"].rows())


def _some_items(name: str) -> pl.DataFrame:
    """Items from all over an input, with their `inner` ids."""
    path = Path(name)
    units = [unit for unit in list_units([path], ReadOptions(), {path: _ANY}) if unit.size]
    some = (unit.read().items for unit in units[:: len(units) // _COMPARED + 1])
    items = pl.concat([make_items({}), *some]).filter(view=0)
    return items.with_columns(input=pl.lit(name), inner=pl.col("id").str.replace(f"^{_ANY}?", ""))
