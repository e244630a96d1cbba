import pytest

from taxasieve.core import threads
from taxasieve.core.errors import TaxasieveError
from taxasieve.training.config import RESNET, SIEVENET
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
        ({"recipe": "slow"}, "Choose from 'quick'"),
        ({"recipe": "inception-reference", "network": {"backbone": SIEVENET}}, "Name a timm"),
        ({"network": {"pretrained": False}}, "change 'pretrained'.*--backbone resnet18"),
        ({"network": {"cut": 2, "backbone": None}}, "change 'cut'"),
        ({"network": {"fine_tuning": {"frozen_stages": 1}}}, "change 'frozen_stages'"),
        ({"network": {"backbone": "sievenet"}}, "nearest are 'sievenet-2'"),
        ({"minutes": 0}, "minutes = 0"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(TaxasieveError, match=message):
        resolve(settings, {})


def test_cores_follow_slurm(monkeypatch):
    monkeypatch.setattr(threads, "cpu_count", lambda: 64)
    for allocation, cores in (("", 64), ("8", 8), ("128", 64), ("0", 64)):
        monkeypatch.setenv("SLURM_CPUS_PER_TASK", allocation)
        assert threads.allowed_cores() == cores


def test_weights_reach_the_companion_of_a_saved_configuration(tmp_path):
    (tmp_path / "config.toml").write_text(to_toml(resolve(None, {"recipe": "accurate"})))
    for name in ("first.safetensors", "second.safetensors"):
        config = resolve(tmp_path / "config.toml", {"network": {"weights": tmp_path / name}})
        assert config.companions[0].weights == config.network.weights == str(tmp_path / name)
        (tmp_path / "config.toml").write_text(to_toml(config))


@pytest.mark.parametrize("recipe", ["quick", "accurate"])
@pytest.mark.parametrize(
    "network",
    [{"pretrained": True}, {"cut": 1}, {"design": "multilayer"}, {"fine_tuning": {"processes": 0}}],
)
def test_restating_a_default_changes_nothing(recipe, network):
    assert resolve({"network": network}, {"recipe": recipe}) == resolve(None, {"recipe": recipe})


def test_a_saved_file_reruns_with_settings_that_its_backbone_ignored():
    assert resolve({"network": {"backbone": SIEVENET, "cut": 2}}, {}).network.cut == 2


@pytest.mark.parametrize("recipe", ["quick", "accurate"])
@pytest.mark.parametrize(("named", "usual"), [(RESNET, SIEVENET), (None, RESNET)])
def test_settings_for_resnet_mean_what_they_did_in_version_1(recipe, named, usual):
    config = resolve({"network": {"backbone": named}}, {"recipe": recipe}, usual)
    sizes, views = {"quick": ([80], 1), "accurate": ([64, 80], 8)}[recipe]
    assert [(each.backbone, each.size) for each in config.networks] == [(RESNET, s) for s in sizes]
    assert config.views == views
    assert "minutes" not in config.model_dump() and "distance" not in config.detector.model_dump()


def test_the_first_sievenet_keeps_its_weights_and_its_recipes():
    quick, accurate = (resolve({"recipe": x}, {}, "sievenet-1") for x in ("quick", "accurate"))
    assert quick.views == 8 and quick.network.trunk().weights_file().stem == "sievenet-1"
    assert [each.backbone for each in accurate.networks] == ["sievenet-1", "sievenet-1", RESNET]


@pytest.mark.parametrize("recipe", ["quick", "fast", "accurate"])
@pytest.mark.parametrize(("before", "after"), [(SIEVENET, RESNET), (RESNET, SIEVENET)])
def test_another_backbone_brings_its_own_form_of_a_saved_recipe(tmp_path, recipe, before, after):
    def settings(backbone, name=recipe):
        return resolve(None, {"recipe": name, "seed": 5, "network": {"backbone": backbone}})

    (file := tmp_path / "config.toml").write_text(to_toml(settings(before)))
    assert resolve(file, {"network": {"backbone": after}}) == settings(after)
    for other in ("quick", "accurate"):
        assert resolve(file, {"recipe": other}) == settings(before, other)
    assert resolve(file, {"recipe": "inception-reference"}).network.backbone.startswith("incep")
