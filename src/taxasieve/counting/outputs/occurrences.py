"""Turns counts into Darwin Core events, occurrences and measurements."""

from pathlib import Path

import polars as pl

import taxasieve
from taxasieve.core.errors import TaxasieveError, listing, log
from taxasieve.counting.quantities.levels import EXAMINED
from taxasieve.counting.samples import PERIODS
from taxasieve.formats.exports.darwin_core import write_archive
from taxasieve.store.items import UNFAMILIAR
from taxasieve.store.results import ResultsManifest

_VOCABULARY = "http://vocab.nerc.ac.uk/collection/{}/current/{}/"
_DATUM = "EPSG:4326"  # WGS 84, as a GPS gives it.
# For each column: its name and NERC P01 code, its unit and P06 code, and the factor to that unit.
_MEASUREMENTS = {
    "volume_ml": ("volume", "VOLXXXXX", "mL", "VVML", 1.0),
    "fraction": ("share of the sample that was imaged", None, "dimensionless", "UUUU", 1.0),
    "estimate": ("count among the imaged individuals", "OCOUNT01", "individuals", "UUUU", 1.0),
    "per_ml": ("abundance", "SDBIOL01", "individuals per litre", "UCPL", 1e3),
    "per_m2": ("abundance on the bed", "SDBIOL02", "individuals per km2", "NPKM", 1e6),
    "cells_per_l": ("cell abundance", None, "cells per litre", "UCPL", 1.0),
    "biovolume_um3_per_ml": ("biovolume", "CVOLUKNB", "cubic micrometres per litre", "CUPL", 1e3),
    "biovolume_mm3_per_m2": ("biovolume on the bed", None, "cubic millimetres per m2", None, 1.0),
    "carbon_ug_per_l": ("carbon biomass", "MDMAP010", "micrograms per litre", "UGPL", 1.0),
    "carbon_mg_per_m2": ("carbon biomass on the bed", None, "milligrams per m2", None, 1.0),
}


def require_facts(units: pl.DataFrame, taxa: pl.DataFrame) -> None:
    """Stop, before any counting, unless events can be placed and some taxon can be named."""
    unplaced = units.filter(pl.any_horizontal(pl.col("time", "latitude", "longitude").is_null()))
    if unplaced.height:
        raise TaxasieveError(
            f"Darwin Core needs one time and one position for {listing(unplaced['unit'])}. Give "
            "--samples a table with sample, latitude, longitude and, if the files lack it, time. "
            "A row whose sample is * applies to all."
        )
    if not taxa["scientific_name"].count():
        raise TaxasieveError(
            "Darwin Core needs scientific names. Give --taxa a table with label, scientific_name "
            f"and scientific_name_id, for labels such as {listing(taxa['label'], 3)}."
        )


def write_darwin_core(
    path: Path,
    counts: pl.DataFrame,
    manifest: ResultsManifest,
    by: str,
    size_classes: pl.DataFrame | None = None,
    spectrum: pl.DataFrame | None = None,
) -> None:
    """The last two are from `size_tables`."""
    software = f"taxasieve {taxasieve.__version__}, model {manifest.model_fingerprint[:16]}"
    counts = counts.filter(pl.col("label") != UNFAMILIAR)
    if len(nameless := counts.filter(pl.col("scientific_name").is_null())["label"]):
        names = listing(nameless.unique(maintain_order=True))
        log.info(f"Left out of {path.name}, for lack of a scientific name: {names}.")
    counts = counts.with_columns(eventID="unit")
    units, parts = counts.unique("unit", maintain_order=True), _parts(counts)
    events = units.with_columns(occurrenceID=None, share=1)
    subsampled = events.filter(pl.col("least_fraction") != 1)
    subsampled = subsampled.with_columns(
        pl.coalesce("fraction", "least_fraction"), even=pl.col("fraction").is_not_null()
    )
    measured = [_measurements(events, "volume_ml"), _measurements(subsampled, "fraction")]
    measured += [_measurements(parts, column) for column in list(_MEASUREMENTS)[2:]]
    if size_classes is not None and spectrum is not None:
        measured += _by_size(parts, size_classes, spectrum)
    abstract = (
        f"Organisms were imaged, and identified by {software}. Occurrences marked "
        "PredictedByMachine are statistical estimates that allow for the model's errors. Those "
        "marked ValidatedByHuman are the individuals that a person identified. A taxon's abundance "
        "in an event is the sum of the two. Absent means not detected."
    )
    measurements = pl.concat(measured, how="diagonal_relaxed")
    write_archive(path, _events(units, by), _occurrences(parts, software), measurements, abstract)


