"""`extract` on files, and its folder as the input of other commands."""

import shutil

import cv2
import numpy as np
import polars as pl
import pytest
from frames_data import (
    BOX,
    DIRT,
    are_near,
    boxes_of,
    frame,
    passing,
    write_flow,
    write_planktoscope,
    write_tray,
    write_video,
)
from PIL import ExifTags, Image

import taxasieve
from taxasieve import TaxasieveError, extract
from taxasieve.formats.frames import decoding

TWO, THREE = (
    [(100, 120, 60, 20), (500, 300, 30, 44)],
    [(50 + 200 * n, 400, 20, 20) for n in range(3)],
)


@pytest.fixture
def trays(tmp_path):
    for seed, (name, boxes) in enumerate({"a": TWO, "b": THREE, "empty": []}.items()):
        write_tray(tmp_path / "trays" / f"{name}.png", boxes, seed)
    return tmp_path / "trays"


def totals(out):
    counts = taxasieve.Results.open(out).counts().group_by("sample").agg(pl.sum("count"))
    return dict(counts.rows())


def test_the_command_gives_an_input_for_counts_in_which_an_empty_tray_is_a_zero(
    trays, run, cli, tmp_path
):
    (trays / "cut.png").write_bytes((trays / "a.png").read_bytes()[:5000])
    done = cli("extract", trays, "-o", found := tmp_path / "found", "--pixel-size", 20)
    assert "5 particles in 3 sample(s)" in done.stdout and "cut.png: the image is" in done.stderr
    table = pl.read_csv(found / "particles.csv")
    assert boxes_of(found) == sorted(TWO + THREE) and table["frame"][0] == str(trays / "a.png")
    assert "a.png" in (page := (found / "particles.html").read_text()) and "truncated" in page
    taxasieve.predict(run, found, tmp_path / "out")
    assert totals(tmp_path / "out") == {"a": 2, "b": 3, "empty": 0}
    notes = taxasieve.Results.open(tmp_path / "out").counts().filter(sample="empty")["note"]
    assert {*notes} == {"its frames hold no organisms"}
    answers = taxasieve.Results.open(tmp_path / "out").table()
    assert answers["id"].equals(table["id"]) and answers["area_um2"][0] == 60 * 20 * 20**2


def test_a_flow_without_a_particle_is_not_called_an_absence(tmp_path):
    (tmp_path / "run").mkdir()
    for n in range(4):
        cv2.imwrite(tmp_path / "run" / f"{n}.png", frame([DIRT], seed=n))
    assert extract(tmp_path / "run", tmp_path / "found", kind="flow")["particles"] == 0
    assert pl.read_csv(tmp_path / "found" / "samples.csv")["note"].to_list() == [None]


def test_a_few_trays_under_a_fixed_camera_are_each_a_sample(tmp_path):
    (tmp_path / "trays").mkdir()
    for n in range(5):
        pixels = frame(passing(n), seed=n, level=190 + 8 * n)
        cv2.imwrite(tmp_path / "trays" / f"site{n}.png", pixels)
    assert extract(tmp_path / "trays", tmp_path / "found")["samples"] == 5


def test_a_rerun_searches_what_is_new_and_loses_and_doubles_nothing(trays, tmp_path):
    found = tmp_path / "found"
    assert [extract(trays, found)["searched"] for _ in range(2)] == [3, 0]
    write_tray(trays / "c.png", TWO[:1], 7)
    (trays / "a.png").unlink()
    (trays / "b.png").rename(trays / "renamed.png")
    assert extract(trays, found)["searched"] == 2
    samples = pl.read_csv(found / "frames.csv")["sample", "particles"]
    assert dict(samples.rows()) == {"a": 2, "renamed": 3, "c": 1, "empty": 0}
    assert extract(trays.rename(tmp_path / "moved"), found)["particles"] == 6
    assert extract(tmp_path / "moved", found, overwrite=True)["particles"] == 4
    assert len([*(found / "parts").iterdir()]) == 3


