import pickle
from datetime import UTC, datetime

import polars as pl
import pytest

from taxasieve import TaxasieveError
from taxasieve.core.files import write_csv
from taxasieve.formats.instruments.finbenthic import FinBenthic
from taxasieve.formats.reader import Source
from taxasieve.formats.sources import read_dataset
from taxasieve.formats.tables import cells, sheets
from taxasieve.formats.tables.image_tables import ImageTable
from taxasieve.formats.tables.importance import read_importance
from taxasieve.formats.tables.reading import read_table
from taxasieve.formats.tables.taxonomy_table import read_taxonomy
from taxasieve.store.items import ReadOptions


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        "image,label\na.png,Baetis sp.\nb.png,Élmis\n",
        "\ufeffImage ;LABEL;\r\na.png; Baetis sp. ;\r\n;;\r\nb.png;Élmis;",
        "image\tlabel\ra.png\tBaetis sp.\r\r  \rb.png\tÉlmis\r",
        'Survey, 2024\n\n"image", "label"\n"a.png", "Baetis sp."\nb.png,Élmis,,\nTotal,\n',
        'sep=;\nlabel;note;image\nBaetis sp.;5" net, torn;a.png\nÉlmis;;b.png\n',
    ],
)
def test_a_table_reads_alike_however_it_was_saved(saved, text):
    table = read_table(saved(text), ["image", "label"])
    assert table.select("image", "label").rows() == [("a.png", "Baetis sp."), ("b.png", "Élmis")]


def test_excel_and_parquet(tmp_path):
    when = datetime(2024, 2, 1, 14, 30)
    given = pl.DataFrame({"Label": [3.0, 4.0], "Time": [when, None], "P_Baetis": [0.25, 1.0]})
    given.write_excel(tmp_path / "t.xlsx", position="B3")
    given.write_parquet(tmp_path / "t.parquet")
    for name, rows in (("t.xlsx", [4, 5]), ("t.parquet", [1, 2])):
        table = read_table(tmp_path / name, ["label"], scores="p_")
        assert cells.labels(table["label"]).to_list() == ["3", "4"]
        assert cells.times(table, "time", tmp_path).to_list() == [when.replace(tzinfo=UTC), None]
        assert table["score_Baetis"].to_list() == [0.25, 1]
        assert table[sheets.ROW].to_list() == rows


def test_our_own_csv_reads_back(tmp_path):
    given = pl.DataFrame({"label": ["=1+1", "-x", "'@y", "a,\nb"], "score_=1+1": [-1.5, 0, 1, 2]})
    write_csv(tmp_path / "t.csv", given)
    assert read_table(tmp_path / "t.csv", ["label"], scores="score_").drop(sheets.ROW).equals(given)


def test_blocks_keep_row_numbers_and_cells_that_span_them(saved, monkeypatch):
    monkeypatch.setattr(sheets, "_BLOCK_CELLS", 3)
    table = read_table(saved('a;s1\n"one\ntwo";0,5\n\nx;1\ny; 2\n'), ["a"], scores="s")
    assert table.rows() == [(2, "one\ntwo", 0.5), (4, "x", 1), (5, "y", 2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "It is empty"),
        ("image,label\n", "no rows"),
        ("file,label\na,b\n", "no column 'image'. Its columns are 'file', 'label'"),
        ("image,Image\na,b\n", "two columns named 'image'"),
        ("image,label\na,b\nc,d,e\n", "row 3 has 3 cells"),
        ('image,label\na,"b\nc,d\n', "row 2: a quotation mark"),
        ("image,split\na,trian\n", "row 2: 'trian' in column 'split' is not a split"),
        ("image,label\na,x\nb,y\na,z\n", "rows 2 and 4 say different things about 'a'"),
    ],
)
def test_bad_tables_are_explained(saved, text, message):
    with pytest.raises(TaxasieveError, match=message):
        read_dataset(saved(text), ReadOptions())


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ("1.234|2.5e3|NA", [1.234, 2500, None]),
        ("0,5|1,234|1 234,5|1.234,5", [0.5, 1.234, 1234.5, 1234.5]),
        ("1,234.5|1,000,000|0.5", [1234.5, 1e6, 0.5]),
        ("7|1,234", "row 3: '1,234' in column 'x' could hold a decimal mark"),
        ("0,5|1.234", "row 3: '1.234'"),
        ("1|about 2", "row 3: 'about 2' in column 'x' is not a number"),
        ("inf", "is not a number"),
        ("1\u00a0500|1'500,5|1.500.000|\u22122,5|1,5E+03", [1500, 1500.5, 1.5e6, -2.5, 1500]),
        ("1.500.000|1.500", "row 3: '1.500' in column 'x' could hold"),
        ("0,5|2.5", "row 3: '2.5' in column 'x' has another decimal mark than '0,5'"),
        *(
            (cell, f"row 2: '{cell}' in column 'x' is not a number")
            for cell in ("1 2", "12 34,5", "1 2345", "10³", "1,2,3", "1.23.456", "1-2", "1_000")
        ),
    ],
)
def test_numbers(saved, column, expected):
    def read():
        path = saved("x;y\n" + column.replace("|", "\n"))
        return cells.numbers(read_table(path, ["x"], numbers=["x"]), "x", path).to_list()

    if isinstance(expected, str):
        with pytest.raises(TaxasieveError, match=expected):
            read()
    else:
        assert read() == expected