def _events(units: pl.DataFrame, by: str) -> pl.DataFrame:
    volume, area = pl.col("volume_ml"), pl.col("area_m2")
    return units.select(
        "eventID",
        eventDate=pl.col("time").dt.to_string("%Y-%m-%dT%H:%M:%SZ")
        if by == "sample"
        else _dates(by),
        locality="site",
        decimalLatitude="latitude",
        decimalLongitude="longitude",
        geodeticDatum=pl.lit(_DATUM),
        minimumDepthInMeters="depth_min_m",
        maximumDepthInMeters="depth_max_m",
        samplingProtocol=pl.lit("imaging, with automatic identification"),
        sampleSizeValue=pl.coalesce(volume, area),
        sampleSizeUnit=pl.coalesce(
            pl.when(volume > 0).then(pl.lit("millilitre")),
            pl.when(area > 0).then(pl.lit("square metre")),
        ),
    )


def _dates(by: str) -> pl.Expr:
    """A period's first day or, if it is longer, its first and last."""
    first = pl.col("time").dt.date()
    last = first.dt.offset_by(PERIODS[by][0]).dt.offset_by("-1d")
    return first.cast(pl.String) if by == "day" else pl.concat_str(first, last, separator="/")


def _parts(counts: pl.DataFrame) -> pl.DataFrame:
    """Split each count into what people validated and the rest, each with its `share`.

    The rest is present if the model named at least one such image and the estimate bears that out.
    A taxon is absent if its estimate rounds to 0, and no image with its name was set aside as
    unfamiliar. Between the two, no claim is made.
    """
    counts = counts.drop_nulls("scientific_name").filter(EXAMINED).with_row_index("row")
    validated, method = pl.col("validated"), pl.col("method")
    rest = pl.col("estimate") - validated
    share = pl.col("total_validated") / pl.col("total_estimate").round(2)
    present = (rest >= 0.5) & (
        (pl.col("unreviewed") + validated > 0) | (pl.col("low") >= 1).fill_null(False)
    )
    absent = (
        (pl.col("estimate") < 0.5) & pl.col("high").is_not_null() & (pl.col("total_aside") == 0)
    )
    # Several labels can have one name, which is absent only if all are, and then only once.
    name = "unit", "scientific_name"
    absent = absent.all().over(name) & pl.struct(name).is_first_distinct()
    counts = counts.with_columns(one_stage=pl.col("life_stage").n_unique().over(name) == 1)
    by_people = counts.filter(validated > 0).with_columns(
        estimate=validated.cast(pl.Float64), share=share, present=True, human=True
    )
    others = counts.filter(present | absent).with_columns(
        estimate=pl.when(present).then(rest).otherwise(0.0),
        share=pl.when(present).then(1 - share).otherwise(0.0),
        present=present,
        human=method == "reviewed",
        # The one record of an absence stands for all the stages of its name.
        life_stage=pl.when(present | pl.col("one_stage")).then("life_stage"),
    )
    recorded = (present | absent | (validated > 0)).any().over(name)
    if unclear := counts.filter(~recorded).height:
        log.info(
            f"For {unclear:,} pairs of sample and taxon, Darwin Core gets no record: no familiar "
            "image was given that name, yet the taxon cannot be called absent."
        )
    kind = pl.when("human").then(pl.lit("validated")).otherwise(pl.lit("predicted"))
    parts = pl.concat([by_people, others]).sort("row", maintain_order=True)
    return parts.with_columns(occurrenceID=pl.concat_str("unit", "label", kind, separator=":"))


def _occurrences(parts: pl.DataFrame, software: str) -> pl.DataFrame:
    def either(condition: str, yes: str, no: str) -> pl.Expr:
        return pl.when(condition).then(pl.lit(yes)).otherwise(pl.lit(no))

    doubtful = pl.col("present") & (pl.col("low").fill_null(0) < 1) & (pl.col("validated") == 0)
    doubt = pl.when(doubtful).then(pl.lit("presence is uncertain: the 95% interval includes 0"))
    return parts.select(
        "eventID",
        "occurrenceID",
        basisOfRecord=pl.lit("MachineObservation"),
        occurrenceStatus=either("present", "present", "absent"),
        # GBIF divides this by the event's sample size, so it is scaled up from a subsample.
        organismQuantity=pl.when("present")
        .then(pl.col("total_estimate").round(2) * pl.col("share"))
        .otherwise(0.0)
        .round(2),
        organismQuantityType=pl.lit("individuals"),
        lifeStage="life_stage",
        scientificName="scientific_name",
        scientificNameID="scientific_name_id",
        kingdom="kingdom",
        taxonRank="taxon_rank",
        geodeticDatum=pl.lit(_DATUM),
        verbatimIdentification="label",
        identificationVerificationStatus=either("human", "ValidatedByHuman", "PredictedByMachine"),
        identifiedBy=pl.when("human").then("who"),
        identificationReferences=pl.lit(software),
        occurrenceRemarks=pl.concat_str(doubt, "note", separator="; ", ignore_nulls=True),
    )


