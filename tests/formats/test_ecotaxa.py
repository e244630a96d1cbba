import codecs
import zipfile
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import taxasieve
from taxasieve.core.errors import ImageError, TaxasieveError
from taxasieve.formats.exports.ecotaxa import write_table
from taxasieve.formats.images.scale_bar import remove_scale_bar
from taxasieve.formats.pixels import load_images
from taxasieve.formats.sources import list_units, read_dataset
from taxasieve.store.images import decode, encode_png
from taxasieve.store.items import ReadOptions
from taxasieve.store.review.decisions import Decisions

PICTURE = encode_png(np.full((20, 30), 200, np.uint8))
ANNOTATION = "object_annotation_category object_annotation_status object_annotation_hierarchy"


def read(path, **options):
    return read_dataset(path, ReadOptions(**options))


def table(columns, *rows, types=True):
    names = ["object_id", "img_file_name", *columns.split()]
    lines = [names, *([["[t]"] * len(names)] if types else []), *rows]
    return "".join("\t".join(line) + "\n" for line in lines)


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def test_a_real_archive_reads_the_same_zipped_or_not(real_data, tmp_path):
    source = real_data / "ecotaxa" / "import_test.zip"
    with zipfile.ZipFile(source) as archive:
        archive.extractall(tmp_path)
    packed, loose = read(source), read(tmp_path)
    assert packed.items.height == 8 and packed.items["id"].equals(loose.items["id"])
    assert packed.samples["time"].to_list() == [datetime(2014, 4, 20, 4, 20, tzinfo=UTC)] * 2
    assert all(map(np.array_equal, load_images(packed.items), load_images(loose.items)))


def test_the_images_of_an_object_are_one_specimen_and_archives_do_not_repeat_it(real_data):
    folder = real_data / "ecotaxa"
    items = read(folder / "backup-export").items
    twice = items.filter(id="m106_mn01_n3_sml_1111")
    assert twice["view"].to_list() == [0, 1] and twice["specimen"].n_unique() == 1
    assert (
        items["label"].count()
        == 0
        < read(folder / "backup-export", unvalidated=True).items["label"].count()
    )
    units = list_units([folder / "backup-export", folder / "import_test.zip"], ReadOptions())
    assert sum(unit.size for unit in units) == items.height == 12


def test_real_scale_bars_go_and_the_organisms_stay(real_data):
    for path in (real_data / "ecotaxa" / "backup-export").glob("*/*.jpg"):
        pixels = decode(path.read_bytes(), True)
        kept = remove_scale_bar(pixels)
        # The bar and its label fill the lowest 16 or 17 rows, and organisms come down to the 25th.
        assert 16 <= len(pixels) - len(kept) <= 31
        assert pixels[len(kept) : -17].min(initial=255) > 235
        assert np.array_equal(remove_scale_bar(kept), kept)
        assert remove_scale_bar(255 - pixels).shape == kept.shape


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1", "utf-8"])
@pytest.mark.parametrize("types", [True, False])
def test_only_validated_categories_are_labels(tmp_path, encoding, types):
    text = table(
        ANNOTATION,
        ("1", "a.png", "Copépode", "validated", "living>Crustacea>Copépode"),
        ("2", "a.png", "détritus", "Validated", "not-living>détritus"),
        ("3", "a.png", "Salpa", "predicted", "living>Salpa"),
        types=types,
    )
    data = read(
        zipped(tmp_path / "e.zip", {"ecotaxa_e.tsv": text.encode(encoding), "a.png": PICTURE})
    )
    assert data.items["label"].to_list() == ["Copépode", "détritus", None]
    assert data.taxonomy.lineages["Copépode"] == ("living", "Crustacea", "Copépode")


def test_volumes_and_subsamples(tmp_path):
    text = table(
        "sample_id sample_tot_vol acq_sub_part object_date object_time",
        ("1", "a.png", "net", "2.5", "4", "2020-02-03", "930"),
        ("2", "a.png", "net", "2.5", "64", "20200203", "10:00:00"),
        ("3", "a.png", "unknown", "999999", "1", "", ""),
        ("4", "a.png", "blank", "3", "", "", ""),
    )
    data = read(zipped(tmp_path / "e.zip", {"ecotaxa.tsv": text, "a.png": PICTURE}))
    assert data.samples["volume_ml"].to_list() == [2.5e6, None, None]
    assert data.samples["time"][0] == datetime(2020, 2, 3, 9, 30, tzinfo=UTC)
    assert data.items["fraction"].to_list() == [1 / 4, 1 / 64, 1, None]


def test_damage_costs_only_its_own_item(tmp_path):
    (tmp_path / "beside.png").write_bytes(PICTURE)
    rows = [("good", "a.png"), ("gone", "b.png"), ("out", "../beside.png"), ("bad", "c.png")]
    files = {"ecotaxa.tsv": table("", *rows), "a.png": PICTURE, "c.png": b"?"}
    others = {"../beside.png": PICTURE, "more/ecotaxa_2.tsv": "nothing\tuseful\n"}
    (tmp_path / "loose").mkdir()
    for name, content in files.items():
        (tmp_path / "loose" / name).write_bytes(content.encode() if name[-1] == "v" else content)
    for source in (tmp_path / "loose", zipped(tmp_path / "e.zip", files | others)):
        data = read(source)
        good, gone, out, bad = load_images(data.items)
        assert good.shape == (20, 30) and isinstance(bad, ImageError)
        assert "missing" in str(gone) and "outside the archive" in str(out)
    assert "'../beside.png'" in data.problems[0] and "ecotaxa_2.tsv" in data.problems[1]


