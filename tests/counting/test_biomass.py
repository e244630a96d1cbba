import math
import zipfile

import numpy as np
import polars as pl
import pytest
from review_data import CLASSES, audit, decide, make_results
from scipy.stats import chi2

import taxasieve
from taxasieve import TaxasieveError
from taxasieve.counting.quantities.masses import picograms

approx = pytest.approx
SIDES = ("", "_low", "_high")


@pytest.fixture
def sized(tmp_path):
    """One sample of 2 mL. `volumes` gives each individual's cubic micrometres from its number."""

    def make(volumes, size=60, **columns):
        given = pl.Series([volumes(n) for n in range(size)], dtype=pl.Float64)
        facts = {"biovolume_px": given / 8, "pixel_um": 2.0, "size_source": pl.lit("measured")}
        edit = lambda rows: rows.with_columns(**facts, **columns)  # noqa: E731
        return make_results(tmp_path / "out", ["s1"], size, edit=edit)

    return make


@pytest.fixture
def count(tmp_path):
    def run(taxa=None, **options):
        if taxa:
            (options.setdefault("taxa", tmp_path / "taxa.csv")).write_text(taxa)
        table = taxasieve.count(tmp_path / "out", tmp_path / "c.csv", overwrite=True, **options)
        return {row["label"]: row for row in table.to_dicts()}

    return run


def test_the_carbon_equations():
    # 0.288 V^0.811, 0.117 V^0.881 and 0.216 V^0.939, as the paper also gives them.
    found = picograms(np.array([1000.0]), ["diatom", "large-diatom", "non-diatom", None])[0]
    assert found == approx([78.0, 51.3, 141.9, math.nan], rel=2e-3, nan_ok=True)


def test_a_chain_has_the_carbon_of_its_cells(sized, count):
    results, truth = sized(lambda n: 40_000)
    decide(results, dict.fromkeys(truth, "Baetis") | dict.fromkeys(list(truth)[:20], "Elmis"))
    rows = count("label,carbon_equation,cells_per_image\nElmis,diatom,\nBaetis,diatom,40")
    # A cell of 1,000 cubic micrometres holds 78 pg, and one of 40,000 holds 1,553. There are 2 mL.
    assert rows["Baetis"]["carbon_ug_per_l"] == approx(40 * 40 * 78.0 / 2 / 1000, 2e-3)
    assert rows["Elmis"]["carbon_ug_per_l"] == approx(20 * 1553 / 2 / 1000, 2e-3)


def test_the_models_own_count_adds_up_the_sizes_of_what_it_named(sized, count):
    results, _ = sized(lambda n: 100 + 10 * n, fraction=0.25)
    rows = count(
        "label,carbon_equation,carbon_pg\nBaetis,non-diatom,\nElmis,Diatoms,\nLeuctra,,5",
        method="raw",
    )
    named = results.scan().collect()["prediction"].to_numpy()
    own = {label: (100 + 10 * np.arange(60))[named == label] for label in CLASSES}
    for label, volumes in own.items():
        assert rows[label]["biovolume_um3_per_ml"] == approx(volumes.sum() * 4 / 2, 1e-5)
    per_l = {label: row["carbon_ug_per_l"] * 1e6 / 1000 / 2 for label, row in rows.items()}
    assert per_l == approx(
        {
            "Baetis": (10**-0.665 * own["Baetis"] ** 0.939).sum(),
            "Elmis": (10**-0.541 * own["Elmis"] ** 0.811).sum(),
            "Leuctra": 5 * len(own["Leuctra"]),
        },
        1e-5,
    )


def test_a_corrected_count_moves_biovolume_between_taxa_and_keeps_its_total(sized, count):
    sized(lambda n: 1.1**n)
    rows = count(method="corrected").values()
    assert sum(row["biovolume_um3"] for row in rows) == approx((1.1**60 - 1) / 0.1, 1e-3)
    for row in rows:
        estimate, low, high = (row["biovolume_um3_per_ml" + side] for side in SIDES)
        assert low < row["biovolume_um3_low"] / 2 < estimate < row["biovolume_um3_high"] / 2 < high


def test_equal_cells_get_poisson_limits_and_one_giant_widens_them(sized, count):
    results, truth = sized(lambda n: 1e6 if n == 59 else 10)
    decide(results, dict.fromkeys(truth, "Baetis") | dict.fromkeys(list(truth)[30:], "Elmis"))
    rows = count()
    even, uneven = ([rows[n]["biovolume_um3_per_ml" + s] for s in SIDES] for n in CLASSES[:2])
    assert even == approx([150, chi2.ppf(0.025, 60) * 2.5, chi2.ppf(0.975, 62) * 2.5], 1e-4)
    # As if one cell had been counted: 0.025 to 5.57 times.
    assert np.array(uneven) / 5e5 == approx([1, 0.0253, 5.57], 0.01)