def test_other_options_other_frames_and_other_folders_are_not_overwritten(trays, run, tmp_path):
    extract(trays, found := tmp_path / "found")
    with pytest.raises(TaxasieveError, match=r"another --min-size.*--overwrite"):
        extract(trays, found, min_size=30)
    with pytest.raises(TaxasieveError, match=r"other frames that are named 'a\.png'"):
        extract(write_tray(tmp_path / "other" / "a.png", THREE).parent, found)
    with pytest.raises(TaxasieveError, match="in use for something else"):
        extract(trays, run, overwrite=True)
    with pytest.raises(TaxasieveError, match="already exists"):
        extract(trays, tmp_path / "other")
    assert len(taxasieve.read(found)) == 5


def test_a_name_that_is_used_again_replaces_and_merges_nothing(trays, tmp_path):
    extract(trays, tmp_path / "found")
    with pytest.raises(TaxasieveError, match=r"named 'a\.png' too"):
        extract(write_tray(trays / "a.png", THREE).parent, tmp_path / "found")
    extract(write_flow(tmp_path / "may" / "frames", range(8)), tmp_path / "flows")
    with pytest.raises(TaxasieveError, match="named 'frames' too"):
        extract(write_flow(tmp_path / "june" / "frames", range(8, 16)), tmp_path / "flows")


def test_a_lost_part_costs_only_its_own_frame(trays, tmp_path, caplog):
    extract(trays / "b.png", tmp_path / "found")
    (trays / "b.png").unlink()
    shutil.rmtree(tmp_path / "found" / "parts")
    assert extract(trays, tmp_path / "found")["particles"] == 2 and "of 'b'" in caplog.text


def test_samples_whose_frames_alternate_each_have_a_background(tmp_path):
    for camera in "AB":
        write_flow(tmp_path / "flow", range(8), "{:03}_" + camera + ".png")
    summary = extract(tmp_path / "flow", tmp_path / "found", kind="flow", sample=r"_([AB])")
    assert (summary["samples"], summary["particles"]) == (2, 32)


def test_particles_that_a_new_search_lacks_leave_the_counts(trays, run, tmp_path):
    extract(trays, found := tmp_path / "found")
    taxasieve.predict(run, found, out := tmp_path / "out")
    extract(trays, found, min_size=30, sample=r"(a|b|empty)\.", overwrite=True)
    taxasieve.predict(run, found, out)
    assert totals(out) == {"a": 2, "b": 0, "empty": 0}


def test_shards_give_the_same_folder_which_is_no_input_until_all_are_done(tmp_path):
    flow = write_flow(tmp_path / "flow", range(100))
    extract(flow, tmp_path / "whole", threads=2)
    for shard in range(1, 9):
        if extract(flow, tmp_path / "shared", shard=f"{shard}/8")["finished"]:
            break
        with pytest.raises(TaxasieveError, match="has not finished"):
            taxasieve.read(tmp_path / "shared")
    whole, shared = ((tmp_path / n / "particles.csv").read_text() for n in ("whole", "shared"))
    assert shard > 1 and whole == shared
    for number, found in enumerate(pl.read_csv(whole.encode()).partition_by("frame")):
        assert are_near(found[BOX].rows(), passing(number), within=1)
    assert number == 99


def test_frames_that_were_archived_while_a_flow_went_on_count_once(tmp_path):
    flow = write_flow(tmp_path / "flow", range(20))
    extract(flow, tmp_path / "found")
    for number in range(6):
        (flow / f"{number:03}.png").unlink()
    summary = extract(write_flow(flow, range(20, 30)), tmp_path / "found")
    assert (summary["frames"], summary["particles"], summary["samples"]) == (30, 60, 1)
    assert taxasieve.read(tmp_path / "found")["id"].n_unique() == 60


def test_a_planktoscopes_volume_is_that_of_the_frames_that_could_be_read(run, tmp_path):
    folder = write_planktoscope(tmp_path / "img" / "tow", range(16))
    (folder / "11_53_03_000000.png").write_bytes(b"")
    extract(folder.parent, tmp_path / "found")
    taxasieve.predict(run, tmp_path / "found", tmp_path / "out")
    counts = taxasieve.Results.open(tmp_path / "out").counts()
    # 15 of 20 frames are 1.5 mL of the concentrate, and so 1.5 / 50 of 100 litres.
    assert counts["count"].sum() == 30 and counts["volume_ml"][0] == pytest.approx(3000)
    row = taxasieve.read(tmp_path / "found").row(0, named=True)
    assert (row["pixel_um"], row["latitude"], str(row["time"])[:16]) == (
        0.75,
        48.5,
        "2024-05-01 11:53",
    )


