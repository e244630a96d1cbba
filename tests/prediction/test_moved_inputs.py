"""What a count and a review do when the inputs' files are moved, renamed, added or archived."""

import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image
from review_data import current_decisions
from station_data import bin_name, write_bin

import taxasieve
from taxasieve.counting.audits.estimates import valid_audits
from taxasieve.imaging.synthetic import draw
from taxasieve.store.images import encode_png
from taxasieve.store.results import open_results
from taxasieve.store.review.class_changes import change_class
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.reviewed import identities


class Survey:
    """Folders of ten images each, whose files all have the same names."""

    def __init__(self, model, root):
        self.model, self.root, self.images, self.out = model, root, root / "in", root / "out"
        self.rng = np.random.default_rng(0)
        self.fill(self.images / "a")
        self.fill(self.images / "b")

    def fill(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(10):
            (folder / f"{number}.png").write_bytes(encode_png(draw("needle", self.rng)))

    def predict(self, *inputs, **options):
        taxasieve.predict(self.model, inputs or self.images, self.out, threads=1, **options)
        return self.sizes()

    def counts(self, **options):
        return taxasieve.Results.open(self.out).counts(method="raw", **options)

    def sizes(self, **options):
        return dict(self.counts(**options).group_by("sample").agg(pl.sum("count")).rows())

    def decide(self, name, label):
        images = identities(open_results(self.out), [name])
        return Decisions(self.out).decide_all({label: {name: 10**6}}, who="A", images=images)[0]

    def labels(self):
        return dict(current_decisions(open_results(self.out))["id", "label"].rows())

    def archive(self, folder, numbers):
        for number in numbers:
            (self.images / folder / f"{number}.png").rename(self.root / f"{folder}-{number}.png")


@pytest.fixture
def survey(run, tmp_path):
    return Survey(run, tmp_path)


def test_a_second_input_changes_no_id_even_with_the_same_names(survey):
    survey.predict()
    survey.decide("a/0.png", "chain")
    survey.fill(other := survey.root / "2025" / "in" / "a")
    survey.fill(same := survey.root / "2025" / "b")
    sizes = survey.predict(survey.images, other.parent, same)
    assert sizes == {"a": 10, "b": 10, "2025/in/a": 10, "2025/b": 10}
    assert survey.labels() == {"a/0.png": "chain"}


def test_a_pattern_means_the_same_in_an_added_input(survey):
    survey.predict(sample="^([^/]+)/")
    survey.fill(survey.root / "later" / "c")
    sizes = survey.predict(survey.images, survey.root / "later", sample="^([^/]+)/")
    assert sizes == {"a": 10, "b": 10, "c": 10}


def test_a_moved_input_keeps_its_ids_and_other_images_do_not_take_them(survey):
    survey.predict()
    survey.decide("a/0.png", "chain")
    moved = survey.images.rename(survey.root / "on another disk")
    assert survey.predict(moved) == {"a": 10, "b": 10}
    assert survey.labels() == {"a/0.png": "chain"}
    assert taxasieve.Results.open(survey.out).image("a/0.png").ndim == 2
    shutil.rmtree(moved)
    survey.fill(survey.root / "next year" / "a")
    assert survey.predict(survey.root / "next year") == {"a": 10, "b": 10, "next year/a": 10}


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_renamed_folder_counts_once_and_keeps_its_review_and_audit(survey, overwrite):
    survey.predict()
    survey.decide("a/0.png", "chain")
    sheet = survey.root / "checks.csv"
    checks = taxasieve.audit(survey.out, sheet, draw=19, seed=0)
    (survey.images / "a").rename(survey.images / "c")
    assert survey.predict(overwrite=overwrite) == {"b": 10, "c": 10}
    assert survey.labels() == {"c/0.png": "chain"}
    (audit,) = valid_audits(open_results(survey.out))
    assert audit.samples == {"b": 10, "c": 10} and audit.settled["id"].to_list() == ["c/0.png"]

    checks.with_columns(label=pl.lit("needle")).write_csv(sheet)
    audited = taxasieve.audit(survey.out, answers=sheet)
    assert audited.filter(label="needle")["checks", "estimate"].row(0) == pytest.approx((19, 19))
    change_class(Decisions(survey.out), "chain", "colony", "A")
    change_class(Decisions(survey.out), "needle", "rod", "A")
    taxasieve.audit(survey.out, answers=sheet)
    assert survey.labels()["c/0.png"] == "colony" and {*survey.labels().values()} == {
        "colony",
        "rod",
    }


def test_a_decision_that_has_followed_its_image_can_be_undone(survey):
    survey.predict()
    survey.decide("a/0.png", "chain")
    action = survey.decide("a/0.png", "star")
    (survey.images / "a" / "0.png").rename(survey.images / "b" / "moved.png")
    assert survey.predict() == {"a": 9, "b": 11}
    assert Decisions(survey.out).undo_all([action], who="A") == ["b/moved.png"]
    assert survey.labels() == {"b/moved.png": "chain"}


def test_archived_images_stay_in_their_sample_through_a_rename_and_come_back_once(survey, caplog):
    survey.predict()
    survey.decide("a/0.png", "chain")
    survey.archive("a", range(7))
    assert survey.predict() == {"a": 10, "b": 10}
    taxasieve.audit(survey.out, survey.root / "checks.csv", draw=19)
    assert "The files of 6 of these checks, in 'a', are no longer" in caplog.text
    (survey.images / "a").rename(survey.images / "c")
    assert survey.predict() == {"b": 10, "c": 10}
    assert survey.labels() == {"c/0.png": "chain"}
    for number in range(7):
        (survey.root / f"a-{number}.png").rename(survey.images / "c" / f"{number}.png")
    assert survey.predict() == {"b": 10, "c": 10}
    assert not open_results(survey.out).manifest.archived


def test_new_images_under_the_names_of_archived_ones_cost_those_nothing(survey, caplog):
    survey.predict()
    survey.decide("a/0.png", "chain")
    survey.archive("a", range(10))
    survey.predict()
    survey.fill(survey.images / "a")
    assert survey.predict() == {"a": 10, "a (archived)": 10, "b": 10}
    assert survey.labels() == {"a (archived)/0.png": "chain"}
    assert "now count as 'a (archived)'" in caplog.text


def test_a_copy_is_named_and_stops_counting_when_either_is_deleted(survey, caplog):
    survey.predict()
    survey.decide("a/0.png", "chain")
    shutil.copytree(survey.images / "a", survey.images / "c")
    survey.predict()
    caplog.clear()
    survey.counts()
    assert "Most images of 'a', 'c' are in another sample too" in caplog.text
    shutil.rmtree(survey.images / "a")
    assert survey.predict() == {"b": 10, "c": 10}
    assert survey.labels() == {"c/0.png": "chain"}


def test_a_table_keeps_the_answers_of_archived_files_but_not_of_rows_that_it_drops(survey, caplog):
    table = survey.images / "images.csv"
    names = [f"{folder}/{number}.png" for folder in "ab" for number in range(10)]
    pl.DataFrame({"image": names}).write_csv(table)
    survey.predict(table)
    survey.archive("a", range(7))
    assert survey.predict(table) == {"a": 10, "b": 10}
    pl.DataFrame({"image": names[:-2], "sample": ["x"] * 10 + ["y"] * 8}).write_csv(table)
    assert survey.predict(table) == {"x": 10, "y": 8}
    assert "2 image(s) of 'b' no longer count" in caplog.text


@pytest.mark.parametrize("suffix", [".roi", ".adc", ".hdr"])
def test_a_bin_keeps_its_results_when_one_of_its_files_is_archived(survey, suffix):
    write_bin(bins := survey.root / "bins", 0, {"needle": 6})
    survey.predict(bins)
    whole = survey.counts()
    (bins / f"{bin_name(0)}{suffix}").unlink()
    survey.predict(bins)
    assert survey.counts().equals(whole) and whole["count"].sum() == 6
    assert taxasieve.predict(survey.model, bins, survey.out)["classified"] == 0


def test_a_new_pixel_size_holds_for_archived_bins_too(survey):
    for number in (0, 1):
        write_bin(bins := survey.root / "bins", number, {"needle": 4})
    survey.predict(bins, measure=True, pixel_size=0.3)
    small = pl.read_csv(survey.out / "predictions.csv")["biovolume_um3"]
    for path in bins.glob(f"{bin_name(0)}.*"):
        path.unlink()
    survey.predict(bins, pixel_size=0.6)
    large = pl.read_csv(survey.out / "predictions.csv")["biovolume_um3"]
    assert (large / small).to_list() == pytest.approx([8] * 8)
    volumes = survey.counts().filter(label="needle")["biovolume_um3"]
    assert volumes[0] == pytest.approx(volumes[1])


def test_an_empty_folder_that_the_table_lists_is_a_zero(survey, caplog):
    for name in ("nothing", "scratch", "filmed"):
        (survey.images / name).mkdir()
    (survey.images / "filmed" / "animals.mp4").touch()
    (survey.images / "nothing" / "notes.txt").write_text("no animals")
    assert survey.predict() == {"a": 10, "b": 10}
    table = survey.root / "samples.csv"
    rows = [f"{name},creek,2024-05-01,0.5" for name in ("a", "b", "nothing", "filmed")]
    table.write_text("\n".join(["sample,site,time,area_m2", *rows]))
    assert survey.sizes(samples=table) == {"a": 10, "b": 10, "nothing": 0}
    assert "no images in the folder(s) 'scratch'" in caplog.text
    none = survey.counts(samples=table).filter(sample="nothing", label="needle")
    assert none["per_m2"].item() == 0 < none["per_m2_high"].item()
    taxasieve.count(survey.out, survey.root / "c.csv", samples=table, wide="per_m2")
    assert set(pl.read_csv(survey.root / "c-wide.csv").filter(sample="nothing").row(0)[1:]) == {0}
    day = survey.counts(samples=table, by="day")
    assert day["per_m2"].sum() == pytest.approx(20 / 1.5, rel=1e-5)
    taxasieve.count(survey.out, survey.root / "page.csv", samples=table, page=True)
    assert "1 sample counted as zero" in (survey.root / "page.html").read_text()
    survey.fill(survey.images / "nothing")
    assert survey.sizes(samples=table) == {"a": 10, "b": 10}
    assert "no longer empty. Run `taxasieve predict` again" in caplog.text


def test_a_folder_whose_images_were_archived_is_no_zero_after_a_fresh_start(survey):
    survey.predict()
    survey.archive("a", range(10))
    (table := survey.root / "samples.csv").write_text("sample,area_m2\na,1\nb,1")
    for _ in range(2):
        survey.predict(overwrite=True)
        assert survey.sizes(samples=table) == {"b": 10}


def test_examples_that_are_picked_from_a_sample_do_not_take_it_along(survey, caplog):
    (best := survey.images / "best").mkdir()
    for name in ("0.png", "1.png"):
        shutil.copy(survey.images / "a" / name, best)
    survey.predict()
    survey.archive("a", range(10))
    (survey.images / "a").rmdir()
    assert survey.predict() == {"a": 10, "b": 10, "best": 2}
    assert "10 image(s) are no longer among the inputs" in caplog.text
    (survey.images / "look").mkdir()
    shutil.copy(survey.root / "a-5.png", survey.images / "look")
    assert survey.predict() == {"a": 9, "b": 10, "best": 2, "look": 1}


def test_files_that_are_converted_to_jpeg_count_once(survey):
    survey.predict()
    for path in sorted((survey.images / "a").iterdir()):
        Image.open(path).save(path.with_suffix(".jpg"))
        path.unlink()
    assert survey.predict() == {"a": 10, "b": 10}


def test_a_flowcam_run_keeps_its_results_when_its_list_is_archived_first(survey, real_data):
    runs = shutil.copytree(real_data / "cases" / "flowcam-collage", survey.root / "runs")
    sizes = survey.predict(runs)
    for path in list(runs.rglob("*.lst")):
        path.unlink()
    assert survey.predict(runs) == sizes and sum(sizes.values()) > 0


def test_a_damaged_or_lost_archived_part_is_named(survey, caplog):
    survey.predict()
    shutil.rmtree(survey.images / "a")
    survey.predict()
    (name,) = open_results(survey.out).manifest.archived
    (survey.out / "parts" / name).write_text("damaged")
    survey.fill(survey.root / "more")
    with pytest.raises(taxasieve.TaxasieveError, match=f"{name} is damaged"):
        survey.predict(survey.images, survey.root / "more")
    (survey.out / "parts" / name).unlink()
    assert survey.predict() == {"b": 10}
    assert f"no longer count, since '{name}' is missing" in caplog.text
