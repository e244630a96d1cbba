import codecs
import zipfile
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from taxasieve.formats.ecotaxa.scale_bar import remove_scale_bar

from taxasieve.data.errors import ImageError, TaxasieveError
from taxasieve.data.images import decode, encode_png
from taxasieve.data.items import ReadOptions
from taxasieve.formats.ecotaxa.writer import write_table
from taxasieve.formats.pixels import load_images
from taxasieve.formats.sources import list_units, read_dataset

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
        assert 16 <= len(pixels) - len(kept) <= 24 and kept[-4:].min() > 200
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
    clash = table("sample_id", ("1", "a.png", "north"), ("1", "b.png", "south"))
    with pytest.raises(TaxasieveError, match="same object_id"):
        read(zipped(tmp_path / "clash.zip", {"ecotaxa.tsv": clash}))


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
