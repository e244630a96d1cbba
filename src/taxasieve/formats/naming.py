"""Takes specimens, samples and times from the paths of images."""

import re

import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.store.items import ReadOptions, make_samples

ROLES = ("specimen", "sample", "time")


def patterns_in(options: ReadOptions) -> list[tuple[str, str]]:
    """Each of specimen, sample and time that the user named, with its column or regex."""
    return [(role, given) for role in ROLES if (given := getattr(options, role))]


def required_patterns(options: ReadOptions) -> list[tuple[str, str]]:
    """The patterns that must match some file: all but a model's own rule for specimens."""
    optional = "specimen" if options.specimen_may_miss else None
    return [(role, given) for role, given in patterns_in(options) if role != optional]


def capture(ids: pl.Series, pattern: str, role: str) -> pl.Series:
    """What a regex picks out of each id: its groups joined by `_`, or else the whole match.

    Null where it does not match. For the role `time`, the text is read as a UTC time.
    """
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise TaxasieveError(
            f"--{role} '{pattern}' is neither a column nor a valid regular expression: {error}."
        ) from error
    # A plain word would give every image the same name, so it is a mistyped column.
    matches = [None] * len(ids) if is_plain_word(pattern) else map(search, ids.to_list())
    found = [m and ("_".join(filter(None, m.groups())) or m.group() or None) for m in matches]
    names = pl.Series(role, found, pl.String)
    return _times(names, ids) if role == "time" else names


def picked_from(
    ids: pl.Series, prefix: str | pl.Series, role: str, pattern: str, options: ReadOptions
) -> pl.Series:
    """As `capture`. A role in `options.within_inputs` is first tried without the ids' prefix."""
    if not len(prefix) or role not in options.within_inputs:
        return capture(ids, pattern, role)
    inside = pl.select(pl.lit(ids).str.strip_prefix(pl.lit(prefix))).to_series()
    found = capture(inside, pattern, role)
    return found.fill_null(capture(ids, pattern, role)) if found.null_count() else found


def is_plain_word(pattern: str) -> bool:
    return re.fullmatch(r"[\w ]+", pattern) is not None


def _times(texts: pl.Series, ids: pl.Series) -> pl.Series:
    """From the year downwards, with or without separators; or Unix time, in seconds or finer."""
    text = pl.col("time")
    padded = text.str.replace_all(r"(^|\D)(\d)\b", "${1}0${2}").str.replace_all(r"\D", "")
    spelled = padded.str.head(14).str.pad_end(14, "0")
    # Unix times that start with 19 or 20 lie after 2030, so such digits are taken as a year.
    unix = text.str.contains(r"^1[0-8]\d{8}((\d{3}){0,3}| \d{1,9})$")
    time = (
        pl.when(unix)
        .then(pl.from_epoch(text.str.head(10).cast(pl.Int64, strict=False)))
        .when(text.str.contains(r"^\D*(19|20)\d\d(\D|\d{4})") & (padded.str.len_chars() >= 8))
        .then(spelled.str.to_datetime("%Y%m%d%H%M%S", time_unit="us", strict=False))
    )
    spaced = texts.str.replace_all(r"\D", " ").to_frame()
    times = spaced.select(time.dt.replace_time_zone("UTC").alias("time")).to_series()
    if len(bad := (texts.is_not_null() & times.is_null()).arg_true()):
        raise TaxasieveError(
            f"--time picks '{texts[bad[0]]}' out of '{ids[bad[0]]}', which is not a time. It must "
            "start with a four-digit year, as in 2024-01-31 or 20240131T143000, or be a Unix time."
        )
    return times


def no_match(role: str, pattern: str, example: str) -> TaxasieveError:
    return TaxasieveError(
        f"--{role} '{pattern}' is not a column, and matches no path such as '{example}'. Give a "
        f"column name, or a regular expression whose brackets enclose the {role}."
    )


def require_matches(items: pl.DataFrame, options: ReadOptions) -> None:
    """Stop if a column or pattern gave nothing for any image, which means a typo."""
    for role, pattern in required_patterns(options):
        if items.height and not items[role].count():
            raise no_match(role, pattern, items["id"][0])


def name_items(
    items: pl.DataFrame, options: ReadOptions, default_sample: str | None = None, prefix: str = ""
) -> pl.DataFrame:
    """Fill `specimen`, `sample` and `time` from the patterns in `options`.

    With `default_sample`, items that still have no sample get their folder, or its parent where the
    folder is the specimen. `default_sample` itself is the name of the top folder.
    """
    for role, pattern in patterns_in(options):
        picked = picked_from(items["id"], prefix, role, pattern, options)
        # What an instrument's files say comes before a model's rule.
        yields = role == "specimen" and options.specimen_may_miss
        items = items.with_columns(pl.coalesce([role, picked] if yields else [picked, role]))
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


def samples_of(items: pl.DataFrame, *more: pl.Expr) -> pl.DataFrame:
    """The items' samples with their earliest time, first position, depths and `more` aggregates."""
    named = items.drop_nulls("sample").group_by("sample", maintain_order=True)
    least, deepest = pl.col("time", "depth_min_m").min(), pl.col("depth_max_m").max()
    position = pl.col("latitude", "longitude").drop_nulls().first()
    return make_samples(named.agg(least, deepest, position, *more))


def sample_notes(samples: pl.DataFrame) -> tuple[str, ...]:
    """A sentence for each sample that has a note."""
    return tuple(f"{name}: {note}." for name, note in samples["sample", "note"].drop_nulls().rows())
