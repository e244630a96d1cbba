"""Results of a calibrated model of twelve families, in samples whose true counts are given."""

import numpy as np
import polars as pl
from review_data import make_results
from scipy.special import softmax

from taxasieve.store.items import Dataset, conform, make_items, make_samples
from taxasieve.store.record import part_schema, write_part
from taxasieve.store.results import VALIDATION, ResultsManifest

_NAMES = """Baetidae Elmidae Leuctridae Asellidae Caenidae Chironomidae Goeridae Nemouridae
    Perlidae Physidae Sialidae Simuliidae"""
FAMILIES = _NAMES.split()


def _answers(truth, rng, apart):
    """With unit noise, these are the exact posteriors at an even mix."""
    evidence = rng.normal(size=(len(truth), len(FAMILIES))) + apart * np.eye(len(FAMILIES))[truth]
    chances = softmax(apart * evidence, axis=1).astype(np.float32)
    return {
        "prediction": np.array(FAMILIES)[chances.argmax(1)],
        "confidence": chances.max(1),
        "needs_review": chances.max(1) < 0.8,
        "novelty": rng.random(len(truth)),
        "probabilities": chances,
        "width": rng.integers(30, 60, len(truth)),
        "height": rng.integers(30, 60, len(truth)),
    }


def uneven(samples, size=120, seed=0):
    rng = np.random.default_rng(seed)
    return rng.multinomial(size, rng.dirichlet([0.3] * len(FAMILIES), samples))


def make_communities(folder, counts, apart=3.2, edit=None):
    """`counts` is (samples, families). Nine answers in ten are right. Returns id -> truth."""
    picture = make_results(folder, ["first"], 3)[0].scan().collect()["path"][0]
    rng, truths, parts = np.random.default_rng(1), {}, []
    for number, own in enumerate(counts):
        truth = rng.permutation(np.repeat(np.arange(len(own)), own))
        ids = [f"s{number}/{n}.png" for n in range(len(truth))]
        truths |= zip(ids, np.array(FAMILIES)[truth].tolist(), strict=True)
        rows = make_items({"id": ids, "path": picture, "sample": f"s{number}"}).with_columns(
            pl.Series(name, values) for name, values in _answers(truth, rng, apart).items()
        )
        rows = conform(edit(number, rows) if edit else rows, part_schema(len(FAMILIES)))
        parts.append(f"{number}.parquet")
        samples = make_samples({"sample": [f"s{number}"]})
        write_part(folder / "parts" / parts[-1], rows, Dataset(rows, samples))
    truth, nothing = np.arange(1200) % len(FAMILIES), pl.lit(None, pl.String)
    held_out = pl.DataFrame({"label": np.array(FAMILIES)[truth], **_answers(truth, rng, apart)})
    held_out.with_columns(specimen=nothing, sample=nothing).write_parquet(folder / VALIDATION)
    changes = {"classes": FAMILIES, "thresholds": [0.8] * len(FAMILIES), "parts": parts}
    ResultsManifest.load(folder).model_copy(update=changes).save(folder)
    return truths


def answered(table, truth):
    return table.select("id", label=pl.col("id").replace_strict(truth))
