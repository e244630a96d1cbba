"""What the report says of a model's networks: which, why, and what they cost in speed."""

from collections import defaultdict

import numpy as np

from taxasieve.prediction.cascade import Scorer, gather
from taxasieve.training.choosing import Trial
from taxasieve.training.config import DINOV2, SIEVENET
from taxasieve.training.model import Networks, TrainedNetwork, whole_specimens

_LOOKED_AT = 500
# In SieveNet's time for one view: reading and framing an image, and its views by SieveNet alone.
_READING, _USUAL_VIEWS = 7, 3


def network_facts(networks: Networks, trial: Trial, rows: np.ndarray) -> list[tuple[str, object]]:
    """`rows` are of images that the model has not learnt from."""
    views = _views_taken(networks, whole_specimens(networks.images, rows, _LOOKED_AT))
    names = list(map(_described, networks.members))
    if second := networks.second:
        share = views[second]
        names.append(f"{_described(second)} takes a second look at {share:.0%} of the images")
    facts: list[tuple[str, object]] = [("Networks", "; ".join(names))]
    if trial.chosen is None:
        return facts
    scores = "; ".join(f"{each}: {each.macro_f1:.2f}" for each in trial.options)
    gain = round(trial.chosen.macro_f1, 2) - round(trial.options[0].macro_f1, 2)
    if trial.chosen != trial.options[0]:
        work = {x: count * x.trunk.settings.view_cost for x, count in views.items()}
        own = sum(each for x, each in work.items() if x.trunk.settings.backbone != DINOV2)
        slower = (_READING + sum(work.values())) / (_READING + (own or _USUAL_VIEWS))
        gained = f"The choice gained {gain:.2f} of macro F1 over {SIEVENET} alone."
        if networks.second and networks.second.trunk.settings.timed:
            gained = f"There was time to fine-tune {DINOV2}, which the trial does not show."
        elif trial.chosen.macro_f1 <= trial.options[0].macro_f1:
            gained = f"The time ran out before {DINOV2} was fine-tuned, so it adds little."
        why = (
            f"{gained} The model takes roughly {slower:.{int(slower < 3)}f} times as long to "
            f"predict as {SIEVENET}. For speed, train with --backbone {SIEVENET}."
        )
    else:
        why = f"The much slower {DINOV2} could add too little."
    tried = f"In a quick trial on {trial.images:,} images, none of them test images: {scores}."
    return [*facts, ("Why these networks", f"{why} {tried}")]


def _described(network: TrainedNetwork) -> str:
    settings = network.trunk.settings
    tuned = "fine-tuned" if settings.fine_tuning.epochs else "frozen"
    arithmetic = "int8" if network.trunk.record["int8"] else "float"
    return f"{settings.backbone} at {settings.size} px ({tuned}, {arithmetic})"


def _views_taken(networks: Networks, rows: np.ndarray) -> dict[TrainedNetwork, float]:
    """How many views of an image each network takes, on average."""
    taken: dict[TrainedNetwork, float] = defaultdict(float)

    def counting(network: TrainedNetwork) -> Scorer:
        def score(some: np.ndarray, view: int) -> tuple[np.ndarray, np.ndarray]:
            taken[network] += len(some) / len(rows)
            return network(some, view)

        return score

    gate, second = (each and counting(each) for each in (networks.gate, networks.second))
    members = list(map(counting, networks.members))
    gather(rows, members, gate, networks.cascade, second, networks.together(rows))
    return taken
