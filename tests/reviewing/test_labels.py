"""Single cases of what `test_labels_property` tries at random, and what its model leaves out."""

import shutil
import sqlite3
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import polars as pl
import pytest
from review_data import audit, decide, make_results
from starlette.testclient import TestClient

import taxasieve
from taxasieve.counting.counts import CountOptions, count_results
from taxasieve.reviewing.server.app import make_app
from taxasieve.reviewing.session import Session
from taxasieve.store.results import open_results
from taxasieve.store.review.class_changes import change_class
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.group_labels import save_marks
from taxasieve.store.review.reviewed import labels_of, open_reviewed
from taxasieve.training.data.labelled import load_labelled
from taxasieve.training.data.previous_split import with_previous_split
from taxasieve.training.recipes import resolve
from taxasieve.training.run.run_folder import split_of

STEPS = map(str, count())


@pytest.fixture
def connect():
    """Gives a function that makes calls. With `step=True` it adds what a step needs."""
    with ExitStack() as stack:

        def start(folder, looks=False):
            stack.enter_context(closing((session := Session(open_reviewed(folder))).index))
            client = stack.enter_context(TestClient(make_app(session, "Ann")))

            def call(name, status=200, **body):
                step = {"step": next(STEPS)} if body.get("step") is True else {}
                if step:
                    revision = call("overview")["class_revision"]
                    body = {"class_revision": revision, "who": "Ann"} | body | step
                response = client.post(f"/api/{name}", json=body)
                assert response.status_code == status, response.text
                return response.json() | step

            while looks and not call("prepare")["ready"]:
                pass
            return call

        yield start


@pytest.fixture(scope="module")
def explored_once(shapes, tmp_path_factory):
    root = tmp_path_factory.mktemp("explored")
    for taxon in ("needle", "round cell", "chain"):
        (root / "images" / taxon).mkdir(parents=True)
        for path in sorted((shapes / taxon).iterdir())[:12]:
            shutil.copy(path, root / "images" / taxon)
    taxasieve.explore(root / "images", root / "out", groups=3, threads=1)
    return root


@pytest.fixture
def explored(explored_once, tmp_path):
    return Path(shutil.copytree(explored_once / "out", tmp_path / "out"))


def ids_of(page):
    return [item["id"] for item in page["items"]]


def all_ids(folder):
    return open_results(folder).scan().collect()["id"].to_list()


def test_class_changes_of_an_earlier_release_give_the_same_labels(tmp_path):
    results, _ = make_results(tmp_path / "out")
    (store := Decisions(results.folder)).path.parent.mkdir()
    with closing(sqlite3.connect(store.path)) as db:
        db.executescript((Path(__file__).parents[1] / "released/class-changes-3.sql").read_text())

    def found():
        rows = labels_of(results)["id", "label", "dropped", "who", "refused"].rows()
        return {int(name[3:-4]): tuple(rest) for name, *rest in rows}

    expected = {
        0: ("Mayfly", None, "P0", None),
        1: ("Mayfly", None, "P1", None),
        3: ("Leuctra", None, "A", None),
        5: ("Leuctra", None, "P5", None),
        6: (None, None, "A", None),
        7: ("Mayfly", None, None, None),
        12: ("Baetis", None, "A", None),
        # That release gave these two back to the model, and left the group's label on the third.
        2: (None, "bubble", "P2", None),
        4: (None, "bubble", "P4", None),
        9: (None, None, None, ["Leuctra"]),
    }
    stored = store.path.read_bytes()
    assert found() == expected and store.path.read_bytes() == stored
    store.create()
    assert found() == expected
    store.undo_all([22], who="A")
    assert found() == expected | {3: (None, "bubble", "P3", None)}


def test_a_dropped_class_gives_no_label_back_and_is_counted_nowhere(tmp_path, connect):
    results, truth = make_results(tmp_path / "out", ["s1"])
    audit(results, truth, "all", ["s1"], 60)
    call = connect(results.folder)
    assert call("page", queue="dropped")["items"] == call("page", queue="assumed")["items"] == []
    call("change_class", step=True, old="Novum", new=None)
    call("change_class", step=True, old="Baetis", new="Mayfly")
    true = pl.Series([*truth.values()]).replace("Baetis", "Mayfly").value_counts().rows()
    wanted = {label: size for label, size in true if label != "Novum"}
    assert sum(wanted.values()) < 60
    counts = taxasieve.count(results.folder, tmp_path / "counts.csv")
    assert dict(counts["label", "estimate"].rows()) == wanted
    audited = taxasieve.audit(results.folder)
    assert dict(audited["label", "estimate"].rows()) == pytest.approx(wanted)
    shown = call("audit_estimates", audit=1, within=10, relative=True)
    assert {row["label"]: row["estimate"] for row in shown["rows"]} == pytest.approx(wanted)
    assert (shown["checks"], shown["unsure"]) == (60, 0)
    assert len(call("page", queue="dropped")["items"]) == 60 - sum(wanted.values())


