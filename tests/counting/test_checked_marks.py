"""Random checks set the review marks of their samples."""

import numpy as np
import polars as pl
import pytest
from review_data import make_results

import taxasieve
from taxasieve.counting.audits.marks import lowest_level
from taxasieve.reviewing.session import Session
from taxasieve.store.results import open_results


def test_the_level_is_the_lowest_at_which_the_weighted_checks_keep_the_precision():
    odds, ones = -np.arange(60.0), np.ones(60)
    right = np.arange(60) < 40
    # 40 / 42.5 - 0.7 sqrt(0.09 / 42) is 0.909, and with one more mistake it is 0.888.
    assert lowest_level(odds, right, ones, ones, 0.9) == -41
    assert lowest_level(odds, right, np.where(right, 1, 9), ones, 0.9) == -39
    # Forty right images of four specimens are four checks.
    assert lowest_level(odds, right, ones / 10, ones / 10, 0.9) is None


@pytest.mark.parametrize("views", [1, 2])
def test_checks_mend_the_marks_of_their_pool_until_the_audit_is_abandoned(tmp_path, views):
    def careless(rows):
        return rows.with_columns(needs_review=False)

    results, truth = make_results(tmp_path / "out", size=1200, views=views, edit=careless)
    drawn = taxasieve.audit(
        results.folder, table := tmp_path / "c.csv", draw=400, seed=0, only="s1"
    )
    drawn.with_columns(label=pl.col("id").replace(truth)).write_csv(table)
    name = taxasieve.audit(results.folder, answers=table)["audit"][0]

    rows = taxasieve.Results.open(results.folder).table()
    rows = rows.with_columns(right=pl.col("prediction") == pl.col("id").replace(truth))
    pool, unmarked = rows.filter(sample="s1"), rows.filter(sample="s1", needs_review=False)
    assert pool["right"].mean() < 0.8 and not rows.filter(sample="s2")["needs_review"].any()
    assert unmarked.is_empty() or unmarked["right"].mean() > 0.87
    by_parts = pl.concat(open_results(results.folder).tables(["needs_review"]))
    assert by_parts["needs_review"].equals(rows["needs_review"])
    assert Session(open_results(results.folder)).page("marked", None, "s1", 0)["items"]

    few = taxasieve.audit(results.folder, table := tmp_path / "few.csv", draw=5, only="s2")
    few.with_columns(label=pl.lit("Novum")).write_csv(table)
    taxasieve.audit(results.folder, answers=table)
    assert open_results(results.folder).checked_marks.samples == ["s1"]
    taxasieve.audit(results.folder, abandon=name)
    assert not taxasieve.Results.open(results.folder).table()["needs_review"].any()


def test_checks_unmark_what_a_cautious_model_gets_right(tmp_path):
    def cautious(rows):
        return rows.with_columns(needs_review=True)

    results, truth = make_results(tmp_path / "out", size=600, edit=cautious)
    rows = results.scan().collect()
    sure = dict(rows.filter(pl.col("confidence") > 0.8)["id", "prediction"].rows())
    drawn = taxasieve.audit(results.folder, table := tmp_path / "c.csv", draw=300, seed=0)
    drawn.with_columns(label=pl.col("id").replace(truth | sure)).write_csv(table)
    taxasieve.audit(results.folder, answers=table)
    unmarked = taxasieve.Results.open(results.folder).table().filter(~pl.col("needs_review"))
    right = unmarked["prediction"] == unmarked["id"].replace(truth | sure)
    assert len(sure) < unmarked.height < rows.height and 0.88 < right.mean() < 0.97


def test_results_whose_marks_cannot_be_saved_are_counted_all_the_same(
    tmp_path, monkeypatch, caplog
):
    def read_only(*_):
        raise PermissionError("Read-only file system")

    monkeypatch.setattr("taxasieve.counting.audits.marks.store_marks", read_only)
    results, truth = make_results(tmp_path / "out", size=150)
    drawn = taxasieve.audit(results.folder, table := tmp_path / "c.csv", draw=100, seed=0)
    drawn.with_columns(label=pl.col("id").replace(truth)).write_csv(table)
    taxasieve.audit(results.folder, answers=table)
    caplog.clear()
    assert taxasieve.count(results.folder, tmp_path / "counts.csv")["count"].sum() == 300
    assert "do not follow the random checks" in caplog.text
