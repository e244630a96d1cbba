"""How well `explore` groups and `similar` finds, beside ResNet-18's features.

    python -m benchmarks.reviewing.look_alikes

Only images that SieveNet was not pretrained on are used. The baseline is `Model.embed` of a
ResNet-18 model, the trunk of release 2859e92, with k-means and the cosine to the examples' mean.
It is tried as it comes and standardised, and the better figure counts.
"""

import numpy as np
import polars as pl
from sklearn.cluster import KMeans

import taxasieve
from benchmarks import harness
from taxasieve.embeddings import search, store
from taxasieve.embeddings.groups import GROUP_SIZE, form_groups
from taxasieve.embeddings.space import unit
from taxasieve.store.results import open_results

FOLDER = harness.WORK / "look-alikes"
SETS = ("planktonset", "lifewatch-sample", "pws-season", "fishcam")
EXAMPLES, FIRST, TRIES = 5, 50, 4
RARITY, RARE_TAXA, SCREEN = 1000, 20, 10


def items_of(name, splits=("test",)):
    source = harness.unpacked(name) / "images" if name == "fishcam" else harness.labels(name)
    items = taxasieve.read(source)
    return items.filter(pl.col("split").is_in(splits)) if items["split"].count() else items


def explored(name, items):
    """The vectors that `explore` gives these items. It is not told their labels."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not (table := FOLDER / f"{name}.csv").exists():
        items.select(image="path").write_csv(table)
    taxasieve.explore(table, FOLDER / name)
    looks = store.embeddings_of(open_results(FOLDER / name), 2)
    return looks.vectors[items["path"].replace_strict(*looks.members["id", "number"]).to_numpy()]


def resnet_features(name, items):
    if not ((run := harness.WORK / f"res-{name}") / "metrics.json").exists():
        commonest = items["label"].value_counts(sort=True)["label"][:6].implode()
        few = items.filter(pl.col("label").is_in(commonest)).group_by("label").head(60)
        few.select(image="path", label="label").write_csv(table := FOLDER / f"few-{name}.csv")
        taxasieve.train(table, run, config=harness.ON_RESNET)
    raw = taxasieve.Model.load(run).embed(items)
    spread = raw.std(0)
    return unit(raw), unit((raw - raw.mean(0)) / (spread + 0.05 * spread.mean()))


def purity(groups, labels):
    sizes = pl.DataFrame({"group": groups, "label": labels}).group_by("group", "label").len()
    return sizes.group_by("group").agg(pl.col("len").max())["len"].sum() / len(labels)


def precision(score, labels):
    """Of the first 50, over the taxa with 15 images or more; and of as many as could be right."""
    rng, found = np.random.default_rng(0), []
    for label in np.flatnonzero(np.bincount(labels) >= 3 * EXAMPLES):
        own = np.flatnonzero(labels == label)
        for _ in range(TRIES):
            scored = score(examples := rng.choice(own, EXAMPLES, replace=False))
            scored[examples] = -np.inf
            hits = (labels[search.best(scored, FIRST)] == label).sum()
            found.append((hits / FIRST, hits / min(FIRST, len(own) - EXAMPLES)))
    return np.mean(found, axis=0)


def compared(name):
    items = items_of(name)
    labels = np.unique(items["label"].to_numpy(), return_inverse=True)[1]
    vectors, count = explored(name, items), len(labels) // GROUP_SIZE
    ours = [
        purity(form_groups(vectors, count), labels),
        *precision(lambda rows: search.scores(vectors, vectors[rows], vectors[:0]), labels),
    ]
    baselines = [
        [
            purity(KMeans(count, n_init=1, random_state=0).fit_predict(each), labels),
            *precision(lambda rows, each=each: each @ each[rows].mean(0), labels),
        ]
        for each in resnet_features(name, items)
    ]
    names = ("purity", "precision_at_50", "share_of_possible")
    pairs = zip(names, ours, np.max(baselines, axis=0), strict=True)
    return {"images": len(labels)} | {n: {"ours": a, "resnet": b} for n, a, b in pairs}


def rare_share_found(vectors, labels, label, rng):
    """The taxon is thinned to 1 in 1,000. Each screen is answered, and the rest ranked again."""
    own, others = rng.permutation(np.flatnonzero(labels == label)), np.flatnonzero(labels != label)
    hidden = round(len(others) / (RARITY - 1))
    pool = vectors[np.r_[own[EXAMPLES : EXAMPLES + hidden], others]]
    seen = np.zeros(0, int)
    while (left := len(pool) // 100 - len(seen)) > 0:
        yes = np.r_[vectors[own[:EXAMPLES]], pool[seen[seen < hidden]]]
        scored = search.scores(pool, yes, pool[seen[seen >= hidden]])
        scored[seen] = -np.inf
        seen = np.r_[seen, search.best(scored, min(SCREEN, left))]
    return (seen < hidden).sum() / hidden


def rare_targets(name):
    items, rng = items_of(name, ("val", "test")), np.random.default_rng(0)
    labels = np.unique(items["label"].to_numpy(), return_inverse=True)[1]
    vectors = explored(f"{name}-held-out", items)
    enough = np.flatnonzero(np.bincount(labels) > EXAMPLES + len(labels) / RARITY + 1)
    found = [
        np.mean([rare_share_found(vectors, labels, label, rng) for _ in range(3)])
        for label in rng.permutation(enough)[:RARE_TAXA]
    ]
    quartiles = np.quantile(found, (0.25, 0.5, 0.75)).tolist()
    return {"images": len(labels), "taxa": len(found), "quartiles_found": quartiles}


if __name__ == "__main__":
    figures = {name: compared(name) for name in SETS}
    figures["rare"] = {name: rare_targets(name) for name in SETS[:3]}
    harness.publish("look_alikes", figures)
