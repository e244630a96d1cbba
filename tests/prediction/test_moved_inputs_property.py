"""Whatever is done to the inputs' files, each image counts once and keeps its decisions."""

import itertools
import logging
import random
import shutil
from collections import Counter

import numpy as np
import pytest
from review_data import current_decisions

import taxasieve
from taxasieve.counting.audits.drawing import start_audit
from taxasieve.imaging.synthetic import draw
from taxasieve.store.images import encode_png, pixel_hash
from taxasieve.store.results import open_results
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.group_labels import save_marks
from taxasieve.store.review.reviewed import identities, marked_items


class Disk:
    """A user's folders. An image is known by its hash, and every folder numbers its files anew."""

    def __init__(self, root, seed):
        self.root, self.rng, self.pixels = root, random.Random(seed), np.random.default_rng(seed)
        self.names = (f"n{number}" for number in itertools.count())
        self.inputs, self.hashes, self.archive = [], {}, []
        self.add_input()
        self.add_folder()

    def files(self):
        return sorted(path for top in self.inputs for path in top.rglob("*.png"))

    def present(self):
        return {self.hashes[path.read_bytes()]: path for path in self.files()}

    def folder(self):
        return self.rng.choice(sorted({path.parent for path in self.files()} or self.inputs))

    def elsewhere(self):
        return self.rng.choice(self.inputs) / next(self.names)

    def some(self):
        files = sorted(self.folder().glob("*.png"))
        return self.rng.sample(files, self.rng.randint(min(1, len(files)), len(files)))

    def put(self, data, folder, name=None):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / (name or f"{next(self.names)}.png")
        path.write_bytes(data)

    def draw(self):
        pixels = draw("detritus", self.pixels)
        self.hashes[data := encode_png(pixels)] = pixel_hash(pixels)
        return data

    def add_images(self):
        self.put(self.draw(), self.folder())

    def add_folder(self, folder=None):
        folder = folder or self.elsewhere()
        for number in range(4):
            self.put(self.draw(), folder, f"{number}.png")

    def add_input(self):
        self.inputs.append(self.root / next(self.names) / "images")
        self.add_folder(self.inputs[-1] / "site")

    def rename_folder(self):
        if (folder := self.folder()) not in self.inputs:
            folder.rename(self.elsewhere())

    def swap_folders(self):
        first, second, spare = self.folder(), self.folder(), self.root / "spare"
        if first != second and not {first, second} & {*self.inputs}:
            for source, target in ((first, spare), (second, first), (spare, second)):
                source.rename(target)

    def move_input(self):
        place = self.rng.randrange(len(self.inputs))
        self.inputs[place] = self.inputs[place].rename(self.root / next(self.names))

    def move_files(self):
        target = self.rng.choice([self.folder(), self.elsewhere()])
        for path in self.some():
            self.put(path.read_bytes(), target)
            path.unlink()

    def archive_files(self, paths=None):
        for path in self.some() if paths is None else paths:
            self.archive.append((path, path.read_bytes()))
            path.unlink()

    def archive_folder(self):
        if (folder := self.folder()) not in self.inputs:
            self.archive_files(sorted(folder.glob("*.png")))
            folder.rmdir()

    def archive_input(self):
        if len(self.inputs) > 1:
            top = self.inputs.pop(self.rng.randrange(len(self.inputs)))
            self.archive_files(sorted(top.rglob("*.png")))
            shutil.rmtree(top)

    def bring_back(self):
        other = self.elsewhere()
        for path, data in self.archive[-3:]:
            at_home = any(map(path.is_relative_to, self.inputs)) and not path.exists()
            self.put(data, *((path.parent, path.name) if at_home else (other,)))
        del self.archive[-3:]

    STEPS = (
        *(add_images, add_folder, add_input, rename_folder, swap_folders, move_input, move_files),
        *(archive_files, archive_files, archive_folder, archive_input, bring_back),
    )


def rows_of(out):
    rows = open_results(out).scan().select("pixel_hash", "id", "sample", "path").collect()
    assert rows["id"].is_unique().all() and rows["pixel_hash"].is_unique().all()
    return {row["pixel_hash"]: row for row in rows.iter_rows(named=True)}


def bring_up_to_date(command, model, inputs, out):
    if command == "watch":
        taxasieve.watch(model, inputs, out, once=True, settle=0, threads=1, method="raw")
    for shard in {"predict": ["1/1"], "shards": ["2/2", "1/2"]}.get(command, ()):
        taxasieve.predict(model, inputs, out, shard=shard, threads=1)


@pytest.mark.parametrize(
    ("command", "seed"),
    [*(("predict", seed) for seed in (0, 1, 2, 108)), ("shards", 4), ("watch", 5), ("watch", 30)],
)
def test_no_order_of_moves_changes_a_count_silently_or_detaches_a_decision(
    run, tmp_path, caplog, command, seed
):
    disk, out = Disk(tmp_path / "disk", seed), tmp_path / "out"
    store, seen, labels, marked, drawn, before = Decisions(out), set(), {}, set(), None, {}
    for _ in range(9):
        caplog.clear()
        bring_up_to_date(command, run, disk.inputs, out)
        rows, present, results = rows_of(out), disk.present(), open_results(out)
        hash_of = {row["id"]: image for image, row in rows.items()}
        said = " ".join(r.message for r in caplog.records if r.levelno >= logging.WARNING)

        # An image is lost only if another took its path before its leaving was seen.
        paths = set(map(str, present.values()))
        replaced = {image for image in seen - rows.keys() if image not in present}
        for image in replaced:
            assert "now hold other images" in said
            assert before[image]["id"] in hash_of or before[image]["path"] in paths
        seen = (seen | present.keys()) - replaced
        assert rows.keys() == seen
        for image, path in present.items():
            assert rows[image]["path"] == str(path)
            if before.get(image, {}).get("path") == str(path) and "moved" not in said:
                assert rows[image] == before[image]
        folders = Counter((rows[image]["sample"], path.parent) for image, path in present.items())
        assert len(folders) == len(dict(folders.keys())) == len({f for _, f in folders})
        if any(rows[i]["sample"] != row["sample"] for i, row in before.items() if i in rows):
            assert "moved to another sample" in said or "names of archived ones" in said

        decided = current_decisions(results)["id", "label"].rows()
        assert {hash_of[name]: label for name, label in decided} == {
            image: label for image, label in labels.items() if image in rows
        }
        assumed = set(marked_items(results, "assumed")["pixel_hash"])
        assert assumed == (marked & rows.keys()) - labels.keys()
        if drawn is None:
            start_audit(results, "all", results.samples["sample"], who="A", blind=True, seed=0)
            drawn = [hash_of[name] for name in store.draws(1)["id"]]
        for image, name in zip(drawn, store.draws(1)["id"], strict=True):
            assert image not in rows or name == rows[image]["id"]

        chosen, member = (rows[image] for image in disk.rng.sample(sorted(rows), 2))
        labels[chosen["pixel_hash"]] = label = next(disk.names)
        images = identities(results, [chosen["id"]])
        store.decide_all({label: {chosen["id"]: 10**6}}, who="A", images=images)
        save_marks(store, "assumed", [(member["id"], str(member["pixel_hash"]))], "chain", "A")
        marked.add(member["pixel_hash"])
        before = rows
        for step in disk.rng.choices(Disk.STEPS, k=disk.rng.randint(1, 3)):
            step(disk)
