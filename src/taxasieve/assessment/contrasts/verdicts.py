"""Puts ratios into words, and says how many checks would decide the doubtful ones."""

import numpy as np
import polars as pl

from taxasieve.assessment.contrasts.ratios import Ratios, discovery_level

HIGHER, LOWER, SAME, UNCLEAR = "higher", "lower", "about the same", "cannot tell"
# Two sides are about the same if the interval lies within this factor.
_ALIKE = {"taxon": 1.5, "index": 1.15}
# Before any check, a check is taken to find this many mistakes for each individual of the taxon.
_MISTAKES = 0.5
_FEWEST_CHECKS = 100


def with_verdicts(
    table: pl.DataFrame, ratios: Ratios, sides: tuple[str, str], size: int, checks: int
) -> pl.DataFrame:
    """The rows of contrast.csv. The sides hold `size` individuals, of which some had `checks`.

    A row that has an `obstacle` gets no verdict, and one that was not `seen` is left out. `rarity`
    is the sum of 1 / count over the sides, and `checked` says whether random checks went into it.
    No check helps an index that has `unplaced` labels.
    """
    tested = (table["seen"] & table["obstacle"].is_null()).to_numpy()
    with np.errstate(all="ignore"):
        p_values = np.where(tested, ratios.p_values(), np.nan)
        level = discovery_level(p_values)
        low, high = np.exp(ratios.limits())
        needed = _checks_needed(table, ratios, level, size, checks)
        table = table.with_columns(
            low=low,
            high=high,
            p_value=p_values,
            if_exact=ratios.p_values(with_mistakes=False),
            needed=needed,
        ).fill_nan(None)
    first, second, low_, high_ = map(pl.col, ("first", "second", "low", "high"))
    ratio, alike = pl.when(first > 0).then(second / first), pl.col("kind").replace_strict(_ALIKE)
    found, masked = pl.col("p_value") <= level, pl.col("if_exact") <= level
    cases = (
        (pl.col("obstacle").is_not_null(), UNCLEAR, pl.col("obstacle")),
        (first + second == 0, SAME, pl.lit("it is 0 on both sides")),
        (
            low_.is_null() | high_.is_null(),
            UNCLEAR,
            pl.lit("it has no interval, or no value, in some samples"),
        ),
        (found & (second > first), HIGHER, pl.lit(f"higher in '{sides[1]}' than in '{sides[0]}'")),
        (found, LOWER, pl.lit(f"lower in '{sides[1]}' than in '{sides[0]}'")),
        (
            (low_ > 1 / alike) & (high_ < alike),
            SAME,
            pl.format("it is within a factor of {}", alike),
        ),
        (
            pl.col("unplaced"),
            UNCLEAR,
            pl.lit("some labels are of no known family or order, so give a --taxonomy"),
        ),
        (masked, UNCLEAR, pl.lit("drift or the model's mistakes could explain the change")),
        (
            (low_ > 1) | (high_ < 1),
            UNCLEAR,
            pl.lit("among so many comparisons it may be chance; more samples would tell"),
        ),
        (
            pl.lit(True),
            UNCLEAR,
            pl.lit("chance and the scatter between samples could explain the change"),
        ),
    )
    verdict = pl.coalesce(pl.when(holds).then(pl.lit(said)) for holds, said, _ in cases)
    checkable = masked & pl.col("obstacle").is_null() & ~pl.col("unplaced")
    table = table.filter("seen").select(
        "label",
        "first",
        "second",
        ratio=ratio,
        low=pl.when(low_.is_not_null()).then(pl.min_horizontal(low_, ratio)),
        high=pl.when(high_.is_not_null(), first > 0).then(pl.max_horizontal(high_, ratio)),
        verdict=verdict,
        reason=pl.coalesce(pl.when(holds).then(why) for holds, _, why in cases),
        checks=pl.when(checkable, verdict == UNCLEAR).then("needed"),
        kind="kind",
        unit="unit",
    )
    return table.with_columns(
        pl.col("checks").cast(pl.Int64), pl.col(pl.Float64).exclude("checks").round_sig_figs(5)
    )


def _checks_needed(
    table: pl.DataFrame, ratios: Ratios, level: float, size: int, checks: int
) -> np.ndarray:
    """About how many more random checks, over both sides, would decide a change that is real.

    After n random checks of N, a taxon's variance from mistakes is k (1 / n - 1 / N). Whatever is
    checked, it also falls with the share that is left.
    """
    now, bearable = ratios.towards_none, ratios.bearable(level).clip(1e-12)
    by_now = now / max(1 / max(checks, 1) - 1 / size, 1e-12)
    k = np.where(table["checked"].fill_null(False), by_now, _MISTAKES * size * table["rarity"])
    more = np.fmin(1 / (bearable / k + 1 / size) - checks, (size - checks) * (1 - bearable / now))
    more = np.where(np.isnan(more), size, np.ceil(more / 10) * 10)
    return np.asarray(np.minimum(np.maximum(more, 10 if checks else _FEWEST_CHECKS), size - checks))
