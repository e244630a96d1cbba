"""How many of the organisms in whole frames `extract` finds, with no options.

    python -m benchmarks.frames.finding [--dev] [trays] [flow] [crowded] [video] [--classify]

A particle and a true box match, one to one, if they share a quarter of their union. Constants are
chosen with `--dev`: on every other tray, and on frames that are made of other images. `--classify`
also names the matched particles and their original images, with a model of other original images.
"""

import logging
import shutil
import sys
from functools import partial

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment

import taxasieve
from benchmarks import harness
from benchmarks.frames import made
from benchmarks.frames.made import BOX

FOLDER, SOURCES = harness.WORK / "frames", ("planktonset", "zoolake")
FRAMES, ANIMALS, _OVERLAP = {True: 48, False: 120}, {True: 300, False: 100}, 0.25


def overlaps(true, found):
    true, found = (each[BOX].to_numpy().astype(float).reshape(-1, 4) for each in (true, found))
    ends = np.minimum(true[:, None, :2] + true[:, None, 2:], found[:, :2] + found[:, 2:])
    shared = (ends - np.maximum(true[:, None, :2], found[:, :2])).clip(0).prod(2)
    return shared / (true[:, 2:].prod(1)[:, None] + found[:, 2:].prod(1) - shared)


def paired(shares):
    rows, columns = linear_sum_assignment((shares >= _OVERLAP) * (1 + shares), maximize=True)
    return [
        (a, b)
        for a, b in zip(rows.tolist(), columns.tolist(), strict=True)
        if shares[a, b] >= _OVERLAP
    ]


def matched(truth, found):
    """The true rows, with the `id` of the particle that matches each."""
    tables, frames = [], found.partition_by("frame", as_dict=True)
    for frame, true in truth.group_by("frame", maintain_order=True):
        own = frames.get(frame, found.clear())
        ids = {a: own["id"][b] for a, b in paired(overlaps(true, own))}
        tables.append(
            true.with_columns(id=pl.Series(map(ids.get, range(len(true))), dtype=pl.String))
        )
    return pl.concat(tables)


def scores(truth, found):
    hits = truth["id"].count()
    return {
        "organisms": len(truth),
        "recall": hits / len(truth),
        "precision": hits / max(len(found), 1),
    }


def clumps(truth, found):
    """A particle holds several if it has most of the box of an organism that was missed."""
    held = [
        (pl.min_horizontal(pl.col(at) + pl.col(side), pl.col(f"{at}_p") + pl.col(f"{side}_p")))
        .sub(pl.max_horizontal(at, f"{at}_p"))
        .clip(0)
        / pl.col(side)
        for at, side in (("x", "width"), ("y", "height"))
    ]
    both = truth.filter(pl.col("id").is_null()).join(found, "frame", suffix="_p")
    several = both.filter(held[0] * held[1] > 0.7, pl.col("id_p").is_in(truth["id"].implode()))
    several = several.unique("id_p")
    return {
        "marked_as_clumps": found["clump"].sum(),
        "hold_several": len(several),
        "of_those_marked": several["clump"].sum(),
    }


def extracted(inputs, name):
    shutil.rmtree(out := FOLDER / f"{name}-particles", ignore_errors=True)
    kinds = taxasieve.extract(inputs, out)["kinds"]
    return out, pl.read_csv(out / "particles.csv"), {"taken_as": [*kinds]}


def tray_boxes():
    folder = harness.unpacked("trays").resolve()
    return pl.read_csv(folder / "boxes.csv").with_columns(frame=f"{folder}/" + pl.col("image"))


def trays(dev):
    truth = tray_boxes()
    files = sorted(set(truth["frame"]))
    halves = {"tuned_on": files[::2]} | ({} if dev else {"others": files[1::2], "all": files})
    _, found, facts = extracted(searched := files[::2] if dev else files, "trays")
    truth = matched(truth.filter(pl.col("frame").is_in(searched)), found)
    for name, own in halves.items():
        facts[name] = scores(*(each.filter(pl.col("frame").is_in(own)) for each in (truth, found)))
    return facts | clumps(truth, found)


def made_once(make, source, path, size, dev):
    if not (table := path.with_name(f"{path.name}.csv")).exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        make(source, path, size, dev).write_csv(table)
    return pl.read_csv(table)


def flow_frames(source, dev):
    folder = (FOLDER / f"flow-{source}{'-dev' * dev}").resolve()
    return folder, made_once(made.flow, source, folder, FRAMES[dev], dev)


def flow(source, dev, classify):
    folder, truth = flow_frames(source, dev)
    out, found, facts = extracted(folder, folder.name)
    truth = matched(truth, found)
    facts |= scores(truth, found) | clumps(truth, found)
    return facts | (accuracies(source, truth, out) if classify else {})


def crowded(source, dev, classify):
    """A flow with three times as many organisms in a frame, which lie wherever they fall."""
    folder = (FOLDER / f"crowded-{source}{'-dev' * dev}").resolve()
    truth = made_once(partial(made.flow, each=30, apart=False), source, folder, 32, dev)
    _, found, facts = extracted(folder, folder.name)
    return facts | scores(truth := matched(truth, found), found) | clumps(truth, found)


def video(source, dev, classify):
    path = FOLDER / f"video-{source}{'-dev' * dev}.mp4"
    truth = made_once(made.video, source, path, ANIMALS[dev], dev)
    out, found, facts = extracted(path, path.stem)
    animals = truth.unique("animal", maintain_order=True)
    shares = np.zeros((ANIMALS[dev], len(found)))
    for place, particle in enumerate(found.iter_slices(1)):
        true = truth.filter(frame_number=particle["frame_number"][0])
        shares[true["animal"].to_numpy(), place] = overlaps(true, particle)[:, 0]
    ids = {animal: found["id"][place] for animal, place in paired(shares)}
    animals = animals.with_columns(id=pl.col("animal").replace_strict(ids, default=None))
    owners = np.bincount(shares.argmax(0)[shares.max(0) >= _OVERLAP], minlength=len(shares))
    facts |= scores(animals, found) | {"counted_twice": int((owners > 1).sum())}
    return facts | (accuracies(source, animals, out) if classify else {})


def accuracies(source, truth, particles):
    if not ((run := FOLDER / f"run-{source}") / "metrics.json").exists():
        taxasieve.train(made.classifier_labels(source), run)
    truth, figures = truth.drop_nulls("id"), {}
    for name, inputs, key in (
        ("originals", truth.select("image"), "image"),
        ("cut_out", particles, "id"),
    ):
        shutil.rmtree(out := FOLDER / "out", ignore_errors=True)
        taxasieve.predict(run, inputs, out)
        said = taxasieve.Results.open(out).table().select(pl.col("id").alias(key), "prediction")
        both = truth.join(said, key, "left", validate="1:1")
        figures[f"accuracy_on_{name}"] = (
            (both["prediction"] == both["label"]).fill_null(False).mean()
        )
    return figures


if __name__ == "__main__":
    logging.getLogger("taxasieve").setLevel(logging.ERROR)
    dev, classify = "--dev" in sys.argv, "--classify" in sys.argv
    wanted = [each for each in ("trays", "flow", "crowded", "video") if each in sys.argv]
    figures = {"trays": trays(dev)} if "trays" in wanted or not wanted else {}
    for measure in (flow, crowded, video):
        for source in SOURCES if measure.__name__ in wanted or not wanted else ():
            figures[f"{measure.__name__} {source}"] = measure(source, dev, classify)
    harness.publish("frames-finding" + "-dev" * dev, figures)
