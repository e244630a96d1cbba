from collections import Counter

import numpy as np
import polars as pl
import pytest
from review_data import CLASSES, answers, audit_estimates, decide, make_results

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.counting.audits import design as stats
from taxasieve.counting.audits.drawing import start_audit
from taxasieve.counting.audits.estimates import audits_of
from taxasieve.store.review.decisions import Decisions


def planned(truth, seed=0):
    probabilities = answers(truth, CLASSES, np.random.default_rng(seed))["probabilities"]
    strata = stats.strata_of(probabilities.argmax(1), probabilities.max(1))
    doubt = stats.doubt_by_stratum(strata, probabilities)
    sizes = np.bincount(strata, minlength=len(doubt))
    return stats.SamplingDesign.plan(sizes, probabilities.sum(0), doubt), strata, probabilities


def estimate_counts(design, checks):
    sure = (checks.answers & ~checks.unsure[:, None]).sum(0)
    return stats.as_sample(design, checks).interval(sure, int(design.sizes.sum()))


def checked(design, strata, probabilities, truth, count, rng):
    order, arrival = design.draw(strata, rng)
    drawn = order[:count]
    return stats.Checks(
        arrival[count],
        strata[drawn],
        probabilities[drawn],
        truth[drawn, None] == np.arange(5),
        np.zeros(count, bool),
        np.eye(3, 5),
    )


def test_items_are_drawn_as_often_as_their_recorded_probability_says():
    design, strata, _ = planned(np.arange(60) % 3)
    rng, seen = np.random.default_rng(0), np.zeros(60)
    for _ in range(3000):
        order, arrival = design.draw(strata, rng)
        seen[order[arrival < 0.2]] += 1
    assert design.rates[strata].max() > 1.5 * design.rates[strata].min()
    assert seen / 3000 == pytest.approx(design.inclusion(0.2)[strata], abs=0.03)


def test_without_help_from_the_model_the_interval_is_the_poisson_score_interval():
    # 100 of 1,000 checked and 4 hits: each stands for 9 unchecked, the variance is 4 x 10 x 9, and
    # d^2 = 1.96^2 (360 + 9 d) gives d = 58.3. With no hit, d = 1.96^2 x 9 = 34.6.
    design = stats.SamplingDesign(np.array([1000, 0, 0]), np.ones(3), np.array([1000.0]))
    hits = np.column_stack([np.arange(100) < 4, np.zeros(100, bool)])
    checks = stats.Checks(
        0.1, np.zeros(100, int), np.ones((100, 1)), hits, np.zeros(100, bool), np.zeros((1, 2))
    )
    interval = estimate_counts(design, checks)
    assert interval.estimate == pytest.approx([40, 0])
    assert interval.high.tolist() == [98, 35]
    assert interval.low.tolist() == [16, 0]


@pytest.mark.parametrize("count", [30, 200])
@pytest.mark.parametrize("shift", ["new taxon", "confidently wrong", "useless model"])
def test_intervals_cover_whatever_has_shifted(shift, count):
    rng = np.random.default_rng(1)
    truth = rng.choice(4, 3000, p=[0.7, 0.17, 0.03, 0.1])
    design, strata, probabilities = planned(truth)
    if shift == "confidently wrong":
        truth = np.where((probabilities[:, 0] > 0.9) & (rng.random(3000) < 0.1), 2, truth)
    if shift == "useless model":
        truth = rng.permutation(truth)
    true = np.bincount(truth, minlength=5)
    runs = [
        estimate_counts(design, checked(design, strata, probabilities, truth, count, rng))
        for _ in range(300)
    ]
    covered = np.mean([(run.low <= true) & (true <= run.high) for run in runs], 0)
    assert covered[:4].mean() >= 0.93
    assert covered.min() >= 0.89
    if count == 200:
        assert np.mean([run.estimate for run in runs], 0) == pytest.approx(true, abs=15)


def test_the_forecast_of_further_checks_comes_true():
    rng = np.random.default_rng(2)
    truth = rng.choice(4, 5000)
    pool = planned(truth)
    early = checked(*pool, truth, 200, rng)
    sample = stats.as_sample(pool[0], early)
    more = stats.checks_needed(pool[0], early.time, sample, np.full(5, 200.0))[0]
    later = estimate_counts(pool[0], checked(*pool, truth, 200 + int(more), rng))
    assert more > 100
    assert later.high[0] - later.low[0] == pytest.approx(200, rel=0.2)


def audit(results, samples=("s1",), name="May"):
    number = start_audit(results, name, samples, who="Ann", blind=True, seed=0)
    return Decisions(results.folder).draws(number)["id"].to_list()


def rows_of(result):
    return {row["label"]: row for row in result.table.iter_rows(named=True)}


