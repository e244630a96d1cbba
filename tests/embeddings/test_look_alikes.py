import shutil

import numpy as np
import polars as pl
import pytest

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.embeddings import groups, layout, search, store
from taxasieve.embeddings.space import Networks, stored, unit
from taxasieve.embeddings.suggestions import held_out_answers, labelling_order
from taxasieve.imaging.synthetic import write_classes
from taxasieve.networks.dinov2 import trunk as dinov2
from taxasieve.store.results import open_results
from taxasieve.store.review.reviewed import unbroken_run


def taxa(ids):
    return ids.str.split("/").list.first()


def clouds(sizes, noise=0.5):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    centres = rng.normal(size=(len(sizes), 192))
    return stored(centres[labels] + noise * rng.normal(size=(len(labels), 192))), labels


def test_explore_groups_every_image_and_similar_finds_the_rest(shapes, tmp_path, cli):
    data, out = shutil.copytree(shapes, tmp_path / "data"), tmp_path / "out"
    (data / "chain" / "broken.png").write_bytes(b"not a picture")
    assert "1 unreadable" in cli("explore", data, "-o", out).stdout
    table = pl.read_csv(out / "groups.csv")
    assert table.filter(pl.col("group").is_null())["id"].to_list() == ["chain/broken.png"]
    sizes = table.drop_nulls("group").group_by("group", taxa(pl.col("id"))).len()
    assert sizes["len"].sum() == 282
    assert sizes.group_by("group").agg(pl.col("len").max())["len"].sum() > 0.9 * 282

    write_classes(tmp_path / "elsewhere", {"needle": 1}, seed=5)
    (example,) = (tmp_path / "elsewhere" / "needle").iterdir()
    cli("similar", out, example, "-o", tmp_path / "like.csv")
    assert set(taxa(pl.read_csv(tmp_path / "like.csv")["id"][:20])) == {"needle"}
    star, other = table.filter(taxa(pl.col("id")) == "star")["id"]
    assert taxasieve.similar(out, star, top=3)["id"][0] == other
    with pytest.raises(TaxasieveError, match="neither a file nor the id"):
        taxasieve.similar(out, "nothing.png")
    with pytest.raises(TaxasieveError, match="has no predictions"):
        taxasieve.count(out, tmp_path / "counts.csv")


@pytest.mark.parametrize("size", [50, 3000])
def test_groups_keep_kinds_apart(size):
    vectors, labels = clouds([size] * 4)
    found = groups.form_groups(vectors, size // 5)
    assert len({*zip(found, labels, strict=True)}) == found.max() + 1 == size // 5


def test_tightness_is_the_mean_cosine_of_pairs_and_a_lone_kind_is_strangest():
    vectors, labels = clouds([30, 1])
    cosines = unit(vectors[:30]) @ unit(vectors[:30]).T
    tight = groups.tightness(np.array([30, 1]), groups.centres_of(vectors, labels))
    assert tight == pytest.approx([cosines[np.triu_indices(30, 1)].mean(), 0], abs=1e-4)
    assert groups.strangeness(vectors).argmax() == 30


def test_a_no_moves_its_look_alikes_down():
    vectors, labels = clouds([100, 100, 100])
    between = stored(unit(vectors[:1]) + unit(vectors[100:101]))
    for refused in (0, 1):
        scored = search.scores(vectors, between, vectors[labels == refused][:3])
        assert set(labels[search.best(scored, 80)]) == {1 - refused}


def test_checks_are_answered_without_their_own_labels():
    vectors, labels = clouds([40, 40, 1])
    rows = np.arange(81)
    said = held_out_answers(vectors, rows, labels, rows)
    assert (said == labels).tolist() == [True] * 80 + [False]
    answered = np.array([True, False, True, True])
    assert unbroken_run(np.array([2, 0, 1, 3]), answered).tolist() == [2, 0]


def test_the_class_with_the_fewest_labels_is_suggested_first():
    order = labelling_order(
        np.array([0, 1, 1, 1]), np.array([0.9, 0.5, 0.7, 0.6]), np.array([3, 1])
    )
    assert order.tolist() == [1, 3, 2, 0]


@pytest.mark.parametrize("count", [1, 4, 30])
def test_no_two_groups_share_a_cell_of_the_map(count):
    assert len({*map(tuple, layout.board(clouds([1] * count)[0]))}) == count


def test_large_images_get_dinov2_too_which_the_folder_then_keeps(
    animals, shapes, dinov2_file, tmp_path, monkeypatch, caplog
):
    table = pl.read_csv(animals).unique("specimen", keep="first", maintain_order=True)
    images = table.select(image=f"{animals.parent}/" + pl.col("image"))

    def neighbours_right(name):
        taxasieve.explore(images, tmp_path / name, threads=1)
        found = store.embeddings_of(open_results(tmp_path / name), 1)
        rows = images["image"].replace_strict(*found.members["id", "number"]).to_numpy()
        vectors, labels = unit(found.vectors[rows]), table["label"].to_numpy()
        return (labels[np.argsort(-vectors @ vectors.T)[:, 1:6]] == labels[:, None]).mean()

    offline = neighbours_right("offline")
    assert "could not be downloaded" in caplog.text
    with monkeypatch.context() as patch:
        patch.setattr(dinov2, "published_file", lambda: dinov2_file)
        assert neighbours_right("online") > offline + 0.03
        assert not Networks.suiting(taxasieve.read(shapes)).dinov2
    example = shutil.copy(images["image"][0], tmp_path / "example.jpg")
    assert taxasieve.similar(tmp_path / "online", example, top=1).row(0) == (images["image"][0], 1)
