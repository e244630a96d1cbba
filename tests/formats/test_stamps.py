"""Stored parts are named by their units' stamps, so what goes into a stamp must not change."""

import pytest

from taxasieve.formats.instruments.ifcb.header import states_position
from taxasieve.formats.reader import stamp_of
from taxasieve.store.items import make_items

COLUMNS = "id,view,reader,path,member,label,specimen,sample,time,split,fraction,error"


def test_columns_beyond_those_of_version_1_count_only_where_they_are_filled():
    assert stamp_of(make_items({"id": ["a"]})) == f"{COLUMNS}\na,0,file,,,,,,,,,\n"
    sized = make_items({"id": ["a"], "pixel_um": [2.5]})
    assert stamp_of(sized) == f"{COLUMNS},pixel_um\na,0,file,,,,,,,,,,2.5\n"


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("gpsLatitude: 57.25|other: 1|gpsLongitude: 11.4", True),
        ("GPSFeed: 1|gpsLatitude: 0|gpsLongitude: 0", True),
        ("GPSFeed: 0|gpsLatitude: 0|gpsLongitude: 0", False),
        ("gpsLatitude: N/A", False),
        ("GPSFeed: 1", False),
    ],
)
def test_only_a_bin_with_a_position_gets_another_stamp(tmp_path, end, lines, expected):
    header = tmp_path / "bin.hdr"
    header.write_bytes(f"runTime: 1200|{lines}|roiCount: 3|".replace("|", end).encode())
    assert states_position(str(header), "") == expected
