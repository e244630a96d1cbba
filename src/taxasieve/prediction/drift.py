"""How far a sample's images have drifted from the validation images, judged without labels.

Each image is compared with the validation images of the taxa that it may be, so a change in the
mix of taxa alone is no drift. The constants were chosen on benchmarks/counting/seasons.py.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from taxasieve.core.errors import listing
from taxasieve.store.individuals import has_pooled, individuals
from taxasieve.store.results import ResultsFolder, probabilities_of
from taxasieve.store.validation import Validation, drift_features

# By construction, 5% of the validation images are more novel than this.
NOVEL = 0.95
FINE, AUDIT, RETRAIN = "fine", "audit", "retrain"
# The drift, and the share of novel images, from which each is advised.
_ADVICE = {RETRAIN: (0.6, 0.3), AUDIT: (0.28, 0.15)}
_FEWEST_NOVEL, _FEWEST_IMAGES = 5, 10
# A taxon's own mean, and its own spread, get half the say with this many validation images.
_MEAN_PRIOR, _SPREAD_PRIOR = 3, 10


def novel_among(looks: np.ndarray) -> int:
    return int((looks[:, 0] > np.float32(NOVEL)).sum())


def sharpened(scores: np.ndarray) -> np.ndarray:
    """Probabilities squared, and scaled to add up to 1 again."""
    squares = scores**2
    return squares / squares.sum(1, keepdims=True)


@dataclass(frozen=True)
class Baseline:
    """Each taxon's (classes, looks) mean and spread, and the number of images behind them."""

    means: np.ndarray
    spreads: np.ndarray
    examples: np.ndarray

    @classmethod
    def of(cls, posteriors: np.ndarray, looks: np.ndarray, weights: np.ndarray) -> "Baseline":
        """From validation's (images, classes) posteriors, `drift_features` and weights."""
        examples = (posteriors.sum(0) + 1) ** 2 / ((posteriors**2).sum(0) + 1)
        weighted = posteriors * weights[:, None].astype(float)
        weighted *= posteriors.sum(0) / np.maximum(weighted.sum(0), 1e-30)
        sizes, sums = weighted.sum(0)[:, None], weighted.T @ looks
        means = (sums + _MEAN_PRIOR * looks.mean(0)) / (sizes + _MEAN_PRIOR)
        squares = weighted.T @ looks**2 - 2 * means * sums + means**2 * sizes
        pooled = squares.sum(0) / sizes.sum()
        spreads = np.sqrt((squares + _SPREAD_PRIOR * pooled) / (sizes + _SPREAD_PRIOR) + 0.05**2)
        if np.isnan(means[0, 0]):
            # Format version 1 kept no novelty, but over all taxa it is a uniform rank.
            means[:, 0], spreads[:, 0] = 0.5, 12**-0.5
        return cls(means, spreads, examples)

    def sums(self, posteriors: np.ndarray, looks: np.ndarray) -> np.ndarray:
        """What `drift` needs of some images. Those of the pieces of a sample add up."""
        return np.c_[posteriors.sum(0), (posteriors**2).sum(0), posteriors.T @ looks]

    def drift(self, sums: np.ndarray) -> float:
        """The root mean square shift of the looks, in standard deviations, beyond chance.

        Novelty counts where it rises, and confidence where it falls, over all taxa together. Size
        and elongation count taxon by taxon, in either direction.
        """
        sizes, squares, totals = sums[:, 0], sums[:, 1], sums[:, 2:]
        images, chance = sizes.sum(), squares + sizes**2 / self.examples
        shifts = (totals - sizes[:, None] * self.means) / self.spreads
        common = np.maximum(shifts[:, :2].sum(0) * [1, -1] / images, 0) ** 2
        own = ((shifts[:, 2:] ** 2 - chance[:, None]) / (sizes[:, None] + 1)).sum(0) / images
        excess = np.nansum(common) - chance.sum() / images**2 + np.nansum(own)
        return float(np.sqrt(max(excess / shifts.shape[1], 0)))


class DriftWatch:
    """Gathers, for each of several groups of individuals, how familiar they are."""

    def __init__(self, results: ResultsFolder) -> None:
        self._results = results
        self._baselines: dict[bool, Baseline | None] = {}
        # For each group: whether it holds specimens, its sums, and its individuals and novel ones.
        self._groups: dict[str, tuple[bool, np.ndarray | int, np.ndarray]] = {}

    def _baseline(self, per_specimen: bool) -> Baseline | None:
        if per_specimen not in self._baselines:
            manifest = self._results.manifest
            rows, detector = self._results.validation(), manifest.kind == "detector"
            pooling = manifest.pooling if per_specimen else None
            known = Validation.of(rows, manifest.classes, detector, pooling)
            found = known and Baseline.of(sharpened(known.scores), known.looks, known.weights)
            self._baselines[per_specimen] = found or None
        return self._baselines[per_specimen]

    def add(self, group: str, rows: pl.DataFrame) -> None:
        """Add some `individuals` to a group."""
        looks = drift_features(rows, scores := probabilities_of(rows))
        none = has_pooled(rows), 0, np.zeros(2, int)
        per_specimen, sums, counts = self._groups.get(group, none)
        if baseline := self._baseline(per_specimen):
            sums = sums + baseline.sums(sharpened(scores), looks).astype("f4")
        novel = (looks[:, 0] > np.float32(NOVEL)) | (rows["unfamiliar"].to_numpy() > 0.5)
        counts = counts + np.array([len(looks), novel.sum()])
        self._groups[group] = per_specimen, sums, counts

    def table(self) -> pl.DataFrame:
        """`group`, its `familiar` share, its `drift`, and the `advice` that follows."""
        rows = []
        for group, (per_specimen, sums, (size, novel)) in self._groups.items():
            baseline = self._baseline(per_specimen) if size >= _FEWEST_IMAGES else None
            drift = baseline and baseline.drift(np.asarray(sums, float))
            # Chance alone makes a small sample's share of novel images vary widely.
            share = (
                novel / size if novel >= max(_FEWEST_NOVEL, 0.05 * size + 0.7 * size**0.5) else 0
            )
            due = (k for k, (far, many) in _ADVICE.items() if (drift or 0) >= far or share >= many)
            rows.append(
                (group, 1 - novel / size, drift, next(due, FINE if novel < size else AUDIT))
            )
        schema = {"group": pl.String, "familiar": pl.Float64, "drift": pl.Float64, "advice": str}
        return pl.DataFrame(rows, schema, orient="row").with_columns(pl.col(pl.Float64).round(3))


def drift_by_sample(results: ResultsFolder) -> pl.DataFrame:
    """`DriftWatch.table`, with `sample` for its groups."""
    watch = DriftWatch(results)
    for table in individuals(results):
        for (sample,), rows in table.partition_by("sample", as_dict=True).items():
            watch.add(sample, rows)
    return watch.table().rename({"group": "sample"})


def advise(names: dict[str, list[str]], total: int, what: str) -> str | None:
    """A sentence on the samples, days or so that are listed under each advice."""
    audit, retrain = names.get(AUDIT, []), names.get(RETRAIN, [])
    if not audit and not retrain:
        return None
    sentence = (
        f"In {len(audit) + len(retrain):,} of {total:,} {what}(s) the images have drifted from the "
        f"training images: {listing([*retrain, *audit], 3)}. Expect more mistakes than the report "
        "shows. It is time to audit: check a few hundred random images with `taxasieve audit`."
    )
    if retrain:
        sentence += (
            f" {len(retrain):,} have drifted far. Label some of their images in `taxasieve "
            "review`, and retrain with `taxasieve update`."
        )
    return sentence
