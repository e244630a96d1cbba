"""How often the report's 95% intervals hold the true value, on simulated test sets.

The classifier is simulated: specimens have 1 to 20 images, and a hard specimen has most of its
images wrong. The true values come from a test set of 400,000 specimens.
"""

import numpy as np

from benchmarks.harness import publish
from taxasieve.evaluation.comparing.comparison import compare_answers
from taxasieve.evaluation.scores import confusion, resampling
from taxasieve.evaluation.scores.answers import Answers
from taxasieve.evaluation.scores.assessment import Judging, assess

REPEATS = 300
CLASSES = 12
MIX = 1 / np.arange(1, CLASSES + 1) / sum(1 / np.arange(1, CLASSES + 1))
RECALL = np.linspace(0.95, 0.6, CLASSES)


def simulate(specimens, rng):
    """Two equally good classifiers' answers for one test set."""
    labels = rng.choice(CLASSES, specimens, p=MIX)
    owner = np.repeat(np.arange(specimens), rng.integers(1, 21, specimens))
    ease = rng.beta(RECALL[labels], 1 - RECALL[labels])[owner]
    lookalike = ((labels + rng.integers(1, CLASSES, specimens)) % CLASSES)[owner]
    names, folds = [str(code) for code in range(CLASSES)], np.zeros_like(owner)
    for _ in range(2):
        right = rng.random(specimens)[owner] < ease
        right ^= rng.random(len(owner)) < 0.01
        predicted = np.where(right, labels[owner], lookalike)
        yield Answers(names, labels[owner], predicted, owner, folds, ["1"], None)


def inside(bounds, value):
    return (np.asarray(bounds)[..., 0] <= value) & (value <= np.asarray(bounds)[..., 1])


def trial(specimens, true, rng):
    one, other = simulate(specimens, rng)
    found, counts = assess(one, Judging()).metrics, one.counts().pooled(0)
    held = {
        name: inside(found["intervals"][name], confusion.headline(true)[name])
        for name in ("accuracy", "macro_f1", "cumulative_auc_f1")
    }
    for name in ("precision", "recall"):
        values = confusion.METRICS[name](true)
        rows = found["per_class"].items()
        held[name] = np.mean([inside(row[f"{name}_interval"], values[int(c)]) for c, row in rows])
    by_image = resampling.exact_bounds(counts.tp, counts.support)
    held["recall, taking images as independent"] = inside(by_image, confusion.recall(true)).mean()
    change = compare_answers({"a": one, "b": other}, None, 0)["differences"]["b"]
    held["difference in macro_f1"] = change["macro_f1"]["verdict"] == "noise"
    return held


def main():
    rng = np.random.default_rng(0)
    true = next(simulate(400_000, rng)).counts().pooled(0)
    figures = {}
    for specimens in (60, 600):
        trials = [trial(specimens, true, rng) for _ in range(REPEATS)]
        figures[f"{specimens} specimens"] = {
            name: round(np.mean([each[name] for each in trials]), 3) for name in trials[0]
        }
    publish("interval_coverage", figures)


if __name__ == "__main__":
    main()
