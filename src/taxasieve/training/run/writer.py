"""What a finished training writes: the model folder, its own results folder, and the report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import polars as pl

import taxasieve
from taxasieve.core import files
from taxasieve.evaluation.report import Training
from taxasieve.evaluation.scores.further_tests import BACKTEST, CROSS_FITTED
from taxasieve.evaluation.scoring import write_assessment
from taxasieve.formats.naming import samples_of
from taxasieve.imaging.appearance import training_ranges
from taxasieve.imaging.image_set import ImageSet
from taxasieve.prediction.jobs.tables import COLUMNS, with_scores
from taxasieve.prediction.marks import SampleJudge
from taxasieve.prediction.model_folder import (
    DecisionRule,
    ModelManifest,
    Sketcher,
    StoredModel,
    save_model,
    specimen_rule,
)
from taxasieve.prediction.predictor import answer_table
from taxasieve.store import results
from taxasieve.store.items import OTHER, SPLITS, Dataset, conform
from taxasieve.store.pooling import pooling_of
from taxasieve.store.record import part_schema, write_part
from taxasieve.store.results import CountingPlan
from taxasieve.store.taxonomy import Taxonomy
from taxasieve.training.calibration import backtests
from taxasieve.training.calibration.backtests import decay_plots
from taxasieve.training.calibration.held_out import HeldOut, take
from taxasieve.training.calibration.thresholds import NEVER
from taxasieve.training.choosing import Trial
from taxasieve.training.config import Config
from taxasieve.training.cross_fitting import learns_validation
from taxasieve.training.data import label_checks
from taxasieve.training.data.labelled import Labelled
from taxasieve.training.data.splits import TEST, TRAIN, VAL
from taxasieve.training.data.subsets import GUESSED, Subsets, flagged
from taxasieve.training.detectors import report as detector_report
from taxasieve.training.model import TrainedModel
from taxasieve.training.recipes import to_toml, without_paths
from taxasieve.training.run import run_folder
from taxasieve.training.run.model_contents import (
    example_rows,
    learnt_checks,
    parquet_bytes,
    validation_rows,
    with_pictures,
)
from taxasieve.training.run.network_facts import network_facts
from taxasieve.training.run.saved_answers import with_saved_answers

_PICTURE_SIDE = 96
_PART_ROWS = 20_000
_SKETCHER = "sketcher.onnx"


@dataclass(frozen=True)
class RunWriter:
    config: Config
    labelled: Labelled
    image_set: ImageSet
    split: Subsets
    model: TrainedModel
    held: HeldOut
    trial: Trial

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The `_answered` images, with each subset's samples judged as `predict` judges them."""
        judge = SampleJudge.of(self._validation, self._rule.reliability, self.model.classes)
        if judge is None:
            return self._answered
        subsets = self._answered.with_row_index("row").partition_by("split")
        return pl.concat(map(judge, subsets)).sort("row").drop("row")

    @cached_property
    def _validation(self) -> pl.DataFrame:
        faithful = not (self._stand_in or self.config.detector.targets)
        return validation_rows(self._answered, faithful, self.config.seed)

    @cached_property
    def _answered(self) -> pl.DataFrame:
        """The images with their subsets and answers. `truth` is the label, in the model's terms."""
        truth = pl.col("label")
        if self.config.detector.targets:
            truth = pl.when(truth.is_in(self.model.classes)).then(truth).otherwise(pl.lit(OTHER))
        return self.image_set.items.with_columns(
            *answer_table(self.held.answers, self.model.classes),
            split=pl.Series([*SPLITS, "unused"]).gather(self.split.subsets),
            truth=truth,
            cross_fitted=self.held.cross_fitted,
        )

    @cached_property
    def _weighed_backtests(self) -> pl.DataFrame:
        items, held = self._answered.with_columns(label="truth"), self.held
        return backtests.answer_rows(items, held.backtests, self.model.classes, held.rule)

    @cached_property
    def _rule(self) -> DecisionRule:
        """With the aim that kept the precision in the backtest."""
        rule, basis = self.held.rule, self.held.basis
        if not (rule.reliability and basis):
            return rule
        aim = backtests.aim_for(self._weighed_backtests, basis, self.config.precision)
        reliability = rule.reliability.model_copy(update={"aim": aim})
        return rule.model_copy(update={"reliability": reliability})

    @property
    def mark_warnings(self) -> list[str]:
        if not (self._rule.reliability and self._rule.reliability.aim == NEVER):
            return []
        return [
            f"On held-out {backtests.HELD_OUT[self.held.basis or '']}, not even the surest answers "
            f"were {self.config.precision:.0%} right, so the model marks every answer for review. "
            "Label more images, merge classes that are confused, or ask for a lower --precision."
        ]

    @cached_property
    def backtests(self) -> pl.DataFrame:
        if not ((reliability := self._rule.reliability) and self.held.basis):
            return self._weighed_backtests
        marked = pl.col("support") < reliability.aim
        return self._weighed_backtests.with_columns(needs_review=marked)

    @cached_property
    def _stand_in(self) -> bool:
        """Whether the folds' heads sit on another network than the model's."""
        networks = self.model.networks
        tuned = any(each.trunk.settings.fine_tuning.epochs for each in networks.answering)
        return tuned or len(networks.members) > 1

    @property
    def _validation_learnt(self) -> bool:
        return learns_validation(self.config, self.split.subsets)

    def _subset(self, subset: int) -> pl.DataFrame:
        return self.rows.filter(self.split.subsets == subset)

    @cached_property
    def _taxonomy(self) -> Taxonomy | None:
        if (given := self.labelled.taxonomy) is None:
            return None
        lineages = given.lineages | ({OTHER: ()} if self.config.detector.targets else {})
        labels = sorted({*self.model.classes, *self.rows["truth"].drop_nulls().unique()})
        return Taxonomy(ranks=given.ranks, lineages={name: lineages[name] for name in labels})

    @property
    def _kind(self) -> Literal["classifier", "detector"]:
        return "detector" if self.config.detector.targets else "classifier"

    @cached_property
    def _scored(self) -> int:
        """The subset that the report is about: the test, or without any the validation images."""
        return TEST if (self.split.subsets == TEST).any() else VAL

    def write_model(self, staging: Path, counting: CountingPlan) -> StoredModel:
        networks, training = self.model.networks, self._subset(TRAIN)
        exported = [each.export(f"member{i}") for i, each in enumerate(networks.members, 1)]
        gate, contents = networks.gate.export("gate") if networks.gate else (None, {})
        second, own = networks.second.export("second") if networks.second else (None, {})
        for more in (own, *(more for _, more in exported)):
            contents |= more
        sketcher = None
        if self._kind == "classifier":
            contents[_SKETCHER], spread = networks.members[0].sketcher()
            sketcher = Sketcher(file=_SKETCHER, spread=spread)
        contents[results.VALIDATION] = parquet_bytes(self._validation)
        contents[results.EXAMPLES] = parquet_bytes(example_rows(training, self.config.seed))
        if self.labelled.checks:
            checks = learnt_checks(self._answered, self.labelled.checks, self.model.classes)
            contents[results.LEARNT_CHECKS] = parquet_bytes(checks)
        named = self.rows["specimen"].count() > 0
        learnt = pl.concat([training, self._subset(VAL)]) if self._validation_learnt else training
        manifest = ModelManifest(
            kind=self._kind,
            classes=self.model.classes,
            taxonomy=self._taxonomy,
            colour=self.image_set.colour,
            white=self.image_set.decoding.white,
            members=[member for member, _ in exported],
            gate=gate,
            second=second,
            sketcher=sketcher,
            cascade=networks.cascade,
            rule=self._rule,
            has_specimens=named,
            specimen=specimen_rule(self.labelled.specimen) if named else None,
            counting=counting,
            precision=self.config.precision,
            appearance=training_ranges(training["measures"].to_numpy()),
            provenance={
                "taxasieve": taxasieve.__version__,
                "settings": without_paths(self.config),
                "training_images": learnt.height,
                "training_pixels": files.digest(np.sort(learnt["pixels"].to_numpy()).tobytes()),
                "split": self.split.kind,
                "int8_checks": [each.trunk.record for each in networks.answering],
            },
        )
        return save_model(staging / "model", manifest, contents)

    def answered_by(self, model: StoredModel, threads: int) -> Self:
        """The same run, with the saved model's answers for the images that are scored."""
        rows = np.flatnonzero(self.split.subsets == self._scored)
        held = with_saved_answers(self.held, model.folder, self.image_set, rows, threads)
        return replace(self, held=held)

    def write_results(self, staging: Path, model: StoredModel, run: Path) -> None:
        """Write results/ into `staging`, which is to become `run`."""
        folder, final = staging / run_folder.RESULTS, run / "model"
        schema = part_schema(len(self.model.classes))
        manifest = model.begin_results(folder, [str(self.config.data)])
        # A decision in review is for a whole specimen, which a guess must not define.
        named = pl.when(pl.Series(~flagged(self.rows, GUESSED))).then("specimen")
        for index, rows in enumerate(self.rows.with_columns(named).iter_slices(_PART_ROWS)):
            manifest.parts.append(f"training-{index}.parquet")
            part = conform(rows, schema)
            write_part(folder / "parts" / manifest.parts[-1], part, Dataset(rows, samples_of(rows)))
        manifest.model_copy(update={"model_path": str(final), "finished_shards": [1]}).save(folder)

    def write_report(
        self, folder: Path, warnings: Sequence[str], counting: CountingPlan
    ) -> dict[str, Any]:
        chosen = np.flatnonzero(self.split.subsets == self._scored)
        scored = self.rows[chosen].with_columns(label="truth")
        columns = [*COLUMNS, "label", "novelty"]
        columns += ["specimen"] if scored["specimen"].count() else []
        predictions = with_scores(scored.select(*columns, "probabilities"), self.model.classes)
        files.write_csv(folder / "predictions.csv", predictions.iter_slices(_PART_ROWS))
        metrics: dict[str, Any] = {}
        sections: list[Any] = []
        if self.config.detector.targets and len(chosen):
            answers = take(self.held.answers, chosen)
            metrics, sections = detector_report.describe(
                folder, self.image_set, self.model, self.config, chosen, answers
            )
        sizes = label_checks.class_sizes(self._subset(TRAIN).with_columns(label="truth"))
        untrained = dict.fromkeys(self.rows["truth"].drop_nulls().unique().sort(), 0)
        days = (
            self._subset(TRAIN)
            .group_by("truth")
            .agg(pl.col("time").dt.date().drop_nulls().n_unique())
        )
        training = Training(
            images=untrained | dict(sizes.select("label", "images").iter_rows()),
            specimens=untrained | dict(sizes.select("label", "specimens").iter_rows()),
            split=self.split.kind,
            scored_on="test" if self._scored == TEST else "validation",
            warnings=warnings,
            facts=self._facts(chosen),
            days=dict(days.filter(pl.col("time") > 0).rows()),
            further=self._further(),
            guessed_specimens=bool(flagged(scored, GUESSED).any()),
            pictures=lambda ids: {
                row["id"]: row["png"]
                for row in with_pictures(scored.filter(pl.col("id").is_in(ids)), _PICTURE_SIDE)
            },
        )
        return write_assessment(
            folder,
            predictions,
            taxonomy=self._taxonomy,
            importance=self.labelled.importance,
            trust_level=self.config.trust_level,
            seed=self.config.seed,
            pooling=pooling_of(self._kind, self.held.rule.pooling),
            training=training,
            extra_metrics={
                "asked_precision": self.config.precision,
                "network_trial": self.trial.record(),
                **metrics,
                **self._outlook(counting),
            },
            sections=sections,
            extra_plots=decay_plots,
        )

    def write_tables(self, folder: Path) -> None:
        """The split, the backtests' answers and the settings."""
        left_out = self.labelled.left_out.with_columns(split=pl.lit("left out"))
        table = self.rows.select("id", "label", "split", "specimen", "sample")
        files.write_csv(folder / "split.csv", pl.concat([table, left_out], how="diagonal"))
        if self.held.basis:
            columns = "backtest", "fold", "cut", "id", "sample", "specimen", "site", "time", "label"
            answers = self.backtests.filter("held_out")
            files.write_csv(
                folder / "backtest.csv",
                answers.select(*columns, "prediction", "confidence", "needs_review"),
            )
        files.write_text(folder / run_folder.CONFIG, to_toml(self.config))

    def _further(self) -> dict[str, pl.DataFrame]:
        unseen = self.rows.filter(pl.col("cross_fitted") | pl.col("split").is_in(["val", "test"]))
        tables = {CROSS_FITTED: unseen.with_columns(label="truth")}
        if self.held.basis:
            known = pl.col("trained") > 0
            tables[BACKTEST] = self.backtests.filter("held_out", known, backtest=self.held.basis)
        return tables

    def _outlook(self, counting: CountingPlan) -> dict[str, Any]:
        """What the backtests add to the metrics. `backtest` is the most demanding one."""
        kinds = dict.fromkeys(each.fold.kind for each in self.held.backtests)
        found = {kind: backtests.summarise(self.backtests, kind) for kind in kinds}
        return {
            "backtest": found.get(self.held.basis or ""),
            "backtests": found,
            "backtest_on_stand_in": self._stand_in,
            "counting": counting.model_dump(),
        }

    def _facts(self, scored: np.ndarray) -> list[tuple[str, object]]:
        images = np.bincount(self.split.subsets, minlength=3)
        learnt = " (learnt too, after setting thresholds)" * self._validation_learnt
        parts = f"{images[TRAIN]:,} training, {images[VAL]:,} validation{learnt}"
        return [
            ("Images", f"{parts}, {images[TEST]:,} test"),
            ("Recipe", self.config.recipe),
            *network_facts(self.model.networks, self.trial, scored),
            ("Precision asked of answers not marked for review", f"{self.config.precision:.0%}"),
            ("Seed", self.config.seed),
        ]
