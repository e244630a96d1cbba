"""What a finished training writes: the model folder, its own results folder, and the report."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import taxasieve
from taxasieve.data import files, results
from taxasieve.data.errors import ImageError
from taxasieve.data.images import encode_png
from taxasieve.data.items import OTHER, SPLITS, Dataset
from taxasieve.data.taxonomy import Taxonomy
from taxasieve.evaluation.report import Training
from taxasieve.evaluation.scoring import write_assessment
from taxasieve.formats.naming import samples_of
from taxasieve.formats.pixels import load_images
from taxasieve.prediction.appearance import training_ranges
from taxasieve.prediction.cascade import Answers
from taxasieve.prediction.model_folder import ModelManifest, StoredModel, begin_results, save_model
from taxasieve.prediction.predictor import answer_table
from taxasieve.prediction.tables import with_scores
from taxasieve.training import detector_report, label_checks, run_folder
from taxasieve.training.config import Config
from taxasieve.training.image_set import ImageSet
from taxasieve.training.labelled import Labelled, Subsets
from taxasieve.training.recipes import without_paths
from taxasieve.training.splits import TEST, TRAIN, VAL
from taxasieve.training.torch.model import TrainedModel

_EXAMPLES, _EXAMPLE_SIDE, _PICTURE_SIDE = 8, 256, 96
_PART_ROWS = 20_000


@dataclass(frozen=True)
class RunWriter:
    config: Config
    labelled: Labelled
    image_set: ImageSet
    split: Subsets
    model: TrainedModel
    # For every row of the image_set.
    answers: Answers

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The images with their subsets and answers. `truth` is the label, in the model's terms."""
        truth = pl.col("label")
        if self.config.detector.targets:
            truth = pl.when(truth.is_in(self.model.classes)).then(truth).otherwise(pl.lit(OTHER))
        return self.image_set.items.with_columns(
            *answer_table(self.answers, self.model.classes),
            split=pl.Series([*SPLITS, "unused"]).gather(self.split.subsets),
            truth=truth,
        )

    def _side(self, side: int) -> pl.DataFrame:
        return self.rows.filter(self.split.subsets == side)

    @cached_property
    def _taxonomy(self) -> Taxonomy | None:
        if (given := self.labelled.taxonomy) is None:
            return None
        lineages = given.lineages | ({OTHER: ()} if self.config.detector.targets else {})
        labels = sorted({*self.model.classes, *self.rows["truth"].drop_nulls().unique()})
        return Taxonomy(ranks=given.ranks, lineages={name: lineages[name] for name in labels})

    def write_model(self, staging: Path, folder: Path) -> None:
        """Write model/ and results/ into `staging`, which is to become `folder`."""
        networks, training = self.model.networks, self._side(TRAIN)
        exported = [each.export(f"member{i}") for i, each in enumerate(networks.members, 1)]
        gate, contents = networks.gate.export("gate") if networks.gate else (None, {})
        for _, more in exported:
            contents |= more
        validation = self._side(VAL).select(
            pl.col("truth").alias("label"),
            *("specimen", "sample", "prediction", "needs_review", "probabilities"),
        )
        contents[results.VALIDATION] = _parquet(validation)
        contents[results.EXAMPLES] = _parquet(_examples(training, self.config.seed))
        manifest = ModelManifest(
            kind="detector" if self.config.detector.targets else "classifier",
            classes=self.model.classes,
            taxonomy=self._taxonomy,
            colour=self.image_set.colour,
            members=[member for member, _ in exported],
            gate=gate,
            cascade=networks.cascade,
            rule=self.model.rule,
            precision=self.config.precision,
            appearance=training_ranges(training["measures"].to_numpy()),
            provenance={
                "taxasieve": taxasieve.__version__,
                "settings": without_paths(self.config),
                "training_images": training.height,
                "training_pixels": files.digest(np.sort(training["pixels"].to_numpy()).tobytes()),
                "split": self.split.kind,
                "int8_checks": [each.trunk.record for each in networks.members],
            },
        )
        model = save_model(staging / "model", manifest, contents)
        self._write_results(staging / run_folder.RESULTS, model, folder / "model")

    def _write_results(self, folder: Path, model: StoredModel, final: Path) -> None:
        schema = results.part_schema(len(self.model.classes))
        manifest = begin_results(folder, model, [str(self.config.data)])
        for index, rows in enumerate(self.rows.iter_slices(_PART_ROWS)):
            manifest.parts.append(f"training-{index}.parquet")
            part = rows.select(schema.names()).cast(schema)
            results.write_part(
                folder / "parts" / manifest.parts[-1], part, Dataset(rows, samples_of(rows))
            )
        manifest.model_copy(update={"model_path": str(final), "finished_shards": [1]}).save(folder)

    def write_report(self, folder: Path, warnings: Sequence[str]) -> dict[str, Any]:
        """Score the test images, or without any the validation images."""
        tested = bool((self.split.subsets == TEST).any())
        chosen = np.flatnonzero(self.split.subsets == (TEST if tested else VAL))
        scored = self.rows[chosen].with_columns(label="truth")
        columns = ["id", "sample", "prediction", "confidence", "needs_review", "rejected", "error"]
        columns += ["label", "novelty", *(["specimen"] if scored["specimen"].count() else [])]
        predictions = with_scores(scored.select(*columns, "probabilities"), self.model.classes)
        files.write_csv(folder / "predictions.csv", predictions.iter_slices(_PART_ROWS))
        metrics: dict[str, Any] = {}
        sections: list[Any] = []
        if self.config.detector.targets and len(chosen):
            answers = Answers(*(column[chosen] for column in self.answers))
            metrics, sections = detector_report.describe(
                folder, self.image_set, self.model, self.config, chosen, answers
            )
        sizes = label_checks.class_sizes(self._side(TRAIN).with_columns(label="truth"))
        untrained = dict.fromkeys(self.rows["truth"].drop_nulls().unique().sort(), 0)
        training = Training(
            images=untrained | dict(sizes.select("label", "images").iter_rows()),
            specimens=untrained | dict(sizes.select("label", "specimens").iter_rows()),
            split=self.split.kind,
            scored_on="test" if tested else "validation",
            warnings=warnings,
            facts=self._facts(),
            pictures=lambda ids: {
                row["id"]: png
                for row, png in _pictures(scored.filter(pl.col("id").is_in(ids)), _PICTURE_SIDE)
            },
        )
        return write_assessment(
            folder,
            predictions,
            taxonomy=self._taxonomy,
            importance=self.labelled.importance,
            trust_level=self.config.trust_level,
            seed=self.config.seed,
            training=training,
            extra_metrics={"asked_precision": self.config.precision, **metrics},
            sections=sections,
        )

    def _facts(self) -> list[tuple[str, object]]:
        images = np.bincount(self.split.subsets, minlength=3)
        networks = [
            f"{each.trunk.settings.backbone} at {each.trunk.settings.size} px "
            f"({'fine-tuned' if each.trunk.settings.fine_tuning.epochs else 'frozen'}, "
            f"{'int8' if each.trunk.record['int8'] else 'float'})"
            for each in self.model.networks.members
        ]
        return [
            (
                "Images",
                f"{images[TRAIN]:,} training, {images[VAL]:,} validation, {images[TEST]:,} test",
            ),
            ("Recipe", self.config.recipe),
            ("Networks", "; ".join(networks)),
            ("Precision asked of answers not marked for review", f"{self.config.precision:.0%}"),
            ("Seed", self.config.seed),
        ]