def test_what_is_no_archive_is_refused(tmp_path):
    (tmp_path / "cut.zip").write_bytes(b"PK\3\4")
    with pytest.raises(TaxasieveError, match="damaged or not a zip"):
        read(tmp_path / "cut.zip")
    with pytest.raises(TaxasieveError, match="Unpack it"):
        read(zipped(tmp_path / "plain.zip", {"a.png": PICTURE}))


def test_two_samples_may_use_one_object_id(tmp_path):
    clash = table("sample_id", ("1", "a.png", "north"), ("1", "b.png", "south"))
    data = read(zipped(tmp_path / "clash.zip", {"ecotaxa.tsv": clash}))
    assert data.items["id", "sample"].rows() == [("1", "north"), ("south/1", "south")]
    assert "same object_id" in data.problems[0]


def test_a_filtered_export_and_a_volume_of_unknown_unit_get_a_note(tmp_path):
    rows = [(f"scan_{n}", "a.png", "net", "2", "zooscan") for n in (3, 40, 200)]
    rows += [("x", "a.png", "bottle", "2", "FlowCam")]
    text = table("sample_id sample_tot_vol acq_instrument", *rows)
    net, bottle = read(zipped(tmp_path / "e.zip", {"ecotaxa.tsv": text})).samples.to_dicts()
    assert net["volume_ml"] == 2e6 and "3 objects whose numbers run to 200" in net["note"]
    assert bottle["volume_ml"] is None and "litres or cubic metres" in bottle["note"]


def test_a_profile_is_one_sample_past_midnight_but_two_nets_are_two(tmp_path):
    cast = [("c", "20240601", "235930", "10", "10"), ("c", "20240602", "30", "40", "40")]
    nets = [("n", "20240601", "1200", "0", "50"), ("n", "20240601", "1200", "50", "200")]
    columns = "sample_id object_date object_time object_depth_min object_depth_max"
    text = table(columns, *((str(n), "a.png", *row) for n, row in enumerate(cast + nets)))
    samples = read(zipped(tmp_path / "e.zip", {"ecotaxa.tsv": text})).samples
    assert samples["sample", "depth_min_m", "depth_max_m"].rows() == [
        ("c", 10, 40),
        ("n 0-50 m", 0, 50),
        ("n 50-200 m", 50, 200),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("43°0 0", 43), ("43°41 06", 43.685), ("7°30'W", -7.5), ("-15,437", -15.437), ("x", None)],
)
def test_positions_in_degrees_and_minutes(tmp_path, text, expected):
    data = read(zipped(tmp_path / "e.zip", {"ecotaxa.tsv": table("object_lon", ("1", "a", text))}))
    assert data.items["longitude"][0] == pytest.approx(expected)
    assert any("object_lon 'x' is not understood" in p for p in data.problems) == (text == "x")


def test_archives_within_archives_are_bounded(tmp_path):
    data = zipped(tmp_path / "0.zip", {"ecotaxa.tsv": table("", ("deep", "a.png"))}).read_bytes()
    for depth in range(1, 6):
        files = {"in.zip": data, "ecotaxa.tsv": table("", (f"o{depth}", "a.png")), "a.png": PICTURE}
        data = zipped(tmp_path / f"{depth}.zip", files).read_bytes()
    found = read(tmp_path / "5.zip")
    assert sorted(found.items["id"]) == ["o3", "o4", "o5"]
    assert [each.shape for each in load_images(found.items)] == [(20, 30)] * 3
    assert "in.zip/in.zip/in.zip is left out: too many archives" in found.problems[0]


def test_an_import_spares_peoples_work_and_keeps_ranks_and_scores(run, shapes, tmp_path):
    columns = "img_rank sample_id object_annotation_category object_annotation_status"
    rows = [(s, "a.png", "2", "s1", "needle", s) for s in ("validated", "dubious", "predicted")]
    picture = (shapes / "needle" / "0000.png").read_bytes()
    source = zipped(tmp_path / "e.zip", {"ecotaxa.tsv": table(columns, *rows), "a.png": picture})
    taxasieve.predict(run, source, tmp_path / "out", formats=["ecotaxa"], sample="(.*)ed")
    written = pl.read_csv(tmp_path / "out" / "ecotaxa_predictions.tsv", separator="\t")[1:]
    assert written["object_id", "img_rank", "sample_id"].rows() == [("predicted", "2", "s1")]
    Decisions(tmp_path / "out").decide_all({"chain": {"dubious": 0}}, who="Ann")
    taxasieve.export(tmp_path / "out", path := tmp_path / "ecotaxa_mine.tsv", format="ecotaxa")
    header, _, row = path.read_text("utf-8-sig").splitlines()
    assert "confidence" not in header and row.startswith("dubious\ta.png\t2\ts1\tchain\tvalidated")


def test_the_written_table_has_what_an_import_needs(real_data, tmp_path):
    items = read(real_data / "ecotaxa" / "import_test.zip").items
    path = tmp_path / "ecotaxa_out.tsv"
    write_table(
        path, [items.with_columns(category=pl.lit("Copépode"), confidence=0.5)], "predicted"
    )
    assert path.read_bytes().startswith(codecs.BOM_UTF8)
    header, types, *rows = (line.split("\t") for line in path.read_text("utf-8-sig").splitlines())
    assert all(name.startswith(("object_", "img_", "sample_")) for name in header)
    assert set(types) == {"[t]", "[f]"} and len(rows) == 8
    assert dict(zip(header, rows[0], strict=True))["object_annotation_status"] == "predicted"
    assert read(path, unvalidated=True).items["label"].to_list() == ["Copépode"] * 8