@pytest.mark.parametrize("views", [1, 3])
def test_a_finished_audit_is_exact_and_counts_specimens_once(tmp_path, views):
    results, truth = make_results(tmp_path / "out", views=views)
    drawn = audit(results, ["s1", "s2"])
    decide(results, truth)
    (result,) = audit_estimates(results)
    assert (len(drawn), result.size, result.unseen_high) == (120, 120, 0)
    assert result.table["count"].sum() == 120
    for label, images in Counter(truth.values()).items():
        row = rows_of(result)[label]
        assert row["low"] == row["estimate"] == row["high"] == images / views
    assert taxasieve.export(results.folder, tmp_path / "rows.csv")["audited"].all()


def test_answers_after_a_gap_and_picks_by_hand_are_no_sample(tmp_path):
    results, truth = make_results(tmp_path / "out", size=600)
    drawn = audit(results)
    decide(results, {i: truth[i] for i in drawn[:100]})
    (before,) = audit_estimates(results)
    picked = [i for i in drawn[101:] if truth[i] == "Elmis"][:40]
    decide(results, dict.fromkeys(picked, "Elmis"))
    (after,) = audit_estimates(results)
    assert after.checks == 100
    assert after.table["estimate"].to_list() == before.table["estimate"].to_list()
    assert taxasieve.export(results.folder, tmp_path / "rows.csv")["audited"].sum() == 100
    rest = [i for i in drawn[101:] if truth[i] == "Elmis"]
    decide(results, dict.fromkeys(rest, "Elmis"))
    assert rows_of(audit_estimates(results)[0])["Elmis"]["low"] >= len(rest)


def test_decisions_made_before_the_draw_are_counted_not_scaled_up(tmp_path):
    results, truth = make_results(tmp_path / "out", ["s1"], size=600)
    novel = {i: label for i, label in truth.items() if label == "Novum"}
    decide(results, novel)
    drawn = audit(results)
    assert not set(drawn) & set(novel)
    decide(results, {i: truth[i] for i in drawn[:100]})
    (result,) = audit_estimates(results)
    row = rows_of(result)["Novum"]
    assert row["low"] == row["estimate"] == len(novel)
    assert row["high"] == len(novel) + result.unseen_high > len(novel) + 10
    chances = audits_of(results)[0].inclusion_probabilities()["inclusion_probability"]
    assert (1 / chances).sum() == pytest.approx(600, rel=0.05)


def test_unsure_answers_could_be_any_taxon(tmp_path):
    results, truth = make_results(tmp_path / "out", ["s1"])
    drawn = audit(results)
    decide(results, truth | dict.fromkeys(drawn[:5], None))
    (result,) = audit_estimates(results)
    sure = Counter(truth[i] for i in drawn[5:])
    assert (result.unsure, result.unseen_high) == (5, 5)
    assert result.table["estimate"].sum() == pytest.approx(60)
    for label, row in rows_of(result).items():
        assert (row["low"], row["high"]) == (sure[label], sure[label] + 5)


def test_a_group_gets_its_own_interval(tmp_path):
    results, truth = make_results(tmp_path / "out", size=600)
    decide(results, {i: truth[i] for i in audit(results)[:100]})
    (apart,) = audit_estimates(results)
    (joined,) = audit_estimates(results, {"Baetis": "Insects", "Elmis": "Insects"})
    parts = apart.table.filter(pl.col("label").is_in(["Baetis", "Elmis"])).sum().row(0, named=True)
    whole = rows_of(joined)["Insects"]
    assert whole["count"] == parts["count"]
    assert whole["high"] - whole["low"] < parts["high"] - parts["low"]


def test_an_audit_outlives_more_samples_but_not_a_change_in_its_own(tmp_path, caplog):
    results, truth = make_results(tmp_path / "out")
    drawn = audit(results)
    decide(results, {i: truth[i] for i in drawn[:29]})
    assert audit_estimates(results) == []
    assert "29 checks" in caplog.text
    decide(results, {i: truth[i] for i in drawn[:40]})
    (before,) = audit_estimates(results)
    grown, _ = make_results(tmp_path / "out", ["s1", "s2", "s3"])
    assert audit_estimates(grown)[0].table.equals(before.table)
    changed, _ = make_results(tmp_path / "out", size=61)
    assert audit_estimates(changed) == []
    assert "'s1' have changed" in caplog.text


def test_an_empty_pool_and_a_used_name_are_refused(tmp_path):
    results, _ = make_results(tmp_path / "out")
    audit(results)
    with pytest.raises(TaxasieveError, match="already an audit"):
        audit(results)
    with pytest.raises(TaxasieveError, match="nothing left"):
        audit(results, ["elsewhere"], "June")
