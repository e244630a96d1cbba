"""Sets a detector's levels from held-out targets: acceptance, the recheck band and the gate."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from taxasieve.core.errors import log
from taxasieve.evaluation.scores.detection import lower_tail
from taxasieve.prediction.model_folder import Cascade
from taxasieve.training.calibration.thresholds import acceptance_threshold
from taxasieve.training.config import Config, Detector, Network
from taxasieve.training.model import Networks, TrainedNetwork
from taxasieve.training.recipes import changed

# The recheck band reaches this many standard deviations of one view's error to each side.
_BAND = 1.5
# The share of otherwise accepted targets that the gate is meant to lose.
_GATE_LOSS = 0.007
_FEWEST_FOR_A_GATE = 20
# A gate that passes more than this costs about as much time as it saves.
_MOST_PASSED = 0.7
# Passing less would save almost no time, and a few dozen targets cannot show that it is safe.
_LEAST_PASSED = 0.05
_GATE_VIEWS = 4
# Where targets are mistaken for each other, more must be accepted to name enough rightly. Of those
# that the recall lets go, this share is rejected all the same: the last few look like anything.
_FEWEST_REJECTED = 0.5


def gate_config(config: Config) -> Config:
    """A narrow head for much smaller images, on the same backbone if that is quick on them."""
    network = {"size": config.detector.gate_size, "cut": 1, "design": "multilayer"}
    if not config.network.entry.suits_a_gate:
        config = config.model_copy(update={"network": Network(int8=config.network.int8)})
    head = {"hidden": 128, "dropout": 0.1, "views": min(_GATE_VIEWS, config.head.views)}
    head["epochs"] = config.head.epochs // 2
    return changed(config, {"network": {**network, "fine_tuning": {"epochs": 0}}, "head": head})


class CrossFitted(NamedTuple):
    """Some targets, and their evidence over all views from heads that did not learn them."""

    rows: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class Judges:
    """The `rows` of the targets that set the levels. `truth` is every row's target number."""

    detector: Detector
    rows: np.ndarray
    truth: np.ndarray
    cross_fitted: CrossFitted | None = None

    def acceptance(self, networks: Networks) -> tuple[float, bool]:
        """The threshold for the asked recall, and whether that is in reach.

        The recall asked of the later networks is raised by what the gate loses.
        """
        if self.cross_fitted:
            (rows, scores), passing = self.cross_fitted, 1 - _GATE_LOSS * bool(networks.gate)
        elif len(self.rows):
            scores, _, passed = networks.evidence(self.rows)
            rows, scores, passing = self.rows[passed], scores[passed], passed.mean()
        else:
            return 0.0, True
        best, recall = scores.max(1), min(1.0, self.detector.recall / passing)
        level, reachable = acceptance_threshold(best, scores.argmax(1) == self.truth[rows], recall)
        if self.detector.method == "outlier-exposure":
            return level, reachable
        most = 1 - _FEWEST_REJECTED * (1 - recall)
        return max(level, acceptance_threshold(best, np.ones(len(best), bool), most)[0]), reachable


def add_views(networks: Networks, views: int, judges: Judges) -> Networks:
    """Average several views, but only where they could carry an image across the threshold."""
    if views == 1:
        return networks
    gate_level = networks.cascade.gate_level
    hasty, thorough = (
        replace(networks, cascade=Cascade(views=count, gate_level=gate_level))
        for count in (1, views)
    )
    level = judges.acceptance(thorough)[0]
    first, mean = (each.evidence(judges.rows).scores.max(1) for each in (hasty, thorough))
    reach = _BAND * float(np.std(first - mean))
    band = level - reach, level + reach
    return replace(networks, cascade=thorough.cascade.model_copy(update={"recheck": band}))


def add_gate(networks: Networks, gate: TrainedNetwork, judges: Judges, val: np.ndarray) -> Networks:
    """Put the gate in front, unless it cannot be set safely or would save no time."""
    scores = networks.evidence(judges.rows).scores
    found = judges.rows[scores.max(1) > judges.acceptance(networks)[0]]
    found, others = np.intersect1d(found, val), val[judges.truth[val] == scores.shape[1]]
    if len(found) < _FEWEST_FOR_A_GATE or len(others) == 0:
        log.info("There are too few validation images to set the fast first stage, so it is off.")
        return networks
    looks = np.concatenate([gate(found, view)[0].max(1) for view in range(_GATE_VIEWS)])
    background = gate(others, 0)[0].max(1)
    level = min(lower_tail(looks, _GATE_LOSS), float(np.quantile(background, 1 - _LEAST_PASSED)))
    if (background >= level).mean() > _MOST_PASSED:
        log.info("The fast first stage would reject too little to save time, so it is off.")
        return networks
    cascade = networks.cascade.model_copy(update={"gate_level": level})
    return replace(networks, gate=gate, cascade=cascade)
