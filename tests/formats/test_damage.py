"""Damage anywhere in a file gives a named error or a note: no traceback, and no silent loss."""

import io
import logging
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from taxasieve.core.errors import TaxasieveError
from taxasieve.formats.pixels import load_images
from taxasieve.formats.sources import read_dataset
from taxasieve.formats.tables.counting.count_tables import read_samples
from taxasieve.store.items import ReadOptions

PIECES = [b"", b"\n", b"\r", b'"', b"\t", b",", b"|", b":", b"\0", b"\xff", b"-", b"9" * 30, b"nan"]
DAMAGE = st.tuples(
    st.floats(0, 1), st.sampled_from([0, 1, 2, 40, 700, 10**9]), st.sampled_from(PIECES)
)
BIN = "D20220519T124533_IFCB134"
# A folder of the real data, the archive to unpack from it if any, and the file to damage.
FILES = {
    "adc": ("ifcb-bins/raw", BIN + ".*", "*.adc"),
    "hdr": ("ifcb-bins/raw", BIN + ".*", "*.hdr"),
    "roi": ("ifcb-bins/raw", BIN + ".*", "*.roi"),
    "features": ("biovolume/supplement_v4", "D2013*[!p]", "*_features_v4.csv"),
    "lst": ("cases/flowcam-collage", "*/*", "*.lst"),
    "summary": ("cases/flowcam-collage", "*/*", "*_summary.txt"),
    "tsv": ("cases/days-merged", "stations.zip!", "*.tsv"),
    "planktoscope": ("cases/planktoscope-volume", "*net_1.zip!", "*.tsv"),
    "zip": ("cases/ecotaxa-nested-images-zip", "mixed.zip", "*.zip"),
    "zim": ("cases/zooimage-zid", "*.zid!", "*/*.zim"),
    "zis": ("cases/zooimage-zid", "*", "*.zis"),
    "tiff": ("cases/multipage-tiff/stack", "*", "*.tif"),
}
RUNS = settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])


def damaged(data, damage):
    share, length, piece = damage
    # Hypothesis favours the ends, so the share is spread out.
    at = int((share * 7919 % 1 if share < 1 else 1) * len(data))
    return data[:at] + piece + data[at + length :]


def outcome(folder):
    """The images that load, whether anything is said, and the volume."""
    data = read_dataset(folder, ReadOptions())
    loaded = sum(isinstance(each, np.ndarray) for each in load_images(data.items))
    return loaded, bool(data.problems) or loaded < data.items.height, data


@pytest.mark.parametrize("kind", FILES)
def test_an_instruments_file(kind, real_data, tmp_path):
    place, pattern, target = FILES[kind]
    for path in (real_data / place).glob(pattern.rstrip("!")):
        if pattern.endswith("!"):
            zipfile.ZipFile(io.BytesIO(path.read_bytes())).extractall(tmp_path)
        else:
            shutil.copyfile(path, tmp_path / path.name)
    file = next(tmp_path.glob(target))
    sound, (whole, _, before) = file.read_bytes(), outcome(tmp_path)

    @RUNS
    @given(DAMAGE)
    def check(damage):
        file.write_bytes(damaged(sound, damage))
        try:
            loaded, failed, after = outcome(tmp_path)
        except TaxasieveError as error:
            assert str(tmp_path) in str(error)
            return
        said = loaded < after.items.height or set(after.problems) - set(before.problems)
        assert loaded >= whole or (failed and said)
        assert after.items["id", "view"].is_unique().all()

    assert whole >= 5
    check()


@RUNS
@given(DAMAGE)
def test_a_users_table(tmp_path, caplog, damage):
    rows = "".join(f"s{n};13.5.2024;10:{n}0;1,5;1/4\n" for n in range(5))
    sound = ("sample;date;time;Volume (mL);fraction\n" + rows).encode()
    (path := tmp_path / "samples.csv").write_bytes(data := damaged(sound, damage))
    caplog.clear()
    try:
        with caplog.at_level(logging.WARNING):
            table = read_samples(path, names := [f"s{n}" for n in range(5)])
    except TaxasieveError as error:
        assert "samples.csv" in str(error)
    else:
        listed = {name for name in names if f"\n{name};".encode() in data}
        assert listed <= set(table["sample"]) or caplog.records
