import json

import polars as pl
import pytest

import taxasieve
from taxasieve import TaxasieveError
from taxasieve.evaluation import scoring
from taxasieve.evaluation.comparing import comparison_report


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr(scoring.score_plots, "draw_all", lambda *_: {})
    monkeypatch.setattr(scoring, "render_report", lambda *_: "")
    monkeypatch.setattr(comparison_report, "_plots", lambda *_: {})
    monkeypatch.setattr(comparison_report, "render", lambda *_, **__: "")


def write_run(path, wrong, **columns):
    """200 images of a and b in turn, of which the first `wrong` are called c."""
    labels = ["a", "b"] * 100
    table = {"id": range(200), "label": labels, "prediction": ["c"] * wrong + labels[wrong:]}
    pl.DataFrame(table | columns).write_csv(path)
    return path


def test_compare_the_fishcam_models(cli, fishcam, tmp_path):
    old, new = fishcam / "vgg_results.csv", fishcam / "vgg_w_all_results.csv"
    options = "--predicted", "pred", "--specimen", "video_name", "--scores", "score"
    said = cli("compare", old, new, "-o", tmp_path, *options).stdout
    assert f"{new.name} is better than {old.name} by more than noise" in said
    assert "luck of training" in said
    found = json.loads((tmp_path / "comparison.json").read_bytes())
    for unit, change in ((found, 0.8710 - 0.8200), (found["vote"], 0.9128 - 0.8791)):
        accuracy = unit["differences"][new.name]["accuracy"]
        assert accuracy["low"] < accuracy["difference"] < accuracy["high"]
        assert accuracy["difference"] == pytest.approx(change, abs=1e-4)
    assert found["differences"][new.name]["average_precision"]["verdict"] == "better"
    plots = {path.stem for path in tmp_path.glob("plots/*.svg")}
    assert plots == {"ascending-overlay", "cumulative-overlay", "candlestick-1"}


def test_compare_matches_rows_by_id(tmp_path, no_plots):
    (tmp_path / "t.csv").write_text("id,label,prediction\n1,a,a\n2,b,a\n3,b,b\n")
    taxasieve.evaluate(tmp_path / "t.csv", tmp_path / "out")
    (tmp_path / "u.csv").write_text("id,label,prediction\n3,b,b\n2,b,a\n1,a,a\n")
    found = taxasieve.compare([tmp_path / "out", tmp_path / "u.csv"], tmp_path / "both")
    assert found["differences"]["u.csv"]["macro_f1"]["difference"] == 0
    assert "within noise" in found["sentences"]["u.csv"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [("1,a,a\n9,b,b\n", "only one of them has '2', '9'"), ("1,a,a\n2,a,b\n", "'2' has the label")],
)
def test_compare_refuses_different_items(tmp_path, rows, message):
    for name, text in (("a.csv", "1,a,a\n2,b,b\n"), ("b.csv", rows)):
        (tmp_path / name).write_text("id,label,prediction\n" + text)
    with pytest.raises(TaxasieveError, match=f"different test items: {message}"):
        taxasieve.compare([tmp_path / "a.csv", tmp_path / "b.csv"], tmp_path / "out")


def test_each_run_is_compared_with_the_first_and_less_lcse_is_better(tmp_path, no_plots):
    runs = [write_run(tmp_path / f"{wrong}.csv", wrong) for wrong in (40, 10, 80, 38)]
    (tmp_path / "x.csv").write_text("label,family,genus\na,F,A\nb,G,B\nc,F,C\n")
    found = taxasieve.compare(runs, tmp_path / "out", taxonomy=tmp_path / "x.csv")["differences"]
    for key in ("accuracy", "lcse"):
        assert [each[key]["verdict"] for each in found.values()] == ["better", "worse", "noise"]
    # 15 fewer mistakes that cost 1/2, and 15 fewer that cost 1.
    assert found["10.csv"]["lcse"]["difference"] == pytest.approx(-22.5 / 200)


def test_a_gain_on_two_specimens_is_noise_however_many_images_they_have(tmp_path, no_plots):
    specimens = [f"{number // 60}-{number % 2}" for number in range(200)]
    runs = [write_run(tmp_path / "old.csv", 60), write_run(tmp_path / "new.csv", 0)]
    alone = taxasieve.compare(runs, tmp_path / "a")
    write_run(runs[1], 0, specimen=specimens)
    grouped = taxasieve.compare(runs, tmp_path / "b")
    verdicts = [each["differences"]["new.csv"]["accuracy"]["verdict"] for each in (alone, grouped)]
    assert verdicts == ["better", "noise"]
    assert grouped["vote"]["items"] == 8


def test_a_training_run_compares_with_its_own_table(run, tmp_path, no_plots):
    found = taxasieve.compare([run, run / "predictions.csv"], tmp_path)
    reported = json.loads((run / "metrics.json").read_bytes())
    for key in ("accuracy", "macro_f1", "average_precision"):
        assert found["scores"]["run"][key] == pytest.approx(reported[key], abs=1e-3)
        assert found["differences"]["predictions.csv"][key]["verdict"] == "noise"


def test_what_cannot_be_compared_is_explained(tmp_path):
    table, counts = write_run(tmp_path / "t.csv", 0), tmp_path / "counts.csv"
    counts.write_text("label,tp,fp,fn,tn\na,1,0,0,1\nb,1,0,0,1\n")
    for runs, output, message in (
        ([table], "out", "at least two"),
        ([table, counts], "out", "no predictions for single images"),
        ([table, table], ".", "already exists"),
    ):
        with pytest.raises(TaxasieveError, match=message):
            taxasieve.compare(runs, tmp_path / output)


def test_a_mixed_result_is_no_win(tmp_path, no_plots):
    """The second finds the rare taxa, and pays with a fifth of the common one."""
    labels = ["common"] * 900 + ["a", "b"] * 50
    said = {"first": ["common"] * 1000, "second": ["a", "b"] * 90 + labels[180:]}
    for name, predictions in said.items():
        table = pl.DataFrame({"label": labels, "prediction": predictions}).with_row_index("id")
        table.write_csv(tmp_path / f"{name}.csv")
    result = taxasieve.compare([tmp_path / f"{name}.csv" for name in said], tmp_path / "out")
    found = result["differences"]["second.csv"]
    assert (found["macro_f1"]["verdict"], found["accuracy"]["verdict"]) == ("better", "worse")
    assert result["verdicts"] == {"second.csv": "mixed"}


def test_other_wrong_names_are_no_gain(tmp_path, no_plots):
    labels = ["a", "b"] * 100
    runs = [
        write_run(tmp_path / f"{name}.csv", 0, prediction=[*wrong, *labels[8:]])
        for name, wrong in (("old", "cdefghij"), ("new", "cccccccc"))
    ]
    found = taxasieve.compare(runs, tmp_path / "out")
    # Two classes have an F1 of 192/196, and eight that only a run named have 0.
    assert found["scores"]["new.csv"]["macro_f1"] == pytest.approx(2 * 192 / 196 / 10)
    changes = found["differences"]["new.csv"].values()
    assert {(each["difference"], each["verdict"]) for each in changes} == {(0, "noise")}
