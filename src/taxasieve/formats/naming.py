"""Takes specimens, samples and times from the paths of images."""

import re

import polars as pl

from taxasieve.data.errors import TaxasieveError
from taxasieve.data.items import ReadOptions, make_samples


def capture(ids: pl.Series, pattern: str, option: str) -> pl.Series:
    """What a regex picks out of each id: its groups joined by `_`, or else the whole match.

    Null where it does not match.
    """
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise TaxasieveError(
            f"{option} '{pattern}' is neither a column nor a valid regular expression: {error}."
        ) from error
    matches = map(search, ids.to_list())
    found = [m and ("_".join(filter(None, m.groups())) or m.group() or None) for m in matches]
    return pl.Series(found, dtype=pl.String)


def require_matches(items: pl.DataFrame, options: ReadOptions) -> None:
    """Stop if a specimen or sample pattern matched no image at all, which means a typo."""
    for column, pattern in (("specimen", options.specimen), ("sample", options.sample)):
        if pattern and items.height and items[column].null_count() == items.height:
            raise TaxasieveError(
                f"--{column} '{pattern}' is not a column, and matches no path such as "
                f"'{items['id'][0]}'. Give a column name, or a regular expression whose "
                f"brackets enclose the {column}."
            )


def name_items(
    items: pl.DataFrame, options: ReadOptions, default_sample: str | None = None
) -> pl.DataFrame:
    """Fill `specimen` and `sample` from the patterns in `options`.

    With `default_sample`, items that still have no sample get their folder, or its parent where the
    folder is the specimen. `default_sample` itself is the name of the top folder.
    """
    for column, pattern in (("specimen", options.specimen), ("sample", options.sample)):
        if pattern:
            found = capture(items["id"], pattern, f"--{column}")
            items = items.with_columns(pl.coalesce(found, pl.col(column)).alias(column))
    if default_sample is None:
        return items
    folder = pl.col("id").str.extract(r"(?s)^(.+)/[^/]*$")
    specimen = "/" + pl.col("specimen").str.strip_chars("/")
    home = (
        pl.when(("/" + folder).str.ends_with(specimen))
        .then(folder.str.extract(r"(?s)^(.+)/[^/]*$"))
        .otherwise(folder)
    )
    return items.with_columns(sample=pl.coalesce("sample", home, pl.lit(default_sample)))


def samples_of(items: pl.DataFrame) -> pl.DataFrame:
    """The samples that the items name, each with its earliest time."""
    named = items.drop_nulls("sample").group_by("sample", maintain_order=True)
    return make_samples(named.agg(pl.col("time").min()))
