"""Each function gives the same result for a table in memory as for that table in a file."""

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import taxasieve
from taxasieve import TaxasieveError, metrics
from taxasieve.prediction.in_memory import as_items


@pytest.fixture(params=["polars", "pandas"])
def given(request):
    return pl.DataFrame.to_pandas if request.param == "pandas" else pl.DataFrame.clone


@pytest.fixture
def saved(tmp_path):
    def save(table):
        table.write_csv(path := tmp_path / f"{len(list(tmp_path.glob('*.csv')))}.csv")
        return path

    return save


@pytest.fixture(scope="module")
def images(shapes):
    items = taxasieve.read(shapes).filter(pl.col("label") != "star").gather_every(2)
    return items.select("label", image="path", sample=pl.format("s{}", pl.int_range(pl.len()) % 2))


TAXONOMY = pl.DataFrame(
    {
        "label": ["detritus", "needle", "round cell", "chain", "star"],
        "kind": ["dead", "long", "round", "long", "round"],
    }
)


def test_a_run_from_tables_can_be_repeated_elsewhere(images, tiny, saved, tmp_path, monkeypatch):
    expected = taxasieve.train(saved(images), tmp_path / "a", config=tiny, taxonomy=saved(TAXONOMY))
    run = tmp_path / "b"
    found = taxasieve.train(images.to_pandas(), run, config=tiny, taxonomy=TAXONOMY)
    with pytest.raises(TaxasieveError, match="already exists"):
        taxasieve.train(images.head(50), run, config=tiny)
    monkeypatch.chdir(tmp_path)
    again = taxasieve.train(None, "c", config=run / "config.toml")
    assert found["per_class"] == again["per_class"] == expected["per_class"]
    assert found["lcse"] == expected["lcse"]


def test_predicting_auditing_and_counting(run, images, given, saved, tmp_path):
    samples = pl.DataFrame({"sample": ["s0", "s1"], "volume_ml": [2.0, 4.0]})
    taxa = pl.DataFrame({"label": ["long"], "alert_per_ml": [5]})
    tables = []
    for name, form in (("file", saved), ("memory", given)):
        out = tmp_path / name
        taxasieve.predict(run, form(images.drop("label")), out)
        drawn = taxasieve.audit(out, out / "checks.csv", draw=40, seed=0, samples=form(samples))
        answers = drawn.select("id").join(images, left_on="id", right_on="image")["id", "label"]
        taxasieve.audit(out, answers=form(answers))
        facts = {"samples": form(samples), "taxa": form(taxa), "taxonomy": form(TAXONOMY)}
        tables.append(taxasieve.count(out, out / "counts.csv", rank="kind", **facts))
        assert_frame_equal(taxasieve.Results.open(out).counts(rank="kind", **facts), tables[-1])
    assert_frame_equal(*tables)
    assert tables[0]["alert"].count() == 2 and tables[0]["per_ml"].null_count() == 0
    assert isinstance(tables[0].to_pandas(), pd.DataFrame)


def test_a_table_may_grow_but_loses_no_results_unasked(run, images, given, tmp_path):
    assert taxasieve.predict(run, given(images.head(20)), tmp_path)["classified"] == 20
    assert taxasieve.predict(run, given(images.head(20)), tmp_path)["classified"] == 0
    assert taxasieve.predict(run, given(images.head(30)), tmp_path)["images"] == 30
    with pytest.raises(TaxasieveError, match=r"30 image\(s\) that this table lacks"):
        taxasieve.predict(run, given(images.tail(10)), tmp_path)
    assert len(taxasieve.Results.open(tmp_path)) == 30
    assert taxasieve.predict(run, given(images.tail(10)), tmp_path, overwrite=True)["images"] == 10


@pytest.mark.parametrize("mistake", [{"model": "no-such-run"}, {"sample": "no_such_column"}])
def test_a_refused_overwrite_leaves_the_results_guarded(run, images, tmp_path, mistake):
    taxasieve.predict(run, images.head(30), tmp_path)
    fewer = {"model": run, "inputs": images.tail(10), "output": tmp_path}
    with pytest.raises(TaxasieveError):
        taxasieve.predict(**fewer | mistake, overwrite=True)
    with pytest.raises(TaxasieveError, match=r"30 image\(s\) that this table lacks"):
        taxasieve.predict(**fewer)
    assert taxasieve.predict(run, images.head(30), tmp_path)["classified"] == 0


