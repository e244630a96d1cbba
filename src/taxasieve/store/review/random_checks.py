"""A fixed random order of the images. Only an unbroken run of answers in it is a fair sample."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np


def random_order(ids: Iterable[str]) -> np.ndarray:
    """Positions in `ids`. The order depends on the ids alone, so that it outlives a rerun."""
    digests = b"".join(blake2b(name.encode(), digest_size=8).digest() for name in ids)
    return np.argsort(np.frombuffer(digests, "<u8"), kind="stable")


def unbroken_run(order: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """The beginning of `order`, up to the first position that is not answered."""
    return order[: np.argmin(np.r_[answered[order], False])]
