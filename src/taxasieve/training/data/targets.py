"""Checks that a detector has what it needs."""

from collections.abc import Sequence

from taxasieve.core.errors import TaxasieveError, nearest
from taxasieve.store.items import OTHER
from taxasieve.training.config import Detector


def require_targets(detector: Detector, labels: Sequence[str]) -> None:
    if not detector.targets:
        raise TaxasieveError("--background is for a detector. Name what to detect with --target.")
    for target in detector.targets:
        if target not in labels:
            raise TaxasieveError(
                f"There are no images of the target '{target}'. "
                f"The nearest labels are {nearest(target, labels)}."
            )
    if OTHER in detector.targets:
        raise TaxasieveError(
            f"A detector answers '{OTHER}' for whatever is not a target, so a target cannot have "
            "that name. Rename the class."
        )
    if set(labels) <= set(detector.targets) and not detector.background:
        raise TaxasieveError(
            "A detector must also see what is not a target. Add folders of other taxa to the data, "
            "or give ordinary unlabelled images or bins with --background PATH."
        )
