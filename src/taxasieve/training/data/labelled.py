"""From `DATA` to readable labelled images, with what the user should know."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing
from taxasieve.formats.sources import read_dataset
from taxasieve.formats.tables.class_table import read_class_table
from taxasieve.formats.tables.importance import read_importance
from taxasieve.formats.tables.taxonomy_table import read_taxonomy
from taxasieve.imaging.extracting.whole_frames import refuse_frames
from taxasieve.store.categories import respellings
from taxasieve.store.review.class_changes import Changes, class_changes, composed
from taxasieve.store.review.decisions import Decisions
from taxasieve.store.review.reviewed import checked_pixels, is_results, open_reviewed
from taxasieve.store.taxonomy import Taxonomy
from taxasieve.training.config import Config
from taxasieve.training.data import label_checks
from taxasieve.training.data.further_labels import add_background, add_reviews, relabel
from taxasieve.training.data.image_checks import as_the_model_sees, check_images
from taxasieve.training.data.label_checks import require_targets
from taxasieve.training.data.page_labels import page_dataset
from taxasieve.training.data.repeated_views.finding import RepeatedViews, find_repeated_views
from taxasieve.training.data.subsets import flagged

MAX_CLASSES = 2000


@dataclass(frozen=True)
class Labelled:
    """`items` are checked and readable, with unique ids. `left_out` has `id`, `label`, `error`."""

    items: pl.DataFrame
    left_out: pl.DataFrame
    taxonomy: Taxonomy | None
    importance: dict[str, float] | None
    warnings: list[str]
    changes: Changes = field(default_factory=dict)
    # The column or regex that names the specimens, whether it was given or found.
    specimen: str | None = None
    # The pixel hashes of the reviews' random checks.
    checks: frozenset[int] = frozenset()


def _read(data: Path, config: Config) -> tuple[pl.DataFrame, Taxonomy | None, list[str]]:
    if is_results(data):
        items, warnings = page_dataset(open_reviewed(data), config.detector.targets)
        return items, None, warnings
    dataset = read_dataset(data, config.read_options)
    refuse_frames(dataset.items, [str(data)])
    return dataset.items, dataset.taxonomy, list(dataset.problems)


def _revised(items: pl.DataFrame, config: Config) -> tuple[pl.DataFrame, Changes]:
    """Apply each review's changes of class and its labels, and then the table of classes."""
    steps: list[Changes] = []
    for folder in (Path(each) for each in config.reviews if each != config.data):
        steps.append(class_changes(Decisions(open_reviewed(folder).folder)))
        items = add_reviews(relabel(items, steps[-1]), folder, config)
    if config.classes:
        table = read_class_table(Path(config.classes), items)
        items = relabel(items, *table)
        steps.append(table.classes)
    # An image that lost its label in one review may have been given another since.
    revived = pl.col("error").is_in(label_checks.LOST_LABEL) & pl.col("label").is_not_null()
    error = pl.when(revived).then(None).otherwise("error")
    return items.with_columns(error=error), composed(steps)


def load_labelled(config: Config, threads: int) -> Labelled:
    """Read and check everything that `config` names. Cheap checks come before reading pixels."""
    if config.data is None:
        raise TaxasieveError("Name the labelled images: a folder per taxon, or a table.")
    items, taxonomy, warnings = _read(Path(config.data), config)
    own = items["label"].drop_nulls().unique().to_list()
    items, changes = _revised(items, config)
    # A review's labels are spelt as its model's were, and EcoTaxa has two spellings for some.
    items = relabel(items, respellings(items["label"].drop_nulls().unique(), own, taxonomy))
    no_label = pl.when(pl.col("label").is_null()).then(pl.lit(label_checks.NO_LABEL))
    items = items.with_columns(error=pl.coalesce("error", no_label))
    labels = _require_classes(items, config)
    taxonomy = read_taxonomy(Path(config.taxonomy)) if config.taxonomy else taxonomy
    if taxonomy is not None:
        taxonomy = _with_new_taxa(taxonomy.after(changes), items, own, warnings)
        taxonomy.require(config.detector.targets or labels)
    importance = read_importance(Path(config.importance), labels) if config.importance else None
    if config.detector.background:
        items = add_background(items, Path(config.detector.background), config, warnings)
    items = _drop_relabelled_background(check_images(_unique_ids(items), threads))
    items = as_the_model_sees(items, threads)
    readable = items.filter(pl.col("error").is_null())
    _require_classes(readable, config, items)
    left_out = items.filter(pl.col("error").is_not_null()).select("id", "label", "error")
    views = RepeatedViews(readable, None, [])
    if config.find_specimens:
        views = find_repeated_views(readable, threads)
    if views.rule:
        items = items.update(views.items["id", "view", "specimen"], ["id", "view"])
    warnings += [*label_checks.warnings(items), *views.warnings]
    readable, specimen = views.items, config.specimen or views.rule
    reviews = filter(is_results, map(Path, (config.data, *config.reviews)))
    checks = frozenset(x for each in reviews for x in checked_pixels(open_reviewed(each)))
    return Labelled(readable, left_out, taxonomy, importance, warnings, changes, specimen, checks)