@pytest.mark.parametrize(
    ("changes", "note"),
    [({"acq_nb_frame": 5}, "only 5 were taken"), ({"sample_total_volume": None}, "is not given")],
)
def test_a_volume_in_doubt_is_not_used(changes, note, tmp_path):
    extract(write_planktoscope(tmp_path / "tow", range(8), **changes), tmp_path / "found")
    sample = pl.read_csv(tmp_path / "found" / "samples.csv").row(0, named=True)
    assert sample["volume_ml"] is None and note in sample["note"]


def test_a_flowcams_raw_frames_are_searched_where_its_volume_was_measured(tmp_path):
    folder = write_flow(tmp_path / "run", range(8), "rawfile_{:06}.tif")
    cv2.imwrite(folder / "run_000001.tif", frame(THREE, (500, 700)))
    sides = "AcceptableLeft=60\nAcceptableRight=319\nAcceptableTop=0\nAcceptableBottom=199\n"
    rest = "CalibrationConstant=2\nFlowCellDepth=100\nRawImageTotal=8\n"
    (folder / "run.ctx").write_text(f"[Capture]\n{sides}{rest}")
    extract(folder, tmp_path / "found")
    assert boxes_of(tmp_path / "found") == sorted(passing(n)[0] for n in range(8))
    volume = pl.read_csv(tmp_path / "found" / "samples.csv")["volume_ml"][0]
    assert volume == pytest.approx(520e-4 * 400e-4 * 100e-4 * 8)


def swimming(frames):
    return [
        frame([DIRT, (10 + 5 * n, 60, 30, 14), (270 - 4 * n, 150, 16, 16)], seed=n) for n in frames
    ]


def test_an_animal_in_a_video_is_one_specimen_with_several_views(run, tmp_path):
    extract(write_video(tmp_path / "dish.avi", swimming(range(40))), found := tmp_path / "found")
    items = taxasieve.read(found)
    assert items["specimen"].n_unique() == len(boxes_of(found)) == 2 and items.height >= 6
    taxasieve.predict(run, found, tmp_path / "out")
    assert totals(tmp_path / "out") == {"dish": 2}


def test_single_files_can_be_a_video_in_the_order_of_their_numbers(tmp_path):
    (tmp_path / "dish").mkdir()
    for number, pixels in enumerate(swimming(range(30))):
        cv2.imwrite(tmp_path / "dish" / f"frame{number}.png", pixels)
    assert extract(tmp_path / "dish", tmp_path / "found", kind="video")["particles"] == 2


@pytest.mark.parametrize("odd", [np.full((240, 320), 5, np.uint8), frame([], (100, 100))])
@pytest.mark.parametrize("kind", ["flow", "video"])
def test_an_odd_first_frame_costs_only_itself(odd, kind, tmp_path):
    folder = write_flow(tmp_path / "frames", range(1, 12))
    expected = extract(folder, tmp_path / "without", kind=kind)["particles"]
    cv2.imwrite(folder / "000.png", odd)
    summary = extract(folder, tmp_path / "with", kind=kind)
    assert summary["particles"] == expected > 0 and [*summary["unreadable"]] == ["000.png"]


