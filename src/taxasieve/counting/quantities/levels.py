"""How a sample compares with an alert level: one set of states for tables, pages and alerts."""

from collections.abc import Mapping

import polars as pl

from taxasieve.counting.estimators.checked import AUDIT
from taxasieve.counting.evidence import AT_LEAST, REVIEWED
from taxasieve.formats.instruments.ifcb.names import bin_of
from taxasieve.formats.tables.counting.count_tables import ALERTS

# The lower limit, the estimate or only the upper limit is above the level.
CERTAINLY, PROBABLY, POSSIBLY = ABOVE = ("certainly above", "probably above", "possibly above")
# The sample cannot tell: it has no readable images, no volume, or too little water.
UNKNOWN, BELOW = "unknown", "below"
# Ends the names of concentrations that include what was set aside from the taxon as unfamiliar.
AS_NAMED = "_as_named"
# The gravest first.
STATES = (*ABOVE, UNKNOWN, BELOW)

# A sample without readable images shows no absence: the instrument may have failed. An empty
# folder that the sample table lists does.
EXAMINED = (pl.col("size") > 0) | pl.col("found_nothing")
# In a sample with fewer familiar images than this, the model alone is never certain.
_MOSTLY = 0.5
# A sample is scant below this share of the usual volume, and an IFCB bin always below these mL.
_SCANT_SHARE, _SCANT_BIN = 0.2, 0.5
# In a scant sample, a few individuals may be chance or the model's mistakes.
_FEW = 5
TOO_FEW = pl.col("scant") & (pl.col("estimate") < _FEW)


def usual_volumes(samples: pl.DataFrame) -> dict[str, float]:
    """For each `series`, the `volume_ml` of a sample that went well.

    It is nearly the largest, since a clog may last for most of a series. The top hundredth may be
    mistyped, and is left out; from ten samples on, that is one at least.
    """
    count = pl.len()
    left_out = pl.max_horizontal(count // 100, (count >= 10).cast(pl.UInt32))
    measured = samples.drop_nulls("volume_ml").group_by(pl.col("series").fill_null(""))
    return dict(measured.agg(pl.col("volume_ml").sort(descending=True).get(left_out)).rows())


def with_scant(samples: pl.DataFrame, usual: Mapping[str, float]) -> pl.DataFrame:
    """Add `scant`: whether a sample holds far less water than is usual in its `series`.

    `usual` has the volumes of the series of which these samples are only a part.
    """
    series, volume = pl.col("series").fill_null(""), pl.col("volume_ml")
    own = series.replace_strict(
        {**usual_volumes(samples), **usual}, default=None, return_dtype=pl.Float64
    )
    is_bin = bin_of(pl.col("sample")).is_not_null()
    scant = (volume < _SCANT_SHARE * own) | (is_bin & (volume < _SCANT_BIN))
    return samples.with_columns(scant=scant.fill_null(False))


def state() -> pl.Expr:
    """One of `STATES` for each row of `concentrations`, or null if its taxon has no level."""

    def limit(side: str) -> pl.Expr:
        return pl.coalesce(pl.when(alert_on=on).then(on + side) for on in ALERTS.values())

    level, method = pl.col("alert_level"), pl.col("method")
    grounded = (method == AUDIT) | (pl.col("vouched") & (pl.col("familiar") >= _MOSTLY))
    cases = (
        (~EXAMINED | limit("").is_null(), UNKNOWN),
        (limit("_high") <= level, BELOW),
        # A person saw each of these, and the lower limit allows for chance.
        ((limit("_low") > level) & method.is_in([REVIEWED, AT_LEAST]), CERTAINLY),
        (TOO_FEW & (pl.col("total_aside") < _FEW), UNKNOWN),
        ((limit("_low") > level) & grounded, CERTAINLY),
        (limit("") > level, PROBABLY),
        # A bloom of a strain that training lacked looks unfamiliar, and must not go unseen.
        ((pl.col("total_aside") > 0) & (limit(AS_NAMED) > level), PROBABLY),
    )
    first = (pl.when(holds).then(pl.lit(name)) for holds, name in cases)
    return pl.when(level.is_not_null()).then(pl.coalesce(*first, pl.lit(POSSIBLY)))
