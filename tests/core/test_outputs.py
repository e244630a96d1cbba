"""No command may cost a user a file, wherever it is stopped."""

import json
import os
import shutil
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from review_data import audit, make_results

import taxasieve
from taxasieve import TaxasieveError
from taxasieve.core.files import write_csv
from taxasieve.core.outputs import Output
from taxasieve.evaluation import figures, scoring
from taxasieve.evaluation.comparing import comparison_report
from taxasieve.studies.imbalance import report

_WRITING = os.O_WRONLY | os.O_RDWR
# A row with an id and no name is not looked up, so nothing is sent here.
NO_SERVICE = "http://"
FOREIGN = [
    *("notes.txt", "config.toml", "specimens.csv", "report.html", "counts-wide.csv"),
    *(f"{folder}/mine.png" for folder in ("plots", "model", "ifcb-h5", "Baetis", "results/parts")),
    *("parts/mine.parquet", "plots/confusion-matrix.png", ".mine.unfinished", "trials/mine.npz"),
]


class Killed(BaseException):
    pass


class Disk:
    """Counts the changes to a folder. From one of them on it allows none, as after a kill."""

    root, left = None, 0

    @classmethod
    def hook(cls, event, arguments):
        changes = event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "shutil.rmtree")
        if not cls.root or not (changes or (event == "open" and arguments[2] & _WRITING)):
            return
        # Freeing a lock is the system's work.
        if str(arguments[0]).startswith(cls.root) and ".lock-" not in str(arguments[0]):
            cls.left -= 1
            if cls.left < 0:
                raise Killed

    @classmethod
    @contextmanager
    def killed_after(cls, changes, folder):
        cls.root, cls.left = str(folder), changes
        try:
            with suppress(Killed):
                yield
        finally:
            cls.root = None


sys.addaudithook(Disk.hook)


@pytest.fixture
def commands(run, shapes, tiny, tmp_path, monkeypatch):
    """Each command, writing into a folder. Plots are slow, so one stands for all."""
    one = {"confusion-matrix": figures.Plot(b"svg", b"png", 5)}
    monkeypatch.setattr(scoring.score_plots, "draw_all", lambda *_: dict(one))
    monkeypatch.setattr(scoring, "render_report", lambda *_: "page")
    for module in (comparison_report, report):
        monkeypatch.setattr(module, "_plots", lambda *_: one)
        monkeypatch.setattr(module, "render", lambda *_, **__: "page")
    results, truth = make_results(tmp_path / "reviewed")
    audit(results, truth, "all", ["s1", "s2"], 35)
    out, study = results.folder, {"splits": 2, "methods": "prior-0.3", "cache": tmp_path / "cache"}
    return {
        "train": lambda to, **o: taxasieve.train(shapes, to, config=tiny, threads=1, **o),
        "predict": lambda to, **o: taxasieve.predict(
            run, shapes / "chain", to, specimen=r"(\d)\.", **o
        ),
        "evaluate": lambda to, **o: taxasieve.evaluate(run / "predictions.csv", to, **o),
        "compare": lambda to, **o: taxasieve.compare([run, run / "predictions.csv"], to, **o),
        "study": lambda to, **o: taxasieve.study_imbalance(shapes, to, config=tiny, **study, **o),
        "count": lambda to, **o: taxasieve.count(out, to / "counts.csv", wide="count", **o),
        "audit": lambda to, **o: taxasieve.audit(out, to / "checks.csv", draw=3, **o),
        "export": lambda to, **o: taxasieve.export(out, to, format="folders", **o),
    }


@pytest.mark.parametrize(
    "name", ["train", "predict", "evaluate", "compare", "study", "count", "audit", "export"]
)
def test_a_command_killed_at_any_point_leaves_foreign_files_untouched(commands, name, tmp_path):
    command, rng = commands[name], np.random.default_rng(0)
    with Disk.killed_after(10**6, tmp_path / "whole"):
        command(tmp_path / "whole")
    changes, slow = 10**6 - Disk.left, name in ("train", "study")
    # Publishing comes last, and is where files could be lost.
    points = changes - 1 - rng.permutation(min(changes, 40))[: 2 if slow else 8]
    for number, point in enumerate([*points, rng.integers(changes)]):
        folder, overwrite = tmp_path / f"try-{number}", bool(number % 2)
        if overwrite:
            shutil.copytree(tmp_path / "whole", folder)
        with Disk.killed_after(0 if overwrite else point, folder):
            command(folder, overwrite=overwrite)
        # `predict` takes a folder that holds `model` for a training run.
        mine = [folder / each for each in FOREIGN if name != "predict" or "model" not in each]
        for path in mine:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("mine")
        with Disk.killed_after(point, folder), suppress(TaxasieveError):
            command(folder, overwrite=overwrite)
        assert [path.read_text() for path in mine] == ["mine"] * len(mine)
        command(folder, overwrite=True)
        assert [path.read_text() for path in mine] == ["mine"] * len(mine)
        assert [path.name for path in folder.rglob("*unfinished*")] == [".mine.unfinished"]


