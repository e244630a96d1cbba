"""Random checks as a table, several audits together, and what they do for a whole series."""

from collections import Counter
from datetime import date

import numpy as np
import polars as pl
import pytest
from review_data import audit, audit_estimates, current_decisions, decide, make_results

import taxasieve
from taxasieve import TaxasieveError
from taxasieve.counting.audits.survey import RandomSample

SAMPLES = [f"s{number}" for number in range(1, 9)]


@pytest.fixture
def series(tmp_path):
    """Eight months. From the fifth on, most of what looks like Elmis is a new taxon."""
    results, truth = make_results(tmp_path / "out", SAMPLES, size=250)
    late = {i: "Novum" for i in truth if truth[i] == "Elmis" and i >= "s5" and i[-5] > "1"}
    return results, truth | late


def filled(drawn, truth, path):
    drawn.with_columns(label=pl.col("id").replace_strict(truth)).write_csv(path)
    return path


def compared(table, truth):
    true = Counter((name.split("/")[0], label) for name, label in truth.items())
    return table.with_columns(
        true=pl.Series([true[key] for key in table["sample", "label"].rows()])
    )


def test_a_few_hundred_checks_repair_every_sample(series, tmp_path, cli):
    results, truth = series
    checks = tmp_path / "checks.csv"
    cli("audit", results.folder, "--draw", 200, "--seed", 1, "-o", checks)
    drawn = pl.read_csv(checks)
    assert drawn.columns == ["id", "label", "order", "sample", "file"]
    assert drawn["id"].n_unique() == 200 and drawn["order"].to_list() == list(range(1, 201))
    done = cli("audit", results.folder, "--answers", filled(drawn, truth, checks))
    assert "200 checks of 2,000" in done.stdout and "More checks for +-25%" in done.stdout
    table = compared(taxasieve.Results.open(results.folder).counts(), truth)
    assert set(table["method"]) <= {"recalibrated", "audit"}
    ours, raw = ((table[name] - table["true"]).abs().sum() for name in ("estimate", "count"))
    assert ours < 0.5 * raw
    assert table.select(pl.col("true").is_between("low", "high").mean()).item() >= 0.9
    novum = table.filter(label="Novum")["estimate"]
    assert novum[5:].mean() > 1.5 * novum[:3].mean()


def test_samples_outside_the_pool_are_not_recalibrated(series, tmp_path):
    results, truth = series
    (tmp_path / "sites.csv").write_text("sample,site\n*,Bay\ns2,Pier\n")
    choice = {"site": "Bay", "last": date(2024, 4, 15), "samples": tmp_path / "sites.csv"}
    drawn = taxasieve.audit(results.folder, tmp_path / "checks.csv", draw=45, seed=0, **choice)
    assert set(drawn["sample"]) == {"s1", "s3", "s4"}
    taxasieve.audit(results.folder, answers=filled(drawn, truth, tmp_path / "answers.csv"))
    table = taxasieve.Results.open(results.folder).counts().filter(label="Baetis")
    assert table.filter(method="recalibrated")["sample"].to_list() == ["s1", "s3", "s4"]


def test_audits_of_one_pool_combine_and_can_be_abandoned(tmp_path):
    results, truth = make_results(tmp_path / "out", size=1500)

    def width():
        (result,) = audit_estimates(results)
        return result.checks, (result.table["high"] - result.table["low"]).sum()

    audit(results, truth, "first", ["s1"], 300)
    first = width()
    audit(results, truth, "second", ["s1"], 20)
    assert width()[0] >= 320 and width()[1] <= first[1]
    audit(results, truth, "third", ["s1"], 300)
    assert width()[1] < 0.7 * first[1]
    for name in ("second", "third"):
        table = taxasieve.audit(results.folder, abandon=name)
    assert set(table["audit"]) == {"first"} and current_decisions(results).height == 620
    with pytest.raises(TaxasieveError, match=r"no audit 'fourth'\. They have 'first'"):
        taxasieve.audit(results.folder, abandon="fourth")


def test_a_second_audit_after_hand_picking_leaves_the_combination_unbiased():
    """80 of 400 are the taxon. A tenth are checked, then 40 picked by hand, then a fifth."""
    rng, estimates = np.random.default_rng(0), []
    is_taxon = np.arange(400) < 80

    def checks(rows, chance, share):
        weights, answers = np.full(len(rows), share / chance), is_taxon[rows, None]
        sure, none = np.zeros(len(rows), bool), np.zeros(1)
        return RandomSample(weights, weights - share, 0.0 * answers, answers, sure, none, 1, none)

    for _ in range(2000):
        first = np.flatnonzero(rng.random(400) < 0.1)
        known = np.union1d(first, np.arange(40))
        second = np.setdiff1d(np.flatnonzero(rng.random(400) < 0.2), known)
        parts = checks(first, 0.1, 0.3), checks(known, 1, 0.7), checks(second, 0.2, 0.7)
        estimates.append(RandomSample.joined(parts).interval(np.zeros(1), 400).estimate[0])
    assert np.mean(estimates) == pytest.approx(80, abs=0.8)


