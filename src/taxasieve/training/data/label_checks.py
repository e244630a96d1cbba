"""What is wrong or doubtful in a checked table of labelled images."""

from collections.abc import Sequence

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing, nearest
from taxasieve.store.items import OTHER
from taxasieve.store.pooling import SPECIMEN
from taxasieve.training.config import Detector

# Why an image is left out. These are the `error` of its row in split.csv.
NO_LABEL = "it has no label"
DROPPED = "its class is dropped"
UNSURE = "it was marked unsure in a review"
LOST_LABEL = (DROPPED, UNSURE)
LABELLED_COPY = "it is in the background, but also among the labelled images"


def class_sizes(items: pl.DataFrame) -> pl.DataFrame:
    """`label`, `images` and `specimens` of the readable images, largest class first."""
    readable = items.filter(pl.col("error").is_null(), pl.col("label").is_not_null())
    specimen = pl.struct(SPECIMEN, pl.when(pl.col("specimen").is_null()).then("pixels"))
    sizes = readable.group_by("label").agg(images=pl.len(), specimens=specimen.n_unique())
    return sizes.sort("images", "label", descending=[True, False])


def identical_images(items: pl.DataFrame) -> pl.DataFrame:
    """`ids` and `labels` of each set of identical images, those under several labels first."""
    copies = items.filter(pl.col("error").is_null()).filter(pl.col("pixels").is_duplicated())
    sets = copies.group_by("pixels", maintain_order=True).agg(
        ids="id", labels=pl.col("label").drop_nulls().unique().sort()
    )
    sets = sets.sort(pl.col("labels").list.len(), descending=True, maintain_order=True)
    return sets.drop("pixels")


def similar_labels(items: pl.DataFrame) -> list[list[str]]:
    """Sets of labels that differ only in case, spaces, underscores or hyphens."""
    labels = items.select(pl.col("label").drop_nulls().unique().sort())
    bare = pl.col("label").str.to_lowercase().str.replace_all(r"[\s_\-]+", "").alias("bare")
    sets = labels.group_by(bare, maintain_order=True).agg("label")["label"].to_list()
    return [each for each in sets if len(each) > 1]


def warnings(items: pl.DataFrame) -> list[str]:
    """The findings that bear on training, in sentences."""
    found = []
    left_out = items.drop_nulls("error").group_by("error", maintain_order=True).agg("id")
    for error, ids in left_out.head(10).iter_rows():
        lost = "1 image is left out" if len(ids) == 1 else f"{len(ids):,} images are left out, each"
        found.append(f"{lost} because {error}: {listing(ids, 3)}.")
    if left_out.height > 10:
        found.append(f"{items['error'].count():,} images are left out in all.")
    conflicts = identical_images(items).filter(pl.col("labels").list.len() > 1)
    if conflicts.height:
        found.append(
            f"{conflicts.height:,} image(s) appear under more than one label, such as "
            f"{listing(conflicts['ids'][0], 3)}. Keep each under one."
        )
    found += [
        f"The labels {listing(labels)} differ only in case or spacing, but are separate classes."
        for labels in similar_labels(items)
    ]
    return found + specimen_warnings(items)


def specimen_warnings(items: pl.DataFrame) -> list[str]:
    found = []
    named = items.drop_nulls(["specimen", "label"])
    mixed = named.filter(pl.col("label").n_unique().over(SPECIMEN) > 1)["specimen"].unique().sort()
    if len(mixed):
        found.append(f"{len(mixed):,} specimen(s) have more than one label: {listing(mixed, 3)}.")
    lone = items.drop_nulls("label").filter(pl.col("specimen").is_null())
    if named.height and lone.height:
        found.append(
            f"{lone.height:,} image(s) have no specimen, such as {listing(lone['id'][:1])}. "
            "Each counts as a specimen of its own."
        )
    return found


def require_targets(detector: Detector, labels: Sequence[str]) -> None:
    if not detector.targets:
        raise TaxasieveError("--background is for a detector. Name what to detect with --target.")
    for target in detector.targets:
        if target not in labels:
            raise TaxasieveError(
                f"There are no images of the target '{target}'. "
                f"The nearest labels are {nearest(target, labels)}."
            )
    if OTHER in detector.targets:
        raise TaxasieveError(
            f"A detector answers '{OTHER}' for whatever is not a target, so a target cannot have "
            "that name. Rename the class."
        )
    if set(labels) <= set(detector.targets) and not detector.background:
        raise TaxasieveError(
            "A detector must also see what is not a target. Add folders of other taxa to the data, "
            "or give ordinary unlabelled images or bins with --background PATH."
        )
