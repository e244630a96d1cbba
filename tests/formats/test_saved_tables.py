"""Tables as Excel, R and people in other countries save them."""

import tracemalloc
from datetime import UTC, date, datetime
from datetime import time as clock

import pytest
import xlsxwriter

import taxasieve
from taxasieve.data.errors import TaxasieveError
from taxasieve.formats.count_tables import read_samples, read_taxa
from taxasieve.formats.tables import read_table

NAMES = ["\u00cele", "b", "1.0", "1.00"]
MOMENT = datetime(2024, 5, 13, 10, 30, tzinfo=UTC)


@pytest.fixture
def samples(tmp_path):
    def read(text, encoding="utf-8"):
        (path := tmp_path / "samples.csv").write_bytes(text.encode(encoding))
        return read_samples(path, NAMES)

    return read


@pytest.mark.parametrize(
    ("text", "volume"),
    [
        ("sample;volume_ml;fraction\nb;1.500;0,5", 1500),
        ("sample;volume_ml;area_m2\nb;1.234;1.000,5", 1234),
        ('sample,volume_ml,fraction\nb,"12,000",0.5', 12_000),
        ("sample,volume_ml\nb,1.500", 1.5),
        ("sample;volume_ml;fraction\nb;1.500;0.5", 1.5),
        ("Sample,Volume (mL)\nb,1.5 mL", 1.5),
        ("sample,Volume [m\u00b3],site\n,m\u00b3,\nb,2,x", 2e6),
        ('"sample" "Volume..mL." "site"\n"1" "b" 1.5 NA\n"2" "1.0" NA "the bay"', 1.5),
        ('"sample"\t"volume_ml"\n"7"\t"b"\t1.5', 1.5),
        ("sample,volume_ml\nb,1.5\nSample,volume_ml\n1.0,2", 1.5),
    ],
)
def test_volumes(samples, text, volume):
    assert samples(text)["sample", "volume_ml"].row(0) == ("b", volume)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample;volume_ml\nb;1.500", "row 2: '1.500' in column 'volume_ml' could hold"),
        ("sample\tvolume_ml\nb\t100.000", "row 2: '100.000'"),
        ("sample,volume_ml\nb,1.5 L", "row 2: '1.5 L' in column 'volume_ml' is not a number"),
        ("sample,volume_ml\nb,1,5", "row 2 has 3 cells"),
        ("sample,date,time\nb,2024-05-13,13:00-14:00", "row 2: '2024-05-13 13:00-14:00'"),
        ("sample,date,time\nb,2024-05-13,08:00-09:00", "row 2: '2024-05-13 08:00-09:00'"),
        ("sample,date,time\nb,2024-05-13,10.5", "row 2: '2024-05-13 10.5'"),
        ("sample,time\nb,5/6/24", "could be day or month first"),
        ("sample,time\nb,13-05-24", "is not a date"),
    ],
)
def test_what_is_ambiguous_is_refused_by_its_cell(samples, text, message):
    with pytest.raises(TaxasieveError, match=message):
        samples(text)


@pytest.mark.parametrize(
    "cells",
    [
        "13.5.2024;10.30",
        "5/13/24;10:30 AM",
        "13-May-24;10h30",
        "2024-05-13;1030",
        "20240513;06:30-04:00",
        ";45425,4375",
    ],
)
def test_times(samples, cells):
    assert samples(f"sample;date;time\nb;{cells}")["time"][0] == MOMENT


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig", "utf-8"])
def test_encodings(samples, encoding):
    table = samples("sample\tsite\r\n\u00cele\tL\u2019\u0153uf\r\n", encoding)
    assert table["sample", "site"].row(0) == ("\u00cele", "L\u2019\u0153uf")


def test_samples_whose_names_are_one_number(samples):
    table = samples("sample,volume_ml\n1.0,2\n1.00,3")
    assert table["sample", "volume_ml"].rows() == [("1.0", 2), ("1.00", 3)]


def test_an_alert_level_with_a_thousands_point(tmp_path):
    (path := tmp_path / "taxa.csv").write_text("label;cells_per_image;alert cells/L\na;2,5;100.000")
    assert read_taxa(path, ["a"])["alert_cells_per_l"][0] == 100_000


def test_a_workbook_with_real_dates_and_a_hidden_sheet(tmp_path, caplog):
    with xlsxwriter.Workbook(path := tmp_path / "samples.xlsx") as book:
        for name, volume in (("old", 9), ("new", 4.885)):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["sample", "date", "time", "volume_ml"])
            sheet.write_row(1, 0, ["b", None, None, volume])
            sheet.write_datetime(1, 1, date(2024, 5, 13), book.add_format({"num_format": "m/d/yy"}))
            sheet.write_datetime(1, 2, clock(10, 30), book.add_format({"num_format": "hh:mm"}))
        sheet.activate()
        book.get_worksheet_by_name("old").hide()
    assert read_samples(path, NAMES)["time", "volume_ml"].row(0) == (MOMENT, 4.885)
    assert "the sheet 'new' is read, and not 'old'" in caplog.text


def test_an_endless_line_is_refused_without_being_held(tmp_path):
    (path := tmp_path / "long.csv").write_bytes(b"a," * 50_000_000)
    tracemalloc.start()
    with pytest.raises(TaxasieveError, match="longer than the limit"):
        read_table(path, ["a"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6


@pytest.mark.parametrize(("columns", "limit"), [(25_000, "20,000 columns"), (5000, "is 2,000")])
def test_too_many_scores_are_refused_before_any_row_is_read(tmp_path, columns, limit):
    header = ",".join(["label", *(f"score_{n}" for n in range(columns))])
    (path := tmp_path / "wide.csv").write_text(header + '\n"never closed\n')
    with pytest.raises(TaxasieveError, match=limit):
        taxasieve.evaluate(path, tmp_path / "scores")
