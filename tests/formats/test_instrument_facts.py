"""Variations on the field cases: categories, volumes, sizes, positions and layouts."""

import shutil
from datetime import UTC, datetime

import polars as pl
import pytest

import taxasieve
from taxasieve.formats.naming import capture
from taxasieve.formats.sources import list_units, read_dataset
from taxasieve.store.categories import categories_of, respellings
from taxasieve.store.items import ReadOptions
from taxasieve.store.taxonomy import Taxonomy

approx = pytest.approx
WORM = "Biota>Animalia>Chaetognatha"


def read(path, **options):
    return read_dataset(path, ReadOptions(**options))


def ecotaxa(folder, *rows, **options):
    """One table a row."""
    for number, row in enumerate(rows):
        cells = {"object_id": f"o{number}", "img_file_name": "a.png", "sample_id": "s", **row}
        table = pl.DataFrame({name: [str(cell)] for name, cell in cells.items() if cell != ""})
        table.write_csv(folder / f"ecotaxa_{number}.tsv", separator="\t")
    return read(folder, **options)


def labels(folder, *categories, **options):
    names = [f"object_annotation_{each}" for each in ("category", "hierarchy", "category_id")]
    rows = (dict(zip(names, each.split("|"), strict=False)) for each in categories)
    found = ecotaxa(
        folder, *({"object_annotation_status": "validated", **r} for r in rows), **options
    )
    return found.items["label"].to_list()


def stamps(path):
    return [unit.stamp for unit in list_units([path], ReadOptions())]


def copied(real_data, name, tmp_path):
    source = real_data / name
    return shutil.copytree(source, tmp_path / source.name, copy_function=shutil.copyfile)


def edit(path, old, new):
    text = path.read_text("latin-1")
    assert old in text
    path.write_text(text.replace(old, new), "latin-1")


@pytest.mark.parametrize(
    ("categories", "expected"),
    [
        (["Chaetognatha", "Chaetognatha<Animalia"], ["Chaetognatha"] * 2),
        (["Salpa||7", "Salpa<Salpidae||7", "||7"], ["Salpa"] * 3),
        (
            ["Chaetognatha|living>Metazoa>Chaetognatha", f"Chaetognatha<Animalia|{WORM}"],
            ["Chaetognatha"] * 2,
        ),
        (
            [
                "part|living>Annelida>part",
                "part<Annelida|living>Annelida>part",
                "part|living>Cnidaria>part",
            ],
            ["part<Annelida", "part<Annelida", "part<Cnidaria"],
        ),
        (["part", "part<Annelida", "part<Cnidaria"], ["part", "part<Annelida", "part<Cnidaria"]),
        (
            ["Ctenophora|Biota>Animalia>Ctenophora", "Ctenophora|living>Harosa>Ctenophora"],
            ["Ctenophora<Animalia", "Ctenophora<Harosa"],
        ),
        (["egg|A>larva>egg", "egg<larva|B>larva>egg"], ["egg<larva<A", "egg<larva<B"]),
        (["egg|A>egg", "egg|A>B>egg"], ["egg<A", "egg<B"]),
        (["egg||1", "egg||2"], ["egg<1", "egg<2"]),
    ],
)
def test_one_category_is_one_label_and_namesakes_are_two(tmp_path, categories, expected):
    assert labels(tmp_path, *categories) == expected


@pytest.mark.parametrize(
    ("known", "lineage", "listed", "expected"),
    [
        ("Chaetognatha", None, f"Chaetognatha<Animalia|{WORM}", "Chaetognatha"),
        ("Chaetognatha<Animalia", None, f"Chaetognatha|{WORM}", "Chaetognatha<Animalia"),
        ("part", "living>Annelida>part", "part|living>Cnidaria>part", "part<Cnidaria"),
        ("Calanus", "Copepoda>Calanus", "Calanus|Biota>Calanidae>Calanus", "Calanus"),
        ("Sagitta", f"{WORM}>Sagitta", f"Sagitta|{WORM}>Sagittidae>Sagitta", "Sagitta"),
        ("part<Annelida", None, "part<Cnidaria", "part<Cnidaria"),
    ],
)
def test_a_category_is_spelt_as_the_model_spells_it(tmp_path, known, lineage, listed, expected):
    taxonomy = lineage and Taxonomy(ranks=("level_1",), lineages={known: lineage.split(">")})
    assert labels(tmp_path, listed, classes=categories_of([known], taxonomy)) == [expected]


