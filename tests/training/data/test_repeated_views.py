"""Views of one animal stay on one side of a split, though nobody named the specimens."""

import re
import zipfile

import cv2
import numpy as np
import polars as pl
import pytest
from review_data import decide

import taxasieve
from taxasieve.evaluation import score_plots, scoring
from taxasieve.formats.naming import capture
from taxasieve.prediction.model_folder import open_model
from taxasieve.store.results import open_results
from taxasieve.studies.imbalance.splits import make_splits
from taxasieve.training.data.labelled import load_labelled
from taxasieve.training.data.repeated_views.finding import find_repeated_views
from taxasieve.training.data.repeated_views.patterns import patterns_for
from taxasieve.training.data.splits import TEST, TRAIN
from taxasieve.training.data.subsets import choose_subsets
from taxasieve.training.recipes import resolve

FISH = pl.col("id").str.extract(r"(\d{8}_\d{6})")
NUMBERED = pl.format("{}/{}.jpg", "label", pl.int_range(pl.len()))
PLACE = pl.int_range(pl.len()).over("label")
SIDE = (PLACE % 2).replace_strict({0: "dorsal", 1: "lateral"})


def second(ending):
    return (PLACE % 2).replace_strict({0: "", 1: ending})


def unsearched(data):
    return load_labelled(resolve({"find_specimens": False}, {"data": data}), 1).items


def first_of(real_data, name, folder, classes, each):
    """The first images of some of a set's largest classes, with nothing but their labels."""
    with zipfile.ZipFile(real_data / f"{name}.zip") as archive:
        table = pl.read_csv(archive.read(f"{name}/labels.csv"), columns=["image", "label"])
        largest = table["label"].value_counts().sort("count", "label")["label"].tail(classes)
        table = table.filter(pl.col("label").is_in(largest.implode()), each > PLACE)
        archive.extractall(folder, [f"{name}/{image}" for image in table["image"]])
    table.write_csv(folder / name / "labels.csv")
    return folder / name / "labels.csv"


@pytest.fixture(scope="module")
def pairs(real_data, tmp_path_factory):
    """A table of 200 stream invertebrates, each seen from two sides."""
    return first_of(real_data, "benthic", tmp_path_factory.mktemp("pairs"), 4, 100)


@pytest.fixture(scope="module")
def paired(pairs):
    return unsearched(pairs).with_columns(animal=pl.col("id").str.extract(r"/(s\d+)_"))


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    """They take most of a tiny training's time."""
    monkeypatch.setattr(score_plots, "draw_all", lambda *arguments: {})
    monkeypatch.setattr(scoring, "render_report", lambda *arguments: "")


def same_groups(table, one, other):
    return table[one].n_unique() == table[other].n_unique() == table.n_unique([one, other])


def test_fish_are_found_by_their_names_and_the_rule_is_offered(fishcam, tiny, tmp_path):
    metrics = taxasieve.train(fishcam / "images", tmp_path / "run", config=tiny, threads=1)
    split = pl.read_csv(tmp_path / "run" / "split.csv").with_columns(fish=FISH)
    assert same_groups(split, "fish", "specimen") and split.n_unique(["fish", "split"]) == 104
    assert metrics["accuracy"] < 0.7
    assert not any(row["verdict"] == "trust" for row in metrics["per_class"].values())
    # Nothing in the images shows that two tracks of one video are one fish.
    assert open_model(tmp_path / "run").manifest.specimen is None
    (rule,) = re.findall(r"train with --specimen '(.+?)'", " ".join(metrics["warnings"]))
    assert capture(split["id"], rule, "specimen").n_unique() == 104
    assert re.search(rule, "20170101_010203_AB12_00408CF4B573_fish3_frame7.png")
    assert not re.search(rule, "day_1/IMG_0001.png")


