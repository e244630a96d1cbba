"""Whether new specimens are like those of a model's validation, or seem to be several animals."""

import polars as pl

_CONFIDENT = 0.8
# One specimen is enough to tell if it has this many times the images of the largest known one:
# where the number of views was fixed, and where it varied, as a film's does.
_TIMES_FIXED, _TIMES_VARYING = 2, 10
# New samples are harder than validation, so they may have this many times its share of odd ones.
_ALLOWANCE = 2
# The chance that one of the tests doubts results that are within that allowance.
_FALSE_ALARM = 0.001


def described(rows: pl.LazyFrame) -> pl.DataFrame:
    """Each specimen's number of `images`, and whether their confident answers are `mixed`."""
    sure = rows.with_columns(sure=pl.when(pl.col("confidence") >= _CONFIDENT).then("prediction"))
    groups = sure.group_by("sample", "specimen").agg(
        images=pl.len(), mixed=(pl.col("sure").min() != pl.col("sure").max()).fill_null(False)
    )
    return groups.collect(engine="streaming")


def of_validation(rows: pl.DataFrame) -> pl.DataFrame:
    named = rows.lazy().drop_nulls("specimen")
    return described(named.with_columns(confidence=pl.col("probabilities").arr.max()))


def oversized(new: pl.DataFrame, learnt: pl.DataFrame) -> list[str]:
    """The samples with one specimen far larger than the largest `learnt`, or many a little."""
    images, most = pl.col("images"), max(learnt["images"])
    fixed = (learnt["images"] == most).to_numpy().mean() >= 0.8
    heaps = new.filter(images >= most * (_TIMES_FIXED if fixed else _TIMES_VARYING))
    return [*heaps["sample"], *_too_often(images > most, new, learnt)]


def mixed(new: pl.DataFrame, learnt: pl.DataFrame) -> list[str]:
    """The samples in which far more specimens have mixed answers than among the `learnt`."""
    several = pl.col("images") > 1
    return _too_often(pl.col("mixed"), new.filter(several), learnt.filter(several))


def _too_often(odd: pl.Expr, new: pl.DataFrame, learnt: pl.DataFrame) -> list[str]:
    """A binomial test of each sample, against the upper 95% limit of the share that is known.

    Samples that are too small to tell by themselves are then tested together.
    """
    from scipy.special import bdtrc, betaincinv  # `predict` loads SciPy only for this.

    known = learnt.filter(odd).height
    share = _ALLOWANCE * betaincinv(known + 1, learnt.height - known, 0.95)
    if known == learnt.height or share >= 1 or new.is_empty():
        return []
    samples = new.group_by("sample").agg(odd=odd.sum(), all=pl.len())
    odds, sizes = samples["odd", "all"].cast(pl.Int64).to_numpy().T
    doubted = bdtrc(odds - 1, sizes, share) < _FALSE_ALARM / len(sizes)
    if bdtrc(odds[~doubted].sum() - 1, sizes[~doubted].sum(), share) < _FALSE_ALARM:
        doubted |= odds > 0
    return samples["sample"].filter(doubted).to_list()