def publish(folder, **files):
    with Output(folder).replacing(overwrite=True) as staging:
        for name, text in files.items():
            (staging / f"{name}.txt").write_text(text)


def test_only_what_is_as_we_wrote_it_is_replaced_or_removed(tmp_path, caplog):
    publish(tmp_path, a="1", b="1", c="1", d="1")
    for name in "bd":
        (tmp_path / f"{name}.txt").write_text("edited")
    publish(tmp_path, a="2", b="2")
    shown = {path.name: path.read_text() for path in tmp_path.glob("*.txt")}
    assert shown == {"a.txt": "2", "b.txt": "edited", "b.new.txt": "2", "d.txt": "edited"}
    assert "The new version is 'b.new.txt'" in caplog.text and "'d.txt'" in caplog.text
    (tmp_path / "b.txt").unlink()
    publish(tmp_path, b="3")
    assert sorted(path.name for path in tmp_path.glob("*.txt")) == ["b.txt", "d.txt"]


@pytest.mark.parametrize("name", ["count", "audit", "export", "names"])
def test_a_users_file_is_kept_even_when_it_is_named_and_overwrite_is_given(tmp_path, name):
    results, truth = make_results(tmp_path / "out")
    audit(results, truth, "all", ["s1"], 35)
    (taxa := tmp_path / "taxa.csv").write_text("label,scientific_name_id\nElmis,1\n")
    command = {
        "count": lambda to: taxasieve.count(results.folder, to, page=True, overwrite=True),
        "audit": lambda to: taxasieve.audit(results.folder, to, draw=3, overwrite=True),
        "export": lambda to: taxasieve.export(results.folder, to, overwrite=True),
        "names": lambda to: taxasieve.names(taxa, to, service=NO_SERVICE, overwrite=True),
    }[name]
    mine = {tmp_path / "mine.csv": "id,label\ns1/0.png,Elmis\n", tmp_path / "mine.html": "<p>Mine"}
    for path, text in mine.items():
        path.write_text(text)
    table = command(tmp_path / "mine.csv")
    assert {path: path.read_text() for path in mine} == mine
    assert pl.read_csv(tmp_path / "mine.new.csv").height == table.height


def test_an_empty_file_gives_up_its_name(tmp_path):
    results, _ = make_results(tmp_path / "out")
    (path := tmp_path / "counts.csv").touch()
    taxasieve.count(results.folder, path, overwrite=True)
    assert pl.read_csv(path).height == 6


def test_exported_labels_are_replaced_only_by_another_export(run, tmp_path):
    results, truth = make_results(tmp_path / "out")
    audit(results, truth, "all", ["s1"], 3)
    for _ in range(2):
        taxasieve.export(results.folder, tmp_path / "d.csv", overwrite=True)
        taxasieve.export(results.folder, tmp_path / "d", format="folders", overwrite=True)
    with pytest.raises(TaxasieveError, match="holds exported labels"):
        taxasieve.audit(results.folder, tmp_path / "d.csv", draw=3, overwrite=True)
    with pytest.raises(TaxasieveError, match="holds exported labels"):
        taxasieve.evaluate(run / "predictions.csv", tmp_path / "d", overwrite=True)
    with pytest.raises(TaxasieveError, match="holds a model or results"):
        taxasieve.export(results.folder, results.folder, format="folders", overwrite=True)
    assert len(list(tmp_path.glob("d/*/*.png"))) == pl.read_csv(tmp_path / "d.csv").height == 3


def test_counts_without_a_record_are_the_users(old, tmp_path, caplog):
    path = shutil.copy(old / "expected" / "classifier-counts.csv", tmp_path / "counts.csv")
    path.write_text(edited := path.read_text() + "my own row\n")
    (tmp_path / "counts.html").write_text("<p>Mine")
    table = taxasieve.count(old / "classifier-out", path, page=True, overwrite=True)
    assert path.read_text() == edited and (tmp_path / "counts.html").read_text() == "<p>Mine"
    assert pl.read_csv(tmp_path / "counts.new.csv").height == table.height
    assert "not up to date: 'counts.csv', 'counts.html'" in caplog.text


def test_a_file_with_the_bytes_that_would_be_written_keeps_its_name(tmp_path):
    (tmp_path / "a.txt").write_text("1")
    publish(tmp_path, a="1")
    publish(tmp_path, a="2")
    assert [path.read_text() for path in tmp_path.glob("*.txt")] == ["2"]