def _share(parts: pl.DataFrame, column: str) -> pl.Expr:
    """A part's share of its taxon: by number, or by size where the column follows from sizes."""
    sums = column.partition("_")[0]
    if f"{sums}_validated" not in parts or "human" not in parts:
        return pl.col("share")
    # A group of unlike taxa has no carbon of its own, so its biovolume serves.
    own = pl.coalesce(
        (pl.col(f"{name}_validated") / pl.col(f"{name}_estimate")).fill_nan(None)
        for name in (sums, "biovolume")
    )
    by_size = pl.when(~pl.col("present")).then(0).when("human").then(own).otherwise(1 - own)
    fixed = pl.col("carbon_pg").is_not_null() & (sums == "carbon")
    return pl.coalesce(pl.when(~fixed).then(by_size), "share")


def _by_size(
    parts: pl.DataFrame, size_classes: pl.DataFrame, spectrum: pl.DataFrame
) -> list[pl.DataFrame]:
    """Size classes go with a taxon's first occurrence, and the spectrum with the event."""
    first = parts.filter("present").unique(["unit", "label"], keep="first", maintain_order=True)
    classes = first.select("eventID", "occurrenceID", "label", "method", sample="unit").join(
        size_classes, ["sample", "label"], maintain_order="left_right"
    )
    upper = pl.format(" to {}", "diameter_to_um").fill_null(" or more")
    span = pl.format(
        "{}{} micrometres across, validated and predicted together", "diameter_from_um", upper
    )
    found = [
        _measurements(
            classes.drop_nulls(column).with_columns(share=1, human=False), column
        ).with_columns(
            measurementType=pl.col("measurementType")
            + " of those "
            + classes.drop_nulls(column).select(span)[:, 0],
            # Under the plain code, these would be added to the taxon's total.
            measurementTypeID=pl.lit(None, pl.String),
        )
        for column in ("per_ml", "biovolume_um3_per_ml")
    ]
    kind = "normalised biovolume of the class from {} to {} cubic micrometres"
    found.append(
        spectrum.drop_nulls("nbss_per_m3").select(
            eventID="sample",
            measurementType=pl.format(kind, "biovolume_from_um3", "biovolume_to_um3"),
            measurementValue="nbss_per_m3",
            measurementUnit=pl.lit("per cubic metre"),
            measurementRemarks=pl.format(
                "95% interval: {} to {}", "nbss_per_m3_low", "nbss_per_m3_high"
            ),
        )
    )
    return found


def _measurements(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    name, name_code, unit, unit_code, scale = _MEASUREMENTS[column]
    stem = "" if column == "estimate" else f"{column}_"
    value = pl.col(column) * scale * (1 if column == "estimate" else _share(rows, column))
    if column == "volume_ml":
        method, remarks = pl.col("volume_source"), pl.lit(None, pl.String)
    elif column == "fraction":
        method = pl.lit(None, pl.String)
        remarks = pl.when(~pl.col("even")).then(pl.lit("the least of several, each allowed for"))
    else:
        low, high = ((pl.col(stem + side) * scale).round_sig_figs(4) for side in ("low", "high"))
        method = pl.when("human").then(pl.lit("reviewed")).otherwise("method")
        remarks = pl.format("95% interval, validated and predicted together: {} to {}", low, high)
    return rows.drop_nulls(column).select(
        "eventID",
        "occurrenceID",
        measurementType=pl.lit(name),
        measurementTypeID=pl.lit(name_code and _VOCABULARY.format("P01", name_code), pl.String),
        measurementValue=value.round_sig_figs(7),
        measurementUnit=pl.lit(unit),
        measurementUnitID=pl.lit(unit_code and _VOCABULARY.format("P06", unit_code), pl.String),
        measurementMethod=method,
        measurementRemarks=remarks,
    )
