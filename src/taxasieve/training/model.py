"""A trained model before it is saved: it answers from cached features, and can export itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl
import safetensors.numpy

from taxasieve.imaging.augmentation import usable_views
from taxasieve.imaging.image_set import ImageSet
from taxasieve.imaging.viewing import FRAMING_VERSIONS
from taxasieve.networks.engine import Engine
from taxasieve.prediction.cascade import Evidence, Predictions, decide, gather, pool
from taxasieve.prediction.model_folder import Cascade, DecisionRule, Member
from taxasieve.prediction.second_look import seen_together
from taxasieve.store.pooling import numbered
from taxasieve.training.calibration.thresholds import thresholds_for
from taxasieve.training.config import Config
from taxasieve.training.data import sampling
from taxasieve.training.data.subsets import as_predict_names
from taxasieve.training.heads.fitting import affordable_views
from taxasieve.training.heads.head import Head
from taxasieve.training.heads.novelty import Novelty, Sketching
from taxasieve.training.heads.outputs import WeightedHead, output_network
from taxasieve.training.heads.tasks import TrainingTask
from taxasieve.training.trainer import Trainer, TrunkAndHead
from taxasieve.training.trunks import FLOAT, WEIGHTS, FrozenTrunk

_FAMILIAR_IMAGES = 10_000
_WORTH_SPARING = 10_000
_SCORED_AT_ONCE = 32_768
# Of familiar images, this share is not marked for review as novel.
NOVELTY_LIMIT = 0.95


class Examples(NamedTuple):
    """Each target's training `rows`, and the evidence that a unit of distance from them costs."""

    rows: Sequence[np.ndarray]
    views: int
    cost: float


class TrainedNetwork:
    def __init__(
        self,
        trunk: FrozenTrunk,
        heads: Sequence[WeightedHead],
        rows: np.ndarray,
        seed: int,
        examples: Examples | None = None,
    ) -> None:
        """`rows` are the training images, which say what is familiar."""
        self.trunk = trunk
        rows = _balanced(trunk.features.image_set, np.unique(rows), seed)
        familiar, targets = self._inputs(rows, 0), None
        labels = numbered(trunk.features.image_set.items["label"][rows])
        self._rows, self._kinds = rows, _kinds(labels, heads[0].head, familiar)
        self._novelty = Novelty(*familiar, self._kinds)
        if examples:
            features, sizes = trunk.features, trunk.features.image_set.sizes
            views = list(map(features.view, range(examples.views)))
            own = [(features.get(each, views), sizes[each]) for each in examples.rows]
            targets = self._novelty.targets(own, examples.cost)
        self._network = output_network(heads, familiar[0].shape[1], self._novelty, targets)
        self._engine, self._heads = Engine(self._network), heads

    def _inputs(self, rows: np.ndarray, view: int) -> tuple[np.ndarray, np.ndarray]:
        features = self.trunk.features
        return features.get(rows, [features.view(view)])[0], features.image_set.sizes[rows]

    def __call__(self, rows: np.ndarray, view: int) -> tuple[np.ndarray, np.ndarray]:
        """The evidence and the raw novelty of one view of some images."""
        outputs = []
        for start in range(0, max(1, len(rows)), _SCORED_AT_ONCE):
            features, sizes = self._inputs(rows[start : start + _SCORED_AT_ONCE], view)
            for first in range(0, max(1, len(features)), 1024):
                span = slice(first, first + 1024)
                outputs.append(self._engine(features=features[span], sizes=sizes[span]))
        evidence, novelty = map(np.concatenate, zip(*outputs, strict=True))
        return evidence, novelty

    def sketcher(self) -> Sketching:
        return self._novelty.sketcher(*self._inputs(self._rows, 0), self._kinds)

    def export(self, name: str) -> tuple[Member, dict[str, bytes]]:
        """The manifest's entry for this member, and its files."""
        features = self.trunk.features
        member = Member(
            size=features.size,
            framing=features.framing,
            framing_version=FRAMING_VERSIONS[features.framing],
            trunk=f"{name}-trunk-{features.graph.name}",
            float_trunk=f"{name}-trunk-{FLOAT}",
            head=f"{name}-head.onnx",
        )
        weights = {
            f"{number}.{part}": value
            for number, each in enumerate(self._heads)
            for part, value in (each.head.learnt | each.head.measured).items()
        }
        return member, {
            member.trunk: features.graph.read_bytes(),
            member.float_trunk: (self.trunk.folder / FLOAT).read_bytes(),
            member.head: self._network,
            f"{name}-trunk.safetensors": (self.trunk.folder / WEIGHTS).read_bytes(),
            f"{name}-head.safetensors": safetensors.numpy.save(weights),
        }