def test_only_a_runs_own_stores_are_ours_without_a_record(old):
    (edited := old / "detector" / "model" / "gate-head.onnx").write_text("mine")
    shutil.rmtree(old / "detector" / "results")
    shutil.copytree(old / "detector-out", old / "detector" / "results")
    predicted = sorted(old.glob("detector/results/**/*"))
    publish(old / "detector", a="1")
    assert [*old.glob("detector/model/*")] == [edited]
    assert sorted(old.glob("detector/results/**/*")) == predicted


def test_the_files_of_the_results_store_are_ours_whatever_the_record_says(run, shapes, tmp_path):
    taxasieve.predict(run, shapes / "chain", tmp_path)
    (path := tmp_path / "validation.parquet").write_text("damaged")
    taxasieve.predict(run, shapes / "chain", tmp_path, overwrite=True)
    assert path.read_bytes() == (run / "model" / path.name).read_bytes()


def test_a_record_cannot_name_files_elsewhere(tmp_path):
    publish(tmp_path / "out", a="1")
    shutil.copy(tmp_path / "out" / "a.txt", tmp_path / "mine.txt")
    path = tmp_path / "out" / ".written-files.json"
    record = json.loads(path.read_text())
    record["files"]["../mine.txt"] = record["files"]["a.txt"]
    path.write_text(json.dumps(record))
    publish(tmp_path / "out", b="1")
    assert (tmp_path / "mine.txt").exists()


def test_typed_volumes_outlive_a_rerun_and_can_be_counted_with(run, shapes, tmp_path, caplog):
    new, out = shutil.copytree(shapes / "chain", tmp_path / "new" / "a").parent, tmp_path / "out"
    taxasieve.predict(run, new, out)
    pl.read_csv(out / "samples.csv").with_columns(volume_ml=4.0).write_csv(out / "samples.csv")
    shutil.copytree(shapes / "needle", new / "b")
    taxasieve.predict(run, new, out)
    assert pl.read_csv(out / "samples.new.csv")["sample"].to_list() == ["a", "b"]
    results = taxasieve.Results.open(out)
    assert results.counts()["volume_ml"].count() == 0 and "add --samples" in caplog.text
    assert results.counts(samples=out / "samples.csv").filter(sample="a")["volume_ml"][0] == 4
    (out / "samples.csv").unlink()
    taxasieve.predict(run, new, out)
    assert [path.name for path in out.glob("samples*")] == ["samples.csv"]


def test_count_says_when_the_last_predict_was_killed(run, shapes, tmp_path, caplog):
    new, out = shutil.copytree(shapes / "chain", tmp_path / "new" / "a").parent, tmp_path / "out"
    taxasieve.predict(run, new, out)
    shutil.copytree(shapes / "needle", new / "b")
    with Disk.killed_after(0, out / "parts"):
        taxasieve.predict(run, new, out, threads=1)
    assert taxasieve.count(out, tmp_path / "counts.csv", page=True)["count"].sum() == 40
    assert "stopped halfway" in caplog.text and "stopped halfway" in (
        tmp_path / "counts.html"
    ).read_text("utf-8")
    taxasieve.predict(run, new, out)
    caplog.clear()
    assert len(taxasieve.Results.open(out)) == 100 and not caplog.text


def test_a_file_that_is_open_in_excel_holds_up_no_other(tmp_path, monkeypatch):
    def publish(text):
        with Output(tmp_path).replacing(True) as staging:
            for name in ("predictions.csv", "report.html"):
                (staging / name).write_text(text)

    def replace(source, target, replace=Path.replace):
        if target.name == "predictions.csv":
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    publish("old")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        with pytest.raises(TaxasieveError, match=r"predictions\.csv.*open in Excel"):
            publish("new")
    assert (tmp_path / "report.html").read_text() == "new"
    publish("newer")
    assert [path.read_text() for path in tmp_path.glob("[!.]*")] == ["newer"] * 2


def test_only_a_table_with_accents_has_a_byte_order_mark(tmp_path):
    plain, accented = pl.DataFrame({"a": ["x"]}), pl.DataFrame({"a": ["\u00e9"]})
    write_csv(tmp_path / "t.csv", [plain, plain])
    assert (tmp_path / "t.csv").read_bytes() == b"a\nx\nx\n"
    write_csv(tmp_path / "t.csv", [plain, accented, accented])
    assert (tmp_path / "t.csv").read_bytes() == "a\nx\n\u00e9\n\u00e9\n".encode("utf-8-sig")


def test_redirected_output_survives_a_windows_code_page(cli, shapes, tmp_path):
    for name in ("\u73ea\u85fb", "cop\u00e9pode"):
        shutil.copytree(shapes / "star", tmp_path / name)
    options = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "cp1252"}
    assert "cop\u00e9pode" in cli("inspect", tmp_path, **options).stdout
    found = json.loads(cli("inspect", tmp_path, "--json", **options).stdout)
    assert "\u73ea\u85fb" in [each["label"] for each in found["classes"]]
