import json
import re
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from markupsafe import Markup

import taxasieve
from taxasieve import TaxasieveError
from taxasieve.evaluation import scoring
from taxasieve.store.images import encode_png

FISH = {"truth": "label", "predicted": "pred", "specimen": "video_name"}
HEADLINE = ("accuracy", "macro_precision", "macro_recall", "macro_f1", "cumulative_auc_f1")


@pytest.fixture
def numbers_only(monkeypatch):
    """Leave out the plots and the page, which take most of the time."""
    monkeypatch.setattr(scoring.score_plots, "draw_all", lambda *_: {})
    monkeypatch.setattr(scoring, "render_report", lambda *_: "")


@pytest.fixture
def score(tmp_path, numbers_only):
    def run(text, **options):
        (tmp_path / "t.csv").write_text(text)
        return taxasieve.evaluate(tmp_path / "t.csv", tmp_path / "out", **options)

    return run


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("counts-split-1.csv", [0.9250, 0.8515, 0.8208, 0.8300, 0.7472]),
        ("counts-4-folds-summed.csv", [0.9260, 0.8748, 0.8304, 0.8446, 0.7595]),
    ],
)
def test_the_thesis_scores(real_data, tmp_path, numbers_only, name, expected):
    found = taxasieve.evaluate(real_data / "fin-benthic2-tables" / name, tmp_path)
    assert [round(found[key], 4) for key in HEADLINE] == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("vgg_results.csv", [0.8200, 0.8259, 0.8751, 0.8791]),
        ("vgg_w_all_results.csv", [0.8710, 0.8802, 0.9118, 0.9128]),
    ],
)
def test_the_fishcam_scores(fishcam, tmp_path, numbers_only, name, expected):
    plain = taxasieve.evaluate(fishcam / name, tmp_path / "a", **FISH)
    scored = taxasieve.evaluate(fishcam / name, tmp_path / "b", scores="score", **FISH)
    votes = plain["vote"]["accuracy"], scored["vote"]["accuracy"]
    assert [round(x, 4) for x in (plain["accuracy"], plain["macro_f1"], *votes)] == expected


def test_the_command_writes_every_plot_and_keeps_text_as_text(cli, tmp_path):
    names = ["<b>x</b> $a^$", "_=1+1", "硅藻"]
    scores = np.random.default_rng(0).dirichlet(np.ones(3), 36)
    table = pl.DataFrame(scores, [f"score_{name}" for name in names]).with_columns(
        label=pl.Series(names * 12), specimen=pl.int_range(36) % 18, fold=pl.int_range(36) % 2
    )
    table.write_csv(tmp_path / "t.csv")
    pl.DataFrame({"label": names, "family": list("FFG"), "genus": names}).write_csv(
        tmp_path / "x.csv"
    )
    pl.DataFrame({"label": names[2:], "importance": [5]}).write_csv(tmp_path / "i.csv")
    options = "--taxonomy", "x.csv", "--importance", "i.csv", "--beta", 2
    cli("evaluate", "t.csv", "-o", "out", *options, cwd=tmp_path)
    found = json.loads((tmp_path / "out/metrics.json").read_bytes())
    assert found["accuracy"] == pytest.approx((scores.argmax(axis=1) == np.arange(36) % 3).mean())
    f1 = [found["per_class"][name]["f1"] for name in names]
    assert found["importance_weighted_f1"] == pytest.approx(np.average(f1, weights=[1, 1, 5]))
    assert found["cumulative"]["importance"]["labels"][0] == names[2]
    for unit in (found, found["vote"]):
        assert {*HEADLINE, "lcse", "average_precision", "fold_averages"} <= set(unit)
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "<b>x" not in page and "&lt;b&gt;x" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert page.count("data:image/svg") == len(list(tmp_path.glob("out/plots/*.png"))) == 20
    for name in ("confusion-matrix", "specimen-roc-curves"):
        text = "".join(ElementTree.parse(tmp_path / f"out/plots/{name}.svg").getroot().itertext())
        assert all(label in text for label in names)
    assert "--overwrite" in cli("evaluate", "t.csv", "-o", "out", cwd=tmp_path, ok=False).stderr