def _with_new_taxa(
    taxonomy: Taxonomy, items: pl.DataFrame, own: list[str], warnings: list[str]
) -> Taxonomy:
    """A taxon that was first named in a review needs no row yet. `own` are the data's labels."""
    reviewed = items["label"].filter(flagged(items, "added")).drop_nulls()
    if new := sorted({*reviewed} - {*own, *taxonomy.lineages}):
        warnings.append(
            f"The taxonomy has no row for the new {listing(new)}. Until you add one, such a taxon "
            "keeps its own name at every rank."
        )
    return taxonomy.model_copy(update={"lineages": taxonomy.lineages | dict.fromkeys(new, ())})


def _require_classes(
    items: pl.DataFrame, config: Config, checked: pl.DataFrame | None = None
) -> list[str]:
    labels = sorted(items["label"].drop_nulls().unique())
    if not labels and checked is not None:
        first = checked.row(0, named=True)
        raise TaxasieveError(
            f"None of the images can be read. The first is {first['path']}: {first['error']}."
        )
    if not labels:
        raise TaxasieveError(
            f"The images in {config.data} have no labels. Put them in one folder per taxon, "
            "or list them in a table with the columns `image` and `label`."
        )
    if len(labels) > MAX_CLASSES:
        raise TaxasieveError(
            f"{config.data} has {len(labels):,} labels, and the limit is {MAX_CLASSES:,}. "
            "Check that its folders, or its label column, name taxa."
        )
    if config.detector.targets or config.detector.background:
        require_targets(config.detector, labels)
    elif len(labels) == 1:
        raise TaxasieveError(
            f"There is only one class with readable images, {listing(labels)}, and a classifier "
            "needs at least two. Add other taxa, or detect this one with --target and --background."
        )
    return labels


def _unique_ids(items: pl.DataFrame) -> pl.DataFrame:
    """Number the repeats of an id. They are pictures of one object, so they are one specimen.

    `object` is the number of that object's first row.
    """
    repeat = pl.int_range(pl.len()).over("id")
    # Two reviewed folders of one name may have an id in common.
    namesake = pl.int_range(pl.len()).over("id", "view")
    items = items.with_row_index("object").with_columns(namesake=namesake)
    items = items.with_columns(pl.col("object").min().over("id", "namesake")).drop("namesake")
    return items.with_columns(
        id=pl.when(repeat > 0).then(pl.format("{}#{}", "id", repeat + 1)).otherwise("id"),
        specimen=pl.coalesce("specimen", pl.when(pl.col("view").max().over("id") > 0).then("id")),
        view=pl.lit(0, pl.Int32),
    )


def _drop_relabelled_background(items: pl.DataFrame) -> pl.DataFrame:
    """Leave out background that is also labelled: examples are often picked out of it."""
    labelled = items.drop_nulls(["label", "pixels"])["pixels"].implode()
    copy = pl.col("label").is_null() & pl.col("pixels").is_in(labelled)
    return items.with_columns(
        error=pl.when(copy).then(pl.lit(label_checks.LABELLED_COPY)).otherwise("error")
    )