def test_a_model_that_learnt_both_spellings():
    classes = ["Chaetognatha", "Chaetognatha<Animalia", "part<Annelida", "part<Cnidaria"]
    taxonomy = Taxonomy(ranks=("level_1",), lineages=dict.fromkeys(classes[:2], WORM.split(">")))
    assert respellings(["part", "Salpa"], classes, taxonomy) == {classes[1]: classes[0]}
    typed = ["larva<Annelida", "detritus<not-living"]
    assert respellings(typed, ["larva", "detritus"], None) == {typed[1]: "detritus"}


NET = {
    "object_date": 20260514,
    "sample_gear": "Vertical Net",
    "sample_filtered_volume": 500,
    "sample_collected_volume": 100,
    "sample_concentration_factor": 1,
    "acq_imaged_volume": 2,
    "process_pixel_applied": True,
}
BOTTLE = {"sample_gear": "Niskin bottle", "sample_filtered_volume": ""}


@pytest.mark.parametrize(
    ("changes", "volume", "note"),
    [
        ({}, 10_000, None),
        ({"sample_concentration_factor": 5000}, 10_000, None),
        ({"process_pixel_applied": ""}, 10_000, "taken as litres and mL"),
        ({"object_date": 20250101, "acq_local_datetime": "2026-05-01T10:00:00"}, 10_000, None),
        ({"sample_concentration_factor": 2}, None, "neither 1 nor the ratio"),
        ({"acq_local_datetime": "2026-03-20T10:00:00"}, None, "may be in mL and litres"),
        ({"process_pixel_applied": "", "sample_filtered_volume": 5e5}, None, "may be in mL"),
        ({"sample_collected_volume": 0.1}, None, "cannot be litres and mL"),
        ({"sample_filtered_volume": 2000, "sample_collected_volume": 50}, None, "form"),
        ({"sample_filtered_volume": 0}, None, "sample_filtered_volume"),
        (BOTTLE | {"sample_concentration_factor": 10}, 20, None),
        (BOTTLE | {"sample_concentration_factor": ""}, None, "factor is not given"),
    ],
)
def test_planktoscope_volumes_of_2026(tmp_path, changes, volume, note):
    sample = ecotaxa(tmp_path, NET | changes).samples.row(0, named=True)
    assert sample["volume_ml"] == approx(volume)
    assert note in sample["note"] if note else sample["note"] is None


@pytest.mark.parametrize(
    ("cells", "pixel", "area"),
    [
        ({"process_pixel": 0.5, "process_pixel_applied": "1.0"}, 0.5, 400),
        ({"process_pixel": 0.5, "process_pixel_applied": False}, 0.5, 100),
        ({"process_pixel": 0.5, "object_width": 10, "object_bw": 20}, 0.5, 400),
        ({"process_pixel": 0.5, "process_pixel_size": 2, "process_pixel_applied": True}, 2, 400),
        ({"process_pixel_size": 2}, 2, 100),
        ({"process_pixel_applied": True}, None, None),
    ],
)
def test_planktoscope_units(tmp_path, cells, pixel, area):
    items = ecotaxa(tmp_path, {"object_area": 100, **cells}).items
    assert items["pixel_um", "area_px"].row(0) == approx((pixel, area))


def test_the_bins_of_an_ifcb_sample_add_up_and_other_instruments_volumes_are_not_guessed(tmp_path):
    rows = [{"acq_instrument": "IFCB", "acq_id": n, "acq_volume_sampled": n} for n in (3, 4.5)]
    rows += [{"sample_id": "t", "acq_instrument": "FlowCam", "acq_volume_sampled": 3}]
    rows += [{"sample_id": "u", "acq_instrument": "IFCB", "acq_volume_sampled": 3350}]
    assert ecotaxa(tmp_path, *rows).samples["volume_ml"].to_list() == [7.5, None, None]


