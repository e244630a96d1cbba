"""A results folder in memory."""

from functools import cached_property
from html import escape
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl

from taxasieve.api.arguments import optional_path
from taxasieve.core.errors import ImageError, TaxasieveError
from taxasieve.core.files import StrPath
from taxasieve.formats.pixels import load_images
from taxasieve.prediction.doubts import warn_if_outdated
from taxasieve.prediction.jobs import tables
from taxasieve.store.record import embeddings_of
from taxasieve.store.results import ResultsFolder
from taxasieve.store.review.reviewed import open_reviewed


class Results:
    """What `taxasieve predict` wrote. Reading it changes no file, and needs no PyTorch.

    >>> results = taxasieve.Results.open("out")
    >>> len(results)
    169
    """

    def __init__(self, folder: ResultsFolder) -> None:
        """Use `Results.open`."""
        self._folder = folder

    @classmethod
    def open(cls, out: StrPath) -> Self:
        """Open the output of `predict`, or a training run's own results."""
        warn_if_outdated(folder := open_reviewed(Path(out)))
        return cls(folder)

    def table(self, *, scores: bool = False) -> pl.DataFrame:
        """The rows and columns of predictions.csv. `scores` adds each class's probability.

        >>> taxasieve.Results.open("out").table().select("id", "sample").row(0)
        ('day-1/000.png', 'day-1')
        """
        extra = tables.filled_columns(self._folder)
        return pl.concat(tables.predictions(self._folder, extra, scores))

    def counts(
        self,
        *,
        samples: StrPath | None = None,
        taxa: StrPath | None = None,
        by: Literal["sample", "day", "week", "month"] = "sample",
        method: str | None = None,
        rank: str | None = None,
        taxonomy: StrPath | None = None,
        pool: bool = False,
    ) -> pl.DataFrame:
        """The rows and columns of counts.csv, with every review and audit so far.

        The arguments are those of `taxasieve.count`.

        >>> counts = taxasieve.Results.open("out").counts()
        >>> counts.filter(sample="day-2")["count"].sum()
        56
        """
        # SciPy takes a while to load.
        from taxasieve.counting.counts import CountOptions, count_results
        from taxasieve.counting.outputs.tables import long_form

        given = map(optional_path, (samples, taxa, taxonomy))
        options = CountOptions(by, method, rank, *given, pool=pool)
        return long_form(count_results([self._folder], options).rows)

    def image(self, id: str, view: int = 0) -> np.ndarray:
        """The pixels that the model saw: uint8, (height, width) or (height, width, 3) in RGB order.

        `view` chooses among the pictures of an object that has several.

        >>> taxasieve.Results.open("out").image("day-1/000.png").ndim
        2
        """
        rows = self._folder.scan().filter(id=id, view=view).drop("probabilities").head(1).collect()
        if rows.is_empty():
            raise TaxasieveError(f"{self._folder.folder} has no image '{id}' with view {view}.")
        if isinstance(pixels := next(load_images(rows)), ImageError):
            raise TaxasieveError(f"Cannot show '{id}' from {rows['path'][0]}: {pixels}.")
        return pixels

    def embeddings(self) -> np.ndarray:
        """(rows of `table`, features) float32, as `Model.embed` gives. Needs `predict --embed`."""
        if not self._folder.manifest.embedded:
            raise TaxasieveError(
                f"{self._folder.folder} holds no embeddings. Run `taxasieve predict` with --embed."
            )
        parts = self._folder.tables(["view", "embedding"])
        return np.concatenate([embeddings_of(part.filter(view=0)) for part in parts])

    @cached_property
    def _tally(self) -> pl.DataFrame:
        rows = self._folder.scan().filter(view=0).group_by("prediction").len("images")
        return rows.sort("images", "prediction", descending=[True, False]).collect()

    def __len__(self) -> int:
        return int(self._tally["images"].sum())

    def __repr__(self) -> str:
        samples = self._folder.samples.height
        return f"<taxasieve.Results: {len(self):,} images in {samples:,} sample(s)>"

    def _repr_html_(self) -> str:
        return f"<p><b>{escape(repr(self)[1:-1])}</b></p>{self._tally._repr_html_()}"
