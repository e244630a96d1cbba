"""What both kinds of file say: which boxes each frame has."""

from pathlib import Path
from typing import NamedTuple

# The class under which a particle without a label is exported. Left out, it would be background.
UNLABELLED = "(unlabelled)"


class LabelledBox(NamedTuple):
    """In the frame's pixels, from its top left corner."""

    label: str
    x: float
    y: float
    width: float
    height: float


class Boxed(NamedTuple):
    path: Path
    boxes: list[LabelledBox]