def test_numbered_fish_are_split_as_runs_that_are_not_counted_as_animals(fishcam, tiny, tmp_path):
    for number, path in enumerate(sorted(fishcam.glob("images/*/*"))):
        (folder := tmp_path / "data" / path.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.png").write_bytes(path.read_bytes())
    metrics = taxasieve.train(tmp_path / "data", run := tmp_path / "run", config=tiny, threads=1)
    assert metrics["accuracy"] < 0.7 and metrics["specimens"] < 25 and "vote" not in metrics
    assert any("runs of look-alikes" in warning for warning in metrics["warnings"])
    manifest = open_model(run).manifest
    assert (manifest.has_specimens, manifest.specimen) == (True, None)
    assert not open_results(run / "results").scan().collect()["specimen"].count()


NAMINGS = {
    "anew in each class": (pl.format("{}/{}_{}.jpg", "label", PLACE // 2, PLACE % 2), True),
    "camera first": (pl.format("camera{}-{}.jpg", PLACE % 2, "animal"), True),
    "view first": (
        pl.format("{}/{}_K{}_{}.jpg", "label", SIDE, PLACE // 20, PLACE // 2 % 10),
        True,
    ),
    "view inside": (
        pl.format("{}/K{}_{}_{}.jpg", "label", PLACE // 20, SIDE, PLACE // 2 % 10),
        True,
    ),
    "no separator": (pl.format("{}/{}{}.jpg", "label", SIDE, PLACE // 2), True),
    "first view bare": (pl.format("{}{}.jpg", "animal", second("_2")), True),
    "in brackets": (pl.format("{}{}.jpg", "animal", second("(2)")), True),
    "folders": (pl.format("{}/{}/{}.jpg", "label", "animal", PLACE % 2), False),
    "a folder a view": (pl.format("{}/{}/{}.jpg", "label", SIDE, "animal"), False),
    "a folder a view, anew": (pl.format("{}/{}/{}.jpg", "label", SIDE, PLACE // 2), False),
    "anew in each sample": (
        pl.format("{}/{}{}/{}_{}.jpg", "label", "label", PLACE // 50, PLACE // 2 % 25, SIDE),
        False,
    ),
    "numbered": (NUMBERED, False),
    "only listed in order": (pl.format("{}.jpg", pl.col("pixels")), False),
}


@pytest.mark.parametrize("naming", NAMINGS)
def test_two_sides_of_an_animal_are_found_however_they_are_named(paired, naming):
    name, counted = NAMINGS[naming]
    items = paired.with_columns(id=name)
    found = find_repeated_views(items if "order" in naming else items.sort("id"), 1)
    assert same_groups(found.items, "animal", "specimen")
    assert (found.rule is not None) == counted
    if advised := re.search(r"--specimen '(.+?)'", found.warnings[0]):
        by_advice = items.with_columns(specimen=capture(items["id"], advised[1], "specimen"))
        assert same_groups(by_advice, "animal", "specimen")


def test_a_film_is_one_animal_from_one_camera_or_two(fishcam):
    place = pl.int_range(pl.len()).over("fish")
    items = unsearched(fishcam / "images").with_columns(fish=FISH.rank("dense")).filter(place < 6)
    one = pl.format("{}/s{}_{}.png", "label", "fish", place)
    found = find_repeated_views(items.with_columns(id=one), 1)
    assert found.rule and same_groups(found.items, "fish", "specimen")
    two = pl.format("{}/cam{}_s{}_{}.png", "label", place % 2, "fish", place // 2)
    found = find_repeated_views(items.with_columns(id=two), 1)
    assert same_groups(found.items, "fish", "specimen")


def test_a_model_counts_by_a_rule_that_is_certain(pairs, tiny, tmp_path):
    taxasieve.train(pairs, tmp_path / "run", config=tiny, threads=1)
    taxasieve.predict(tmp_path / "run", pairs, tmp_path / "out", threads=1)
    assert taxasieve.Results.open(tmp_path / "out").counts()["count"].sum() == 200

    (new := tmp_path / "new").mkdir()
    animal = pl.read_csv(pairs).head(2)
    for image in animal["image"]:
        mirrored = cv2.imread(str(path := pairs.parent / image))[::-1]
        cv2.imwrite(str(new / f"s9{path.name[1:]}"), mirrored)
    taxasieve.predict(tmp_path / "run", new, reviewed := tmp_path / "reviewed", threads=1)
    decide(open_results(reviewed), {path.name: str(animal["label"][0]) for path in new.iterdir()})
    again = load_labelled(resolve(None, {"data": pairs, "reviews": [reviewed]}), 1)
    assert again.specimen == open_model(tmp_path / "run").manifest.specimen is not None
    assert not any("have no specimen" in warning for warning in again.warnings)


@pytest.mark.parametrize("each", [2, 5])
def test_organisms_that_share_a_slide_are_split_together_but_counted_apart(
    real_data, tiny, tmp_path, each
):
    source = first_of(real_data, "planktonset", tmp_path, 3, 100)
    rng = np.random.default_rng(0)
    for number, (image, label) in enumerate(pl.read_csv(source).sort("label").rows()):
        if number % each == 0:
            light, blur = rng.uniform(0.5, 1), rng.uniform(0.3, 2)
        pixels = light * cv2.GaussianBlur(cv2.imread(str(source.parent / image), 0), (0, 0), blur)
        (folder := tmp_path / "data" / label).mkdir(parents=True, exist_ok=True)
        name = f"slide{number // each:03}_{number % each + 1}.png"
        cv2.imwrite(str(folder / name), pixels.astype(np.uint8))
    taxasieve.train(tmp_path / "data", run := tmp_path / "run", config=tiny, threads=1)
    split = pl.read_csv(run / "split.csv").with_columns(slide=pl.col("id").str.extract(r"e(\d+)_"))
    assert split.n_unique(["slide", "split"]) == 300 // each
    assert open_model(run).manifest.specimen is None
    summary = taxasieve.predict(run, folder, tmp_path / "out", threads=1)
    assert any("counts as an individual" in warning for warning in summary["warnings"])
    assert taxasieve.Results.open(tmp_path / "out").counts()["count"].sum() == 100


def test_numbered_views_with_gaps_are_seldom_parted(paired):
    kept = paired.filter(PLACE != 31).with_columns(id=NUMBERED)
    items = find_repeated_views(kept, 1).items
    assert items["specimen"].n_unique() > 30
    assert items.n_unique(["animal", "specimen"]) <= 1.05 * items["animal"].n_unique()


def test_a_split_by_folders_that_parts_numbered_views_is_mended(paired):
    sides = np.random.default_rng(0).choice(
        ["train", "val", "test"], len(paired), p=[0.7, 0.1, 0.2]
    )
    moved = paired.with_columns(split=sides, id=pl.Series(sides) + "/" + NUMBERED).sort("id")
    items = find_repeated_views(moved, 1).items
    split = choose_subsets(items, resolve(None, {}))
    assert np.array_equal(split.subsets == TEST, items["split"] == "test")
    trained, tested = (set(items["animal"].filter(split.subsets == x)) for x in (TRAIN, TEST))
    whole = items.filter((pl.col("split") == "train").all().over("animal"))["animal"]
    assert trained == set(whole) and not trained & tested
    assert "on more than one side" in split.warnings[0]


def test_inspect_and_studies_find_them_too(pairs, cli):
    shown = cli("inspect", pairs)
    assert "200 specimens" in shown.stdout
    assert r"--specimen '(?:^|/)(s\d+)_[A-Za-z]\.\w+$'" in " ".join(shown.stderr.split())
    config = resolve(None, {"data": pairs})
    splits = make_splits(load_labelled(config, 1).items, config, "folds", 2)
    for subsets in splits.subsets:
        assert np.array_equal(subsets[::2], subsets[1::2])


def test_one_view_of_each_animal_is_left_alone(paired):
    found = find_repeated_views(paired.gather_every(2), 1)
    assert (found.items["specimen"].count(), found.warnings) == (0, [])


def test_a_series_whose_days_differ_is_left_alone(real_data, tmp_path):
    found = find_repeated_views(unsearched(first_of(real_data, "zoolake", tmp_path, 5, 100)), 1)
    assert (found.items["specimen"].count(), found.warnings) == (0, [])


def test_names_alone_make_no_specimens(shapes):
    name = pl.format("{}/{}_{}.png", "label", PLACE // 2, PLACE % 2)
    assert not find_repeated_views(unsearched(shapes).with_columns(id=name), 1).warnings


def test_an_ending_needs_no_separator():
    patterns = patterns_for(["x/12a.png", "x/12b.png", "x/13a.png"])
    (pattern,) = (each for each in patterns if re.search(each, "new/7b.tif")[1] == "7")
    assert not re.search(pattern, "new/7.tif")