def test_the_report_of_a_training_run(tmp_path):
    rows = {"id": list("1234"), "label": list("aabb"), "prediction": list("abbb")}
    table = pl.DataFrame({**rows, "needs_review": [False, False, False, True]})
    png = encode_png(np.zeros((4, 4), np.uint8))
    sizes = {"a": 9, "b": 9, "untested": 1}
    training = scoring.Training(
        sizes, sizes, "By sample.", "validation", pictures=lambda ids: dict.fromkeys(ids, png)
    )
    sections = [("Targets", Markup("<i>own</i>"))]
    found = scoring.write_assessment(tmp_path, table, training=training, sections=sections)
    assert found["macro_recall"] == 0.75
    assert (found["share_not_reviewed"], found["precision_not_reviewed"]) == (3 / 4, 2 / 3)
    # Clopper and Pearson's limits for 2 of 3.
    assert found["precision_not_reviewed_interval"] == pytest.approx([0.0943, 0.9916], abs=0.01)
    assert found["per_class"]["untested"]["verdict"] == "not enough data"
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for text in ("By sample.", "<i>own</i>", 'alt="a, named b"', "Undefined", "no test images"):
        assert text in page


def test_counts_with_folds_match_their_predictions(score):
    predictions = score("label,prediction,fold\na,a,1\na,b,1\nb,b,1\nc,c,2\na,a,2\n")
    rows = "a,1,1,0,1,1\nb,1,1,1,0,1\na,2,1,0,0,1\nc,2,1,0,0,1\n"
    counts = score("label,fold,tp,fp,fn,tn\n" + rows, overwrite=True)
    assert counts["fold_averages"] == predictions["fold_averages"]
    assert not any("add up" in warning for warning in counts["warnings"])


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("label,prediction\na,a\n,b\n", "1 of 2 rows with no true label, first row 3"),
        ("label,prediction,error\na,a,\nb,,damaged\n", "with an error and no prediction"),
        ("label,prediction\nA b,A b\na_b,A b\n", "differ only in case or spacing"),
        ("label,prediction,specimen\na,a,1\nb,a,1\n", "more than one true label"),
        ("label,score_a\na,1\nb,1\n", "No score column for 'b'"),
        ("label,tp,fp,fn,tn\na,5,7,1,2\nb,7,5,2,1\n", "do not add up"),
    ],
)
def test_doubtful_tables_get_a_warning(score, text, warning):
    assert warning in " ".join(score(text)["warnings"])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("label,pred\na,a\n", {}, "Its columns are 'label', 'pred'. Name the predictions"),
        ("label,prediction\na,\n", {}, "row 2: the empty cell in column 'prediction'"),
        ("label,prediction\na,0\nb,1\n", {}, "no class in common"),
        ("label,prediction\na,a\n", {"specimen": "fish"}, "no column 'fish'"),
        ("label,prediction\na,a\n", {"pooling": "mean"}, "needs score columns"),
        ("label,prediction\na,a\n", {"trust_level": 80}, "Give a share"),
        ("label,score_a,score_b\na,1,NaN\n", {}, "row 2: 'nan' in column 'score_b'"),
        ("label,tp,fp,fn,tn\na,1.234,0,0,0\n", {}, "is not a count"),
        ("label,tp,fp,fn\na,1,0,0\n", {}, "no column 'tn'"),
        ("label,prediction\n" + "".join(f"{n},1\n" for n in range(2001)), {}, "limit is 2,000"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_tables_are_refused(score, text, options, message):
    with pytest.raises(TaxasieveError, match=message):
        score(text, **options)


@pytest.mark.parametrize(
    "header", ["Score Baetis Rhodani,Score Nemoura", "SCORE_BAETIS.RHODANI,SCORE_NEMOURA"]
)
def test_score_columns_may_spell_labels_differently(score, header):
    found = score(f"label,{header}\nBaetis rhodani,0.9,0.1\nNemoura,0.2,0.8\n")
    assert list(found["per_class"]) == ["Baetis rhodani", "Nemoura"]
    assert (found["average_precision"], found["warnings"]) == (1, [])


def test_a_label_that_the_taxonomy_lacks_is_named(score, tmp_path):
    (tmp_path / "x.csv").write_text("label,genus\na,A\n")
    with pytest.raises(TaxasieveError, match="no row for 'Baetis'"):
        score("label,prediction\na,a\na,Baetis\n", taxonomy=tmp_path / "x.csv")
