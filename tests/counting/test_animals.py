"""Lengths and masses of animals, whole samples, and sums by the user's own columns."""

import math

import cv2
import numpy as np
import polars as pl
import pytest
from review_data import decide, make_results

import taxasieve
from taxasieve import TaxasieveError
from taxasieve.imaging.measuring.lengths import body_length

approx = pytest.approx
HEADER = "label,a,b,size_unit,mass_unit,carbon_share\n"


@pytest.fixture
def count(tmp_path):
    def run(**options):
        for name, value in options.items():
            if "\n" in str(value):
                options[name] = tmp_path / f"{name}.csv"
                options[name].write_text(value, encoding="utf-8")
        table = taxasieve.count(tmp_path / "out", tmp_path / "c.csv", overwrite=True, **options)
        return table.rows_by_key(["sample", "label"], named=True, unique=True)

    return run


@pytest.fixture
def animals(tmp_path):
    """Ten each of two taxa, labelled. A view of each shows 4 mm, 3 mm2 and 2 mm3, and one less."""

    def sized(rows):
        seen = pl.Series([1.0, 0.5] * 20)
        sizes = {"length_px": 400, "major_px": 300, "area_px": 3e4, "biovolume_px": 2e6}
        facts = {"pixel_um": 10.0, "size_source": pl.lit("measured")}
        return rows.with_columns(**{name: seen * size for name, size in sizes.items()}, **facts)

    results, truth = make_results(tmp_path / "out", ["s"], 20, views=2, edit=sized)
    decide(results, {name: "Baetis" if n < 20 else "Elmis" for n, name in enumerate(truth)})


@pytest.mark.parametrize("bend", [0.01, 1.5, math.pi, 4.5])
@pytest.mark.parametrize("legs", [False, True])
def test_length_follows_a_curved_body_and_leaves_out_its_legs(bend, legs):
    mask, angles = np.zeros((700, 700), np.uint8), np.linspace(-bend, bend, 61) / 2 + 0.3
    outwards = np.c_[np.sin(angles), np.cos(angles)]
    spine = 350 + 300 / bend * (outwards - outwards[30])
    cv2.polylines(mask, [spine.round().astype(np.int32)], False, 1, 30)
    for start, way in zip(spine[::10], outwards[::10], strict=True) if legs else ():
        cv2.line(mask, start.astype(int), (start + 90 * way).astype(int), 1, 3)
    assert body_length(mask) == approx(300 + 30, rel=0.04)


@pytest.mark.parametrize("arms", [4, 6, 8])
def test_thick_spines_do_not_add_up_to_a_length(arms):
    mask = np.zeros((300, 300), np.uint8)
    for way in np.exp(1j * (2 * np.pi * np.arange(arms) / arms + 0.2)) * 100 + 150 + 150j:
        cv2.line(mask, (150, 150), (round(way.real), round(way.imag)), 1, 24)
    assert body_length(mask) == approx(200 + 24, rel=0.04)


def test_a_bent_body_in_two_pieces_is_as_long_as_both():
    mask = np.zeros((300, 300), np.uint8)
    cv2.line(mask, (20, 50), (20, 250), 1, 20)
    cv2.line(mask, (50, 20), (250, 20), 1, 20)
    assert body_length(mask) == approx(2 * (200 + 20), rel=0.04)


def test_the_length_of_a_round_or_tiny_body_is_its_diameter():
    oval = cv2.ellipse(np.zeros((200, 200), np.uint8), (100, 100), (60, 40), 20, 0, 360, 1, -1)
    assert body_length(oval) == approx(121, abs=2)
    assert body_length(np.ones((1, 1), np.uint8)) == 1


@pytest.mark.parametrize(
    ("equation", "milligrams"),
    [
        ("0.005,2.9,mm,mg", 0.005 * 4**2.9),
        ("5,2.9,MM,µg dry", 0.005 * 4**2.9),
        ("0.002,1.5,cm²,g", 2 * 0.03**1.5),
        ("0.2,1,mm^3,mg DW", 0.4),
        ("80,1,mm3,ug C", 0.16 / 0.4),
    ],
)
def test_mass_comes_from_the_best_views(animals, count, equation, milligrams):
    taxa = f"{HEADER}Baetis,{equation},\n*,,,,,40%\n"
    rows = count(taxa=taxa, samples="sample,area_m2,fraction\ns,0.5,1/4\n")
    row, whole = rows["s", "Baetis"], 10 * 4 * milligrams
    assert [row[f"dry_mass_mg{side}"] for side in ("", "_low", "_high")] == approx(
        [whole] * 3, 1e-4
    )
    assert row["carbon_mg_per_m2"] == approx(0.4 * whole / 0.5, 1e-4)
    # The exact Poisson limits of a count of 10 are 4.795 and 18.39.
    limits = [row[f"dry_mass_mg_per_m2{side}"] for side in ("_low", "_high")]
    assert limits == approx([0.4795 * whole / 0.5, 1.839 * whole / 0.5], 1e-3)
    assert rows["s", "Elmis"]["dry_mass_mg"] is rows["s", "Elmis"]["carbon_mg"] is None


