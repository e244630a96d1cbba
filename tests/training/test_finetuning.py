import numpy as np
import pytest
import torch

from taxasieve.imaging.image_set import ImageSet
from taxasieve.imaging.preprocessing import squares
from taxasieve.training.classifier import fit_classifier
from taxasieve.training.data.labelled import load_labelled
from taxasieve.training.data.subsets import choose_subsets
from taxasieve.training.finetuning import loop
from taxasieve.training.heads.tasks import TrainingTask
from taxasieve.training.recipes import changed, resolve
from taxasieve.training.trainer import Trainer
from taxasieve.training.trunks import FrozenTrunk, freeze


@pytest.fixture(scope="module")
def shared_data(shapes, tiny_timm):
    config = resolve(tiny_timm, {"data": shapes})
    items = load_labelled(config, 1).items
    return config, ImageSet.of(items), choose_subsets(items, config).subsets


@pytest.mark.parametrize(("rounded", "kept"), [(0.796, True), (0.794, False)])
def test_int8_is_kept_only_within_half_a_point(shared_data, tmp_path, rounded, kept):
    config, image_set, _ = shared_data
    network, rows, seen = config.network.model_copy(update={"int8": True}), np.arange(0, 280, 4), {}

    def judge(features):
        seen[features.graph.stem] = features.get(rows)[0].astype(float)
        return rounded if features.graph.stem == "int8" else 0.8

    freeze(network.trunk(), tmp_path, image_set, rows, judge)
    assert (f'"int8": {str(kept).lower()}') in (tmp_path / "trunk.json").read_text()
    said = FrozenTrunk(tmp_path, network, image_set, 1).warnings()
    assert "slower" not in (tmp_path / "trunk.json").read_text()
    assert len(said) == (not kept)
    assert all("from 0.800 to 0.794" in each and "times as long" in each for each in said)
    assert 0 < np.abs(seen["int8"] - seen["float"]).mean() < 0.05 * np.abs(seen["float"]).mean()


def fine_tune(shared_data, cache, **schedule):
    config, image_set, _ = shared_data
    config = changed(config, {"network": {"fine_tuning": {"epochs": 3, "batch": 32, **schedule}}})
    truth = image_set.codes(sorted(image_set.items["label"].unique()))
    task = TrainingTask(rows=np.arange(len(truth)), answers=truth, outputs=5, originals=len(truth))
    tuning, checkpoint = Trainer(image_set, cache, 1).epoch_tuning(config.network, task, config)
    tuning.run(checkpoint, np.inf)
    pixels = torch.from_numpy(squares(image_set.particles(task.rows), 32))
    with torch.no_grad():
        return tuning.model(pixels, torch.from_numpy(image_set.sizes)), truth


def test_fine_tuning_resumes_from_its_last_epoch_to_the_same_end(
    shared_data, tmp_path, monkeypatch
):
    save, epochs = loop.Learner._save, []

    def save_and_die_once(learner, checkpoint):
        save(learner, checkpoint)
        epochs.append(learner.step / learner.period)
        if epochs == [1]:
            raise KeyboardInterrupt

    unbroken, _ = fine_tune(shared_data, tmp_path / "unbroken", augment=["rotation"])
    monkeypatch.setattr(loop, "_SAVE_SECONDS", -1)
    monkeypatch.setattr(loop.Learner, "_save", save_and_die_once)
    with pytest.raises(KeyboardInterrupt):
        fine_tune(shared_data, tmp_path / "broken", augment=["rotation"])
    resumed, _ = fine_tune(shared_data, tmp_path / "broken", augment=["rotation"])
    assert epochs == [1, 2, 3]
    assert torch.equal(resumed, unbroken)


def test_two_processes_learn_together(shared_data, tmp_path):
    logits, truth = fine_tune(shared_data, tmp_path, processes=2, epochs=6, rate=0.01)
    assert (logits.argmax(1).numpy() == truth).mean() > 0.7


def test_an_ensemble_of_a_fine_tuned_and_a_frozen_network(shared_data, tmp_path):
    config, image_set, subsets = shared_data
    changes = {"views": 2, "network": {"fine_tuning": {"epochs": 2, "frozen_stages": 1}}}
    config = changed(config, changes | {"companions": [config.network.model_dump()]})
    model = fit_classifier(Trainer(image_set, tmp_path, 1), config, subsets)
    test = np.flatnonzero(subsets == 2)
    assert len({member.trunk.folder for member in model.networks.members}) == 2
    assert (model.answers(test).predicted == image_set.codes(model.classes)[test]).mean() > 0.75