def test_times(saved):
    def read(*column):
        path = saved("x;y\n" + "\n".join(column))
        return cells.times(read_table(path, ["x"]), "x", path).to_list()

    first = datetime(2024, 2, 1, tzinfo=UTC)
    spellings = ["2024-02-01", "2024/2/1", "1.2.2024", "1 Feb 2024", "February 1, 2024", "20240201"]
    assert read(*spellings, "2024-02-01T02:00+02:00", "2024-02-01 12:00 AM") == [first] * 8
    assert read("01/02/2024", "13/02/2024")[0] == read("02/01/2024", "2/13/2024 9:05")[0] == first
    assert read("2/1/24", "2/13/24")[0] == read("01-02-2024", "13-02-2024")[0] == first
    with pytest.raises(TaxasieveError, match=r"row 2: '01/02/2024'.* day or month first"):
        read("01/02/2024")
    with pytest.raises(TaxasieveError, match=r"row 3: '2/13/2024'.* is not a date"):
        read("13/02/2024", "2/13/2024")
    with pytest.raises(TaxasieveError, match=r"row 3: '45323'.* day number"):
        read("2024-02-01", "45323")


def test_image_table(saved, tmp_path):
    rows = "a\\f1_x.png,3.0,Training,2024-02-01,s1\n./b/f2_y.png,,VALID,,\n"
    path = saved("Image,Label,Split,Time,Net Haul\n" + rows * 2)
    data = read_dataset(path, ReadOptions(specimen=r"(f\d)_", sample="net haul"))
    assert data.items.select("id", "label", "split", "specimen", "sample").rows() == [
        ("a/f1_x.png", "3", "train", "f1", "s1"),
        ("b/f2_y.png", None, "val", "f2", None),
    ]
    assert data.items["path"][0] == (tmp_path / "a/f1_x.png").as_posix()
    assert data.samples["sample"].to_list() == ["s1"]
    assert "repeats 2" in data.problems[0]
    with pytest.raises(TaxasieveError, match="no column 'fish' for --specimen"):
        read_dataset(path, ReadOptions(specimen="fish"))


@pytest.mark.parametrize(("typed", "stored"), [("e\u0301", "\u00e9"), ("\u00e9", "e\u0301")])
def test_a_path_is_found_however_its_accents_are_written(saved, typed, stored):
    image = saved("pixels", f"{stored}.png")
    items = read_dataset(saved(f"image\n{typed}.png\n"), ReadOptions()).items
    assert image.samefile(items["path"][0])


def test_a_path_that_the_locale_cannot_spell_is_explained(saved, monkeypatch):
    path = saved("image\n\u00e9.png\n")
    monkeypatch.setattr("os.fsencode", lambda name: str(name).encode("ascii"))
    with pytest.raises(TaxasieveError, match="PYTHONUTF8=1"):
        read_dataset(path, ReadOptions())


def test_only_the_unit_with_a_changed_image_gets_a_new_stamp(saved):
    path = saved("image\n" + "".join(f"d/{n}.png\n" for n in range(1500)))
    before = list(ImageTable().units([Source(path, "in/")], ReadOptions()))
    saved("new", "d/1200.png")
    after = list(ImageTable().units([Source(path, "in/")], ReadOptions()))
    assert [a.stamp == b.stamp for a, b in zip(before, after, strict=True)] == [True, False]
    items = pickle.loads(pickle.dumps(after[1].read))().items
    assert (items.height, items["id"][0], items["sample"][0]) == (500, "in/d/1000.png", "in/d")


