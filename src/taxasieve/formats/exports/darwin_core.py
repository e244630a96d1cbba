"""A Darwin Core archive as OBIS lays it out: events, their occurrences, and measurements."""

import uuid
import zipfile
from datetime import UTC, datetime
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import polars as pl

from taxasieve.core.files import atomic, guard_formulas

_DWC, _OBIS = "http://rs.tdwg.org/dwc/terms/", "http://rs.iobis.org/obis/terms/"
_EML = "eml://ecoinformatics.org/eml-2.1.1"
_OBIS_TERMS = ("measurementTypeID", "measurementUnitID")
_FILES = {
    "event.txt": _DWC + "Event",
    "occurrence.txt": _DWC + "Occurrence",
    "extendedmeasurementorfact.txt": _OBIS + "ExtendedMeasurementOrFact",
}


def write_archive(
    path: Path,
    events: pl.DataFrame,
    occurrences: pl.DataFrame,
    measurements: pl.DataFrame,
    abstract: str,
) -> None:
    """Columns are named by their terms, and each table's first is `eventID`."""
    tables = dict(zip(_FILES, (events, occurrences, measurements), strict=True))
    with atomic(path) as temporary, zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("meta.xml", _xml(_meta(tables)))
        file.writestr("eml.xml", _xml(_eml(abstract)))
        for name, table in tables.items():
            # Cells are not quoted, as readers of archives disagree on quoting.
            plain = table.with_columns(pl.col(pl.String).str.replace_all(r"\p{Cc}", " "))
            text = guard_formulas(plain).write_csv(
                separator="\t", quote_style="never", float_scientific=False
            )
            file.writestr(name, text)


def _meta(tables: dict[str, pl.DataFrame]) -> Element:
    root = Element("archive", xmlns="http://rs.tdwg.org/dwc/text/", metadata="eml.xml")
    for number, (name, table) in enumerate(tables.items()):
        part = SubElement(
            root,
            "extension" if number else "core",
            encoding="UTF-8",
            fieldsTerminatedBy=r"\t",
            linesTerminatedBy=r"\n",
            fieldsEnclosedBy="",
            ignoreHeaderLines="1",
            rowType=_FILES[name],
        )
        _nest(part, "files", "location").text = name
        SubElement(part, "coreid" if number else "id", index="0")
        for index, term in enumerate(table.columns):
            if index or not number:
                space = _OBIS if term in _OBIS_TERMS else _DWC
                SubElement(part, "field", index=str(index), term=space + term)
    return root


def _eml(abstract: str) -> Element:
    """Valid by GBIF's metadata profile, 1.1 and 1.2. The publisher adds authors and a licence."""
    attributes = {
        "xmlns:eml": _EML,
        "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
        "xsi:schemaLocation": f"{_EML} http://rs.gbif.org/schema/eml-gbif-profile/1.2/eml.xsd",
        "xml:lang": "eng",
    }
    identity = {"packageId": str(uuid.uuid4()), "system": "taxasieve", "scope": "system"}
    root = Element("eml:eml", attributes | identity)
    dataset = _nest(root, "dataset")
    _nest(dataset, "title").text = "Aquatic organisms counted in images"
    for role in ("creator", "metadataProvider"):
        _nest(dataset, role, "positionName").text = "Data owner"
    _nest(dataset, "pubDate").text = datetime.now(UTC).date().isoformat()
    _nest(dataset, "language").text = "eng"
    _nest(dataset, "abstract", "para").text = abstract
    _nest(dataset, "contact", "positionName").text = "Data owner"
    return root


def _nest(parent: Element, *tags: str) -> Element:
    for tag in tags:
        parent = SubElement(parent, tag)
    return parent


def _xml(root: Element) -> bytes:
    indent(root)
    return bytes(tostring(root, encoding="UTF-8", xml_declaration=True))
