"""The queues: which individuals each holds, in what order, and under which taxon."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.core.files import unguard_formulas
from taxasieve.core.outputs import file_of
from taxasieve.embeddings.suggestions import labelling_order
from taxasieve.prediction.newcomers import NewGroup, new_groups
from taxasieve.reviewing.queues.index import Index
from taxasieve.store.results import ResultsFolder
from taxasieve.store.review.class_changes import Changes, changed
from taxasieve.store.review.reviewed import is_run

BACKGROUND_WEIGHTS = "background-weights.csv"
# The queue of a group of unfamiliar look-alikes has this name, and then the group's number.
NEW_GROUP = "new-"
_NAMED = ("label", "came", "prediction", "runner_up")


@dataclass(frozen=True)
class Queue:
    """`rows` has, in order: `number`, `sample`, the `taxon` to confirm and an `alternative`.

    What is decided leaves a queue. With `unnamed`, so does what was named with its group. With
    `whole`, nothing does.
    """

    title: str
    hint: str
    rows: pl.DataFrame
    unnamed: bool = False
    whole: bool = False
    # For suggestions: the revision of the classes under whose names they were learnt.
    class_revision: int | None = None


def without_taxa(rows: pl.DataFrame) -> pl.DataFrame:
    nothing = pl.lit(None, pl.Categorical)
    return rows.with_columns(taxon=nothing, alternative=nothing)


def _queue(
    title: str,
    hint: str,
    rows: pl.DataFrame,
    taxon: pl.Expr | str = "taxon",
    alternative: str = "alternative",
) -> Queue:
    return Queue(title, hint, rows.select("number", "sample", taxon=taxon, alternative=alternative))


def with_choices(results: ResultsFolder, index: Index, changes: Changes) -> pl.DataFrame:
    """The individuals with their `number`, `taxon` and `alternative`, under today's class names.

    Confirming must keep a label that is given, in a training run or by EcoTaxa's experts, rather
    than put the model's over it.
    """
    rows = index.individuals.with_row_index("number")
    rows = rows.with_columns(has_label=pl.col("came").is_not_null())
    if results.manifest.kind == "exploration":
        rows = rows.with_columns(prediction=pl.lit(None), runner_up=pl.lit(None))
    rows = rows.with_columns(
        changed(pl.col(name).cast(pl.String), changes).cast(pl.Categorical) for name in _NAMED
    )
    given = pl.col("came")
    return rows.with_columns(
        taxon=pl.when("has_label").then(given).otherwise("prediction"),
        alternative=pl.when(given != pl.col("prediction"))
        .then("prediction")
        .otherwise("runner_up"),
    )


def make_queues(results: ResultsFolder, index: Index, every: pl.DataFrame) -> dict[str, Queue]:
    """The queues that have anything in them, the most useful first, from `with_choices`."""
    if results.manifest.kind == "exploration":
        queues = {"all": _queue("Everything", "Every image, in the input's order.", every)}
    else:
        queues = _of_a_model(results, index, every)
    if not is_run(results):
        hint = "Experts gave these labels in EcoTaxa. The page asks before it replaces one."
        queues["validated"] = _queue("Validated in EcoTaxa", hint, every.drop_nulls("came"))
    return {name: queue for name, queue in queues.items() if queue.rows.height}


def _of_a_model(results: ResultsFolder, index: Index, every: pl.DataFrame) -> dict[str, Queue]:
    marked = every.filter("needs_review")
    codes = index.individuals["prediction"].gather(marked["number"]).to_physical().to_numpy()
    # The taxa take turns. By confidence alone the commonest would fill the queue, and gain least.
    no_labels = np.zeros(len(results.manifest.classes))
    in_turn = marked[labelling_order(codes, marked["confidence"].to_numpy(), no_labels)]
    surest = every.sort("confidence", descending=True, maintain_order=True)
    # Correcting test labels only where the model disagrees would flatter the next test score.
    outside_test = pl.col("split").ne_missing("test")
    disputed = every.drop_nulls("dispute").filter(outside_test)
    disputed = disputed.filter(pl.col("label") != pl.col("prediction"))
    return {
        "label-errors": _queue(
            "Probable label errors",
            "The model doubts these labels. Confirm to keep one, or press S for the model's.",
            disputed.sort("dispute", descending=True, maintain_order=True),
            "label",
            "prediction",
        ),
        "negatives": _queue(
            "Hardest negatives",
            "Background images that look most like a target. Some may be one.",
            _hardest_negatives(results, index, every).filter(outside_test),
            pl.col("label").fill_null(results.manifest.classes[-1]),
            "target",
        ),
        "detections": _queue(
            "Target detections",
            "What the detector accepted as a target, the surest first.",
            surest.filter(~pl.col("rejected") & (results.manifest.kind == "detector")),
        ),
        **{f"{NEW_GROUP}{x.number}": _of_a_group(x, index, every) for x in new_groups(results)},
        "marked": _queue(
            "Marked for review",
            "Uncertain or unfamiliar. Those that teach the next model most come first.",
            in_turn,
        ),
        "novel": _queue(
            "Most novel",
            "Least like anything in training. Look here for taxa that the model lacks.",
            every.drop_nulls("novelty").sort("novelty", descending=True, maintain_order=True),
        ),
        "largest": _queue(
            "Largest",
            "A few giants can decide the biomass, and the model often names them wrongly.",
            every.drop_nulls("biovolume_um3").sort(
                "biovolume_um3", descending=True, maintain_order=True
            ),
        ),
        "all": _queue("Everything", "Every prediction, the surest first.", surest),
    }


def _with_ids(ids: Sequence[str] | pl.Series, index: Index, every: pl.DataFrame) -> pl.DataFrame:
    numbers = index.numbers_of(ids)
    return every[[numbers[name] for name in ids if name in numbers]]


def asked_queue(ids: Sequence[str], index: Index, every: pl.DataFrame) -> Queue:
    hint = "These would settle your question. Label them all, and run `taxasieve ask` again."
    return _queue("Asked for", hint, _with_ids(ids, index, every))


def _of_a_group(group: NewGroup, index: Index, every: pl.DataFrame) -> Queue:
    """It offers no taxon to confirm, since the model's is probably wrong."""
    rows = without_taxa(_with_ids(group.ids, index, every))
    hint = (
        f"These look alike, and differ from the training images. {group.story} The most typical "
        "come first. Label any strays, and then press W to name all the rest."
    )
    return replace(_queue(f"Group {group.number}: something new", hint, rows), unnamed=True)


def _hardest_negatives(results: ResultsFolder, index: Index, every: pl.DataFrame) -> pl.DataFrame:
    weights = _read_weights(results)
    numbers = weights["id"].replace_strict(
        index.numbers_of(weights["id"]), default=None, return_dtype=pl.UInt32
    )
    hardest = weights.with_columns(number=numbers).sort("weight", descending=True, nulls_last=True)
    hardest = hardest.unique("number", keep="first", maintain_order=True)
    return hardest.join(every, "number", maintain_order="left")


def _read_weights(results: ResultsFolder) -> pl.DataFrame:
    schema = {"id": pl.String, "target": pl.String, "weight": pl.Float64}
    path = file_of(results.folder.parent, BACKGROUND_WEIGHTS)
    if results.manifest.kind != "detector" or not path.is_file():
        return pl.DataFrame(schema=schema)
    try:
        table = pl.read_csv(path, infer_schema=False, glob=False)
        return unguard_formulas(table).select(pl.col(n).cast(t) for n, t in schema.items())
    except pl.exceptions.PolarsError as error:
        raise TaxasieveError(
            f"{path} is no longer as `train` wrote it. Restore it, or move it out of the run."
        ) from error
