"""What every reader must do, and the toy reader of docs/new-instrument.md."""

import base64
import pickle
import re
import shutil
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import polars as pl
import pytest
from frames_data import write_tray
from PIL import Image

import taxasieve
from taxasieve.core.errors import ImageError
from taxasieve.formats import sources
from taxasieve.formats.pixels import load_images
from taxasieve.formats.reader import Source
from taxasieve.reviewing.calls import Calls
from taxasieve.reviewing.session import Session
from taxasieve.store.images import decode
from taxasieve.store.items import ITEM_SCHEMA, SAMPLE_SCHEMA, ReadOptions
from taxasieve.store.results import open_results

PAGE = Path(__file__).parents[2] / "docs" / "new-instrument.md"
TOY = re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]


@pytest.fixture(autouse=True)
def toy_reader(monkeypatch):
    module = ModuleType("stacks")
    monkeypatch.setitem(sys.modules, "stacks", module)
    exec(TOY, vars(module))
    sources.READERS.append(module.Stacks())
    yield
    sources.READERS.pop()


def image_files(folder, shapes, real_data):
    return shutil.copytree(shapes / "chain", folder / "chain").parent


def image_table(folder, shapes, real_data):
    names = [path.name for path in sorted(shutil.copytree(shapes / "chain", folder).iterdir())]
    pl.DataFrame({"image": names}).write_csv(folder / "images.csv")
    return folder / "images.csv"


def finbenthic(folder, shapes, real_data):
    shutil.copytree(shapes / "star", folder / "Images" / "A1")
    header = "tunnus Class Class_species Class_genus Class_family Class_order Img_id SPLIT1\n"
    rows = "".join(f"A1 Aga NA Aga Glo Tri 000{n}.png TRAIN\n" for n in range(2))
    (folder / "Machine_learning_splits.txt").write_text(header + rows)
    return folder


def ifcb(folder, shapes, real_data):
    return shutil.copytree(real_data / "ifcb-bins" / "raw", folder, copy_function=shutil.copyfile)


def ecotaxa(folder, shapes, real_data):
    shutil.copytree(shapes / "star", folder)
    rows = "".join(f"o{n}\t000{n}.png\ts1\n" for n in range(2))
    (folder / "ecotaxa_a.tsv").write_text("object_id\timg_file_name\tsample_id\n" + rows)
    return folder


def flowcam(folder, shapes, real_data):
    source = real_data / "cases" / "flowcam-collage"
    return shutil.copytree(source, folder, copy_function=shutil.copyfile)


def zooimage(folder, shapes, real_data):
    shutil.unpack_archive(next((real_data / "cases" / "zooimage-zid").glob("*.zid")), folder, "zip")
    return folder


def flowcam_export(folder, shapes, real_data):
    source = real_data / "field-cases" / "flowcam-csv-export" / "particles"
    return shutil.copytree(source, folder, copy_function=shutil.copyfile)


def biodiscover(folder, shapes, real_data):
    source = real_data / "field-cases" / "biodiscover-output" / "Expo_2000_Ap_8"
    return shutil.copytree(source, folder, copy_function=shutil.copyfile)


def particles(folder, shapes, real_data):
    for seed in range(2):
        write_tray(folder.with_name("trays") / f"{seed}.png", [(100, 120, 60, 20)], seed)
    taxasieve.extract(folder.with_name("trays"), folder)
    return folder


def boxes(folder, shapes, real_data):
    for name in "ab":
        write_tray(folder / f"{name}.png", [(70, 100, 70, 20)])
        (folder / f"{name}.txt").write_text("0 0.15 0.22 0.1 0.04")
    (folder / "classes.txt").write_text("worm")
    return folder


def stacks(folder, shapes, real_data):
    folder.mkdir()
    paths = [*sorted((shapes / "needle").iterdir()), *sorted((shapes / "round cell").iterdir())]
    for start in range(4):
        images = [np.asarray(Image.open(path).resize((32, 32))) for path in paths[start::4]]
        labels = [path.parent.name for path in paths[start::4]]
        np.savez(folder / f"s{start}.stack.npz", images=images, labels=labels, volume_ml=2.5)
    return folder