def test_some_samples_counted_alone_have_a_row_for_a_taxon_named_in_another(tmp_path):
    results, _ = make_results(tmp_path / "out")
    decide(results, {"s1/0.png": "Novum"})
    rows = count_results([results.some(results.parts[1:])], CountOptions()).rows
    assert rows.filter(label="Novum")["unit", "validated"].rows() == [("s2", 0)]


def test_a_changed_label_from_ecotaxa_is_exported_with_who_changed_it(tmp_path, caplog):
    def validated(rows):
        labels = {"s1/0.png": "Baetis", "s1/1.png": "Elmis", "s1/2.png": "Leuctra"}
        label = pl.col("id").replace_strict(labels, default=None)
        return rows.with_columns(label=label, status=pl.lit("validated"))

    results, _ = make_results(tmp_path / "out", ["s1"], edit=validated)
    change_class(Decisions(results.folder), "Baetis", "Mayfly", "Bo")
    change_class(Decisions(results.folder), "Elmis", None, "Bo")
    table = taxasieve.export(results.folder, tmp_path / "ecotaxa_a.tsv", format="ecotaxa")
    assert table["id", "category", "person"].rows() == [("s1/0.png", "Mayfly", "Bo")]
    assert "keep the label that they have in EcoTaxa" in caplog.text


def test_a_stale_tab_is_told_what_became_of_its_class(tmp_path, connect):
    call = connect(make_results(tmp_path / "out")[0].folder)
    merge = call("change_class", step=True, old="Elmis", new="Baetis")
    body = {"step": True, "labels": [["Elmis", {"s1/0.png": 0}]]}
    refusal = call("decide_all", 409, class_revision=0, **body)
    assert "merged 'Elmis' into 'Baetis'" in refusal["error"]
    call("undo_step", step=merge["step"], who="Ann")
    assert call("decide_all", class_revision=0, **body)["states"]["s1/0.png"]["label"] == "Elmis"


def test_an_alerts_link_lists_the_decided_images_too(tmp_path, connect):
    results, _ = make_results(tmp_path / "out")
    rows = results.scan().filter(sample="s1").collect()
    found, other = (rows.filter(prediction=name)["id"].to_list() for name in ("Elmis", "Baetis"))
    decide(results, dict.fromkeys([*found, other[0]], "Elmis") | {found[0]: "Baetis"})
    call, link = connect(results.folder), {"queue": "all", "taxon": "Elmis", "sample": "s1"}
    assert call("page", **link)["items"] == []
    call("change_class", step=True, old="Elmis", new="Beetle")
    assert set(ids_of(call("page", **link, decided=True))) == {*found[1:], other[0]}
    assert ["Beetle", len(found)] in call("overview", queue="all", sample="s1", decided=True)[
        "taxa"
    ]


def test_a_search_splits_a_class_off(explored, connect):
    ids = all_ids(explored)
    decide(open_results(explored), {n: "chain" if "chain" in n else "other" for n in ids})
    first, *needles = (name for name in ids if name.startswith("needle"))
    call = connect(explored, looks=True)
    call("decide_all", step=True, labels=[["needle", {first: 10**6}]])
    assert set(ids_of(call("like", ids=[first], label="needle"))[:11]) == set(needles)
    # A label that was chosen when "needle" was there to choose is an answer.
    call("decide_all", step=True, labels=[["odd", {needles[0]: 10**6}]])
    call("reject", step=True, ids=[needles[1]], label="needle")
    assert not set(needles[:2]) & set(ids_of(call("like", ids=[first], label="needle")))
    assert call("states", ids=[needles[1]])["states"][needles[1]]["label"] == "other"


