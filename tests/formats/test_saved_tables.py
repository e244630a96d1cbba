"""Tables as Excel, R and people in other countries save them."""

import tracemalloc
from datetime import UTC, date, datetime
from datetime import time as clock

import pytest
import xlsxwriter

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.formats.tables.counting.count_tables import read_samples, read_taxa
from taxasieve.formats.tables.reading import read_table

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
        ('sample,volume_ml,note\nb,1.500,"1,2"', 1.5),
        ("sample;volume_ml;fraction\nb;1,500;0,5", 1.5),
        ("sample;volume_ml;note\nb;1.500,0;1.2", 1500),
        ('sample,volume_ml,latitude\nb,"4,885","60,5"', 4.885),
        ("Survey; May\n\nSAMPLE;Volume_L\n;\nb;1\u202f500,5", 1_500_500),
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
        ("sample;volume_ml;note\nb;1.500;1,2", "row 2: '1.500' in column 'volume_ml' could hold"),
        ("sample;volume_ml;note\nb;1,500;1.2", "row 2: '1,500' in column 'volume_ml' could hold"),
        ("sample;volume_ml;fraction\nb;1.500;0,5", "'1.500' .* Write 1500 for .* and 1,5000 for"),
        ("sample;volume_ml;latitude\nb;1.500;60.125", "row 2: '1.500'"),
        ('sample,volume_ml,fraction\nb,"12,000",0.5', "row 2: '12,000'"),
        ("sample;volume_ml;depth_m\nb;1,5;2.5", "'2.5' in column 'depth_m' has another decimal"),
        ("sample,volume_ml\nb,1 2", "row 2: '1 2' in column 'volume_ml' is not a number"),
        ("sample\tvolume_ml\nb\t100.000", "row 2: '100.000'"),
        ("sample,volume_ml\nb,1.5 L", "row 2: '1.5 L' in column 'volume_ml' is not a number"),
        ("sample,volume_ml\nb,1,5", "row 2 has 3 cells"),
        ("sample,date,time\nb,2024-05-13,13:00-14:00", "row 2: '2024-05-13 13:00-14:00'"),
        ("sample,date,time\nb,2024-05-13,08:00-09:00", "row 2: '2024-05-13 08:00-09:00'"),
        ("sample,date,time\nb,2024-05-13,10.5", "row 2: '2024-05-13 10.5'"),
        ("sample,time\nb,5/6/24", "could be day or month first"),
        ("sample,time\nb,13-05-24", "is not a date"),
        ("sample,date,time\nb,2024-05-13,1904-01-01 10:30", "is not on the row's date"),
        ("sample,time\nb,24/05/13", "could be day or year first"),
        ("sample,date,time\nb,2024-05-13,13:00-12:00", "row 2: '2024-05-13 13:00-12:00'"),
        ("sample,date,time\nb,2024-05-13,10:30 PM-01:00", "row 2: '2024-05-13 10:30 PM-01:00'"),
        ("sample,date,time\nb,2024-05-13,0.25", "row 2: '2024-05-13 0.25'"),
        ("sample,date,time\nb,2024-05-13,0.3125", "row 2: '2024-05-13 0.3125'"),
        ("sample;fraction\nb;1/1,000", "row 2: '1/1,000' in column 'fraction' could hold"),
        ("sample,date,time\nb,2024-05-13,10:30 EEST", "row 2: '2024-05-13 10:30 EEST'"),
        *(
            (f"sample;date\nb;{cell}", f"row 2: '{cell}' in column 'date' is not a date.* Write")
            for cell in ("12. marraskuuta 2024", "5 Junk 2024", "13.5.65", "31.2.2024", "May 2024")
        ),
        # Excel's day numbers start in 1900 or in 1904, and this is also 05.05.24 without its zero.
        ("sample,date\nb,50524", "row 2: '50524' in column 'date' looks like .* day number"),
        ("sample;time\nb;45425,4375", "row 2: '45425,4375' .* Format the column as dates"),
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
        "20240513;06:30:00-04:00",
        "13. 5. 2024;12:30+02:00",
        "2024. 05. 13.;10:30 UTC",
        "13.05.24 0:00;10:30:00",
        "13-5-2024;10:30",
        "13 MAY 2024;10:30",
        ";2024-05-13T06:30-04:00",
        ";13/05/2024 10:30",
    ],
)
def test_times(samples, cells):
    assert samples(f"sample;date;time\nb;{cells}")["time"][0] == MOMENT


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig", "utf-8"])
def test_encodings(samples, encoding):
    table = samples("sample\tsite\r\n\u00cele\tL\u2019\u0153uf\r\n", encoding)
    assert table["sample", "site"].row(0) == ("\u00cele", "L\u2019\u0153uf")


