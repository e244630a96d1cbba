"""The classes of a review as they are today."""

import polars as pl

from taxasieve.reviewing.queues.ledger import Json, Labels
from taxasieve.store.results import ResultsManifest
from taxasieve.store.review.image_labels import BY_A_PERSON


def _of_the_model(manifest: ResultsManifest) -> list[str]:
    return [] if manifest.kind == "exploration" else manifest.classes


def class_names(manifest: ResultsManifest, labels: Labels) -> list[str]:
    """The names of the model's classes, of those that images came with, and of those they have."""
    came = labels.names.filter(action=0)["label"]
    first = (labels.changes.get(name, name) for name in (*_of_the_model(manifest), *came))
    return sorted(filter(None, {*first, *labels.table["label"].unique()}))


def described_classes(manifest: ResultsManifest, labels: Labels) -> Json:
    """Each class with its `key`, and today's name for every key that there has been."""
    history = labels.history
    given = labels.names.select("label", history.epochs(labels.names["action"])).unique().rows()
    every = [*given, *((name, 0) for name in _of_the_model(manifest))]
    classes = [{"name": name, "key": history.key(name)} for name in class_names(manifest, labels)]
    return {
        "class_revision": history.revision,
        "classes": classes,
        "keys": {history.key(name, at): history.fate(name, at - 1).name for name, at in every},
    }


def class_sizes(manifest: ResultsManifest, labels: Labels, predictions: pl.Series) -> list[Json]:
    """Each class with the labels that were `seen`, those `assumed` of a group, and the individuals
    that are `predicted` to be of it and have neither.
    """
    sizes = labels.table.group_by("label").agg(BY_A_PERSON.sum(), (~BY_A_PERSON).sum().alias("_"))
    counts = {label: rest for label, *rest in sizes.rows()}
    unlabelled = ~labels.marks(pl.col("source").is_not_null())
    predicted = dict(predictions.filter(unlabelled).value_counts().rows())
    return [
        {"label": name, "seen": seen, "assumed": assumed, "predicted": predicted.get(name, 0)}
        for name in class_names(manifest, labels)
        for seen, assumed in [counts.get(name, (0, 0))]
    ]
