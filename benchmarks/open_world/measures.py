"""How well each measure of novelty tells new classes from known ones, on every data set.

    python -m benchmarks.open_world.measures

A quarter of the classes is left out in turn. The figure is the area under the ROC curve, on
SieveNet's features of images that are not for testing. A series is met in another period, and
specimens are judged by their mean. SieveNet was pretrained on the classes of the last two sets.
"""

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from benchmarks import harness
from benchmarks.open_world.splits import DEV
from benchmarks.training import instruments
from taxasieve.core.threads import allowed_cores
from taxasieve.imaging.image_set import ImageSet
from taxasieve.imaging.preprocessing import SIZE_FEATURES
from taxasieve.networks.engine import Engine
from taxasieve.networks.graphs import Graph
from taxasieve.store.pooling import INDIVIDUAL, mean_scores, numbered
from taxasieve.training.heads.discriminant import roots, within_classes
from taxasieve.training.heads.head import input_scale
from taxasieve.training.heads.novelty import Novelty
from taxasieve.training.recipes import resolve
from taxasieve.training.trainer import Trainer

TURNS, MOST_IMAGES, NEIGHBOURS = 4, 3000, 5


def cases():
    """Each one's items, and masks of those to learn from and to judge."""
    for split in (each for each in DEV if each.name.endswith(("backwards", "summer"))):
        items = instruments.checked(split.source)
        yield split.name, items, *items.select(a=split.learnt, b=split.met).to_numpy().T
    for source in ("benthic", "fishcam", "lifewatch-sample", "planktonset"):
        items = instruments.checked(source).filter(pl.col("split").ne_missing("test"))
        met = numbered(items.select(INDIVIDUAL).to_series()) % 3 == 0
        yield source, items, ~met, met


def measures(learnt, classes, met):
    """`learnt` and `met` hold features and sizes."""
    width = met[0].shape[1]
    graph = Graph(features=(np.float16, ["n", width]), sizes=(np.float32, ["n", SIZE_FEATURES]))
    ours = Novelty(*learnt, classes).write(graph, graph.floats("features"), "sizes")
    ours = Engine(graph.finished({"novelty": (ours, ["n"])}))(features=met[0], sizes=met[1])[0]
    centre, gain = input_scale(roots(learnt[0]), learnt[1])
    old, new = (
        (np.c_[roots(features), sizes] - centre) * gain for features, sizes in (learnt, met)
    )
    means, scatter = within_classes(old, classes, classes.max() + 1)
    scatter += 0.3 * scatter.diagonal().mean() * np.eye(len(scatter))
    whitening = np.linalg.inv(np.linalg.cholesky(scatter)).T.astype(np.float32)
    old, new, means = (each @ whitening for each in (old, new, means))
    nearest = np.sort(normalize(new) @ normalize(old).T)[:, -NEIGHBOURS:]
    return {
        "class directions": ours,
        "nearest neighbours": -nearest.mean(1),
        "Mahalanobis": (np.square(means).sum(1) - 2 * new @ means.T).min(1) + (new**2).sum(1),
    }


def areas(items, learnt, met):
    images, config, rng = ImageSet.of(items), resolve(None, {}), np.random.default_rng(0)
    trainer = Trainer(images, instruments.FOLDER / "cache", allowed_cores())
    cache = trainer.pretrained(config.network, config, np.zeros(len(learnt), np.int8)).features
    labels, individuals = numbered(items["label"]), numbered(items.select(INDIVIDUAL).to_series())
    learnt = rng.permutation(np.flatnonzero(learnt))[:MOST_IMAGES]
    met = np.flatnonzero(np.isin(individuals, rng.permutation(individuals[met])[:MOST_IMAGES]))
    codes, order = (
        np.unique(individuals[met], return_inverse=True)[1],
        rng.permutation(labels.max() + 1),
    )
    for turn in range(TURNS):
        rows = learnt[~np.isin(labels[learnt], order[turn::TURNS])]
        inputs = [(cache.get(each)[0], images.sizes[each]) for each in (rows, met)]
        found = measures(inputs[0], np.unique(labels[rows], return_inverse=True)[1], inputs[1])
        is_new = mean_scores(codes, 1.0 - np.isin(labels[met], labels[rows])) > 0.5
        yield {name: roc_auc_score(is_new, mean_scores(codes, x)) for name, x in found.items()}


if __name__ == "__main__":
    figures = {name: pl.DataFrame(areas(*case)).mean() for name, *case in cases()}
    figures["mean"] = pl.concat(figures.values()).mean()
    rounded = {k: v.select(pl.all().round(3)).row(0, named=True) for k, v in figures.items()}
    harness.publish("open-world-measures", rounded)
