"""A simulated labeller: the page's groups, outliers and suggestions against random order.

    python -m benchmarks.reviewing.simulated_labeller

The true labels answer. Looking at an image costs 1 and an action 2. In both orders a screen has 20
images, and takes one action for each label on it. Confirming all the right suggestions on a screen
is one action, and so is naming a group whose card shows one taxon. The models are the default
recipe's, scored on other images. SieveNet was pretrained on none of them.
"""

import numpy as np
import polars as pl

from benchmarks import harness
from benchmarks.reviewing import look_alikes
from benchmarks.training import instruments
from taxasieve import metrics
from taxasieve.embeddings import groups
from taxasieve.embeddings.suggestions import Suggester, held_out_answers, labelling_order
from taxasieve.imaging.image_set import ImageSet
from taxasieve.training.classifier import fit_classifier
from taxasieve.training.data.splits import TEST, TRAIN, UNUSED, VAL, SplitUnits
from taxasieve.training.recipes import resolve
from taxasieve.training.trainer import Trainer

LOOK, ACTION, SCREEN, CARD, RAREST = 1, 2, 20, 4, 20
# Of the effort of labelling everything in random order.
SHARES = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.85)


class Labeller:
    def __init__(self, truth):
        self.truth, self.effort = truth, 0
        self.given, self.seen = np.full(len(truth), -1), np.zeros(len(truth), bool)
        self.history = []

    def label(self, rows, suggested=None):
        right = self.truth[rows] == (-1 if suggested is None else suggested)
        actions = len(set(self.truth[rows][~right])) + right.any()
        self.effort += LOOK * len(rows) + ACTION * actions
        self.given[rows], self.seen[rows] = self.truth[rows], True
        self.history.append((self.effort, self.given.copy(), self.seen.copy()))

    def at(self, effort):
        return [each[1:] for each in self.history if each[0] <= effort][-1]


def in_random_order(truth):
    labeller, order = Labeller(truth), np.random.default_rng(0).permutation(len(truth))
    for start in range(0, len(order), SCREEN):
        labeller.label(order[start : start + SCREEN])
    return labeller


def guided(truth, vectors):
    """In turn: a group's card, a screen of outliers, and three screens of suggestions."""
    labeller, found = Labeller(truth), groups.form_groups(vectors, groups.usual_count(len(truth)))
    sizes, centres = np.bincount(found), groups.centres_of(vectors, found)
    waiting = list(np.argsort(groups.priority(sizes, groups.tightness(sizes, centres))))
    typical = np.argsort(-groups.typicality(vectors, found, centres))
    strange = np.argsort(-groups.strangeness(vectors))
    while (labeller.given < 0).any():
        rows = typical[(found[typical] == (waiting or [-1]).pop()) & (labeller.given[typical] < 0)]
        if len(rows):
            labeller.label(card := np.union1d(rows[:CARD], rows[-CARD:]))
            if len(set(truth[card])) == 1:
                labeller.given[rows] = truth[card[0]]
        labeller.label(strange[labeller.given[strange] < 0][:SCREEN])
        known, left = np.flatnonzero(labeller.given >= 0), np.flatnonzero(labeller.given < 0)
        if len(left):
            said, _, chance = Suggester.fit(vectors, known, labeller.given[known])(vectors[left])
            order = labelling_order(said, chance, np.bincount(labeller.given[known]))[: 3 * SCREEN]
            order = order[np.argsort(said[order], kind="stable")]
            for screen in np.array_split(order, 3):
                labeller.label(left[screen], said[screen])
    return labeller


class Case:
    def __init__(self, name):
        items = instruments.checked(name)
        if name == "pws-season":
            tested = instruments.splits("pws-by-day")[1][0] == TEST
        else:
            items = items.filter(pl.col("split") != "train")
            tested = (items["split"] == "val").to_numpy()
        self.items, self.pool, self.tested = items, np.flatnonzero(~tested), np.flatnonzero(tested)
        self.names, self.codes = np.unique(items["label"].to_numpy(), return_inverse=True)
        self.vectors = look_alikes.explored(f"{name}-pool", items[self.pool])

    def scores(self, given, seen):
        codes, subsets = self.codes.copy(), np.full(len(self.codes), UNUSED, np.int8)
        codes[self.pool[given >= 0]], subsets[self.pool[seen]] = given[given >= 0], TRAIN
        SplitUnits(codes, np.arange(len(codes))).hold_out(subsets, VAL, 0.1, 0)
        subsets[self.pool[(given >= 0) & ~seen]], subsets[self.tested] = TRAIN, TEST
        images = ImageSet.of(self.items.with_columns(label=pl.Series(self.names[codes].tolist())))
        trainer = Trainer(images, instruments.FOLDER / "cache", 2, reuse=True)
        model = fit_classifier(trainer, resolve(None, {}), subsets)
        said = np.array(model.classes)[model.answers(self.tested).predicted]
        truth = self.names[self.codes[self.tested]].astype(str)
        return float(metrics.average(metrics.counts(truth, said))), float((truth == said).mean())

    def estimate(self, given):
        """What the page would say after 300 random checks."""
        truth, given = self.codes[self.pool], given.copy()
        checks = np.random.default_rng(1).choice(len(given), 300, replace=False)
        given[checks] = truth[checks]
        rows = np.flatnonzero(given >= 0)
        return (held_out_answers(self.vectors, rows, given[rows], checks) == truth[checks]).mean()


def simulated(name):
    truth = (case := Case(name)).codes[case.pool]
    labellers = {"random": in_random_order(truth), "guided": guided(truth, case.vectors)}
    whole, full = labellers["random"].effort, case.scores(truth, truth >= 0)[0]
    sizes = np.bincount(truth)
    rarest = [each for each in np.argsort(sizes, kind="stable") if sizes[each]][:RAREST]
    figures = {"images": len(truth), "macro_f1_with_every_label": full}
    for order, labeller in labellers.items():
        steps = figures[order] = {}
        for share in SHARES:
            given, seen = labeller.at(share * whole)
            f1, accuracy = case.scores(given, seen)
            found = int(np.isin(rarest, given[seen]).sum())
            steps[share] = {"of_full": f1 / full, "rarest_found": found, "accuracy": accuracy}
            steps[share]["estimate"] = case.estimate(given)
            if f1 >= 0.95 * full and share >= 0.2:
                break
    return figures


if __name__ == "__main__":
    harness.publish("simulated_labeller", {n: simulated(n) for n in ("pws-season", "planktonset")})