def test_a_video_that_was_cut_off_costs_only_its_end(tmp_path):
    (tmp_path / "in").mkdir()
    data = write_video(tmp_path / "in" / "cut.avi", swimming(range(40))).read_bytes()
    (tmp_path / "in" / "cut.avi").write_bytes(data[: len(data) // 2])
    (tmp_path / "in" / "none.mp4").write_bytes(b"no video")
    summary = extract(tmp_path / "in", tmp_path / "found")
    assert (summary["particles"], summary["samples"]) == (2, 1)
    assert (
        "of its 40 frames" in summary["unreadable"]["cut.avi"]
        and "none.mp4" in summary["unreadable"]
    )
    assert "counts lack" in pl.read_csv(tmp_path / "found" / "samples.csv")["note"][0]


def test_a_scan_has_its_scale_from_its_resolution(tmp_path):
    Image.fromarray(frame(TWO, (500, 700)) * np.uint16(257)).save(
        tmp_path / "s.tif", dpi=(2540, 2540)
    )
    assert extract(tmp_path / "s.tif", tmp_path / "found", min_size="400um")["kinds"] == {"scan": 1}
    assert pl.read_csv(tmp_path / "found" / "particles.csv")["x", "pixel_um"].rows() == [(500, 10)]


def test_a_photograph_is_upright_and_has_its_time(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    taken = {ExifTags.Base.DateTimeOriginal: "2024:05:01 13:00:00"}
    exif[ExifTags.IFD.Exif] = taken | {ExifTags.Base.OffsetTimeOriginal: "+02:00"}
    Image.fromarray(np.rot90(frame(TWO, (500, 700)))).save(
        tmp_path / "a.jpg", exif=exif, quality=98
    )
    extract(tmp_path / "a.jpg", tmp_path / "found")
    assert boxes_of(tmp_path / "found") == TWO
    row = pl.read_csv(tmp_path / "found" / "frames.csv")["time", "width"].row(0)
    assert row == ("2024-05-01T11:00:00Z", 700)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_size": "300um"}, "add --pixel-size"),
        ({"sample": r"site(\d)"}, "matches no path"),
        ({"kind": "dish"}, "Choose from 'tray'"),
    ],
)
def test_a_mistake_stops_before_anything_is_written(trays, tmp_path, options, message):
    with pytest.raises(TaxasieveError, match=message):
        extract(trays, tmp_path / "found", **options)
    assert not (tmp_path / "found").exists()


def test_a_frame_past_the_limit_is_not_decoded(trays, tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_FRAME_PIXELS", 300_000)
    monkeypatch.delattr(cv2, "imdecode")
    with pytest.raises(TaxasieveError, match=r"No frame could be searched.*larger than the limit"):
        extract(trays, tmp_path / "found")


def test_frames_in_class_folders_label_their_particles(trays, tmp_path):
    for taxon, name in (("worm", "a.png"), ("snail", "b.png")):
        shutil.copy(trays / name, write_tray(tmp_path / "sorted" / taxon / name, []))
    extract(tmp_path / "sorted", tmp_path / "found")
    assert taxasieve.read(tmp_path / "found")["label"].to_list() == ["snail"] * 3 + ["worm"] * 2


def test_no_command_takes_a_frame_for_an_animal(trays, shapes, run, tmp_path):
    shutil.copytree(trays, tmp_path / "sorted" / "worm")
    for command in (
        lambda: taxasieve.predict(run, trays, tmp_path / "out"),
        lambda: taxasieve.train(tmp_path / "sorted", tmp_path / "out"),
        lambda: taxasieve.explore(trays, tmp_path / "out"),
    ):
        with pytest.raises(TaxasieveError, match=r"whole frames.*taxasieve extract \S+ -o"):
            command()
    with pytest.raises(TaxasieveError, match=r"whole frames.*--frames"):
        taxasieve.watch(run, trays, tmp_path / "out", once=True)
    assert not (tmp_path / "out").exists()
    shutil.copytree(shapes / "chain", tmp_path / "mixed" / "single")
    for number in range(5):
        write_tray(tmp_path / "mixed" / "trays" / f"{number}.png", THREE, number)
    summary = taxasieve.predict(run, tmp_path / "mixed", tmp_path / "out")
    assert summary["unreadable"] == 5 and "taxasieve extract" in " ".join(summary["warnings"])


def test_a_station_counts_frames_as_they_arrive_and_after_they_have_gone(run, tmp_path):
    def look():
        given = run, tmp_path / "img", tmp_path / "out"
        taxasieve.watch(*given, counts=tmp_path / "c.csv", frames="flow", once=True, settle=0)
        table = pl.read_csv(tmp_path / "c.csv").group_by("sample")
        return sorted(table.agg(pl.sum("count"), pl.first("volume_ml")).rows())

    write_planktoscope(tmp_path / "img" / "first", range(10))
    assert look() == [("first", 20, 2000)]
    write_planktoscope(tmp_path / "img" / "first", range(10, 20))
    assert look() == [("first", 40, 4000)]
    shutil.rmtree(tmp_path / "img" / "first")
    write_planktoscope(tmp_path / "img" / "second", range(20, 25), object_date="20240502")
    assert look() == [("first", 40, 4000), ("second", 10, 1000)]
