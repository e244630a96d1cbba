"""Chooses a run's networks, by cross-validation on a sample of its training and validation images.

SieveNet is kept unless DINOv2 is clearly better, alone or as a second look at doubtful images.
Where there is time to fine-tune it, a classifier takes it as a second look without that proof.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from taxasieve.core.errors import TaxasieveError, log
from taxasieve.evaluation.scores.confusion import ConfusionCounts, f_beta, macro
from taxasieve.imaging.image_set import ImageSet
from taxasieve.imaging.preprocessing import INK_LEVEL
from taxasieve.networks.dinov2.trunk import TUNING
from taxasieve.networks.features import standardiser
from taxasieve.prediction.model_folder import Cascade
from taxasieve.store.pooling import INDIVIDUAL, numbered
from taxasieve.training.calibration.probabilities import fit_scale
from taxasieve.training.classifier import FEWEST_TO_SPARE
from taxasieve.training.config import DINOV2, Config, FineTuning, Network
from taxasieve.training.data import sampling
from taxasieve.training.data.splits import TEST, TRAIN, VAL
from taxasieve.training.data.subsets import flagged, grouping
from taxasieve.training.heads.discriminant import linear_discriminant
from taxasieve.training.overlap import pretrained_on
from taxasieve.training.trainer import Trainer

_SAMPLE, _FEWEST, _FOLDS, _SHRINKAGE = 1500, 60, 4, 0.5
_FEWEST_TO_WEIGH = 30
_SIZES = (112, 168, 224)
# A larger size is tried only if the training images then have no more pixels than this in all,
# which take a core about seven minutes.
_MOST_PIXELS = 400_000_000
# A run with a time limit must leave most of it to fine-tuning.
_PIXELS_A_MINUTE = 25_000_000
# DINOv2 is fine-tuned too if the training images have no more than this for each minute, which
# leaves two cores time for a few epochs. It gets the smallest size only if no other will do.
_TUNED_PIXELS_A_MINUTE, _SMALLEST = 4_000_000, 84
# In macro F1: what DINOv2 must gain at all, and what a larger size or doing without SieveNet must.
_WORTH_DINOV2, _WORTH_MORE = 0.02, 0.01
# On a sample of n images, it must also gain this over the root of n, which luck seldom does.
_LUCK = 0.5
# From this many images, DINOv2 adds a quarter of an hour or more. It must then gain twice as much.
_MANY = 100_000
# An image is a scene if this share of its rim is not background, and so is a set with this share
# of such images.
_BUSY_RIM, _SCENES = 0.3, 0.25


class Option(NamedTuple):
    """A way to classify, with its cross-validated macro F1."""

    network: Network
    second_look: Network | None
    macro_f1: float

    @property
    def pixels(self) -> float:
        """How many DINOv2 sees of an image. A second look is taken at about half of the images."""
        return self.second_look.size**2 / 2 if self.second_look else self.network.size**2

    def __str__(self) -> str:
        networks = filter(None, [self.network, self.second_look])
        return ", then ".join(f"{each.backbone} at {each.size} px" for each in networks)


@dataclass(frozen=True)
class Trial:
    """The settings to train with. `options` begins with SieveNet alone, if any was tried."""

    config: Config
    images: int = 0
    options: list[Option] = field(default_factory=list)
    chosen: Option | None = None
    warnings: list[str] = field(default_factory=list)

    def record(self) -> dict[str, Any] | None:
        """What metrics.json says of it."""
        if self.chosen is None:
            return None
        scores = {str(each): round(each.macro_f1, 4) for each in self.options}
        found = {"images": self.images, "macro_f1": scores, "chosen": str(self.chosen)}
        look = self.chosen.second_look
        return found | {"size_only": look is not None and look.timed}


def choose_networks(trainer: Trainer, config: Config, subsets: np.ndarray) -> Trial:
    """Where no trial can be made, the settings stay as they are, so that a later run tries."""
    if not config.choose_networks:
        return Trial(config)
    tunable = _sizes_to_fine_tune(config, int((subsets == TRAIN).sum()))
    # A detector takes no second look, and a frozen network never replaces a fine-tuned one.
    if config.detector.targets and config.network.timed and not tunable:
        return Trial(config)
    sample = _Sample(trainer, config, subsets)
    if sample.judged < _FEWEST:
        return Trial(config)
    worth = _WORTH_DINOV2 * (2 if len(subsets) >= _MANY else 1)
    worth = max(worth, _LUCK / sample.judged**0.5)
    own = sample.logits(config.network.frozen(), views=min(config.views, config.head.views))
    options = [Option(config.network, None, sample.macro_f1(own))]
    if options[0].macro_f1 + worth < 1:
        try:
            options += _with_dinov2(sample, config, own, options[0].macro_f1, tunable)
        except TaxasieveError as error:
            for warning in (warnings := _without_dinov2(trainer.image_set, sample.rows, error)):
                log.warning(warning)
            return Trial(config, warnings=warnings)
        if len(options) == 1:
            return Trial(config)
    # Fine-tuned, a second look helps even where the frozen one of the trial does not.
    chosen = _best(options, -math.inf if tunable and not config.detector.targets else worth)
    log.info(f"Chose {chosen}, of {len(options)} option(s).")
    networks: dict[str, Any] = {"network": chosen.network, "second_look": chosen.second_look}
    if chosen.network != config.network:
        networks["companions"] = ()
    settled = config.model_copy(
        update=networks | {"choose_networks": False, "networks_chosen": True}
    )
    return Trial(settled, int(sample.tested.sum()), options, chosen)


def _sizes_to_fine_tune(config: Config, images: int) -> list[int]:
    # Each target's head would need a DINOv2 of its own.
    if not config.network.timed or (config.detector.targets and config.detector.per_target):
        return []
    most = _TUNED_PIXELS_A_MINUTE * (config.minutes or math.inf)
    sizes = [size for size in (_SMALLEST, *_SIZES) if images * size**2 <= most]
    return sizes[1:] or sizes


def _with_dinov2(
    sample: "_Sample", config: Config, own: np.ndarray, usual: float, tunable: list[int]
) -> list[Option]:
    """Larger sizes are tried while DINOv2 leads and gains by them, and they are affordable."""
    options: list[Option] = []
    before, tuning = usual, FineTuning.model_validate(TUNING if tunable else {})
    for size in tunable or _SIZES:
        network = Network(backbone=DINOV2, size=size, int8=config.network.int8, fine_tuning=tuning)
        if options and sample.learnt * size**2 > _MOST_PIXELS:
            break
        if sample.learnt * size**2 > _PIXELS_A_MINUTE * (config.minutes or math.inf):
            break
        alone = sample.macro_f1(logits := sample.logits(network))
        # Once fine-tuned, SieveNet is far better than it is here, and nearly always adds something.
        if config.detector.targets or not config.network.timed:
            options.append(Option(network, None, alone))
        if not config.detector.targets:
            both = max(sample.macro_f1(own + times * logits) for times in sample.weights)
            options.append(Option(config.network, network, both))
        if alone < before + _WORTH_MORE:
            break
        before = alone
    return options


def _best(options: list[Option], worth: float) -> Option:
    """The quickest option that is about as good as the best, if the best is `worth` its time."""
    usual, *others = options
    best = max((each.macro_f1 for each in others), default=0.0)
    if not others or best < usual.macro_f1 + worth:
        return usual
    good = [each for each in others if each.macro_f1 >= best - _WORTH_MORE]
    return min(good, key=lambda each: each.pixels)


class _Sample:
    """About equally many images of each class, in folds that keep specimens and days whole."""

    def __init__(self, trainer: Trainer, config: Config, subsets: np.ndarray) -> None:
        self._trainer, self._config, self._subsets = trainer, config, subsets
        items = trainer.image_set.items
        self.learnt = int((subsets == TRAIN).sum())
        # A second look counts for more than the first only if validation can show that it should.
        judges = items.filter(subsets == VAL).select(INDIVIDUAL.n_unique()).item()
        weighs = judges >= _FEWEST_TO_WEIGH and (subsets == VAL).sum() >= FEWEST_TO_SPARE
        self.weights = (1, 4) if weighs else (1,)
        unfit = pretrained_on(items, config) | flagged(items, "assumed")
        labels, targets = numbered(items["label"]), list(config.detector.targets)
        # A detector is judged on its targets alone. Its background may have no labels.
        counts = trainer.image_set.codes(targets) >= 0 if targets else labels >= 0
        usable = np.isin(subsets, (TRAIN, VAL)) & ~unfit & (counts | bool(targets))
        self.rows, self.judged = np.flatnonzero(usable), 0
        if len(self.rows) < _FEWEST:
            return
        parts = [np.flatnonzero(each) for each in (usable & counts, usable & ~counts) if each.any()]
        rng, drawn = np.random.default_rng(config.seed), []
        for rows in parts:
            cap = sampling.balancing_cap(labels[rows], _SAMPLE / len(parts))
            drawn.append(rows[sampling.capped(labels[rows], cap, rng)])
        self.rows = np.sort(np.concatenate(drawn))
        self._truth = np.unique(labels[self.rows], return_inverse=True)[1]
        self._averaged = np.unique(self._truth[counts[self.rows]])
        self._folds = grouping(items[self.rows]).folds(_FOLDS, 0, config.seed)
        self.tested = np.any([fold == TEST for fold in self._folds], axis=0)
        self.judged = int((self.tested & counts[self.rows]).sum()) if self._truth.max() else 0

    def logits(self, network: Network, views: int = 1) -> np.ndarray:
        """The calibrated answers for the tested images, each from the folds that lack it."""
        cache = self._trainer.pretrained(network, self._config, self._subsets).features
        taken = Cascade(views=views, order=network.entry.view_order).view_numbers
        features = cache.get(self.rows, list(map(cache.view, taken))).mean(0, np.float32)
        features = standardiser(features)(features)
        found = np.zeros((len(features), self._truth.max() + 1), np.float32)
        with threadpool_limits(self._trainer.threads, "blas"):
            for fold in self._folds:
                learnt, held = fold == TRAIN, fold == TEST
                matrix, bias = linear_discriminant(
                    features[learnt], self._truth[learnt], found.shape[1], _SHRINKAGE
                )
                found[held] = features[held] @ matrix + bias
        found = found[self.tested]
        found /= np.median(found.max(1) - np.median(found, axis=1)) / 5 + 1e-9
        return found * fit_scale(found, self._truth[self.tested])

    def macro_f1(self, logits: np.ndarray) -> float:
        counts = ConfusionCounts.of(self._truth[self.tested], logits.argmax(1), logits.shape[1])
        return float(macro(f_beta, counts.take(self._averaged)))


def _without_dinov2(images: ImageSet, rows: np.ndarray, error: TaxasieveError) -> list[str]:
    """A warning for the kinds of image on which DINOv2 has been much better."""
    busy = []
    for particle in images.particles(rows[:: len(rows) // 200 + 1], colour=False):
        pixels = particle.pixels
        rim = np.r_[pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]].astype(int)
        busy.append((np.abs(rim - particle.fill[0]) > 2 * INK_LEVEL).mean() > _BUSY_RIM)
    if not images.colour and np.mean(busy) <= _SCENES:
        log.info(f"Going on with SieveNet alone, which suits grey particles. {error}")
        return []
    return [
        "The model has SieveNet alone. On photographs of invertebrates and fish, that names about "
        f"one image in ten fewer correctly than DINOv2, which could not be tried. {error}"
    ]