@pytest.mark.parametrize(
    ("north", "east", "kept"),
    [
        (90, 0, False),
        (0, 0, False),
        (48.587440060782704, -3.838189224660975, False),
        (89.98, 0, True),
        (0, 12, True),
        (48.59, -3.84, True),
    ],
)
def test_placeholder_positions(tmp_path, north, east, kept):
    sample = ecotaxa(tmp_path, {"object_lat": north, "object_lon": east}).samples
    assert sample["latitude", "longitude"].row(0) == ((north, east) if kept else (None, None))
    assert (sample["note"][0] is None) == kept


@pytest.mark.parametrize(
    ("old", "new", "latitude", "note"),
    [
        ("00:04:30.000", "00:13:30.000 UTC", 57.25, None),
        ("gpsTimeFromFix", "other", 57.25, None),
        ("May/22/2022 00", "May/21/2022 23", None, "60 minutes"),
        ("May/22/2022 00:04:30.000", "N/A", None, "not understood"),
        ("57.25", "5725.00", None, "not understood"),
        ("57.25\ngpsLongitude: 11.4", "0\ngpsLongitude: 0", None, "position 0, 0"),
    ],
)
def test_an_ifcb_fix_must_be_sound_and_fresh(real_data, tmp_path, old, new, latitude, note):
    header = min(
        copied(real_data, "field-cases/ifcb-position-in-header/bins", tmp_path).glob("*.hdr")
    )
    edit(header, old, new)
    sample = read(header).samples.row(0, named=True)
    assert sample["latitude"] == latitude
    assert note in sample["note"] if note else sample["note"] is None


@pytest.mark.parametrize("digits", ["", "612", "612122", "612122000", ".612"])
def test_unix_times_of_any_precision(digits):
    times = capture(pl.Series([f"cam-1656948837{digits}-1.png"]), r"cam-([\d.]+)", "time")
    assert times[0] == datetime(2022, 7, 4, 15, 33, 57, tzinfo=UTC)


@pytest.mark.parametrize(
    ("used", "ratio", "per_ml", "volume"),
    [
        (0, 10, "", 0.02),
        (1, 1, "2,300", 0.02),
        (1, 10, "", None),
        (1, 10, 23000, 0.002),
        (1, 0.1, 23000, 0.002),
        (1, 10, 230, 0.2),
        (1, 10, 2300, None),
        (0, 1, 9200, None),
    ],
)
def test_a_flowcam_dilution_is_applied_or_gives_no_volume(
    real_data, tmp_path, used, ratio, per_ml, volume
):
    listing = next(copied(real_data, "cases/flowcam-collage", tmp_path).glob("*/*.lst"))
    context = f"[Fluid]\nUseDilutionCalculation={used}\nSampleDilution={ratio}\n"
    listing.with_suffix(".ctx").write_text(context)
    edit(
        next(listing.parent.glob("*summary.txt")),
        "Count: 46",
        f"Count: 46\n\tParticles / ml: {per_ml}",
    )
    sample = read(listing).samples.row(0, named=True)
    assert sample["volume_ml"] == approx(volume)
    assert ("dilution" in (sample["note"] or "")) == (volume != 0.02)


@pytest.fixture
def lake(real_data, tmp_path):
    return copied(real_data, "field-cases/flowcam-csv-export/particles/lake_1", tmp_path)


def test_a_flowcam_export_with_units_semicolons_and_neighbours(real_data, lake, shapes):
    expected = read(lake)
    edit(table := lake / "lake_1_data.csv", "Area (ABD)", "Area (ABD) (µm²)")
    for path in (table, lake / "lake_1_summary.csv"):
        edit(path, ",", ";")
        edit(path, ".", ",")
    assert read(lake).items.equals(expected.items) and read(table).samples.equals(expected.samples)
    shutil.copytree(lake, lake.with_name("backup"))
    shutil.copy(shapes / "star" / "0000.png", lake / "jar.png")
    shutil.copytree(shapes / "star", lake.with_name("star"))
    frames = copied(real_data, "field-cases/flowcam-csv-export/frames", lake.parent)
    for path in frames.glob("*/lake_1*"):
        path.rename(path.with_name(path.name.replace("_1", "_2")))
    found = read(lake.parent)
    assert found.items.height == 6 + 2 and "lake_2.csv has no images" in " ".join(found.problems)
    assert "'lake_1/jar.png'" in " ".join(found.problems)