def test_a_doubtful_giant_is_within_the_limits_either_way(sized, count):
    odds = [[0.85, 0.14, 0.01]] + [[0.001, 0.001, 0.998]] * 59
    answer = pl.Series(["Baetis"] + ["Leuctra"] * 59)
    sized(lambda n: 1 if n else 1e6, probabilities=pl.Series(odds), prediction=answer)
    rows = count(method="raw")
    assert rows["Baetis"]["biovolume_um3_low"] < 100 < 0.99e6 < rows["Elmis"]["biovolume_um3_high"]


def test_size_classes_and_the_spectrum(sized, count, tmp_path):
    # Spheres of 9 and of 30 micrometres.
    results, truth = sized(lambda n: math.pi / 6 * (9 if n < 50 else 30) ** 3)
    decide(results, dict.fromkeys(truth, "Baetis") | dict.fromkeys(list(truth)[:10], "Elmis"))
    count("label,living\nElmis,no", size_classes="10, 50", page=True)
    classes = pl.read_csv(tmp_path / "c-sizes.csv")
    assert classes["label", "diameter_from_um", "diameter_to_um", "per_ml"].rows() == [
        ("Baetis", 0, 10, 20),
        ("Baetis", 10, 50, 5),
        ("Elmis", 0, 10, 5),
    ]
    # 9 cubed lies between 2^9 and 2^10, and 30 cubed between 2^14 and 2^15.
    spectrum = pl.read_csv(tmp_path / "c-spectrum.csv")
    assert spectrum["nbss_per_m3"].to_list() == approx(
        [20e6 * 729 / 512, 5e6 * 27_000 / 16_384], 1e-5
    )
    assert spectrum["biovolume_from_um3"].to_list() == approx(
        math.pi / 6 * 2.0 ** np.r_[9, 14], 1e-5
    )
    assert "Normalised size spectrum" in (tmp_path / "c.html").read_text()
    with pytest.raises(TaxasieveError, match="rising diameters"):
        count(size_classes="50,10")


def test_missing_sizes_give_no_biomass_unless_they_are_few(sized, count):
    sized(lambda n: None if n < 2 else 10)
    rows = count()
    assert sum(row["biovolume_um3"] for row in rows.values()) == approx(600, 1e-3)
    sized(lambda n: None if n < 20 else 10)
    row = count()["Baetis"]
    assert "biovolume_um3" not in row and "20 of 60 individuals have no size" in row["note"]


def test_an_audit_and_a_rank_carry_over_to_biomass(sized, count, tmp_path):
    results, truth = sized(lambda n: 10, size=400)
    audit(results, truth, "all", ["s1"], 150)
    (tree := tmp_path / "tree.csv").write_text("label,order\nBaetis,A\nElmis,B\nLeuctra,A\n")
    for options in ({}, {"rank": "order", "taxonomy": tree}):
        taxa = "".join(f"{name},diatom\n" for name in (*CLASSES, "Novum"))
        for row in count(f"label,carbon_equation\n{taxa}", **options).values():
            assert row["biovolume_um3"] == approx(10 * row["estimate"], 0.01)
            assert row["carbon_ug_per_l"] == approx(row["per_ml"] * 1.862e-3, 0.05)


def test_darwin_core_has_biomass_the_fraction_and_one_status_a_name(sized, count, tmp_path):
    results, truth = sized(lambda n: 10 + n, fraction=0.5)
    decide(results, dict.fromkeys(truth, "Baetis"))
    (place := tmp_path / "place.csv").write_text("sample,lat,lon\n*,50,3\n")
    taxa = "label,scientific_name,carbon_equation\nBaetis,Baetis,diatom\nElmis,Baetis,\nLeuctra,L,"
    row = count(taxa, samples=place, darwin_core=True, sizes=True)["Baetis"]
    with zipfile.ZipFile(tmp_path / "c-dwca.zip") as archive:
        found, facts = (
            pl.read_csv(archive.read(f"{name}.txt"), separator="\t")
            for name in ("occurrence", "extendedmeasurementorfact")
        )
    assert found["scientificName", "occurrenceStatus"].rows() == [
        ("Baetis", "present"),
        ("L", "absent"),
    ]
    values = dict(
        facts.filter(pl.col("measurementValue") > 0)["measurementType", "measurementValue"].rows()
    )
    assert values["share of the sample that was imaged"] == 0.5
    assert values["biovolume"] == approx(sum(range(10, 70)) * 1000)
    assert values["carbon biomass"] == approx(row["carbon_ug_per_l"])
    assert sum(name.startswith("normalised biovolume") for name in values) == 4
