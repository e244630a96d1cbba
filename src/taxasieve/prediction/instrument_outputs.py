"""The outputs of `predict` that other tools read: IFCB class scores and an EcoTaxa table."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import polars as pl

from taxasieve.data import progress
from taxasieve.data.errors import TaxasieveError, listing, log
from taxasieve.data.files import StrPath, digest
from taxasieve.data.outputs import Output
from taxasieve.data.record import read_part_notes
from taxasieve.data.results import ResultsFolder, probabilities_of
from taxasieve.formats import sources
from taxasieve.formats.ecotaxa.archive import FOLDER_READER, ZIP_READER
from taxasieve.formats.ecotaxa.writer import write_table
from taxasieve.formats.ifcb.bins import roi_number
from taxasieve.formats.ifcb.names import BIN_NAME
from taxasieve.formats.walking import file_stamp

IFCB_FOLDER = "ifcb-h5"
ECOTAXA_TABLE = "ecotaxa_predictions.tsv"


def check_formats(inputs: Iterable[StrPath], formats: Collection[str]) -> None:
    """Refuse a format that the inputs cannot give, before any work is done."""
    if "ifcb-h5" in formats and not any(sources.holds_bins(Path(path)) for path in inputs):
        raise TaxasieveError(
            "--format ifcb-h5 writes one file for each raw IFCB bin, and the inputs hold no bins. "
            "Give a folder with .adc, .hdr and .roi files, or choose another format."
        )


def write_ifcb_scores(results: ResultsFolder, output: Output) -> None:
    """Write each bin's class scores, unless its file is up to date."""
    from taxasieve.formats.ifcb import scores  # h5py is loaded only for this format.

    manifest = results.manifest
    labels = scores.ascii_labels(manifest.classes)
    if changed := [new for old, new in zip(manifest.classes, labels, strict=True) if old != new]:
        log.warning(
            f"Readers of class scores need ASCII, so these are respelled: {listing(changed)}."
        )
    name = f"taxasieve {manifest.model_fingerprint}"
    classifier = scores.Classifier(name, labels, manifest.thresholds)
    number = pl.col("prediction").replace_strict(
        manifest.classes, range(len(labels)), return_dtype=pl.Int32
    )
    with progress.task("Writing class scores", len(results.parts)) as advance:
        for part in results.parts:
            advance(1)
            known = read_part_notes(part)[0]
            samples = known["sample"]
            if len(samples) != 1 or not BIN_NAME.fullmatch(samples[0]):
                continue
            place = scores.scores_path(Path(IFCB_FOLDER), samples[0])
            stamp = digest(manifest.model_fingerprint, part.name + file_stamp(str(part)))
            if scores.stamp_of(results.folder / place) == stamp:
                continue
            path = output.staging / place
            rows = pl.read_parquet(part, glob=False)
            read = rows.filter(pl.col("reader") == "ifcb", pl.col("error").is_null())
            if read.is_empty() and (rows.height or known["volume_ml"][0] is None):
                continue  # An empty file would tell the dashboard that the water was clear.
            rois, accepted = read.select(
                roi_number(pl.col("id")), pl.when("needs_review").then(-1).otherwise(number)
            )
            matrix = probabilities_of(read).reshape(-1, len(labels))
            scores.write_scores(
                path, classifier, rois.to_numpy(), matrix, accepted.to_numpy(), stamp
            )


def write_ecotaxa_table(results: ResultsFolder, folder: Path) -> None:
    """Write the predictions for import, without the objects that are already validated."""
    write_table(folder / ECOTAXA_TABLE, _predicted(results), "predicted")


def _predicted(results: ResultsFolder) -> Iterator[pl.DataFrame]:
    columns = ["id", "view", "reader", "member", "sample", "label", "error"]
    validated = pl.col("reader").is_in([FOLDER_READER, ZIP_READER]) & pl.col("label").is_not_null()
    spared = 0
    for rows in results.tables([*columns, "prediction", "confidence", "rejected"]):
        spared += rows.filter(validated, pl.col("view") == 0).height
        wanted = rows.filter(~validated, pl.col("error").is_null(), ~pl.col("rejected"))
        yield wanted.rename({"prediction": "category"})
    if spared:
        log.info(f"{spared:,} objects are already validated, so {ECOTAXA_TABLE} leaves them out.")
