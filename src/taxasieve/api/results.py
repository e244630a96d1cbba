"""A results folder in memory."""

from functools import cached_property
from html import escape
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from taxasieve.api.arguments import optional_tables
from taxasieve.core.errors import ImageError, TaxasieveError
from taxasieve.core.files import StrPath
from taxasieve.formats.pixels import load_images
from taxasieve.formats.tables.origins import Table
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
        """Open a results folder.

        Args:
            out: The folder that `predict` wrote, or a training run.

        Returns:
            Its results, whose rows are read when they are asked for.
        """
        warn_if_outdated(folder := open_reviewed(Path(out)))
        return cls(folder)

    def table(self, *, scores: bool = False) -> pl.DataFrame:
        """Read the predictions.

        Args:
            scores: Add each class's probability, as `score_<label>`.

        Returns:
            The rows and columns of predictions.csv.

        >>> taxasieve.Results.open("out").table().select("id", "sample").row(0)
        ('day-1/000.png', 'day-1')
        """
        extra = tables.filled_columns(self._folder)
        return pl.concat(tables.predictions(self._folder, extra, scores))

    def counts(
        self,
        *,
        samples: Table | None = None,
        taxa: Table | None = None,
        by: str = "sample",
        method: str | None = None,
        rank: str | None = None,
        group: str | None = None,
        taxonomy: Table | None = None,
        pool: bool = False,
    ) -> pl.DataFrame:
        """Count the taxa as `taxasieve.count` does, with every review and audit so far.

        Args:
            samples: A table of facts about the samples, as for `count`.
            taxa: A table of facts about the taxa, as for `count`.
            by: Count each sample, site, UTC day, week or month, or by a column of `samples`.
            method: How to estimate, as for `count`.
            rank: Sum the taxa to this rank, such as family.
            group: Sum the taxa by this column of `taxa`, such as feeding.
            taxonomy: A table with a label column and one column a rank. Default: the model's.
            pool: Add up a period's different places, depths and instruments.

        Returns:
            The rows and columns of counts.csv.

        >>> counts = taxasieve.Results.open("out").counts()
        >>> counts.filter(sample="day-2")["count"].sum()
        56
        """
        # SciPy takes a while to load.
        from taxasieve.counting.counts import CountOptions, count_results
        from taxasieve.counting.outputs.tables import long_form

        given = optional_tables(samples=samples, taxa=taxa, taxonomy=taxonomy)
        options = CountOptions(by, method, rank, *given, pool=pool, group=group)
        return long_form(count_results([self._folder], options).rows)

    def draws(
        self,
        n: int = 1000,
        *,
        samples: Table | None = None,
        taxa: Table | None = None,
        by: str = "sample",
        rank: str | None = None,
        group: str | None = None,
        taxonomy: Table | None = None,
    ) -> pl.DataFrame:
        """Draw sets of true counts, among which any function of the counts shows its uncertainty.

        Args:
            n: The number of draws for each sample.
            samples: A table of facts about the samples, as for `count`.
            taxa: A table of facts about the taxa, as for `count`.
            by: Draw each sample, site, UTC day, week or month, or by a column of `samples`.
            rank: Sum the taxa to this rank, such as family.
            group: Sum the taxa by this column of `taxa`, such as feeding.
            taxonomy: A table with a label column and one column a rank. Default: the model's.

        Returns:
            `sample`, `draw`, and a column for each taxon with its imaged individuals. Kinds that
            the model lacks are `(unfamiliar) 1`, `(unfamiliar) 2` and so on.

        >>> draws = taxasieve.Results.open("out").draws(100).filter(sample="day-2")
        >>> draws.drop("sample", "draw").sum_horizontal().unique().to_list()
        [56]
        """
        from taxasieve.counting.communities.tables import DrawTable
        from taxasieve.counting.counts import CountOptions, count_results

        given = optional_tables(samples=samples, taxa=taxa, taxonomy=taxonomy)
        options, drawn = (
            CountOptions(by, None, rank, *given, group=group, for_concentrations=False),
            DrawTable(n),
        )
        return drawn.collect(count_results([self._folder], options, communities=drawn).units)

    def image(self, id: str, view: int = 0) -> np.ndarray:
        """Load the pixels that the model saw.

        Args:
            id: The image's `id` in `table`.
            view: Which picture of an object that has several, counted from 0.

        Returns:
            A uint8 array of (height, width), or of (height, width, 3) in RGB order.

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
        """Read the features that `predict --embed` stored.

        Returns:
            A float32 array of (rows of `table`, features), as `Model.embed` gives.
        """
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

    def __fspath__(self) -> str:
        """Results serve wherever their path does."""
        return str(self._folder.folder.resolve())

    def __len__(self) -> int:
        return int(self._tally["images"].sum())

    def __repr__(self) -> str:
        samples = self._folder.samples.height
        return f"<taxasieve.Results: {len(self):,} images in {samples:,} sample(s)>"

    def _repr_html_(self) -> str:
        return f"<p><b>{escape(repr(self)[1:-1])}</b></p>{self._tally._repr_html_()}"
