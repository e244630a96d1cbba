"""Classes that change between two runs, and training on what was labelled in the page."""

import shutil

import polars as pl
import pytest
from review_data import decide

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.formats.tables.class_table import read_class_table
from taxasieve.store.review.class_changes import change_class
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.group_labels import save_marks
from taxasieve.store.review.reviewed import open_reviewed, random_order
from taxasieve.store.taxonomy import Taxonomy
from taxasieve.training.data.labelled import load_labelled
from taxasieve.training.recipes import resolve


def split_of(run):
    return pl.read_csv(run / "split.csv", infer_schema=False)


def test_a_table_merges_drops_and_splits_off_and_the_runs_still_compare(run, shapes, tmp_path):
    off = split_of(run).filter(label="detritus")["id"][::2]
    rows = ["label;new_label;id", "needle;long;", "chain;long;", "star;Drop;"]
    (tmp_path / "t.csv").write_text("\n".join([*rows, *(f";flake;{name}" for name in off)]))
    taxasieve.train(None, tmp_path / "b", previous=run, classes=tmp_path / "t.csv", threads=1)
    both = split_of(tmp_path / "b").join(split_of(run), "id").drop_nulls("label")
    assert set(both["label"]) == {"long", "flake", "detritus", "round cell"}
    assert both["split"].equals(both["split_right"], check_names=False)
    assert "test" in both.filter(label="flake")["split"]
    found = taxasieve.compare([run, tmp_path / "b"], tmp_path / "both")
    assert "'chain + long + needle', 'detritus + flake'" in found["warnings"][-1]


def test_a_warning_counts_the_images_of_a_dropped_class(shapes, tmp_path):
    (tmp_path / "t.csv").write_text("label,new_label\nstar,drop\n")
    options = {"data": shapes, "classes": tmp_path / "t.csv", "find_specimens": False}
    (warning,) = load_labelled(resolve(None, options), 1).warnings
    assert warning.startswith("2 images are left out, each because its class is dropped: 'star/")


def test_folders_that_were_renamed_or_removed_keep_their_split(run, shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    (data / "needle").rename(data / "spike")
    shutil.rmtree(data / "chain")
    taxasieve.train(data, tmp_path / "b", previous=run, threads=1)
    before, after = split_of(run).filter(label="needle"), split_of(tmp_path / "b")
    assert after.filter(label="spike")["split"].to_list() == before["split"].to_list()
    found = taxasieve.compare([run, tmp_path / "b"], tmp_path / "both")
    assert "'chain' are only in run" in found["warnings"][-2]


def test_merged_classes_are_scored_as_one(tmp_path):
    header = "id,label,prediction\n"
    (tmp_path / "a.csv").write_text(header + "1,x,y\n2,y,y\n3,z,z\n4,z,x\n")
    (tmp_path / "b.csv").write_text(header + "1,x,x\n2,x,x\n3,z,z\n4,z,z\n5,new,z\n")
    found = taxasieve.compare([tmp_path / "a.csv", tmp_path / "b.csv"], tmp_path / "both")
    assert found["differences"]["b.csv"]["accuracy"]["difference"] == pytest.approx(1 - 3 / 4)


@pytest.mark.parametrize(
    ("rows", "message"),
    [("a,", "or 'drop'"), ("a,b\na,c", "two new labels"), ("aa,b", "Nearest to 'aa' are 'a'")],
)
def test_a_doubtful_class_table_is_refused(tmp_path, rows, message):
    (tmp_path / "t.csv").write_text(f"Label,New label\n{rows}\n")
    with pytest.raises(TaxasieveError, match=message):
        read_class_table(tmp_path / "t.csv", pl.DataFrame({"id": ["1"], "label": ["a"]}))


def test_changes_made_in_a_reviewed_run_apply_to_its_data(run, shapes, tmp_path):
    first = shutil.copytree(run, tmp_path / "first", ignore=shutil.ignore_patterns("review"))
    store = Decisions(first / "results")
    change_class(store, "needle", "chain", "Ann")
    change_class(store, "star", None, "Ann")
    decide(open_reviewed(first), {split_of(run).filter(label="star")["id"][0]: "chain"})
    items = load_labelled(resolve(None, {"data": shapes, "reviews": [first]}), 1).items
    assert dict(items["label"].value_counts().rows()) == {
        "chain": 101,
        "detritus": 120,
        "round cell": 60,
    }


def test_group_labels_only_teach_and_random_checks_are_the_test(shapes, tmp_path):
    taxasieve.explore(shapes, out := tmp_path / "out", threads=1)
    with pytest.raises(TaxasieveError, match="Nothing has been labelled"):
        taxasieve.train(out, tmp_path / "run")
    results = open_reviewed(out)
    ids = results.scan().drop_nulls("prediction").collect()["id"]
    ids = ids.gather(random_order(ids)).to_list()
    checks, assumed, picked = ids[:100], ids[100:220], ids[220:]
    decide(results, {name: name.split("/")[0] for name in checks + picked})
    for label in ("detritus", "needle", "chain", "round cell", "star"):
        own = [(name, None) for name in assumed if name.startswith(label)]
        save_marks(Decisions(out), "assumed", own, label, "Ann")
    assert taxasieve.train(out, tmp_path / "run", threads=1)["accuracy"] > 0.85
    subsets = dict(split_of(tmp_path / "run")["id", "split"].rows())
    assert {name for name in ids if subsets[name] == "test"} == set(checks)
    assert {subsets[name] for name in assumed} == {"train"}
    held_out = tmp_path / "run" / "model" / "validation.parquet"
    assert pl.read_parquet(held_out).height <= len(picked)

    refused = [name for name in assumed if name.startswith("needle")]
    save_marks(Decisions(out), "rejected", [(name, None) for name in refused], "chain", "Ann")
    config = resolve(None, {"data": out, "detector": {"targets": ["chain"]}})
    hard = load_labelled(config, 1).items.filter("hard")
    assert dict(hard["id", "label"].rows()) == dict.fromkeys(refused, "other")


def test_a_changed_class_gets_the_lineage_that_its_parts_share():
    lineages = {"a": ("F", "G", "a"), "b": ("F", "G", "b"), "c": ("F", "H", "c")}
    tree = Taxonomy(ranks=("family", "genus", "species"), lineages=lineages)
    after = tree.after({"a": "ab", "b": "ab", "c": "see"}).lineages
    assert (after["ab"], after["see"]) == (("F", "G"), ("F", "H", "c"))
