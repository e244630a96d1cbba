"""Exports the particles that `extract` found: as boxes in their frames, or to EcoTaxa."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.formats.exports.boxes import write_boxes
from taxasieve.formats.exports.ecotaxa_archive import write_archive
from taxasieve.formats.sources import default_prefixes
from taxasieve.imaging.extracting.kinds import VIDEO
from taxasieve.reviewing.exports.images import ImageFilter
from taxasieve.store.particles.edits import particles_of
from taxasieve.store.particles.folder import READER, ParticlesManifest, frames_of, is_particles
from taxasieve.store.results import ResultsFolder

_LABELS = {"path": pl.String, "member": pl.String, "label": pl.String, "validated": pl.Boolean}


def export_particles(
    source: Path | ResultsFolder, path: Path, format: str, choice: ImageFilter
) -> pl.DataFrame:
    """Of a particles folder, or of results with their labels. Every particle of a frame is kept."""
    if replace(choice, labels="decided", samples=()) != ImageFilter():
        raise TaxasieveError(
            "A frame is exported with all its particles, so only --labels and --sample apply."
        )
    folders, labels = _folders(source), _labels(source, choice)
    tables = [_tables(*each) for each in default_prefixes(folders).items()]
    frames, rows = (pl.concat(each) for each in zip(*tables, strict=True))
    if not isinstance(source, Path):
        _require_the_same(source, rows)
    if unknown := {*choice.samples} - {*frames["sample"]}:
        raise TaxasieveError(f"There is no sample {listing(sorted(unknown))}. See samples.csv.")
    if choice.samples:
        frames, rows = (
            each.filter(pl.col("sample").is_in(choice.samples)) for each in (frames, rows)
        )
    rows = rows.join(labels, ["path", "member"], "left", maintain_order="left")
    if format == "ecotaxa":
        if (rows := rows.filter("counted")).is_empty():
            raise TaxasieveError("There are no particles to export.")
        write_archive(path, rows)
        return rows.select("id", "sample", "label")
    if (stills := frames.filter(pl.col("kind") != VIDEO.name)).height < frames.height:
        why = "A video has no boxes to export, since only a few views of each animal are kept."
        if stills.is_empty():
            raise TaxasieveError(f"{why} Try --format folders.")
        log.warning(f"{why} Its animals are left out.")
    rows = write_boxes(path, stills, rows, coco=format == "coco")
    return rows.select("id", "frame", "x", "y", "width", "height", "label")


def _require_the_same(results: ResultsFolder, particles: pl.DataFrame) -> None:
    """Labels would be lost on the way to particles that have been found anew."""
    read = results.scan().filter(reader=READER).select("path", "member").collect()
    if read.join(particles, ["path", "member"], "anti").height:
        command = "explore" if results.manifest.kind == "exploration" else "predict"
        raise TaxasieveError(
            f"The particles have changed since {results.folder} was written. Run `taxasieve "
            f"{command}` again, which keeps your labels, and then export."
        )


def _folders(source: Path | ResultsFolder) -> list[Path]:
    if isinstance(source, Path):
        found = [source]
    else:
        parts = source.scan().filter(reader=READER).select(pl.col("path").unique()).collect()
        found = sorted({Path(each).parents[1] for each in parts["path"]})
    if not found or not all(map(is_particles, found)):
        raise TaxasieveError(
            "Boxes and an EcoTaxa archive are made of what `taxasieve extract` found. Give its "
            "folder, or the results of `predict` or `explore` on that folder where it is now."
        )
    return found


def _labels(source: Path | ResultsFolder, choice: ImageFilter) -> pl.DataFrame:
    if isinstance(source, Path):
        return pl.DataFrame(schema=_LABELS)
    rows = ImageFilter(choice.labels).of_results(source)
    return rows.select("path", "member", "label", validated=pl.col("labelled_by") == "person")


def _tables(folder: Path, start: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Its frames and its particles, with their samples. `start` goes before their names."""
    if not (manifest := ParticlesManifest.load(folder)).finished:
        raise TaxasieveError(f"The extraction into {folder} has not finished. Run it again.")
    frames, rows = (
        pl.concat(read(folder, p).with_columns(sample=pl.lit(p.sample)) for p in manifest.parts)
        for read in (frames_of, lambda *given: particles_of(*given).drop("mask"))
    )
    rows = rows.join(manifest.sample_table(), "sample", "left", maintain_order="left")
    rows = rows.with_columns(pl.coalesce("time", "time_right"), id=start + pl.col("id"))
    named = (start + pl.col("sample")).alias("sample"), (start + pl.col("name")).alias("name")
    return frames.filter(pl.col("searched") > 0).with_columns(named), rows.with_columns(named)
