import pytest

from taxasieve.data import threads
from taxasieve.data.errors import TaxasieveError
from taxasieve.training.recipes import RECIPES, resolve, to_toml, without_paths


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_saved_configuration_resolves_to_itself(recipe, tmp_path):
    config = resolve(None, {"recipe": recipe, "data": "images", "seed": 4})
    (tmp_path / "config.toml").write_text(to_toml(config))
    assert resolve(tmp_path / "config.toml", {}) == config


def test_options_win_over_the_file_and_its_paths_are_relative_to_it(tmp_path):
    file = tmp_path / "config.toml"
    file.write_text('seed = 1\ndata = "images"\n[head]\nhidden = 7\n')
    config = resolve(file, {"seed": 2, "recipe": None})
    assert (config.seed, config.head.hidden, config.data) == (2, 7, str(tmp_path / "images"))
    assert without_paths(config)["data"] == "images"


def test_another_recipe_is_not_drowned_by_a_saved_file(tmp_path):
    file = tmp_path / "config.toml"
    file.write_text(to_toml(resolve(None, {"seed": 5})))
    wanted = resolve(None, {"seed": 5, "recipe": "accurate"})
    assert resolve(file, {"recipe": "accurate"}) == wanted


def test_one_weights_file_serves_the_whole_ensemble(tmp_path):
    network = {"backbone": "resnet34", "weights": tmp_path / "w.safetensors"}
    config = resolve(None, {"recipe": "accurate", "network": network})
    assert {(each.backbone, each.weights) for each in config.companions} == {
        ("resnet34", str(tmp_path / "w.safetensors"))
    }


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"head": {"hiden": 3}}, "head.hiden = 3: there is no such setting"),
        ({"precision": 90}, "precision = 90"),
        ({"recipe": "fast"}, "Choose from 'quick'"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(TaxasieveError, match=message):
        resolve(settings, {})


def test_cores_follow_slurm_and_a_container_quota(monkeypatch, tmp_path):
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "_CGROUP", tmp_path)
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert threads.allowed_cores() == 64
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "8")
    assert threads.allowed_cores() == 8
    (tmp_path / "cpu.max").write_text("250000 100000\n")
    assert threads.allowed_cores() == 3
