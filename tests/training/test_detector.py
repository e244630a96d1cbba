from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from detection_data import LOOKALIKE, SETTINGS, write_particles

from taxasieve.core.errors import TaxasieveError
from taxasieve.imaging.image_set import ImageSet
from taxasieve.networks.engine import Engine
from taxasieve.networks.graphs import Graph
from taxasieve.training.config import Detector
from taxasieve.training.cross_fitting import _template, finished
from taxasieve.training.data.label_checks import require_targets
from taxasieve.training.data.labelled import load_labelled
from taxasieve.training.data.splits import TEST, TRAIN, UNUSED, VAL
from taxasieve.training.data.subsets import choose_subsets
from taxasieve.training.detectors import fitting, unseen
from taxasieve.training.detectors.fitting import fit_detector
from taxasieve.training.detectors.levels import CrossFitted, Judges
from taxasieve.training.detectors.problem import train_networks
from taxasieve.training.detectors.report import describe
from taxasieve.training.heads.outputs import against_background, against_other_targets
from taxasieve.training.heads.tasks import BACKGROUND, WeightLearning
from taxasieve.training.model import FixedTrunks
from taxasieve.training.recipes import changed, resolve
from taxasieve.training.trainer import Trainer

HARD = {"method": "outlier-exposure", "sampling": "hard", "gamma": 0.1}


class Lab:
    def __init__(self, folder):
        self.config = resolve(SETTINGS, {"data": write_particles(folder)})
        self.items = load_labelled(self.config, 1).items
        self.labels = self.items["label"].to_numpy()
        self.subsets = choose_subsets(self.items, self.config).subsets
        self.test = np.flatnonzero(self.subsets == TEST)
        self.cache = folder / "cache"

    def fit(self, items=None, subsets=None, like=None, settings=(), **detector):
        trainer = Trainer(ImageSet.of(self.items if items is None else items), self.cache, 1)
        config = changed(self.config, {"detector": detector, **dict(settings)})
        return fit_detector(trainer, config, self.subsets if subsets is None else subsets, like)

    def rates(self, model):
        """Test recall, and the share accepted of the background that is not a look-alike."""
        named = np.array(model.classes)[model.answers(self.test).predicted]
        labels = self.labels[self.test]
        plain = ~np.isin(labels, [*model.classes, LOOKALIKE])
        return (named == labels)[np.isin(labels, model.classes)].mean(), (named != "other")[
            plain
        ].mean()

    def unlabel(self, rows):
        return self.items.with_columns(self.items["label"].clone().scatter(rows, None))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("particles"))


@pytest.mark.parametrize(
    "detector",
    [
        {},
        {"method": "background-class", "sampling": "mixed", "gamma": 0.3, "mining_epochs": 2},
        {"method": "outlier-exposure", "sampling": "random", "gamma": 0.3},
        {"method": "outlier-exposure", "sampling": "balanced", "gamma": 0.3, "targets": ["ring"]},
        {"per_target": True},
    ],
    ids=str,
)
def test_every_method_finds_the_targets_and_rejects_the_rest(lab, detector):
    model = lab.fit(**detector)
    assert model.classes == [*detector.get("targets", ["ring", "cross"]), "other"]
    recall, false_alarms = lab.rates(model)
    assert recall >= 0.8 and false_alarms <= 0.05
    if detector.get("method") == "outlier-exposure":
        val = np.flatnonzero((lab.subsets == VAL) & np.isin(lab.labels, model.classes))
        found = (np.array(model.classes)[model.answers(val).predicted] == lab.labels[val]).sum()
        assert found == np.ceil(0.95 * len(val))


def test_all_but_the_test_targets_set_the_threshold_unlearnt_and_are_then_learnt(lab, monkeypatch):
    learnt, judges = [], []

    def train(problem, *rest):
        learnt.append(set(problem.examples))
        return train_networks(problem, *rest)

    monkeypatch.setattr(fitting, "train_networks", train)
    monkeypatch.setattr(fitting, "Judges", lambda *x: judges.append(Judges(*x)) or judges[-1])
    model = lab.fit(recall=0.8)
    trainer = Trainer(ImageSet.of(lab.items), lab.cache, 1)
    finished(model, trainer, lab.config, lab.subsets)
    every = set(np.flatnonzero((lab.subsets != TEST) & np.isin(lab.labels, model.classes)))
    (rows, scores), (_, *folds, last) = judges[0].cross_fitted, learnt
    assert last == every and sorted(rows) == sorted(every)
    assert sorted(row for fold in folds for row in every - fold) == sorted(rows)
    assert (scores.max(1) > model.rule.acceptance).sum() == np.ceil(0.8 * len(rows))


@pytest.mark.parametrize(
    ("method", "accepted"), [("background-taxa", 95), ("outlier-exposure", 100)]
)
def test_misnamed_targets_do_not_bring_the_threshold_down_to_the_last_one(method, accepted):
    scores = np.c_[np.arange(100.0), np.full(100, -1.0)]
    truth = (np.arange(100) >= 90).astype(int)
    detector = Detector(method=method, recall=0.9)
    judges = Judges(detector, np.arange(100), truth, CrossFitted(np.arange(100), scores))
    level, reachable = judges.acceptance(SimpleNamespace(gate=None))
    assert reachable and (scores.max(1) > level).sum() == accepted


