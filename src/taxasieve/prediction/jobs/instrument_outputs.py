"""The outputs of `predict` that other tools read: IFCB products and an EcoTaxa table."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from taxasieve.core import progress
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.core.files import StrPath, digest, write_csv
from taxasieve.core.outputs import Output
from taxasieve.formats import sources
from taxasieve.formats.exports import ifcb_features
from taxasieve.formats.exports.ecotaxa import HOW_TO_IMPORT, write_table
from taxasieve.formats.instruments.ecotaxa.archive import FOLDER_READER, ZIP_READER
from taxasieve.formats.instruments.ifcb.bins import roi_number
from taxasieve.formats.instruments.ifcb.names import BIN_NAME
from taxasieve.formats.walking import file_stamp
from taxasieve.store.items import LISTED_SCHEMA
from taxasieve.store.record import samples_in
from taxasieve.store.results import ResultsFolder, probabilities_of

# Each of these formats has a folder of its name.
IFCB_SCORES, IFCB_FEATURES = ("ifcb-h5", "ifcb-h5-flat"), ifcb_features.FOLDER
ECOTAXA_TABLE = "ecotaxa_predictions.tsv"


def check_formats(inputs: Iterable[StrPath], formats: Collection[str]) -> None:
    """Refuse a format that the inputs cannot give, before any work is done."""
    by_bin = [name for name in formats if name in (*IFCB_SCORES, IFCB_FEATURES)]
    if by_bin and not any(sources.holds_bins(Path(path)) for path in inputs):
        raise TaxasieveError(
            f"--format {by_bin[0]} writes one file for each raw IFCB bin, and the inputs hold no "
            "bins. Give a folder with .adc, .hdr and .roi files, or choose another format."
        )


def _bins(results: ResultsFolder, task: str) -> Iterator[tuple[Path, str, bool]]:
    """Each part that holds a bin, the bin's name, and whether its volume is known."""
    with progress.task(task, len(results.parts)) as advance:
        for part, notes in zip(results.parts, results.notes, strict=True):
            advance(1)
            known = samples_in([notes])
            if len(known) == 1 and BIN_NAME.fullmatch(name := known["sample"][0]):
                yield part, name, known["volume_ml"][0] is not None


def _readable(part: Path, has_volume: bool) -> pl.DataFrame | None:
    """A bin's readable rows; None where an empty file would wrongly show clear water."""
    rows = pl.read_parquet(part, glob=False)
    read = rows.filter(pl.col("reader") == "ifcb", pl.col("error").is_null())
    return None if read.is_empty() and (rows.height or not has_volume) else read


def write_ifcb_features(results: ResultsFolder, output: Output) -> None:
    """Write each bin's features, unless its file is newer than its part."""
    for part, name, has_volume in _bins(results, "Writing features"):
        place = Path(IFCB_FEATURES, f"{name}_fea_v4.csv")
        earlier = output.place(place.as_posix())
        if earlier.exists() and earlier.stat().st_mtime_ns > part.stat().st_mtime_ns:
            continue
        if (read := _readable(part, has_volume)) is None:
            continue
        if ifcb_features.STORED in read or read.is_empty():
            rows = np.array(read[ifcb_features.STORED].to_list() if read.height else [], float)
            numbers = read.select(roi_number=roi_number(pl.col("id")))
            write_csv(output.staging / place, numbers.hstack(ifcb_features.table_of(rows)))


def write_ifcb_scores(results: ResultsFolder, output: Output, folder: str) -> None:
    """Write each bin's class scores, unless its file is up to date."""
    from taxasieve.formats.exports import ifcb_scores

    manifest = results.manifest
    labels = ifcb_scores.ascii_labels(manifest.classes)
    if changed := [new for old, new in zip(manifest.classes, labels, strict=True) if old != new]:
        log.warning(
            f"Readers of class scores need ASCII, so these are respelled: {listing(changed)}."
        )
    name = f"taxasieve {manifest.model_fingerprint}"
    classifier = ifcb_scores.Classifier(name, labels, manifest.thresholds)
    number = pl.col("prediction").replace_strict(
        manifest.classes, range(len(labels)), return_dtype=pl.Int32
    )
    for part, sample, has_volume in _bins(results, "Writing class scores"):
        place = ifcb_scores.scores_path(Path(folder), sample, flat=folder == IFCB_SCORES[1])
        stamp = digest(manifest.model_fingerprint, part.name + file_stamp(str(part)))
        if ifcb_scores.stamp_of(results.folder / place) == stamp:
            continue
        if (read := _readable(part, has_volume)) is None:
            continue
        rois, accepted = read.select(
            roi_number(pl.col("id")), pl.when("needs_review").then(-1).otherwise(number)
        )
        matrix, path = probabilities_of(read).reshape(-1, len(labels)), output.staging / place
        ifcb_scores.write_scores(
            path, classifier, rois.to_numpy(), matrix, accepted.to_numpy(), stamp
        )


def write_ecotaxa_table(results: ResultsFolder, folder: Path) -> None:
    """Write the predictions for import, without the objects that a person has judged."""
    write_table(folder / ECOTAXA_TABLE, _predicted(results), "predicted")
    log.info(f"{ECOTAXA_TABLE} must keep the start of its name. {HOW_TO_IMPORT}")


def _predicted(results: ResultsFolder) -> Iterator[pl.DataFrame]:
    columns = ["id", "view", "reader", "member", "sample", "label", "error", *LISTED_SCHEMA]
    validated = pl.col("reader").is_in([FOLDER_READER, ZIP_READER]) & pl.col("label").is_not_null()
    validated |= pl.col("status").is_in(["validated", "dubious", "discarded"]).fill_null(False)
    spared = 0
    for rows in results.tables([*columns, "prediction", "confidence", "rejected"]):
        spared += rows.filter(validated, pl.col("view") == 0).height
        wanted = rows.filter(~validated, pl.col("error").is_null(), ~pl.col("rejected"))
        yield wanted.rename({"prediction": "category"})
    if spared:
        log.info(
            f"{spared:,} objects are already validated or marked dubious, so {ECOTAXA_TABLE} "
            "leaves them out."
        )
