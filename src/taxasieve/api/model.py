"""A trained model in memory."""

from html import escape
from typing import Self

import numpy as np
import polars as pl

from taxasieve.core.errors import listing, log
from taxasieve.core.files import StrPath
from taxasieve.core.threads import allowed_cores
from taxasieve.networks.engine import require_device
from taxasieve.prediction.in_memory import Images, as_items
from taxasieve.prediction.jobs import tables
from taxasieve.prediction.model_folder import StoredModel, open_model
from taxasieve.prediction.predictor import Predictor
from taxasieve.store.record import embeddings_of


class Model:
    """Names images as `taxasieve predict` does. It needs no PyTorch, and threads may share it.

    >>> model = taxasieve.Model.load("run")
    >>> model.classes
    ['detritus', 'needle', 'oval cell', 'round cell']
    """

    def __init__(self, stored: StoredModel, predictor: Predictor) -> None:
        """Use `Model.load`."""
        self._stored, self._predictor = stored, predictor
        self._shown = tables.answer_columns(stored.manifest, ())

    @classmethod
    def load(cls, run: StrPath, *, threads: int | None = None, device: str = "cpu") -> Self:
        """Open a trained model.

        Args:
            run: A training run, its model folder, or a model.zip.
            threads: Cores to use. Default: all that this process is allowed.
            device: Where the network runs: cpu or cuda.

        Returns:
            The model, ready to predict.
        """
        require_device(device)
        stored = open_model(run)
        return cls(stored, Predictor(stored, threads or allowed_cores(), device))

    @property
    def classes(self) -> list[str]:
        """The names that it can give. A detector's last is `other`."""
        return list(self._stored.manifest.classes)

    def predict(self, images: Images, *, scores: bool = False) -> pl.DataFrame:
        """Classify images.

        Args:
            images: Arrays, Pillow images or paths, one or several; a folder, bin or archive; a
                table with the column `image`; or rows from `taxasieve.read`. An array is (height,
                width), or (height, width, 3) in RGB order, or a stack of either. Images in a list
                are each named by themselves, even if some show one specimen. For `needs_review`
                they are one sample.
            scores: Add each class's probability, as `score_<label>`.

        Returns:
            One row an image, in order, with the columns of predictions.csv. An image that cannot be
            read keeps its row, with an `error`. The `id` of an image in memory is its position.

        >>> model = taxasieve.Model.load("run")
        >>> model.predict(["labelled/needle/090.png", "missing.png"])["prediction", "error"].rows()
        [('needle', None), (None, 'the file is missing')]
        """
        manifest = self._stored.manifest
        items, load = as_items(images, manifest.specimen)
        rows = self._predictor.judged(self._predictor.classify(items, load=load).rows)
        table = self._shown(rows)
        if scores:
            table = tables.with_scores(table.with_columns(rows["probabilities"]), manifest.classes)
        return table

    def embed(self, images: Images) -> np.ndarray:
        """Give the network's features, in which images that look alike lie close together.

        Args:
            images: Images, as for `predict`.

        Returns:
            A float32 array of (images, features). The row of an image that cannot be read is NaN.
            Only one model's rows can be compared.

        >>> taxasieve.Model.load("run").embed(np.zeros((5, 40, 60), np.uint8)).shape[0]
        5
        """
        items, load = as_items(images)
        rows = self._predictor.classify(items, embed=True, load=load, blanks=True).rows
        if len(failed := rows.drop_nulls("error")["id"]):
            log.warning(f"These images cannot be read, so their rows are NaN: {listing(failed)}.")
        return embeddings_of(rows)

    def __fspath__(self) -> str:
        """A model serves wherever its path does."""
        return str(self._stored.source)

    def __repr__(self) -> str:
        manifest = self._stored.manifest
        return f"<taxasieve.Model: a {manifest.kind} of {listing(manifest.classes)}>"

    def _repr_html_(self) -> str:
        manifest = self._stored.manifest
        kind, folder, names = map(
            escape, (manifest.kind, str(self._stored.folder), ", ".join(manifest.classes))
        )
        count = len(manifest.classes)
        return f"<p><b>taxasieve {kind}</b> in {folder}</p><p>{count:,} classes: {names}</p>"
