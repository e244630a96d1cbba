"""The nine inputs in `field-cases`, through the commands. Its README has the right values."""

import zipfile
from datetime import UTC, datetime

import polars as pl
import pytest
from PIL import Image

import taxasieve
from taxasieve.core.errors import TaxasieveError

approx = pytest.approx


@pytest.fixture
def field(real_data):
    return real_data / "field-cases"


@pytest.fixture
def predicted(field, run, tmp_path):
    def predict(name, **options):
        taxasieve.predict(run, field / name, tmp_path / "out", threads=1, overwrite=True, **options)
        return taxasieve.Results.open(tmp_path / "out")

    return predict


def total(results, column):
    return results.counts(method="raw")[column].sum()


def answers(results):
    table = results.table().sort(pl.col("id").str.extract(r"([^/]*)$"))
    return table["prediction", "confidence"].rows()


def published(tmp_path, taxa, name):
    taxasieve.count(tmp_path / "out", tmp_path / "c.csv", taxa=taxa, darwin_core=True)
    return pl.read_csv(zipfile.ZipFile(tmp_path / "c-dwca.zip").read(name), separator="\t")


def test_one_category_under_two_display_names(field, predicted, tmp_path):
    folder = field / "ecotaxa-display-names"
    classes = taxasieve.inspect(folder / "exports")["classes"]
    assert {each["label"]: each["images"] for each in classes} == {"Chaetognatha": 8, "detritus": 8}
    counts = predicted(folder / "exports").counts(taxa=folder / "taxa.csv")
    worms = counts.filter(pl.col("label").str.starts_with("Chaet"))
    assert worms["estimate", "per_m3", "alert"].rows() == [(4, approx(0.8), "probably above")] * 2
    records = published(tmp_path, folder / "taxa.csv", "occurrence.txt")
    assert records["occurrenceStatus"].to_list() == ["present"] * 2


@pytest.mark.parametrize(
    ("name", "area", "biovolume"),
    [
        ("pixels", 101.4, 18_903),
        ("micrometres", 101.4, 18_903),
        ("micrometres-1.34", 648.2, 305_503),
    ],
)
def test_planktoscope_sizes_are_scaled_once(predicted, name, area, biovolume):
    results = predicted(f"planktoscope-sizes-in-micrometres/{name}.zip")
    assert results.table()["area_um2"][0] == approx(area, abs=0.05)
    assert total(results, "biovolume_um3") == approx(biovolume, abs=0.5)


@pytest.mark.parametrize("specimen", [None, "([^/]+)/[^/]+$"])
def test_biodiscover(field, predicted, caplog, specimen):
    expected = answers(predicted("biodiscover-output/photos-only"))
    results = predicted(name := "biodiscover-output/Expo_2000_Ap_8", specimen=specimen)
    assert answers(results) == expected and len(expected) == 12 and total(results, "count") == 3
    facts = results.counts()["sample", "time", "latitude", "longitude"].unique().rows()
    assert facts == [("K1", datetime(2024, 6, 24, tzinfo=UTC), 63.05, 25.21)]
    assert "12 mask(s)" in caplog.text and "6 calibration frame(s)" in caplog.text
    found = taxasieve.inspect(field / name, specimen=specimen)
    assert (found["images"], found["specimens"], found["classes"][0]["label"]) == (
        12,
        3,
        "Copepoda",
    )


def test_a_biodiscover_sheet_gives_its_specimen(predicted):
    results = predicted("biodiscover-output/Expo_2000_Ap_8/Copepoda/K1/K1_1/K1_1_Image data.csv")
    assert (results.table().height, total(results, "count")) == (4, 1)


