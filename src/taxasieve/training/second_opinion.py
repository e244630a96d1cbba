"""Checks whether ResNet-18 would do better, on images unlike those that SieveNet is made for."""

import numpy as np

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError, log
from taxasieve.evaluation.scores.confusion import ConfusionCounts, f_beta, macro
from taxasieve.imaging.image_set import ImageSet
from taxasieve.imaging.preprocessing import INK_LEVEL
from taxasieve.networks.timm.trunk import Timm
from taxasieve.training.config import RESNET, Config, HeadSettings, Network
from taxasieve.training.data.splits import TEST, TRAIN, VAL
from taxasieve.training.data.subsets import grouping
from taxasieve.training.heads.tasks import TrainingTask
from taxasieve.training.probes import check_rows
from taxasieve.training.trainer import Trainer

_LOOKED_AT, _FOLDS = 200, 4
_HEAD = HeadSettings(hidden=256, views=2, batch=128, min_steps=200, max_steps=200)
# An image is a scene if this share of its rim is not background, and so is a set with this share
# of such images.
_BUSY_RIM, _SCENES = 0.3, 0.25
# The lead in macro F1 from which ResNet-18 is worth a try.
_LEAD = 0.02
_HOW = f"train again with --backbone {RESNET}, and compare the two runs."


def second_opinion(trainer: Trainer, config: Config, subsets: np.ndarray) -> list[str]:
    """Warn if ResNet-18 may do better. It is tried only where that needs no download."""
    if not all(each.entry.for_grey_particles for each in config.networks):
        return []
    if (unlike := _unlike(trainer.image_set, subsets)) is None:
        return []
    ours = theirs = None
    if (file := _resnet_at_hand()) is not None:
        resnet = Network(backbone=RESNET, weights=file, int8=False)
        try:
            with progress.task("Trying ResNet-18", 2) as advance:
                with progress.hidden():
                    ours = _cross_validated(trainer, config.network, config, subsets)
                    advance(1)
                    theirs = _cross_validated(trainer, resnet, config, subsets)
                advance(1)
        except TaxasieveError as error:
            log.info(f"ResNet-18 could not be tried: {error}")
    if ours is None or theirs is None:
        install = "" if Timm.installed() else "install the 'train' extra, "
        return [
            f"These images {unlike}, and the network was pretrained on grey particles on a plain "
            "background. ResNet-18, which was pretrained on photographs, may do better. To find "
            f"out, {install}{_HOW}"
        ]
    found = f"in cross-validation it has a macro F1 of {theirs:.2f}, and ours {ours:.2f}"
    if theirs - ours < _LEAD:
        log.info(f"ResNet-18 does not suit these images better: {found}.")
        return []
    return [f"ResNet-18 suits these images better: {found}. To use it, {_HOW}"]


def _cross_validated(
    trainer: Trainer, network: Network, config: Config, subsets: np.ndarray
) -> float | None:
    """The macro F1 of small heads on the trunk, over folds of training and validation images.

    The validation images alone are often too few to tell two trunks apart.
    """
    images = trainer.image_set
    rows = np.concatenate([check_rows(images, subsets, each) for each in (TRAIN, VAL)])
    rows = rows[images.items["label"][rows].is_not_null().to_numpy()]
    classes, codes = np.unique(images.items["label"][rows].to_numpy(), return_inverse=True)
    if len(classes) < 2:
        return None
    trunk = trainer.pretrained(network, config, subsets)
    brief = Config(seed=config.seed, head=_HEAD)
    truth, said = [], []
    for fold in grouping(images.items[rows]).folds(_FOLDS, 0, config.seed):
        learnt, held = fold == TRAIN, fold == TEST
        task = TrainingTask(
            rows=rows[learnt], answers=codes[learnt], outputs=len(classes), originals=learnt.sum()
        )
        head = trainer.train_head(trunk, task, brief)
        inputs = trunk.features.get(rows[held])[0], images.sizes[rows[held]]
        said += head.logits(head.embed(*inputs)).argmax(1).tolist()
        truth += codes[held].tolist()
    if not truth:
        return None
    return float(macro(f_beta, ConfusionCounts.of(np.array(truth), np.array(said), len(classes))))


def _unlike(images: ImageSet, subsets: np.ndarray) -> str | None:
    if images.colour:
        return "are in colour"
    busy = []
    for particle in images.particles(check_rows(images, subsets, TRAIN)[:_LOOKED_AT]):
        pixels = particle.pixels
        rim = np.r_[pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]].astype(int)
        busy.append((np.abs(rim - particle.fill[0]) > 2 * INK_LEVEL).mean() > _BUSY_RIM)
    return "have a busy background" if np.mean(busy) > _SCENES else None


def _resnet_at_hand() -> str | None:
    """The file of ResNet-18's weights, if this computer has it and can run it."""
    if not Timm.installed():
        return None
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(f"timm/{RESNET}", "model.safetensors")
    return found if isinstance(found, str) else None