@pytest.mark.parametrize(
    "site", ["59 ℃, 94 µm, № 56", "\x1b[32mÎle\x1b[0m", "Łódź", "charset=cp1252 é"]
)
def test_utf_8_is_never_taken_for_a_code_page(samples, site):
    assert samples(f"sample;site\nb;{site}")["site"][0] == site


def test_samples_whose_names_are_one_number(samples):
    table = samples("sample,volume_ml\n1.0,2\n1.00,3")
    assert table["sample", "volume_ml"].rows() == [("1.0", 2), ("1.00", 3)]


def test_names_that_look_like_numbers_stay_text(tmp_path):
    names = ["001", "1", "1e5", "100000", "1.10", "1.1", "1,500", "12345678901234567891"]
    rows = [[name, volume] for volume, name in enumerate(names, 1)]
    (text := tmp_path / "s.csv").write_text(
        "sample;volume_ml" + "".join(f"\n{a};{b}" for a, b in rows)
    )
    with xlsxwriter.Workbook(workbook := tmp_path / "s.xlsx") as book:
        sheet = book.add_worksheet()
        for place, row in enumerate([["sample", "volume_ml"], *rows]):
            sheet.write_row(place, 0, row)
    for path in (text, workbook):
        assert read_samples(path, names)["sample", "volume_ml"].rows() == list(map(tuple, rows))


def test_a_doubtful_number_typed_as_text_in_a_workbook(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "samples.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["sample", "b", "1.0"])
        sheet.write_column(0, 1, ["volume_ml", 0.5, "1.500"])
    with pytest.raises(TaxasieveError, match=r"row 3: '1\.500' in column 'volume_ml' could hold"):
        read_samples(path, NAMES)


@pytest.mark.parametrize("proof", ["lat;lon\nb;4,861;60,1699;24,938", "fraction\nb;4,861;12,5%"])
def test_any_number_that_is_used_shows_the_decimal_mark(tmp_path, proof):
    (path := tmp_path / "samples.csv").write_text(f"sample;volume_ml;{proof}")
    assert read_samples(path, NAMES)["volume_ml"].item() == 4.861


def test_a_failed_formula_in_a_workbook_takes_no_default(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "samples.xlsx") as book:
        book.add_worksheet("notes").write_formula("AC4", "=1/0", None, "#DIV/0!")
        sheet = book.add_worksheet()
        sheet.write_column("AB2", ["sample", "*", "1.0", "b"])
        sheet.write_column("AC2", ["volume_ml", 5, 2])
        sheet.write_formula("AC5", "=1/0", None, "#DIV/0!")
    with pytest.raises(TaxasieveError, match="row 5: '#DIV/0!' in column 'volume_ml' is not a"):
        read_samples(path, NAMES)


def test_an_alert_level_with_a_thousands_point_is_refused(tmp_path):
    (path := tmp_path / "taxa.csv").write_text("label;cells_per_image;alert cells/L\na;2,5;100.000")
    with pytest.raises(TaxasieveError, match=r"'100\.000' in column 'alert_cells_per_l' could"):
        read_taxa(path, ["a"])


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