def test_splits_and_moves_outlive_moved_and_archived_images(explored_once, tmp_path, connect):
    images, out = shutil.copytree(explored_once / "images", tmp_path / "images"), tmp_path / "out"
    taxasieve.explore(images, out, groups=3, threads=1)

    def groups():
        table = pl.read_csv(out / "groups.csv").group_by("group").agg("id")
        return {number: set(ids) for number, ids in table.rows()}

    before, call = groups(), connect(out, looks=True)
    pieces = call("split_group", step=True, group=1)["groups"]
    stray = min(before[2])
    thrown = call("move_members", step=True, ids=[stray])
    split = {number: set(ids_of(call("group", group=number))) for number in pieces}
    (images / stray).rename(images / (moved := f"{stray}.moved.png"))
    shutil.rmtree(out / "embeddings")
    gone = min(before[3])
    (images / gone).unlink()
    taxasieve.explore(images, out, threads=1)
    assert groups().items() >= (split | {2: before[2] - {stray}, None: {moved}}).items()

    call = connect(out, looks=True)
    call("undo_step", step=thrown["step"], who="Ann")
    assert set(ids_of(call("group", group=2))) == before[2] - {stray} | {moved}
    for queue in ("all", "random"):
        assert len(ids := ids_of(call("page", queue=queue))) == 35 and gone not in ids
    assert call("page", queue="all")["archived"] == 1
    assert {each["name"]: each["left"] for each in call("overview")["queues"]}["all"] == 35


def test_a_runs_images_lose_their_labels_as_the_page_says(run, shapes, tmp_path, connect):
    first = shutil.copytree(run, tmp_path / "first", ignore=shutil.ignore_patterns("review"))
    call, needles = connect(first), split_of(first).filter(label="needle")
    assert {"label": "needle", "seen": needles.height, "assumed": 0, "predicted": 0} in call(
        "classes"
    )["classes"]
    (junk, unsure), (tested,) = (
        needles.filter(split="train")["id"][:2],
        needles.filter(split="test")["id"][:1],
    )
    call("decide_all", step=True, labels=[["junk", {junk: 0}], [None, {unsure: 0, tested: 0}]])
    call("change_class", step=True, old="junk", new=None)
    options = {"data": shapes, "reviews": [first], "previous": first, "find_specimens": False}
    labelled = load_labelled(resolve(None, options), 1)
    assert set(labelled.items.filter(label="needle")["id"]) == set(needles["id"]) - {junk, unsure}
    assert dict(labelled.left_out["id", "error"].rows()).items() >= {
        (junk, "its class is dropped"),
        (unsure, "it was marked unsure in a review"),
    }

    call("decide_all", step=True, labels=[["junk", {tested: 10**6}]])
    call("change_class", step=True, old="junk", new=None)
    save_marks(
        Decisions(first / "results"), "assumed", [(junk, None), (tested, None)], "chain", "A"
    )
    items = with_previous_split(load_labelled(resolve(None, options), 1), first)
    again = items.filter(pl.col("id").is_in([f"first/{junk}", f"first/{tested}", junk, tested]))
    assert again["label", "assumed", "split"].rows() == [("chain", True, None)] * 2


def test_a_new_name_does_not_validate_a_runs_labels(run, tmp_path):
    first = shutil.copytree(run, tmp_path / "first", ignore=shutil.ignore_patterns("review"))
    change_class(Decisions(first / "results"), "needle", "spike", "Ann")
    table = taxasieve.export(first, tmp_path / "table.csv")
    assert table["label", "status"].unique().rows() == [("spike", "renamed")]


def test_a_table_of_checks_means_the_class_that_has_the_name_now(tmp_path):
    results, _ = make_results(tmp_path / "out")
    change_class(Decisions(results.folder), "Baetis", "Mayfly", "Ann")

    def answer(name):
        (tmp_path / "checks.csv").write_text(f"id,label\n{name},Baetis\n")
        taxasieve.audit(results.folder, answers=tmp_path / "checks.csv")
        return labels_of(results).filter(id=name)["label"].item()

    assert answer("s1/0.png") == "Mayfly"
    decide(results, {"s1/1.png": "Baetis"})
    assert answer("s1/2.png") == "Baetis"


def test_a_renamed_class_keeps_its_examples_and_the_largest_have_a_queue(connect, tmp_path):
    sizes = {
        "biovolume_px": pl.int_range(pl.len()) % 7 * 100.0 + pl.int_range(pl.len()),
        "pixel_um": 2.0,
    }
    results, _ = make_results(
        tmp_path / "out", ["s1"], 9, edit=lambda rows: rows.with_columns(**sizes)
    )
    call, ids = connect(results.folder), all_ids(results.folder)
    assert ids_of(call("page", queue="largest")) == [ids[n] for n in (6, 5, 4, 3, 2, 8, 1, 7, 0)]
    examples = call("references", label="Baetis")["references"]
    call("change_class", step=True, old="Baetis", new="mayfly")
    assert call("references", label="mayfly")["references"] == examples != []
