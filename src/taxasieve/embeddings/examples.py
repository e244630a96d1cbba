"""The examples of a search, which a user names by id or as image files."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.core.files import StrPath
from taxasieve.embeddings.space import batches, look_at
from taxasieve.embeddings.store import Embeddings
from taxasieve.formats.sources import require_units
from taxasieve.store.items import ReadOptions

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
            looked = look_at(some, embeddings.space.decoding)
            for path, error in zip(some["path"], looked.errors, strict=True):
                if error:
                    raise TaxasieveError(f"The example {path} cannot be used: {error}.")
            found.append(embeddings.space.vectors(looked))
    return np.concatenate(found), numbers