@pytest.mark.parametrize("row_number", ["", '"17" '])
def test_finbenthic(saved, tmp_path, row_number):
    header = "tunnus Class Class_species Class_genus Class_family Class_order Img_id SPLIT1 SPLIT2"
    rows = [
        '"Aga1" "Agapetus_sp" NA "Agapetus" "Glosso" "Tricho" "1-Aga1.1.png" "TRAIN" "Valid"',
        '"Tae1" "Tae_nebulosa" "Tae_neb" "Tae" "Taeidae" "Pleco" "0-Tae1.1.png" "TEST" "TRAIN"',
    ]
    text = "\r\n".join([header, *(row_number + row for row in rows)])
    path = saved(text, "IDA/Machine_learning_splits.txt")
    assert all(FinBenthic().recognises(Source(each)) for each in (tmp_path, path.parent, path))
    data = read_dataset(path, ReadOptions(fold=2))
    first = ("Images/Aga1/1-Aga1.1.png", "Agapetus_sp", "Aga1", "val")
    assert data.items.select("id", "label", "specimen", "split").row(0) == first
    assert data.taxonomy.lineages["Agapetus_sp"] == ("Tricho", "Glosso", "Agapetus")
    with pytest.raises(TaxasieveError, match="no column 'split3'"):
        read_dataset(path, ReadOptions(fold=3))


def test_the_real_taxonomy(real_data):
    taxonomy = read_taxonomy(real_data / "fin-benthic2-tables" / "taxonomy.csv")
    assert taxonomy.ranks == ("order", "family", "genus", "species")
    assert len(taxonomy.lineages) == 39
    assert taxonomy.lineages["Simuliidae"] == ("Diptera", "Simuliidae")
    with pytest.raises(TaxasieveError, match=r"no row for 'Elmis enea'.*are 'Elmis aenea'"):
        taxonomy.require(["Simuliidae", "Elmis enea"])


def test_taxonomy_as_people_type_it(saved):
    text = "Species,Genus,Subfamily,Family,Label\nnigra,L,,Lidae,a\nnigra,N,Ninae,Nidae,b\n"
    taxonomy = read_taxonomy(saved(text + "sp.,N,NA,nidae,c\n,,,,debris\n"))
    assert taxonomy.lineages == {
        "a": ("Lidae", "", "L", "L nigra"),
        "b": ("Nidae", "Ninae", "N", "N nigra"),
        "c": ("Nidae", "Ninae", "N"),
        "debris": (),
    }


def test_a_genus_under_two_families_is_named(saved):
    with pytest.raises(TaxasieveError, match=r"genus 'G' is under the family 'A' in row 2.*'B'"):
        read_taxonomy(saved("label,family,genus\nx,A,G\ny,B,G\n"))


def test_importance(saved):
    assert read_importance(saved("label;importance\na;2,5\n"), "ab") == {"a": 2.5, "b": 1}
    with pytest.raises(TaxasieveError, match="row 2: '-1'"):
        read_importance(saved("label,importance\na,-1\n"), "ab")
    with pytest.raises(TaxasieveError, match="'c', which the data does not have"):
        read_importance(saved("label,importance\nc,1\n"), "ab")


@pytest.mark.parametrize(
    ("name", "pattern", "expected"),
    [
        ("a_20240131_x.png", r"_(\d{8})_", "2024-01-31 00:00:00"),
        ("D20240131T143005.png", r"D(\d+T\d+)", "2024-01-31 14:30:05"),
        ("2024-1-5 9.07/a.png", r"^([^/]+)/", "2024-01-05 09:07:00"),
        ("2024_01_31/1430.png", r"(\d+)_(\d+)_(\d+)/(\d+)", "2024-01-31 14:30:00"),
        ("2024013114.png", r"(\d+)", "2024-01-31 14:00:00"),
        ("SPC-1462448868-01.jpg", r"-(\d{10})-", "2016-05-05 11:47:48"),
        ("1462448868123.jpg", r"(\d+)", "2016-05-05 11:47:48"),
    ],
)
def test_times_come_from_file_names(saved, name, pattern, expected):
    items = read_dataset(saved(f"image\n{name}\n"), ReadOptions(time=pattern)).items
    assert str(items["time"][0]) == f"{expected}+00:00"


@pytest.mark.parametrize("stamp", ["31-01-2024", "240131", "20241331", "202401", "01022024"])
def test_a_name_that_is_no_time_is_refused(saved, stamp):
    with pytest.raises(TaxasieveError, match=f"picks '{stamp}'"):
        read_dataset(saved(f"image\n{stamp}.png\n"), ReadOptions(time=r"([\d-]+)"))


def test_the_time_may_be_in_any_column(saved):
    path = saved("image,Taken on,site\na.png,31 Jan 2024,Bay\n")
    items = read_dataset(path, ReadOptions(time="taken on")).items
    assert (str(items["time"][0].date()), items["site"][0]) == ("2024-01-31", "Bay")