def test_cytosense_masks_plots_and_footers(predicted, caplog, tmp_path):
    folder = "cytosense-masks-and-pulse-plots"
    expected = answers(predicted(f"{folder}/photos-only.zip"))
    results = predicted(f"{folder}/with-masks-and-plots.zip")
    assert answers(results) == expected and "16 mask(s), plot(s)" in caplog.text
    assert results.counts()["note"].fill_null("").str.contains("unreadable").sum() == 0
    predicted(f"{folder}/with-scale-bar.zip")
    taxasieve.export(tmp_path / "out", tmp_path / "images", format="folders", labels="predicted")
    files = sorted((tmp_path / "images").glob("*/*.png"), key=lambda path: path.name)
    assert [Image.open(path).height for path in files] == [53, 57, 90, 53]


def test_plankton_camera_copies(predicted, caplog):
    results = predicted("plankton-camera-copies/images", time=r"cam-(\d+)")
    assert total(results, "count") == 5 and "5 mask(s)" in caplog.text and "5 copies" in caplog.text
    assert results.counts()["time"][0] == datetime(2022, 7, 4, 15, 33, 57, tzinfo=UTC)


def test_an_ifcb_export_has_its_volume_scale_and_biovolumes(predicted):
    results = predicted("ifcb-from-ecotaxa/export.zip")
    assert total(results, "per_ml") == approx(1.194, abs=5e-4)
    assert total(results, "biovolume_um3") == approx(4904, abs=0.5)
    assert results.table()["pixel_um"][0] == approx(0.3638, abs=5e-5)


def test_the_south_pole_is_no_position(field, predicted, tmp_path):
    results = predicted("planktoscope-south-pole/culture.zip")
    assert "position -90, 0" in results.counts()["note"][0]
    with pytest.raises(TaxasieveError, match="latitude"):
        published(tmp_path, field / "planktoscope-south-pole" / "taxa.csv", "event.txt")


def test_bins_have_their_headers_positions(predicted, tmp_path):
    days = predicted("ifcb-position-in-header/bins").counts(by="day", method="raw")
    rows = days.group_by("latitude", "longitude").agg(pl.sum("per_ml")).sort("latitude").rows()
    assert rows == [approx((55.3, 15.9, 0.206), abs=5e-4), approx((57.25, 11.4, 0.617), abs=5e-4)]
    (taxa := tmp_path / "taxa.csv").write_text("label,scientific_name\nneedle,Trichodesmium\n")
    assert published(tmp_path, taxa, "event.txt")["decimalLatitude"].to_list() == [57.25, 55.3]


def test_a_flowcam_export(field, predicted):
    results = predicted("flowcam-csv-export/particles")
    assert (total(results, "count"), total(results, "per_ml")) == (6, approx(24))
    assert results.counts()["time"][0] == datetime(2024, 6, 3, 10, 15, tzinfo=UTC)
    assert results.table()["pixel_um", "area_um2"].row(0) == approx((0.7, 176.89))
    for command in (predicted, taxasieve.inspect):
        with pytest.raises(TaxasieveError, match="Export the particles' images"):
            command(field / "flowcam-csv-export" / "frames")


@pytest.mark.parametrize(
    ("classes", "export"),
    [
        (["Chaetognatha"], "newer"),
        (["Chaetognatha<Animalia"], "older"),
        (["Chaetognatha", "Chaetognatha<Animalia"], "newer"),
    ],
)
def test_a_model_has_one_row_for_either_spelling(field, shapes, tiny, tmp_path, classes, export):
    labels = dict(zip(("detritus", "needle", "chain"), ("detritus", *classes), strict=False))
    rows = [
        (str(f), labels[name]) for name in labels for f in sorted((shapes / name).iterdir())[:20]
    ]
    pl.DataFrame(rows, ["image", "label"], orient="row").write_csv(tmp_path / "labels.csv")
    taxasieve.train(tmp_path / "labels.csv", tmp_path / "run", config=tiny, threads=1)
    archive = field / "ecotaxa-display-names" / "exports" / f"{export}.zip"
    taxasieve.predict(tmp_path / "run", archive, tmp_path / "out", threads=1)
    results = taxasieve.Results.open(tmp_path / "out")
    estimates = dict(results.counts()["label", "estimate"].rows())
    assert estimates == {"detritus": 4, classes[0]: 4, "(unfamiliar)": 0}
