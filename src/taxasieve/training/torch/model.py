"""A trained model before it is saved: it answers from cached features, and can export itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import safetensors.torch
import torch

from taxasieve.prediction.cascade import Answers, Evidence, decide, gather
from taxasieve.prediction.model_folder import Cascade, Member, Rule
from taxasieve.prediction.preprocessing import SIZE_FEATURES, SYMMETRIES
from taxasieve.training.augmentation import View
from taxasieve.training.thresholds import thresholds_for
from taxasieve.training.torch.export import to_onnx
from taxasieve.training.torch.outputs import OutputHeads, WeightedHead
from taxasieve.training.torch.trunks import FLOAT, WEIGHTS, FrozenTrunk

_FAMILIAR_IMAGES = 20_000
_SCORED_AT_ONCE = 32_768
# Of familiar images, this share is not marked for review as novel.
NOVELTY_LIMIT = 0.95


class TrainedNetwork:
    def __init__(
        self, trunk: FrozenTrunk, heads: Sequence[WeightedHead], rows: np.ndarray, seed: int
    ) -> None:
        """`rows` are the training images, which say what is familiar."""
        self.trunk = trunk
        rows = np.random.default_rng(seed).permutation(np.unique(rows))[:_FAMILIAR_IMAGES]
        self.outputs = OutputHeads(heads, *self._inputs(rows, 0)).eval()

    def _inputs(self, rows: np.ndarray, view: int) -> tuple[torch.Tensor, torch.Tensor]:
        features = self.trunk.features
        seen = features.get(rows, [View(SYMMETRIES[view])])[0]
        return torch.from_numpy(seen), torch.from_numpy(features.image_set.sizes[rows])

    def __call__(self, rows: np.ndarray, view: int) -> tuple[np.ndarray, np.ndarray]:
        """A `Scorer`."""
        outputs: list[tuple[torch.Tensor, torch.Tensor]] = []
        for start in range(0, max(1, len(rows)), _SCORED_AT_ONCE):
            features, sizes = self._inputs(rows[start : start + _SCORED_AT_ONCE], view)
            with torch.no_grad():
                outputs += map(self.outputs, features.split(2048), sizes.split(2048))
        evidence, novelty = (torch.cat(pieces).numpy() for pieces in zip(*outputs, strict=True))
        return evidence, novelty

    def export(self, name: str) -> tuple[Member, dict[str, bytes]]:
        """The manifest's entry for this member, and its files."""
        features = self.trunk.features
        example = {
            "features": torch.zeros(2, features.width, dtype=torch.float16),
            "sizes": torch.zeros(2, SIZE_FEATURES),
        }
        member = Member(
            size=features.size,
            trunk=f"{name}-trunk-{features.network.name}",
            float_trunk=f"{name}-trunk-{FLOAT}",
            head=f"{name}-head.onnx",
        )
        return member, {
            member.trunk: features.network.read_bytes(),
            member.float_trunk: (self.trunk.folder / FLOAT).read_bytes(),
            member.head: to_onnx(self.outputs, example, ["evidence", "novelty"]),
            f"{name}-trunk.safetensors": (self.trunk.folder / WEIGHTS).read_bytes(),
            f"{name}-head.safetensors": safetensors.torch.save(
                {
                    key: value.clone().contiguous()
                    for key, value in self.outputs.state_dict().items()
                }
            ),
        }


@dataclass(frozen=True)
class Networks:
    members: list[TrainedNetwork]
    cascade: Cascade
    gate: TrainedNetwork | None = None

    def evidence(self, rows: np.ndarray) -> Evidence:
        if self.gate is None and self.cascade.recheck is None:
            # All views of an image from one decoding of it.
            views = [View(symmetry) for symmetry in SYMMETRIES[: self.cascade.views]]
            for member in self.members:
                member.trunk.features.compute(rows, views)
        return gather(rows, self.members, self.gate, self.cascade)


@dataclass(frozen=True)
class TrainedModel:
    classes: list[str]
    networks: Networks
    rule: Rule
    warnings: list[str] = field(default_factory=list)
    # For a detector, one row per training background image and head: row, target, weight, kept.
    background: pl.DataFrame | None = None

    def answers(self, rows: np.ndarray) -> Answers:
        return decide(self.networks.evidence(rows), self.rule)


@dataclass(frozen=True)
class Template:
    """What the head of a fold takes over from the real model."""

    classes: list[str]
    trunk: FrozenTrunk
    background: pl.DataFrame | None


def complete_rule(
    evidence: Evidence,
    truth: np.ndarray,
    precision: float,
    scale: float,
    bias: np.ndarray,
    acceptance: float | None = None,
) -> Rule:
    """Add the novelty scale and the review thresholds to a calibration, from validation data."""
    classes = len(bias) + (acceptance is not None)
    novelty = evidence.novelty if len(truth) else np.array([0.0, 2.0])
    rule = Rule(
        scale=scale,
        bias=bias.tolist(),
        acceptance=acceptance,
        thresholds=[0.0] * classes,
        novelty_quantiles=np.quantile(novelty, np.linspace(0, 1, 201)).tolist(),
        novelty_limit=NOVELTY_LIMIT,
    )
    thresholds = thresholds_for(decide(evidence, rule), truth, rule, precision)
    return rule.model_copy(update={"thresholds": thresholds})
