"""What the taxon table says must outlast a rename, a merge and a rank."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from review_data import audit, decide, make_results
from station_data import write_bin

import taxasieve
from taxasieve import TaxasieveError
from taxasieve.store.review.class_changes import change_class
from taxasieve.store.review.decisions import Decisions

TAXONOMY = "label,order\nBaetis,Mayfly\nElmis,Beetle\nLeuctra,Mayfly\n"


@pytest.fixture
def made(tmp_path):
    sizes = {"biovolume_px": 1000.0, "pixel_um": 1.0, "size_source": pl.lit("measured")}
    return make_results(tmp_path / "out", edit=lambda rows: rows.with_columns(**sizes))


@pytest.fixture
def change(tmp_path):
    return lambda old, new: change_class(Decisions(tmp_path / "out"), old, new, "Ann")


@pytest.fixture
def count(tmp_path):
    def run(taxa=None, rank=False, **options):
        for name, text in (("taxa", taxa), ("taxonomy", rank and TAXONOMY)):
            if text:
                options.setdefault(name, tmp_path / f"{name}.csv").write_text(text)
        options |= {"rank": "order" if rank else None, "overwrite": True}
        return taxasieve.count(tmp_path / "out", tmp_path / "counts.csv", **options)

    return run


@pytest.mark.parametrize("steps", [["Baetis X"], ["Baetis X", "Elmis Baetis", "X Elmis"]])
def test_renaming_changes_nothing_but_the_name(made, change, count, steps):
    decide(made[0], {"s1/0.png": "Baetis", "s1/1.png": "Elmis", "s1/2.png": "Baetis"})
    taxa = "label,cells_per_image,alert_cells_per_l,carbon_equation\nBaetis,4,1000,diatom\n"
    expected = count(taxa)
    for old, new in map(str.split, steps):
        change(old, new)
        expected = expected.with_columns(pl.col("label").replace(old, new))
    assert set(expected["alert"]) == {"certainly above", None}
    assert_frame_equal(count(taxa), expected, check_row_order=False, rel_tol=1e-4)


def test_a_labelled_new_taxon_is_certain_even_in_little_water(made, count, tmp_path):
    decide(made[0], {f"s1/{n}.png": "Novum" for n in range(3)})
    (samples := tmp_path / "samples.csv").write_text("sample,volume_ml\ns1,5\ns2,50\n")
    # The 2.5% limit for three events is 0.619, which is 124 a litre.
    for level, state in ((120, "certainly above"), (130, "unknown")):
        table = count(f"label,alert_per_l\nNovum,{level}\n", samples=samples)
        assert table.filter(sample="s1", label="Novum")["alert"].item() == state


def test_a_detectors_renamed_target_is_still_its_target(tmp_path, change, count):
    results, truth = make_results(tmp_path / "out", classes=["a", "b", "other"], kind="detector")
    decide(results, {name: "a" for name in truth if name.startswith("s1")})
    change("a", "c")
    found = count().filter(sample="s1")
    assert dict(found["label", "estimate"].rows()) == {"b": 0, "c": 60, "other": 0}


def test_merged_classes_take_the_lowest_level_and_keep_their_factors(made, change, count, caplog):
    taxa = "label,alert_per_ml,alert_per_l,cells_per_image\nBaetis,900,,10\nElmis,,1000,2\n"
    apart = count(taxa).filter(sample="s1")
    change("Elmis", "Baetis")
    merged = count(taxa).filter(sample="s1", label="Baetis").row(0, named=True)
    assert (apart["alert"][0], merged["alert"]) == ("below", "certainly above")
    assert merged["cells_per_l"] == pytest.approx(apart["cells_per_l"].sum(), rel=1e-3)
    assert "The lowest is used, that of 'Elmis'" in caplog.text
    with pytest.raises(TaxasieveError, match="per area and per volume"):
        count("label,alert_per_ml,alert_per_m2\nBaetis,1,\nElmis,,1\n")


def test_merged_classes_keep_their_own_ways_to_carbon(made, change, count):
    taxa = "label,carbon_equation,carbon_pg\nBaetis,diatom,\nElmis,,5\n"
    apart = count(taxa)["carbon_ug_per_l"].sum()
    change("Elmis", "Baetis")
    assert count(taxa)["carbon_ug_per_l"].sum() == pytest.approx(apart, rel=1e-4)


def test_a_rank_judges_each_class_by_its_own_level(made, change, count, tmp_path):
    # A sample has about 15 Baetis and 5 Leuctra a mL.
    def mayfly(taxa, **options):
        return count(taxa, rank=True, **options).filter(sample="s1", label="Mayfly")

    found = mayfly("label,alert_per_ml\nLeuctra,0.5\nMayfly,900\n", page=True)
    assert found["alert", "note"].row(0) == (
        "certainly above",
        "alert for Leuctra: certainly above its level",
    )
    assert "above</span></td><td>Leuctra" in (tmp_path / "counts.html").read_text("utf-8")
    found = mayfly("label,alert_per_ml\nLeuctra,16\n")
    assert found["per_ml"][0] > 16 and found["alert"][0] == "below"
    assert mayfly("label,alert_per_ml\nLeuctra,16\nMayfly,1\n")["alert"][0] == "certainly above"
    change("Leuctra", "X")
    decide(made[0], {"s1/0.png": "X"})
    assert mayfly("label,alert_per_ml\nLeuctra,0.5\n")["alert"][0] == "certainly above"


def test_a_dropped_class_is_in_no_row(made, change, count, tmp_path, caplog):
    before = count()
    change("Leuctra", None)
    audit(made[0], dict.fromkeys(made[1], "Elmis"), "one", ["s2"], 30)
    assert "Leuctra" not in taxasieve.audit(tmp_path / "out")["label"]
    table = count("label,alert_per_ml\nLeuctra,1\n", page=True)
    assert "No alert is raised for" in (page := (tmp_path / "counts.html").read_text("utf-8"))
    assert "Dropped in the review" in page
    assert table["label"].to_list() == ["Baetis", "Elmis"] * 2
    assert table["estimate"][:2].equals(before["estimate"][:2])
    assert "No alert is raised for 'Leuctra'" in caplog.text
    assert count(rank=True).filter(label="Mayfly")["count"][0] == before["count"][0]
    decide(made[0], {"s1/0.png": "Leuctra"})
    assert count().filter(label="Leuctra")["validated"].to_list() == [1, 0]


@pytest.mark.parametrize("audited", [False, True])
def test_a_name_that_is_used_again_is_another_class(made, change, count, audited):
    results, truth = made
    change("Baetis", "Mayfly")
    change("Elmis", None)
    today = {"Baetis": "Mayfly", "Elmis": "X", "Leuctra": "Leuctra", "Novum": "Baetis"}
    labels = {name: today[label] for name, label in truth.items() if name.startswith("s1")}
    audit(results, labels, "all", ["s1"], 60) if audited else decide(results, labels)
    change("X", "Elmis")
    found = count("label,alert_per_ml\nMayfly,1\n").filter(sample="s1")
    wanted = pl.Series([*labels.values()]).replace("X", "Elmis").value_counts().rows()
    assert dict(found["label", "estimate"].rows()) == dict(wanted)


def test_a_station_goes_on_alerting_after_a_rename(run, change, tmp_path):
    (taxa := tmp_path / "taxa.csv").write_text("label,alert_per_l\nneedle,2000\n")

    def watch(number, needles):
        write_bin(tmp_path / "bins", number, {"detritus": 8, "needle": needles})
        options = {"taxa": taxa, "once": True, "settle": 0, "threads": 1}
        return taxasieve.watch(run, tmp_path / "bins", tmp_path / "out", **options)

    assert not watch(0, 0)
    change("needle", "spike")
    assert [(each["event"], each["taxon"]) for each in watch(1, 40)] == [("start", "spike")]