def test_a_folder_that_is_in_use_gets_no_copy_of_the_table(run, images, tmp_path):
    (tmp_path / "model").mkdir()
    with pytest.raises(TaxasieveError, match="in use for something else"):
        taxasieve.predict(run, images, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_errors_name_the_table_and_not_its_copy(run, images, tmp_path):
    with pytest.raises(TaxasieveError, match=r"^<data table>, row 0 \(counted from 0\)"):
        taxasieve.train(images.with_columns(split=pl.lit("later")), tmp_path / "run")
    with pytest.raises(TaxasieveError, match=r"^<image table> has no column 'site'"):
        taxasieve.predict(run, images, tmp_path / "out", sample="site")
    with pytest.raises(TaxasieveError, match="Give a folder to watch"):
        taxasieve.watch(run, images, tmp_path / "station", once=True)
    with pytest.raises(TaxasieveError, match="only as folders or a sheet"):
        taxasieve.export(images, tmp_path / "labels.tsv", format="ecotaxa")


def test_a_table_is_exported_and_its_unused_columns_do_no_harm(images, given, tmp_path):
    table = given(images.head(4).with_columns(exposure=pl.duration(seconds=1)))
    assert taxasieve.export(table, tmp_path / "folders", format="folders").height == 4
    assert len(list(tmp_path.rglob("*.png"))) == 4


def test_a_model_and_results_serve_as_their_paths(run, images, tmp_path):
    taxasieve.predict(taxasieve.Model.load(run), images.head(9), tmp_path / "out")
    counts = taxasieve.count(taxasieve.Results.open(tmp_path / "out"), tmp_path / "counts.csv")
    assert counts["count"].sum() == 9


def test_a_model_keeps_the_rows_of_a_table(run, shapes, images, given):
    model, twice = taxasieve.Model.load(run), images[[3, 90, 3]]
    listed = model.predict(twice["image"].to_list())
    assert_frame_equal(model.predict(given(twice)), listed.with_columns(twice["sample"]))
    with pytest.raises(TaxasieveError, match="is no image"):
        model.predict(given(pl.DataFrame({"image": [twice["image"][0], None]})))
    items = taxasieve.read(shapes).head(5)
    assert_frame_equal(model.predict(given(items)), model.predict(items))


def test_reading_scoring_and_comparing(run, images, given, saved, tmp_path):
    assert taxasieve.read(given(images))["id"].to_list() == images["image"].to_list()
    assert taxasieve.inspect(given(images)) == taxasieve.inspect(saved(images))
    table = pl.read_csv(run / "predictions.csv")["id", "label", "prediction"]
    scores = taxasieve.evaluate(given(table), tmp_path / "a", taxonomy=given(TAXONOMY))
    assert scores["accuracy"] == pytest.approx((table["label"] == table["prediction"]).mean())
    lcse = metrics.lcse(table["label"], table["prediction"], given(TAXONOMY))
    assert scores["lcse"] == pytest.approx(lcse)
    result = taxasieve.compare([run, given(table.with_columns(prediction="label"))], tmp_path / "b")
    assert result["reference"] == "run"
    assert "&lt;run 2 table&gt;" in (tmp_path / "b" / "report.html").read_text()


@pytest.mark.parametrize(
    ("columns", "rule", "expected"),
    [
        ({"Specimen": ["a ", "a", "", "NA"]}, None, ["a", "a", None, None]),
        ({"specimen": [1.0, 1.0, 2.0, None]}, r"(s\d)_", ["1", "1", "2", None]),
        ({"specimen": list("wxyz"), "animal": list("aabb")}, "animal", list("aabb")),
        ({}, r"(s\d)_", ["s1", "s1", "s2", None]),
        ({}, "animal", [None] * 4),
    ],
)
def test_a_model_finds_a_tables_specimens_as_predict_does(columns, rule, expected, given):
    table = pl.DataFrame({"image": ["s1_a.png", "s1_b.png", "s2_a.png", "x.png"], **columns})
    assert as_items(given(table), rule)[0]["specimen"].to_list() == expected
