import json
import pickle
import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image
from sklearn.metrics import f1_score

import taxasieve
from taxasieve import TaxasieveError
from taxasieve.imaging.image_set import ImageSet
from taxasieve.prediction.jobs import workers
from taxasieve.studies.imbalance import methods, report, trials
from taxasieve.studies.imbalance.methods import METHODS, REFERENCE
from taxasieve.studies.imbalance.splits import make_splits
from taxasieve.training.classifier import fit_classifier
from taxasieve.training.data.labelled import load_labelled
from taxasieve.training.data.splits import TEST, TRAIN
from taxasieve.training.recipes import changed, resolve
from taxasieve.training.trainer import Trainer

SPECIMENS = {"short": 50, "middle": 25, "long": 12, "<b>longest": 8}
CONFIG = {
    "network": {"backbone": "test_resnet", "pretrained": False, "size": 32, "int8": False},
    "head": {"hidden": 32, "batch": 32, "epochs": 8, "min_steps": 1, "views": 2, "rate": 0.01},
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Rods whose lengths overlap between classes, in class order, two images a specimen."""
    folder, rng, rows = tmp_path_factory.mktemp("rods"), np.random.default_rng(0), []
    for code, (label, count) in enumerate(SPECIMENS.items()):
        for number in range(2 * count):
            length = round(16 * 1.5**code * rng.lognormal(0, 0.16))
            pixels = rng.integers(245, 256, (24, length + 8), np.uint8)
            pixels[9:15, 4:-4] = 60
            Image.fromarray(pixels).save(folder / f"{code}-{number}.png")
            specimen = number // 2
            first, second = ("test" if specimen % 8 == turn else "train" for turn in (0, 1))
            rows.append((f"{code}-{number}.png", label, f"{code}-{specimen}", first, second))
    columns = ["image", "label", "specimen", "split1", "split2"]
    pl.DataFrame(rows, columns, orient="row").write_csv(folder / "labels.csv")
    pl.DataFrame({"label": list(SPECIMENS), "family": list("FFGG")}).write_csv(folder / "tree.csv")
    return folder / "labels.csv"


@pytest.fixture(scope="module")
def items(table):
    return load_labelled(resolve(CONFIG, {"data": table}), 1).items


@pytest.fixture(scope="module")
def study(table):
    def run(output, plots=False, **options):
        usual = {"config": CONFIG, "splits": 2, "threads": 1, "cache": table.parent / "cache"}
        with pytest.MonkeyPatch.context() as patch:
            if not plots:
                patch.setattr(report, "_plots", lambda *_: {})
                patch.setattr(report, "render", lambda *_, **__: "")
            return taxasieve.study_imbalance(table, output, **usual | options)

    return run


@pytest.fixture(scope="module")
def finished(study, table):
    return study(table.parent / "study", taxonomy=table.parent / "tree.csv")


@pytest.fixture
def trained(monkeypatch):
    """The configuration of every head that is trained."""
    configs, real = [], Trainer.train_head

    def train_head(self, trunk, task, config, *more):
        configs.append(config)
        return real(self, trunk, task, config, *more)

    monkeypatch.setattr(Trainer, "train_head", train_head)
    return configs


def test_every_method_trains_a_model_of_its_own(finished):
    assert list(finished["test"]) == list(finished["vote"]) == list(METHODS)
    areas = {tuple(row["average_precision"]["splits"]) for row in finished["test"].values()}
    assert len(areas) == len(METHODS)
    assert finished["rare_classes"] == {"<b>longest": 14}
    assert finished["test"][REFERENCE]["lcse"]["mean"] > 0


@pytest.mark.parametrize("method", ["oversample", "undersample", "oversample-continued"])
def test_resampled_training_lands_near_the_baseline(finished, method):
    baseline, found = (finished["test"][name]["accuracy"]["mean"] for name in (REFERENCE, method))
    assert baseline > 0.7
    assert found == pytest.approx(baseline, abs=0.1)


def test_the_discriminant_learns_from_continued_oversampling(table, items, monkeypatch):
    config = resolve(CONFIG, {"head": {"discriminant": True}, "sampling": "oversample-continued"})
    splits, tasks = make_splits(items, config, "repeated", 2), []
    monkeypatch.setattr(
        Trainer, "discriminant", lambda self, trunk, task, config, head: tasks.append(task) or head
    )
    trainer = Trainer(ImageSet.of(splits.items), table.parent / "cache", 1)
    fit_classifier(trainer, config, splits.subsets[0])
    (task,) = tasks
    counts = np.bincount(task.answers)
    assert counts.min() == pytest.approx(task.originals / len(counts), abs=1)


@pytest.mark.parametrize("method", ["prior-1", "oversample-continued"])
def test_a_shared_head_scores_as_one_trained_alone(finished, table, items, method):
    config = methods.configured(resolve(CONFIG, {}), method)
    splits = make_splits(items, config, "repeated", 2)
    trainer = Trainer(ImageSet.of(splits.items), table.parent / "cache", 1)
    model = fit_classifier(trainer, changed(config, {"seed": 1}), splits.subsets[1])
    rows = np.flatnonzero(splits.subsets[1] == TEST)
    truth = trainer.image_set.codes(model.classes)[rows]
    expected = f1_score(truth, model.answers(rows).predicted, average="macro")
    assert finished["test"][method]["macro_f1"]["splits"][1] == pytest.approx(expected)


def test_the_recommendation_comes_from_validation_data(finished, table):
    means = {name: row["macro_f1"]["mean"] for name, row in finished["validation"].items()}
    assert finished["recommended"] == max(means, key=means.get)
    expected = resolve(CONFIG, {"data": table, "taxonomy": table.parent / "tree.csv"})
    expected = methods.configured(expected, finished["recommended"])
    assert resolve(table.parent / "study/recommended.toml", {}) == expected


def test_the_recommended_settings_leave_the_network_to_a_trial(table, tmp_path):
    config = {"head": CONFIG["head"]}
    taxasieve.study_imbalance(table, tmp_path, splits=2, methods=["prior-1"], config=config)
    assert resolve(tmp_path / "recommended.toml", {}, choosing=True).choose_networks


def test_the_short_schedule_gives_way_to_the_users():
    head = methods.shortened(resolve({"head": {"epochs": 30}}, {})).head
    assert (head.epochs, head.views) == (30, 3)


@pytest.mark.parametrize("scheme", ["repeated", "folds"])
def test_splits_keep_specimens_whole_and_leave_out_given_test_images(items, scheme):
    # One marked image takes the rest of its specimen with it.
    marked = items.with_columns(split=pl.when(pl.col("id") == "0-0.png").then(pl.lit("test")))
    splits = make_splits(marked, resolve(None, {}), scheme, 4)
    assert set(items["id"]) - set(splits.items["id"]) == {"0-0.png", "0-1.png"}
    assert len({subsets.tobytes() for subsets in splits.subsets}) == 4
    for subsets in splits.subsets:
        assert splits.items.with_columns(side=subsets).n_unique(["specimen", "side"]) == 94
    tested = (np.array(splits.subsets) == TEST).sum(axis=0)
    assert (tested == 1).all() == (scheme == "folds")
    assert splits.overlap(TEST) == pytest.approx(25 / 65 if scheme == "folds" else 2 / 7, abs=0.04)


def test_given_splits_are_used_as_they_are(table, items):
    splits = make_splits(items, resolve(None, {"data": table}), "given", 2)
    given = pl.read_csv(table)
    for column, subsets in zip(("split1", "split2"), splits.subsets, strict=True):
        tested = splits.items["id"].filter(subsets == TEST)
        assert set(tested) == set(given["image"].filter(given[column] == "test"))
        assert (subsets == TRAIN).mean() > 0.7


def test_an_interrupted_study_resumes(study, tmp_path, finished, trained, monkeypatch):
    methods, real = ["focal", "prior-0.3"], trials._run

    def interrupted(trainer, shared_data, trial):
        if trial.config.seed == 1:
            raise KeyboardInterrupt
        return real(trainer, shared_data, trial)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trials, "_run", interrupted)
        study(tmp_path, methods=methods)
    found = study(tmp_path, methods=methods)
    heads = [(each.seed, each.loss.name) for each in trained]
    assert heads == [(seed, loss) for seed in (0, 1) for loss in (REFERENCE, "focal")]
    for method in methods:
        key = "average_precision"
        assert found["test"][method][key] == finished["test"][method][key]
    next(tmp_path.glob("trials/*.npz")).write_bytes(b"PK\x03\x04 cut short")
    assert study(tmp_path, methods=methods) == found
    assert len(trained) == 5


def test_trials_can_be_sent_to_other_machines(study, tmp_path, finished, monkeypatch):
    def cluster(setup, tasks, threads, ray, gpu):
        assert ray == "auto"
        for task in reversed(tasks):
            own_setup, own_task = pickle.loads(pickle.dumps((setup, task)))
            yield own_setup(1)(own_task)

    monkeypatch.setattr(workers, "run", cluster)
    found = study(tmp_path, methods=["focal"], ray="auto")["test"]["focal"]
    assert found["average_precision"] == finished["test"]["focal"]["average_precision"]


def test_a_fine_tuned_network_follows_the_method(study, tmp_path):
    network = {"design": "plain", "fine_tuning": {"epochs": 1, "batch": 32}}
    config = CONFIG | {"network": CONFIG["network"] | network}
    found = study(tmp_path, methods=["inverse-frequency", "oversample"], config=config)
    assert len({row["average_precision"]["mean"] for row in found["test"].values()}) == 3


def test_an_output_inside_the_data_is_refused(tmp_path):
    with pytest.raises(TaxasieveError, match="inside the data"):
        taxasieve.study_imbalance(tmp_path, tmp_path / "study")


def test_another_study_needs_overwrite_and_reuses_what_applies(
    study, table, tmp_path, finished, trained
):
    folder = shutil.copytree(table.parent / "study", tmp_path / "study")
    with pytest.raises(TaxasieveError, match="other data or settings"):
        study(folder, methods=["undersample"])
    found = study(folder, plots=True, methods=["undersample"], overwrite=True)
    assert not trained
    assert json.loads((folder / "study.json").read_bytes()) == found
    rows = pl.read_csv(folder / "study.csv")
    row = rows.filter(scored_on="test", method="undersample", score="rare_f1").row(0, named=True)
    assert row["change_low"] == found["test"]["undersample"]["rare_f1"]["change"]["low"]
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;longest" in page and "<b>longest" not in page
    assert page.count("data:image/svg") == len(list(folder.glob("plots/*.png"))) == 4


def test_importance_weights_the_loss_and_decides_the_choice(study, tmp_path, finished):
    (tmp_path / "worth.csv").write_text("label,importance\nlong,9\n")
    found = study(tmp_path / "out", methods=["prior-1"], importance=tmp_path / "worth.csv")
    assert found["criterion"] == "importance_weighted_f1"
    before, after = (each["test"][REFERENCE]["average_precision"] for each in (finished, found))
    assert before["splits"] != after["splits"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["focall"]}, "nearest are 'focal'"),
        ({"methods": [REFERENCE]}, "always run"),
        ({"splits": 1}, "from 2 to 100"),
        ({"scheme": "kfold"}, "repeated, folds or given"),
        ({"scheme": "given", "splits": 3}, "split1 to split3"),
        ({"scheme": "folds", "splits": 100}, "fewer folds"),
        ({"config": {"detector": {"targets": ["long"]}}}, "study detection"),
    ],
)
def test_bad_choices_are_refused_before_anything_is_written(study, tmp_path, options, message):
    with pytest.raises(TaxasieveError, match=message):
        study(tmp_path, **options)
    assert not any(tmp_path.iterdir())


def test_the_command_leaves_another_folder_alone(cli, table):
    said = cli("study", "imbalance", table, "-o", table.parent, ok=False).stderr
    assert "already exists" in said
