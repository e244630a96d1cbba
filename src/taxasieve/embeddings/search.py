"""Ranks everything by its likeness to a few examples, and learns from each yes and no."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.core.files import StrPath
from taxasieve.embeddings.space import batches, in_chunks, unit
from taxasieve.embeddings.store import Embeddings
from taxasieve.formats.sources import require_units
from taxasieve.store.items import ReadOptions

# All are ranked by a quick score. The best of them, this many, are ranked again by kernel ridge
# regression on the examples, the no's and a random background.
_CANDIDATES, _BACKGROUND, _MOST_EXAMPLES, _PROBES = 20_000, 300, 400, 8
_SHARPNESS = 2.0
# The ridge for an answered image, and for a background one, which might be a target too.
_TRUSTED, _DOUBTED = 0.4, 15.0


def scores(vectors: np.ndarray, yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    """For each stored vector, higher the more it is like the vectors `yes` and unlike `no`."""
    yes = unit(yes[:: len(yes) // _MOST_EXAMPLES + 1])
    probes = np.r_[unit(yes.mean(0, keepdims=True)), yes[:: len(yes) // _PROBES + 1]]
    quick = np.empty(len(vectors), np.float32)
    for start in range(0, len(vectors), 4096):
        products = probes @ vectors[start : start + 4096].astype(np.float32).T
        quick[start : start + 4096] = products[0] + products.max(0)
    quick = quick / np.abs(quick).max(initial=1e-9) - 10
    candidates = np.argpartition(quick, -min(_CANDIDATES, len(quick)))[-_CANDIDATES:]
    no = unit(no)
    no = no[np.argsort((no @ probes.T).max(1))[-_MOST_EXAMPLES:]]
    drawn = np.random.default_rng(0).choice(
        len(vectors), min(_BACKGROUND, len(vectors) // 4), False
    )
    known = np.r_[yes, no, unit(vectors[drawn])]
    ridge = np.r_[np.full(len(yes) + len(no), _TRUSTED), np.full(len(drawn), _DOUBTED)]
    kernel = _kernel(known, known) + np.diag(ridge)
    weights = np.linalg.solve(kernel, np.arange(len(known)) < len(yes)).astype(np.float32)
    quick[candidates] = in_chunks(vectors[candidates], lambda some: _kernel(some, known) @ weights)
    return quick


def _kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.exp(_SHARPNESS * (first @ second.T - 1))


def best(scored: np.ndarray, count: int) -> np.ndarray:
    """The rows of the highest scores, the highest first. Those of minus infinity are left out."""
    count = min(count, len(scored))
    top = np.argpartition(-scored, count - 1)[:count] if count else np.zeros(0, int)
    top = top[np.lexsort((top, -scored[top]))]
    return top[np.isfinite(scored[top])]


MOST_EXAMPLES = 10_000


def vectors_of(names: Sequence[StrPath], embeddings: Embeddings) -> tuple[np.ndarray, list[int]]:
    """The examples' vectors, and the rows of those given by id. A folder stands for its images."""
    texts = [os.fspath(name) for name in names]
    ids = {text: text.replace("\\", "/") for text in texts}
    members = embeddings.members.filter(pl.col("id").is_in(list(ids.values())))
    known = dict(members["id", "number"].rows())
    numbers = [known[ids[text]] for text in texts if ids[text] in known]
    paths = [text for text in texts if ids[text] not in known]
    if unknown := [path for path in paths if not os.path.exists(path)]:
        raise TaxasieveError(
            f"{listing(unknown)} is neither a file nor the id of a readable image in the results. "
            f"Their ids look like '{embeddings.members['id'][0]}'."
        )
    found = [embeddings.vectors[numbers]]
    if not found[0].any(1).all():
        raise TaxasieveError("An example's image is no longer where it was. Give it as a file.")
    if paths:
        units = require_units(list(map(Path, paths)), ReadOptions(), "search for")
        items = pl.concat(unit.read().items for unit in units)
        if items.height > MOST_EXAMPLES:
            raise TaxasieveError(f"There are more than {MOST_EXAMPLES:,} examples. Give fewer.")
        for some in batches(items):
            extracted = embeddings.space.networks.extract(some)
            for path, error in zip(some["path"], extracted.errors, strict=True):
                if error:
                    raise TaxasieveError(f"The example {path} cannot be used: {error}.")
            found.append(embeddings.space.vectors(extracted))
    return np.concatenate(found), numbers