def test_a_taxon_without_its_own_equation_gets_no_carbon(animals, count, caplog):
    samples = "sample,volume_ml\ns,1\n"
    rows = count(taxa="label,carbon_equation\n*,non-diatom\nBaetis,diatom\n", samples=samples)
    assert rows["s", "Baetis"]["carbon_ug_per_l"] and rows["s", "Elmis"]["carbon_ug_per_l"] is None
    assert "row of its own" in caplog.text
    assert "carbon_mg" not in count(taxa=f"{HEADER}Baetis,1,1,mm,mg,\n")["s", "Baetis"]


def test_the_page_has_the_dry_mass_and_names_the_taxa_without_one(animals, count, tmp_path):
    taxa = "label,a,b,size_unit,mass_unit,living\nBaetis,1,2,mm,mg,\nLeuctra,,,,,no\n"
    count(taxa=taxa, samples="sample,area_m2\ns,0.5\n", page=True)
    page = (tmp_path / "c.html").read_text(encoding="utf-8")
    assert "dry mass<small>mg per m²" in page and '<td class="number">320' in page
    assert "no mass equation for &#39;Elmis&#39;, so" in page


def test_a_group_adds_up_its_members_by_their_own_equations(animals, count):
    taxa = "label,Feeding,a,b,size_unit,mass_unit\nBaetis,grazer,1,2,mm,mg\n"
    taxa += "Elmis,Grazer,2,1,mm2,mg\nLeuctra,,,,,\n"
    rows = count(taxa=taxa, group="feeding")
    assert [label for _, label in rows] == ["Leuctra", "grazer"]
    assert (rows["s", "grazer"]["estimate"], rows["s", "grazer"]["dry_mass_mg"]) == (20, 160 + 60)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0.1,3,mm,,", "an equation takes"),
        ("-5.3,3,mm,mg,", r"give e\^k"),
        ("0.1,30,mm,mg,", "power of the size"),
        ("0.1,3,inch,mg,", "mm2 and so on"),
        ("0.1,3,mm,mg wet,", "for dry mass"),
        ("0.1,3,mm,mg,45", "such as 45%"),
    ],
)
def test_an_unclear_equation_is_refused(animals, count, row, message):
    with pytest.raises(TaxasieveError, match=message):
        count(taxa=f"{HEADER}Baetis,{row}\n")


def test_the_whole_sample_is_counted_from_a_fraction(animals, count):
    assert "whole_sample" not in count()["s", "Baetis"]
    rows = count(samples="sample,fraction\ns,1/4\n")
    seen, unseen = (
        [rows["s", x][f"whole_sample{s}"] for s in ("", "_low", "_high")]
        for x in ("Baetis", "Leuctra")
    )
    # Binomial limits: 10 or more of 22 have a chance of 3%, and 10 or fewer of 69 one of 2.6%.
    assert seen == approx([40, 22, 69], abs=1)
    # None of 13 is imaged with a chance of 0.75^13, which is 2.4%.
    assert unseen == [0, 0, 13]


def test_a_site_is_one_however_the_images_and_the_sample_table_spell_it(tmp_path, count):
    make_results(
        tmp_path / "out", ["a", "b"], edit=lambda rows: rows.with_columns(site=pl.lit("Up"))
    )
    assert {unit for unit, _ in count(samples="sample,site\nb,up\n", by="site")} == {"Up"}


def test_samples_are_added_up_by_site_or_by_any_column(tmp_path, count, caplog):
    results, truth = make_results(tmp_path / "out", ["a", "b", "c"])
    decide(results, truth)
    samples = "sample,site,Treatment\na,X,control\nb,X,lime\nc,,Control\n"
    each, by_site = count(), count(samples=samples, by="site", page=True)
    assert {unit for unit, _ in by_site} == {"X", "c"} and "Not added to a site" in caplog.text
    row = count(samples=samples, by="treatment")["control", "Baetis"]
    together = each["a", "Baetis"]["estimate"] + each["c", "Baetis"]["estimate"]
    assert (row["estimate"], row["volume_ml"], row["per_ml"]) == (together, 4, together / 4)
    with pytest.raises(TaxasieveError, match="no column 'depth'"):
        count(samples=samples, by="depth")