def test_one_seed_does_not_draw_the_same_checks_twice(series, tmp_path):
    one, two = (
        taxasieve.audit(series[0].folder, tmp_path / name, draw=50, seed=3)["id"]
        for name in ("a.csv", "b.csv")
    )
    assert len(set(one) & set(two)) < 10


def test_answers_as_people_type_them(tmp_path, caplog):
    results, _ = make_results(tmp_path / "out", size=20, views=2)
    ids = taxasieve.audit(results.folder, tmp_path / "checks.csv", draw=8, seed=0)["id"]
    labels = ["baetis", "ELMIS ", "?", "New one", "", "new_one", "Elmis", "Elmis"]
    rows = "".join(f"{label};{name}\n" for name, label in zip(ids, labels, strict=True))
    (tmp_path / "back.csv").write_text(f"My checks\n\nLabel;ID\n{rows}")
    table = taxasieve.audit(results.folder, answers=tmp_path / "back.csv")
    saved = dict(current_decisions(results)["id", "label"].rows())
    assert len(saved) == 14  # Both views of each specimen.
    assert [saved[name] for name in ids[[0, 1, 2, 3, 5]]] == [
        "Baetis",
        "Elmis",
        None,
        *["New one"] * 2,
    ]
    assert table["checks"].to_list() == [4]
    assert "4 of 7 count" in caplog.text and "Next in order: 5 (row 8)." in caplog.text
    assert "New taxa" in caplog.text


@pytest.mark.parametrize("has_order", [True, False])
def test_a_sorted_table_is_told_what_counts_and_what_is_next(tmp_path, caplog, has_order):
    results, truth = make_results(tmp_path / "out", size=100)
    drawn = taxasieve.audit(results.folder, tmp_path / "checks.csv", draw=60, seed=0)
    taxasieve.audit(results.folder, tmp_path / "unused.csv", draw=60, seed=0)

    def hand_in(*gaps):
        label = pl.when(~pl.col("order").is_in(gaps)).then(pl.col("id").replace_strict(truth))
        sheet = drawn.with_columns(label=label).reverse()
        (sheet if has_order else sheet.drop("order")).write_csv(tmp_path / "back.csv")
        caplog.clear()
        return taxasieve.audit(results.folder, answers=tmp_path / "back.csv")

    hand_in(3, 40, 59, 60)
    assert "2 of 56 count as random checks in the audit 'All samples'." in caplog.text
    assert "The other 54 are kept, and all count once 2 more are labelled" in caplog.text
    assert "Next in order: 3 (row 59), 40 (row 22)." in caplog.text
    assert ("by its column 'order'" in caplog.text) == has_order
    taxasieve.audit(results.folder, abandon="All samples (2)")
    table = hand_in(59, 60)
    assert table["checks", "next_order", "next_id"].row(0) == (58, 59, drawn["id"][58])
    assert "Next in order" not in caplog.text


def test_a_new_draw_spares_the_answers_and_names_its_own_table(tmp_path, cli):
    results, truth = make_results(tmp_path / "out")
    drawn = taxasieve.audit(results.folder, checks := tmp_path / "my checks.csv", draw=5)
    answers = filled(drawn, truth, checks).read_text()
    done = cli("audit", "out", "--draw", 5, "-o", checks.name, "--overwrite", cwd=tmp_path)
    assert checks.read_text() == answers
    assert 'taxasieve audit out --answers "my checks.new.csv"' in done.stdout


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("s1/1.png,Elmis\nelsewhere.png,Elmis", "row 3: 'elsewhere.png' .* is no image of"),
        ("s1/1.png,Elmis\ns1/1.png,Baetis", "row 3: .* another label above"),
        ("s1/1.png,Elmis\ns1/0.png,Elmis", "row 3: .* add --overwrite"),
        ("s1/1.png,", "'label' of .* is empty"),
    ],
)
def test_faulty_answers_save_nothing(tmp_path, rows, message):
    results, _ = make_results(tmp_path / "out")
    decide(results, {"s1/0.png": "Baetis"})
    (tmp_path / "back.csv").write_text(f"id,label\n{rows}\n")
    with pytest.raises(TaxasieveError, match=message):
        taxasieve.audit(results.folder, answers=tmp_path / "back.csv")
    assert current_decisions(results)["label"].to_list() == ["Baetis"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draw": 5}, "both a number and a file"),
        ({"draw": 0, "output": "c.csv"}, "from 1 to 10,000"),
        ({"draw": 5, "output": "c.csv", "only": "s9"}, "no sample 's9'"),
        ({"draw": 5, "output": "c.csv", "site": "Bay"}, "Add --samples"),
        ({"draw": 5, "output": "out/predictions.csv"}, "part of the results"),
        ({"answers": "c.csv", "abandon": "x"}, "only one of"),
    ],
)
def test_wrong_options_draw_nothing(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    results, _ = make_results(tmp_path / "out")
    with pytest.raises(TaxasieveError, match=message):
        taxasieve.audit(results.folder, **options)
    assert taxasieve.audit(results.folder).is_empty()