EXAMPLES = {
    "ImageFiles": image_files,
    "ImageTable": image_table,
    "FinBenthic": finbenthic,
    "Ifcb": ifcb,
    "EcoTaxa": ecotaxa,
    "FlowCam": flowcam,
    "ZooImage": zooimage,
    "FlowCamExport": flowcam_export,
    "Biodiscover": biodiscover,
    "Particles": particles,
    "Boxes": boxes,
    "Stacks": stacks,
}


def readers():
    return {type(each).__name__: each for each in (*sources.READERS, *sources.PLAIN_READERS)}


@pytest.fixture(params=EXAMPLES)
def case(request, tmp_path, shapes, real_data):
    path = EXAMPLES[request.param](tmp_path / "input", shapes, real_data)
    return readers()[request.param], path


def units(reader, path):
    return list(reader.units([Source(path)], ReadOptions()))


def test_every_reader_has_an_example_and_names_of_its_own():
    names = [name for each in readers().values() for name in each.names]
    assert readers().keys() == EXAMPLES.keys() and len(names) == len(set(names))


def test_an_instrument_claims_its_own_files_only(case):
    reader, path = case
    assert reader.recognises(Source(path))
    assert {each for each in sources.READERS if each.recognises(Source(path))} <= {reader}


def test_items_are_distinct_and_have_8_bit_pixels(case):
    found = case[0].read(Source(case[1]), ReadOptions())
    assert (found.items.schema, found.samples.schema) == (ITEM_SCHEMA, SAMPLE_SCHEMA)
    assert found.items.height == found.items["id", "view"].n_unique() > 0
    for pixels in load_images(found.items, grey=True):
        assert pixels.dtype == np.uint8 and pixels.ndim == 2 and pixels.size


def test_units_hold_the_same_items_and_can_be_sent_to_workers(case):
    whole = case[0].read(Source(case[1]), ReadOptions())
    parts = [pickle.loads(pickle.dumps(unit.read))() for unit in units(*case)]
    items, key = pl.concat(part.items for part in parts), ["id", "view", "reader", "path", "member"]
    assert items[key].sort(key).equals(whole.items[key].sort(key))
    samples = pl.concat(part.samples for part in parts)
    assert set(items["sample"]) <= set(samples["sample"])
    assert samples["volume_ml"].sum() == whole.samples["volume_ml"].sum()


def test_a_unit_notices_a_change_to_its_files_and_nothing_else(case):
    before = [unit.stamp for unit in units(*case)]
    assert [unit.stamp for unit in units(*case)] == before
    with open(case[0].read(Source(case[1]), ReadOptions()).items["path"][0], "ab") as file:
        file.write(b"more")
    assert [unit.stamp for unit in units(*case)] != before


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"x")])
def test_a_lost_or_damaged_file_costs_its_own_images_only(case, damage):
    items = case[0].read(Source(case[1]), ReadOptions()).items
    Path(items["path"][0]).parent.chmod(0o755)
    damage(Path(items["path"][0]))
    failed = [isinstance(each, ImageError) for each in load_images(items)]
    assert failed == (items["path"] == items["path"][0]).to_list()


def test_the_toy_reader_is_short_and_works_in_every_command(shapes, tiny, tmp_path):
    assert len(TOY.splitlines()) < 60
    data = stacks(tmp_path / "input", shapes, None)
    assert taxasieve.train(data, tmp_path / "run", config=tiny, threads=1)["accuracy"] > 0.8
    assert taxasieve.predict(tmp_path / "run", data, tmp_path / "out")["images"] == 120
    assert set(taxasieve.Results.open(tmp_path / "out").counts()["volume_ml"]) == {2.5}
    page = Calls(Session(open_results(tmp_path / "out")), "Ann")
    (picture,) = page.pictures(["s1/3"])["pictures"]
    shown = decode(base64.b64decode(picture["url"].partition(",")[2]))
    assert np.array_equal(shown, np.load(data / "s1.stack.npz")["images"][3])
    saved = page.decide_all(labels=[("needle", {"s1/3": 0})], step="1", who="Ann", class_revision=0)
    assert saved["states"]["s1/3"]["label"] == "needle"
