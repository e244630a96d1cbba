"""From an instrument's files through `predict` and `count`."""

import shutil

import h5py
import numpy as np
import polars as pl
import pytest

import taxasieve
from taxasieve.formats.pixels import load_images
from taxasieve.formats.sources import read_dataset
from taxasieve.store.images import encode_png
from taxasieve.store.items import ReadOptions

OLD, NEW = "IFCB5_2012_028_081515", "D20220519T124533_IFCB134"
EARLY, SMALL = "D20130526T095207_IFCB013", "D20220522T000439_IFCB134"


def writable_copy(source, target):
    for file in (each for each in source.rglob("*") if each.is_file()):
        path = target / file.relative_to(source)
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, path)
    return target


def test_damaged_bins_are_named_counted_and_made_good_later(run, real_data, tmp_path):
    raw, out = real_data / "ifcb-bins" / "raw", tmp_path / "out"
    bins = writable_copy(raw, tmp_path / "bins")
    writable_copy(real_data / "ifcb-bins" / "empty", bins / "empty")
    (bins / f"{NEW}.roi").write_bytes((raw / f"{NEW}.roi").read_bytes()[:-1])
    (bins / f"{EARLY}.hdr").write_text("")
    lines = (raw / f"{SMALL}.adc").read_text().splitlines()
    (bins / f"{SMALL}.adc").write_text("\n".join([*lines[:2], "junk", *lines[3:]]))

    def predict_and_count():
        summary = taxasieve.predict(run, bins, out, formats=["ifcb-h5"], threads=1)
        counts = taxasieve.count(out, tmp_path / "counts.csv", overwrite=True)
        samples = counts.group_by("sample").agg(
            pl.col("count").sum(), pl.col("unreadable", "volume_ml", "note").first()
        )
        with h5py.File(out / "ifcb-h5" / "D2022" / "D20220519" / f"{NEW}_class.h5") as file:
            scores = file["output_scores"][:]
        return summary, samples.rows_by_key("sample", unique=True), scores

    summary, samples, scores = predict_and_count()
    assert (summary["images"], summary["unreadable"], summary["samples"]) == (48, 2, 6)
    assert all(name in " ".join(summary["warnings"]) for name in (NEW, EARLY, SMALL))
    assert [samples[name][:2] for name in (OLD, NEW, EARLY, SMALL)] == [
        (5, 0),
        (16, 1),
        (19, 0),
        (6, 1),
    ]
    assert samples["IFCB5_2017_001_033645"][:3] == (0, 0, None)
    assert "truncated" in samples[NEW][3]
    assert len(scores) == 16 and scores.sum(axis=1) == pytest.approx(1, abs=1e-5)

    shutil.copyfile(raw / f"{NEW}.roi", bins / f"{NEW}.roi")
    summary, samples, scores = predict_and_count()
    assert (summary["classified"], len(scores)) == (17, 17)
    assert samples[NEW][:3] == (17, 0, pytest.approx(4.174796))
    # What remains is that real plankton looks unlike the drawings that this model learnt from.
    assert "truncated" not in samples[NEW][3] and "look unlike" in samples[NEW][3]


def test_a_validated_object_is_never_overwritten_and_counts_under_its_label(
    run, real_data, tmp_path
):
    archive = writable_copy(real_data / "ecotaxa" / "backup-export", tmp_path / "export")
    table = next(archive.glob("*n3*/*.tsv"))
    table.write_bytes(table.read_bytes().replace(b'"predicted"', b'"validated"', 1))
    next(archive.glob("*n1*/*409.jpg")).unlink()
    summary = taxasieve.predict(run, archive, tmp_path / "out", formats=["ecotaxa"], threads=1)
    assert "m106_mn01_n1_sml_409" in " ".join(summary["warnings"])
    written = pl.read_csv(tmp_path / "out" / "ecotaxa_predictions.tsv", separator="\t").tail(-1)
    assert set(written["object_annotation_status"]) == {"predicted"}
    assert written["object_id"].n_unique() == 9 and "m106_mn01_n3_sml_1" not in written["object_id"]
    counts = taxasieve.count(tmp_path / "out", tmp_path / "counts.csv")
    assert (counts["count"].sum(), counts["validated"].sum()) == (10, 1)
    assert counts["per_ml"].count() == 0


def test_training_on_stretched_exports_gives_a_warning_on_raw_bins(
    tiny, real_data, tmp_path, caplog
):
    raw = real_data / "ifcb-bins" / "raw"
    items = read_dataset(raw, ReadOptions()).items
    for number, (name, pixels) in enumerate(zip(items["id"], load_images(items), strict=True)):
        stretched = np.uint8((pixels - pixels.min()) * (255 / np.ptp(pixels)))
        (folder := tmp_path / "exports" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.png").write_bytes(encode_png(stretched))
    taxasieve.train(tmp_path / "exports", tmp_path / "run", config=tiny, threads=1)

    def warnings(inputs):
        summary = taxasieve.predict(
            tmp_path / "run", inputs, tmp_path / "out", threads=1, overwrite=True
        )
        return " ".join(summary["warnings"])

    assert "contrast" not in warnings(real_data / "ifcb-bins" / "extracted")
    assert "have less contrast" in warnings(raw / f"{SMALL}.adc")
    caplog.clear()
    taxasieve.count(tmp_path / "out", tmp_path / "counts.csv")
    assert "have less contrast" in caplog.text