def test_a_flowcam_export_that_lacks_something(lake):
    areas = read(lake).items["area_px"]
    (lake / "lake_1_00002.png").unlink()
    for path in lake.glob("*.png"):
        path.rename(path.with_name(path.name.replace("lake_1", "image")))
    assert read(lake).items["area_px"].equals(areas)
    edit(lake / "lake_1_summary.csv", "Count, 6", "Count, 60")
    assert read(lake).samples["volume_ml"][0] is None
    (lake / "lake_1_summary.csv").unlink()
    assert "lake_1_summary.csv is missing" in read(lake).samples["note"][0]


@pytest.fixture
def expo(real_data, tmp_path):
    return copied(real_data, "field-cases/biodiscover-output/Expo_2000_Ap_8", tmp_path)


def specimens(path):
    items = pl.concat(unit.read().items for unit in list_units([path], ReadOptions()))
    return dict(items.group_by("sample").agg(pl.col("specimen").n_unique()).rows())


def test_biodiscover_taxa_of_one_sample_and_collections_of_two_dates(expo, shapes):
    shutil.copytree(expo / "Copepoda", expo / "Diptera")
    assert specimens(expo) == {"K1": 3} and set(read(expo).items["label"]) == {"Copepoda"}
    assert "also lie under another taxon" in " ".join(read(expo).problems)
    for path in expo.glob("Diptera/*/K1_*/*0.PNG"):
        shutil.copy(shapes / "star" / "0000.png", path)
    assert specimens(expo) == {"K1": 6}
    assert "another species" in read(expo).problems[-1]
    for sheet in expo.glob("Diptera/*/*/*.csv"):
        edit(sheet, "24/06/2024", "01/07/2024")
    shutil.copytree(shapes / "star", expo.with_name("net"))
    assert specimens(expo.parent) == {"K1 2024-06-24": 3, "K1 2024-07-01": 3, "net": 1}
    assert set(read(expo.parent).items["label"]) == {"Copepoda", "Diptera", "net"}


def test_a_biodiscover_backup_counts_once_and_a_changed_sheet_is_noticed(expo):
    before = stamps(expo)
    for sheet in expo.glob("*/*/*/*.csv"):
        edit(sheet, "24/06/2024", "24/06/2016")
        edit(sheet, "63.05;25.21", "56.149375;10.212404")
    assert stamps(expo) != before
    assert read(expo).samples["time", "latitude"].row(0) == (None, None)
    shutil.copytree(expo, expo.parent / "backup" / expo.name)
    assert specimens(expo.parent) == {"K1": 3}


def test_the_older_biodiscover_has_one_sheet_for_all(expo):
    lines = [
        "Sample Name/Number;Species Name;Image File Name;"
        "Collection Date (DD/MM/YYYY);Latitude;Longitude;Exposure Time (µs)"
    ]
    for path in sorted(expo.glob("*/*/K1_*/*")):
        if path.suffix == ".csv" or "Binary" in path.name:
            path.unlink()
        else:
            path = path.rename(path.with_name(path.name.replace("2024-10-29", "2021_09_23")))
            lines.append(f"{path.parent.name};Copepoda;{path.name};01/02/2021;63,05;25,21;2000")
    (sheet := expo.with_name("Image data.csv")).write_text("\n".join(lines), "latin-1")
    for path in (expo, expo.parent, sheet):
        found = read(path)
        assert (found.items.height, found.items["specimen"].n_unique()) == (12, 3)
        assert found.samples["time", "latitude"].rows() == [
            (datetime(2021, 2, 1, tzinfo=UTC), 63.05)
        ]


def test_biodiscover_photographs_that_were_sorted_into_class_folders(expo, tmp_path):
    for path in expo.glob("*/*/K1_*/*.PNG"):
        folder = tmp_path / "sorted" / ("Baetis" if "K1_1" in path.name else "Caenis")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)
    found = taxasieve.inspect(tmp_path / "sorted")["classes"]
    assert [(each["label"], each["specimens"]) for each in found] == [("Caenis", 2), ("Baetis", 1)]
    assert specimens(tmp_path / "sorted") == {"Baetis": 1, "Caenis": 2}