def test_phase_1_ranks_lookalikes_on_top_and_phase_2_keeps_about_gamma(lab):
    table = lab.fit(**HARD).background.sort("weight", descending=True)
    planted = lab.labels[table["row"]] == LOOKALIKE
    assert planted[: planted.sum()].mean() >= 0.8
    assert table.filter(planted)["kept"].mean() >= 0.8
    assert (table.filter(planted)["target"] == "ring").mean() > 0.5
    # No image is kept more than once, so uneven weights keep less than gamma.
    expected = (0.1 * table["weight"] / table["weight"].mean()).clip(upper_bound=1).mean()
    assert 0.06 < expected <= 0.1
    assert table["kept"].mean() == pytest.approx(expected, abs=0.025)


def test_interrupted_mining_resumes_to_the_same_weights(lab, monkeypatch):
    end_epoch, epochs = WeightLearning.end_epoch, []

    def interrupt(task):
        epochs.append(len(task.history))
        if len(epochs) == 3:
            raise KeyboardInterrupt
        return end_epoch(task)

    whole = lab.fit(**HARD, mining_epochs=4).background
    for checkpoint in (lab.cache / "checkpoints").iterdir():
        checkpoint.unlink()
    monkeypatch.setattr(WeightLearning, "end_epoch", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lab.fit(**HARD, mining_epochs=4)
    assert lab.fit(**HARD, mining_epochs=4).background.equals(whole)
    assert epochs == [0, 1, 2, 2, 3]


def test_one_step_of_ascent_moves_the_weights_as_worked_by_hand():
    answers = np.array([0, BACKGROUND, BACKGROUND])
    task = WeightLearning(rows=np.arange(3), answers=answers, outputs=1, originals=3, alpha=0.5)
    task.gradient(np.array([[0.0], [1.0], [-1.0]]), np.arange(3))
    # The penalties differ by 1. d term / d u = (±1/2) / (2 sqrt(w)) x sigmoid(0) / (2 sqrt(w)).
    u = 100 * 0.5 * 0.5 * 0.5 / (4 * np.log(2))
    assert task.weights == pytest.approx(np.log1p(np.exp([u, -u])), rel=1e-4)


@pytest.mark.parametrize(
    ("reading", "odds"),
    [(against_background, [5 / 3, 2 / 3]), (against_other_targets, [1, 0.25, 0.25, 1 / 9])],
)
def test_evidence_is_log_odds(reading, odds):
    graph = Graph(logits=(np.float32, ["n", 4]))
    network = graph.finished({"evidence": (reading(graph, "logits", len(odds)), ["n", len(odds)])})
    (evidence,) = Engine(network)(logits=np.log(np.float32([[0.5, 0.2, 0.2, 0.1]])))
    assert np.exp(evidence[0]) == pytest.approx(odds, rel=1e-5)


def test_rejected_detections_are_always_kept(lab):
    model = lab.fit(lab.items.with_columns(hard=pl.col("label") == "block"), sampling="random")
    blocks = lab.labels[model.background["row"]] == "block"
    assert model.background.filter(blocks)["kept"].all()
    assert model.background.filter(~blocks)["kept"].mean() < 0.1


def test_out_of_fold_heads_reuse_the_trunk_and_survive_a_missing_target(lab):
    model = lab.fit(**HARD)
    subsets = np.where((lab.labels == "cross") & (lab.subsets == TRAIN), UNUSED, lab.subsets)
    like = FixedTrunks(model.classes, [model.networks.members[0].trunk], model.background)
    again = lab.fit(subsets=subsets, like=like, **HARD)
    assert again.networks.members[0].trunk is model.networks.members[0].trunk
    assert again.answers(lab.test).probabilities.shape == (len(lab.test), 3)


def test_the_heads_that_judge_a_detector_work_at_its_own_threshold(lab):
    trainer = Trainer(ImageSet.of(lab.items), lab.cache, 1)
    model = lab.fit()
    like = _template(trainer, lab.config, lab.subsets, model)
    without = np.where(lab.labels == LOOKALIKE, UNUSED, lab.subsets)
    assert lab.fit(subsets=without, like=like).rule.acceptance == model.rule.acceptance
    assert _template(trainer, lab.config, lab.subsets, lab.fit(**HARD)).acceptance is None


def test_the_cascade_spares_most_background_and_keeps_the_recall(lab):
    model = lab.fit(gate_size=16, views=4)
    passed = model.networks.evidence(lab.test).passed
    assert passed[~np.isin(lab.labels[lab.test], model.classes)].mean() < 0.2
    assert lab.rates(model)[0] >= 0.85
    low, high = model.networks.cascade.recheck
    assert low < model.rule.acceptance < high


def test_a_fine_tuned_detector_mines_and_learns(lab):
    tuning = {"design": "plain", "size": 16, "cut": 3, "fine_tuning": {"epochs": 12, "rate": 1e-2}}
    settings = {"network": tuning, "head": {"hidden": 0}}
    model = lab.fit(settings=settings, **HARD, mining_epochs=2, targets=["ring"], target_cap=100)
    weights, labels = model.background["weight"], lab.labels[model.background["row"]]
    assert weights.filter(labels == LOOKALIKE).mean() > weights.mean()
    recall, false_alarms = lab.rates(model)
    assert recall >= 0.8 and false_alarms < 0.3


def test_too_few_validation_targets_say_how_many_are_needed(lab):
    assert "at least 999 held-out images" in lab.fit(recall=0.999).warnings[0]
    unvalidated = np.where(lab.subsets == VAL, TRAIN, lab.subsets)
    model = lab.fit(subsets=unvalidated, method="outlier-exposure", gate_size=16, views=2)
    assert "there are 0" in model.warnings[0]
    assert model.networks.gate is None


def test_the_validation_images_of_one_specimen_count_as_one_target(lab):
    items = lab.items.with_columns(specimen=pl.when(pl.Series(lab.subsets == VAL)).then("label"))
    warning = lab.fit(items, recall=0.8, method="outlier-exposure").warnings[0]
    count = len(lab.config.detector.targets)
    assert f"held-out specimens of the targets, and there are {count}," in warning


def test_targets_that_cannot_be_told_apart_put_the_recall_out_of_reach(lab):
    twins = np.flatnonzero(lab.labels == "dot")[::2]
    items = lab.items.with_columns(lab.items["label"].clone().scatter(twins, "twin"))
    assert "out of reach" in lab.fit(items, targets=["dot", "twin"]).warnings[0]


def test_what_is_missing_is_named(lab):
    with pytest.raises(TaxasieveError, match="nearest labels are 'ring'"):
        require_targets(Detector(targets=("rnig",)), ["bar", "ring"])
    with pytest.raises(TaxasieveError, match="--background PATH"):
        require_targets(Detector(targets=("ring",)), ["ring"])
    with pytest.raises(TaxasieveError, match="no training images of 'ring'"):
        lab.fit(subsets=np.where(lab.labels == "ring", TEST, lab.subsets))
    with pytest.raises(TaxasieveError, match="no background images"):
        lab.fit(subsets=np.where(np.isin(lab.labels, ["ring", "cross"]), lab.subsets, TEST))


def test_targets_hidden_in_unlabelled_background_are_listed(lab, tmp_path):
    hidden = np.flatnonzero((lab.labels == "cross") & (lab.subsets == TRAIN))[:5]
    items = lab.unlabel(np.r_[np.flatnonzero(lab.labels != "cross"), hidden])
    model = lab.fit(items, targets=["cross"])
    assert lab.rates(model)[1] == 0
    describe(tmp_path, ImageSet.of(items), model, lab.config, lab.test, model.answers(lab.test))
    listed = pl.read_csv(tmp_path / "probable-targets.csv")["id"]
    assert len(listed) >= 4 and set(listed) <= set(items["id"][hidden])


def test_the_report_has_the_rates_the_weights_and_escaped_labels(lab, tmp_path):
    model, config = lab.fit(**HARD), changed(lab.config, {"detector": HARD})
    metrics, sections = describe(
        tmp_path, ImageSet.of(lab.items), model, config, lab.test, model.answers(lab.test)
    )
    assert metrics["detection"]["recall"]["share"] == lab.rates(model)[0]
    table = pl.read_csv(tmp_path / "background-weights.csv")
    assert table.columns == ["id", "label", "time", "target", "weight", "kept"]
    assert table.height == ((lab.subsets == TRAIN) & ~np.isin(lab.labels, model.classes)).sum()
    page = "".join(body for _, body in sections)
    assert "&lt;i&gt;near" in page and LOOKALIKE not in page
    plots = {path.stem for path in (tmp_path / "plots").iterdir()}
    assert plots == {"background-class-mix", "background-weights-by-day"}


def test_a_withheld_lookalike_is_named_as_the_kind_that_passes(lab):
    targets, images = ["cross", "ring"], ImageSet.of(lab.items)
    learnt = []

    def fit(subsets):
        learnt.append(set(lab.labels[subsets == TRAIN]) - set(targets))
        return lab.fit(subsets=subsets)

    found = unseen.summarise(unseen.withhold_in_turn(images, targets, lab.subsets, fit, 0))
    assert [len(each) for each in learnt] == [3] * 4 and not set.intersection(*learnt)
    assert {each["label"]: each["share"] for each in found["worst"]}[LOOKALIKE] > 0.7
    assert found["kinds"] == 4 and found["interval"][0] < found["share"] < found["interval"][1]
    assert unseen.withhold_in_turn(images, [*targets, "dot"], lab.subsets, fit, 0) is None


def test_kinds_that_were_all_rejected_promise_only_what_their_number_can():
    table = pl.DataFrame({"label": list("abcde"), "accepted": 0, "images": 100})
    # Jeffreys's interval for none of five.
    assert unseen.summarise(table)["interval"] == pytest.approx([0, 0.379], abs=1e-3)