def _balanced(images: ImageSet, rows: np.ndarray, seed: int) -> np.ndarray:
    """About `_FAMILIAR_IMAGES` of the rows at most, among them all those of rare labels."""
    labels = numbered(images.items["label"][rows]) + 1
    cap = sampling.balancing_cap(labels, _FAMILIAR_IMAGES)
    return rows[sampling.capped(labels, cap, np.random.default_rng(seed))]


def _kinds(labels: np.ndarray, head: Head, inputs: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """The label numbers. Unlabelled background has negative ones, by what the head makes of it."""
    if (unlabelled := labels < 0).any():
        embedding = head.embed(*(each[unlabelled] for each in inputs))
        labels[unlabelled] = -2 - head.logits(embedding).argmax(1)
    return labels


@dataclass(frozen=True)
class Networks:
    members: list[TrainedNetwork]
    cascade: Cascade
    gate: TrainedNetwork | None = None
    second: TrainedNetwork | None = None

    @property
    def answering(self) -> list[TrainedNetwork]:
        """All but the gate."""
        return [*self.members, *filter(None, [self.second])]

    @property
    def images(self) -> ImageSet:
        return self.members[0].trunk.features.image_set

    def together(self, rows: np.ndarray) -> np.ndarray | None:
        """As `gather` takes it."""
        if not self.cascade.by_specimen:
            return None
        return seen_together(as_predict_names(self.images, rows))

    def evidence(self, rows: np.ndarray) -> Evidence:
        """As in prediction, the pictures of one object share their evidence."""
        sparing = self.cascade.lead is not None and len(rows) > _WORTH_SPARING
        if self.gate is None and self.cascade.recheck is None and not sparing:
            # All views of an image from one decoding of it.
            for features in (member.trunk.features for member in self.members):
                features.compute(rows, list(map(features.view, self.cascade.view_numbers)))
        together = self.together(rows)
        evidence = gather(rows, self.members, self.gate, self.cascade, self.second, together)
        distinct, objects = np.unique(self.images.objects[rows], return_inverse=True)
        return evidence if len(distinct) == len(rows) else pool(evidence, objects)


@dataclass(frozen=True)
class TrainedModel:
    classes: list[str]
    networks: Networks
    rule: DecisionRule
    warnings: list[str] = field(default_factory=list)
    # For a detector, one row per training background image and head: row, target, weight, kept.
    background: pl.DataFrame | None = None
    # And one row per background label that was withheld in turn: label, images, accepted.
    unseen: pl.DataFrame | None = None
    # Whether other heads than its own set its threshold, which therefore suits any such heads.
    cross_fitted: bool = False

    def answers(self, rows: np.ndarray) -> Predictions:
        return decide(self.networks.evidence(rows), self.rule)


@dataclass(frozen=True)
class FixedTrunks:
    """The parts of the real model that a fold reuses, so that it fits only heads."""

    classes: list[str]
    trunks: list[FrozenTrunk]
    background: pl.DataFrame | None = None
    second: FrozenTrunk | None = None
    # A detector's threshold, unless the fold's validation images are to set one.
    acceptance: float | None = None


def fit_networks(
    trainer: Trainer,
    task: TrainingTask,
    config: Config,
    subsets: np.ndarray,
    like: FixedTrunks | None,
) -> list[TrunkAndHead]:
    """Fit each of the configuration's networks, or with `like` only heads on its trunks."""
    if like:
        return [TrunkAndHead(each, trainer.train_head(each, task, config)) for each in like.trunks]
    return [trainer.learn(network, task, config, subsets) for network in config.networks]


def whole_specimens(images: ImageSet, rows: np.ndarray, most: int) -> np.ndarray:
    """About `most` of the `rows`, evenly spread, with all the images of their specimens."""
    return rows[seen_together(as_predict_names(images, rows)) % -(-len(rows) // most) == 0]


def views_for(config: Config, images: int, wanted: int) -> int:
    """Of the `wanted` views, as many as suit heads that are fitted on this many images."""
    learnt = affordable_views(images, config.head.views)
    entries = [each.entry for each in config.networks]
    usable = (usable_views(config.augment, learnt, each.framing) for each in entries)
    return min(wanted, *usable, *(each.most_views for each in entries))


def complete_rule(
    evidence: Evidence,
    truth: np.ndarray,
    precision: float,
    scale: float,
    bias: np.ndarray,
    acceptance: float | None = None,
) -> DecisionRule:
    """Add the novelty scale and the review thresholds to a calibration, from validation data."""
    classes = len(bias) + (acceptance is not None)
    novelty = evidence.novelty if len(truth) else np.array([0.0, 2.0])
    rule = DecisionRule(
        scale=scale,
        bias=bias.tolist(),
        acceptance=acceptance,
        thresholds=[0.0] * classes,
        novelty_quantiles=np.quantile(novelty, np.linspace(0, 1, 201)).tolist(),
        novelty_limit=NOVELTY_LIMIT,
    )
    thresholds = thresholds_for(decide(evidence, rule), truth, rule, precision)
    return rule.model_copy(update={"thresholds": thresholds})
