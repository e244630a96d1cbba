"""Small results folders with known truth, for the tests of review, audit and export."""

from contextlib import closing

import numpy as np
import polars as pl

from taxasieve.counting.audits.drawing import start_audit
from taxasieve.counting.audits.estimates import (
    confirmed_labels,
    pool_result,
    usable_pools,
    valid_audits,
)
from taxasieve.reviewing.session import Session
from taxasieve.store.images import encode_png
from taxasieve.store.items import Dataset, conform, make_items, make_samples
from taxasieve.store.record import part_schema, write_part
from taxasieve.store.results import EXAMPLES, VALIDATION, ResultsManifest, open_results
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.image_labels import DECIDED, UNSURE
from taxasieve.store.review.reviewed import reported_labels

CLASSES = ["Baetis", "Elmis", "Leuctra"]


def answers(truth, classes, rng):
    """A model that is right about four times in five on the classes that it knows."""
    logits = rng.normal(size=(len(truth), len(classes))) * 1.5
    logits += 3 * (truth[:, None] == np.arange(len(classes)))
    probabilities = (np.exp(logits) / np.exp(logits).sum(1, keepdims=True)).astype(np.float32)
    return {
        "prediction": np.array(classes)[probabilities.argmax(1)],
        "confidence": probabilities.max(1),
        "needs_review": probabilities.max(1) < 0.8,
        "novelty": rng.random(len(truth)),
        "probabilities": probabilities,
    }


def make_results(
    folder, samples=("s1", "s2"), size=60, *, classes=CLASSES, kind="classifier", views=1, edit=None
):
    """Write one part a sample, with `views` images a specimen. Return the results and id -> truth.

    A tenth of the individuals are `Novum`, which the model does not know. `edit` changes the rows.
    """
    pictures = folder.parent / "pictures"
    pictures.mkdir(exist_ok=True)
    for shade in range(4):
        pixels = np.full((30 + 10 * shade, 40), 50 * shade, np.uint8)
        (pictures / f"{shade}.png").write_bytes(encode_png(pixels))
    truths = {}
    for number, sample in enumerate(samples):
        rng = np.random.default_rng(number)
        truth = np.repeat(rng.choice(4, size, p=[0.5, 0.25, 0.15, 0.1]), views)
        ids = [f"{sample}/{n}.png" for n in range(len(truth))]
        truths |= zip(ids, np.array([*classes, "Novum"])[truth].tolist(), strict=True)
        items = {
            "id": ids,
            "path": [str(pictures / f"{t}.png") for t in truth],
            "sample": sample,
            "specimen": [f"x{n // views}" for n in range(len(truth))] if views > 1 else None,
        }
        rows = make_items(items).with_columns(
            pixel_hash=pl.lit(None),
            width=40,
            height=pl.Series(30 + 10 * truth),
            **{name: pl.Series(value) for name, value in answers(truth, classes, rng).items()},
        )
        rows = rows.with_columns(rejected=(pl.col("prediction") == "other") & (kind == "detector"))
        schema = part_schema(len(classes))
        rows = conform(edit(rows) if edit else rows, schema)
        facts = {
            "sample": [sample],
            "volume_ml": [2.0],
            "time": [f"2024-0{number + 1}-15T00:00:00Z"],
        }
        facts = pl.DataFrame(facts).with_columns(pl.col("time").str.to_datetime(time_zone="UTC"))
        write_part(folder / "parts" / f"{number}.parquet", rows, Dataset(rows, make_samples(facts)))
    truth = np.arange(300) % 3
    held_out = {
        "label": np.array(classes)[truth],
        **answers(truth, classes, np.random.default_rng(9)),
    }
    nothing = pl.lit(None, pl.String)
    validation = pl.DataFrame(held_out).with_columns(specimen=nothing, sample=nothing)
    validation.write_parquet(folder / VALIDATION)
    pngs = [(pictures / f"{shade}.png").read_bytes() for shade in range(3)]
    examples = {"label": classes[:3], "png": pngs, "width": [40] * 3, "height": [30, 40, 50]}
    pl.DataFrame(examples).write_parquet(folder / EXAMPLES)
    ResultsManifest(
        model_fingerprint="test",
        model_path="",
        kind=kind,
        classes=classes,
        thresholds=[0.8] * 3,
        inputs=[str(pictures)],
        finished_shards=[1],
        parts=[f"{number}.parquet" for number in range(len(samples))],
    ).save(folder)
    return open_results(folder), truths


def decide(results, labels, who="Ann"):
    """Save id -> label, whatever was decided before."""
    store = Decisions(results.folder)
    for label in dict.fromkeys(labels.values()):
        store.decide_all({label: {i: 2**40 for i in labels if labels[i] == label}}, who=who)


def decide_in_page(results, ids, label, who="Ann"):
    """As the page does: on whole individuals, and noting which images they are."""
    with closing((session := Session(results)).index):
        session.decide_all(session.store, {label: dict.fromkeys(ids, 0)}, who, "all")


def current_decisions(results):
    """Each decided `id` with its `label`, if it has one, `unsure`, `who` and `time`."""
    decided = reported_labels(results, marks=False).filter(DECIDED).sort("action", "id")
    return decided.select("id", "label", UNSURE.alias("unsure"), "who", "time")


def audit_estimates(results, groups=None):
    """The result of each pool that has enough checks."""
    pools = usable_pools(valid_audits(results))
    return [pool_result(pool, confirmed_labels(results), groups) for pool in pools]


def audit(results, truth, name, samples, checks):
    """Draw an audit, and answer its first draws rightly."""
    number = start_audit(results, name, samples, who="Ann", blind=True, seed=0)
    drawn = Decisions(results.folder).draws(number)["id"].head(checks)
    decide(results, {each: truth[each] for each in drawn})