def _parquet(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.rechunk().write_parquet(buffer)
    return buffer.getvalue()


def _pictures(items: pl.DataFrame, side: int) -> Iterator[tuple[dict[str, Any], bytes]]:
    rows = items.select("id", "label", "width", "height").iter_rows(named=True)
    for row, pixels in zip(rows, load_images(items), strict=True):
        if not isinstance(pixels, ImageError):
            yield row, encode_png(pixels, side)


def _examples(training: pl.DataFrame, seed: int) -> pl.DataFrame:
    """A few images of each label, of different specimens, that the model agrees with if it can."""
    shuffled = training.drop_nulls("label").sample(fraction=1, shuffle=True, seed=seed)
    repeat = pl.int_range(pl.len()).over("label", pl.coalesce("specimen", "id"))
    ranked = shuffled.sort(pl.col("prediction") != pl.col("truth"), repeat, maintain_order=True)
    chosen = ranked.filter(pl.int_range(pl.len()).over("label") < _EXAMPLES)
    rows = [
        (row["label"], png, row["width"], row["height"])
        for row, png in _pictures(chosen.sort("label", maintain_order=True), _EXAMPLE_SIDE)
    ]
    schema = {"label": pl.String, "png": pl.Binary, "width": pl.Int32, "height": pl.Int32}
    return pl.DataFrame(rows, schema, orient="row")
