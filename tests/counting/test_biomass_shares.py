"""The shares of a taxon that the model lacks, and that is larger than the others."""

import polars as pl
import pytest
from review_data import audit, decide, make_results

from taxasieve.counting.counts import CountOptions, count_results
from taxasieve.counting.quantities.shares import biovolume_shares

SAMPLES = ["s1", "s2", "s3"]


@pytest.fixture
def made(tmp_path):
    sizes = {"biovolume_px": (pl.col("height") / 10) ** 3 * 100, "pixel_um": 1.0}
    return make_results(tmp_path / "out", SAMPLES, 2000, edit=lambda r: r.with_columns(**sizes))


def beside_truth(results, truth):
    volume = pl.col("biovolume_px")
    images = results.scan().select(volume / volume.sum(), label=pl.col("id").replace(truth))
    true = images.group_by("label").agg(true=volume.sum()).collect()
    return biovolume_shares(count_results([results], CountOptions()).rows).join(true, "label")


@pytest.mark.parametrize("checks", [300, 1000])
def test_the_limits_hold_after_an_audit(made, checks):
    audit(*made, "all", SAMPLES, checks)
    shares = beside_truth(*made)
    assert shares.select(pl.col("true").is_between("low", "high").sum()).item() == 4
    assert shares.filter(label="Novum")["share"].item() is None


def test_the_part_that_was_labelled_is_not_given_as_the_share(made):
    results, truth = made
    decide(results, {n: x for n, x in truth.items() if x == "Novum" and n.startswith("s1")})
    novum = beside_truth(*made).filter(label="Novum").row(0, named=True)
    assert novum["share"] is None and novum["low"] < novum["true"] < novum["high"]
