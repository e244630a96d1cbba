"""Checks stored results for signs of wrong counts. Both `predict` and `count` report them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

from taxasieve.core.errors import listing, log
from taxasieve.formats.images.pages import READER as PAGES
from taxasieve.prediction import specimen_fit
from taxasieve.store.individuals import answered
from taxasieve.store.migrations import mismeasured
from taxasieve.store.results import ResultsFolder

# Two samples may share a few images by chance, if those are tiny.
_FEWEST_COPIES = 3


@dataclass
class Doubts:
    warnings: list[str] = field(default_factory=list)
    # For each sample that is concerned, a clause for its note.
    notes: dict[str, str] = field(default_factory=dict)

    def add(self, samples: Iterable[str], note: str, warning: str) -> None:
        """`warning` has a `{}` for the names of the samples."""
        if names := sorted(set(samples)):
            self.warnings.append(warning.replace("{}", listing(names, 3), 1))
        for name in names:
            self.notes[name] = "; ".join(filter(None, (self.notes.get(name), note)))


def doubts_about(results: ResultsFolder) -> Doubts:
    doubts = Doubts()
    if results.manifest.kind != "exploration":
        _outdated(results, doubts)
        _specimens(results, doubts)
        doubts.warnings += copies_in(results)
    return doubts


def outdated_warnings(results: ResultsFolder) -> list[str]:
    """Only the doubt about answers that an earlier release got wrong."""
    _outdated(results, doubts := Doubts())
    return doubts.warnings


def warn_if_outdated(results: ResultsFolder) -> None:
    for warning in outdated_warnings(results):
        log.warning(warning)


def _outdated(results: ResultsFolder, doubts: Doubts) -> None:
    if (old := mismeasured(results)).parts:
        samples = answered(old).select("sample").unique().collect(engine="streaming")
        doubts.add(
            samples["sample"],
            "its answers may be far off until `predict` does them again",
            "The answers for {} may be far off: a release before 0.4 predicted them, and it "
            "measured colour images wrongly. Run `taxasieve predict` again, with the same model, "
            "inputs and output. Bring back any of these images that are in an archive.",
        )


def _specimens(results: ResultsFolder, doubts: Doubts) -> None:
    """The model learnt from several views of each animal. Are these images grouped likewise?"""
    learnt = specimen_fit.of_validation(results.validation())
    most = max(learnt["images"], default=0)
    if not (most or results.manifest.has_specimens) or most == 1:
        return
    # An instrument's own files say what an individual is.
    rows = answered(results).filter(pl.col("reader").is_in(["file", PAGES]))
    groups = specimen_fit.described(rows)
    advice = (
        "The model's rule for specimens, if it has one, does not fit these files. If animals were "
        "photographed more than once, run `taxasieve predict` with --specimen and --overwrite."
        if results.manifest.has_specimens
        else "Run `taxasieve predict` again, which applies the model's rule for specimens."
    )
    doubts.add(
        groups.filter(pl.col("specimen").is_null())["sample"],
        "images without a specimen each count as an individual",
        "In {}, each image without a specimen counts as an individual, although the model learnt "
        f"from several images of each animal. {advice}",
    )
    if most and results.manifest.specimen is None:
        named = groups.drop_nulls("specimen")
        remedy = (
            "so the model's rule for specimens may join different animals, and the counts may be "
            "too low. Check specimens.csv, and run `taxasieve predict` with the right --specimen "
            "and --overwrite. With --specimen '.+', each image is an animal."
        )
        doubts.add(
            specimen_fit.oversized(named, learnt),
            "a specimen has so many images that it may be several",
            f"In {{}}, specimens have more images than any that the model was checked on, {remedy}",
        )
        doubts.add(
            specimen_fit.mixed(named, learnt),
            "the images of a specimen disagree so often that it may be several",
            "In {}, the images of one specimen get different confident answers far more often than "
            f"in training, {remedy}",
        )


def copies_in(results: ResultsFolder) -> list[str]:
    """A warning if most of a sample's images are in another too. A bin is read once in any case."""
    rows = answered(results).filter(pl.col("reader") != "ifcb").select("sample", "pixel_hash")
    twice = rows.group_by("pixel_hash").len().filter(pl.col("len") > 1).drop_nulls()
    shared = rows.join(twice, "pixel_hash", "semi").unique()
    shared = shared.filter(pl.len().over("pixel_hash") > 1).group_by("sample").len("shared")
    sizes = shared.join(rows.group_by("sample").len(), "sample").collect(engine="streaming")
    copied = sizes.filter(pl.col("shared") >= _FEWEST_COPIES, 2 * pl.col("shared") > pl.col("len"))
    if copied.is_empty():
        return []
    return [
        f"Most images of {listing(copied['sample'].sort(), 3)} are in another sample too, and "
        "count in both. If a folder is a copy, take it out of the input and run the command again."
    ]
