import gc
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import polars as pl
import pytest
from hypothesis import settings

# Only `dinov2_file` downloads anything. Without it, a default training goes on with SieveNet.
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(Path(__file__).with_name("no-cache"))}
ONLINE = {name: value for name, value in os.environ.items() if name not in OFFLINE}
os.environ |= OFFLINE

# As the command line does. With PyTorch loaded, each full search for garbage takes long.
gc.set_threshold(100_000)

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def user_cache(tmp_path_factory):
    """Unpacked models and the review's secret go here, from subprocesses too, not to the home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder := tmp_path_factory.mktemp("user-cache")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("user-config")))
        yield folder


@pytest.fixture(scope="session")
def dinov2_file():
    """The published weights, from the user's own cache, to which they are downloaded once."""
    program = "from taxasieve.networks.dinov2.weights import published_file as f; print(f())"
    found = subprocess.check_output([sys.executable, "-c", program], env=ONLINE, text=True)
    return Path(found.strip())


@pytest.fixture(scope="session", autouse=True)
def trunks_exported_once():
    """Exporting a trunk takes seconds, and most tests start from the same weights."""
    from taxasieve.networks.timm import export

    to_onnx, exported = export.to_onnx, {}

    def remembered(trunk, inputs, outputs):
        weights = (each.numpy().tobytes() for each in trunk.state_dict().values())
        key = hash((trunk.multilayer, trunk.width, trunk.example.shape, *weights))
        if key not in exported:
            exported[key] = to_onnx(trunk, inputs, outputs)
        return exported[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export, "to_onnx", remembered)
        yield


@pytest.fixture(autouse=True)
def unrendered_plots(request, monkeypatch):
    """Every plot is built, but only the tests of reports and pages wait for Matplotlib to draw."""
    if request.path.parent.name not in ("counting", "evaluation", "reviewing", "studies"):
        monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.fixture
def old(tmp_path):
    """What version 1 stored: see released/make_version_1.py."""
    with zipfile.ZipFile(Path(__file__).with_name("released") / "version-1.zip") as archive:
        archive.extractall(tmp_path / "old")
    return tmp_path / "old"


@pytest.fixture
def old_3(tmp_path):
    """What version 3 stored: see released/make_version_3.py."""
    with tarfile.open(Path(__file__).with_name("released") / "version-3.tar.xz") as archive:
        archive.extractall(tmp_path / "old-3", filter="data")
    return tmp_path / "old-3"


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data. CI has it, so there its absence is a failure."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("TAXASIEVE_TEST_DATA", default))
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("the real data is absent: set TAXASIEVE_TEST_DATA to its folder")
    return folder


@pytest.fixture(scope="session")
def fishcam(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fishcam")
    with zipfile.ZipFile(real_data / "fishcam.zip") as archive:
        archive.extractall(folder)
    return folder / "fishcam"


@pytest.fixture(scope="session")
def animals(real_data, tmp_path_factory):
    """Twenty stream invertebrates, each seen twice, of each of eight classes."""
    folder = tmp_path_factory.mktemp("animals")
    with zipfile.ZipFile(real_data / "benthic.zip") as archive:
        table = pl.read_csv(archive.read("benthic/labels.csv")).drop("split")
        kept = pl.col("label").rank("dense") <= 8, pl.int_range(pl.len()).over("label") < 40
        archive.extractall(folder, ["benthic/" + name for name in table.filter(*kept)["image"]])
    table.filter(*kept).write_csv(folder / "benthic" / "labels.csv")
    return folder / "benthic" / "labels.csv"


@pytest.fixture(scope="session")
def cli():
    """Run the command as a user does. `ok=False` expects an error message and no traceback."""

    def run(*arguments, ok=True, **options):
        command = [sys.executable, "-m", "taxasieve", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode == 0) == ok, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """Synthetic class folders. Tests that change them work on a copy."""
    from taxasieve.imaging.synthetic import write_classes

    folder = tmp_path_factory.mktemp("shapes")
    sizes = {"detritus": 120, "needle": 60, "round cell": 60, "chain": 40, "star": 2}
    write_classes(folder, sizes, seed=0)
    return folder


@pytest.fixture(scope="session")
def tiny():
    """Settings that train in seconds and download nothing."""
    return {
        "views": 1,
        "network": {"size": 32},
        "head": {
            "hidden": 32,
            "epochs": 5,
            "min_steps": 120,
            "batch": 32,
            "views": 2,
            "rate": 0.01,
        },
    }


@pytest.fixture(scope="session")
def tiny_timm(tiny):
    """The same on a small trunk from timm, with random weights."""
    network = {"backbone": "test_resnet", "pretrained": False, "size": 32, "int8": False}
    return tiny | {"network": network}


@pytest.fixture(scope="session")
def run(shapes, tiny, tmp_path_factory):
    import taxasieve

    folder = tmp_path_factory.mktemp("trained") / "run"
    taxasieve.train(shapes, folder, config=tiny, threads=1)
    return folder


@pytest.fixture(scope="session")
def invaded(run, tmp_path_factory):
    """Ciliates, which the model lacks, arrive in June. The last day has a single one."""
    import taxasieve
    from taxasieve.imaging.synthetic import write_classes

    folder, known = tmp_path_factory.mktemp("season"), {"needle": 30, "round cell": 30, "chain": 20}
    days = {
        "2024-04-01": known,
        "2024-06-01": known | {"ciliate": 60},
        "2024-06-02": {"ciliate": 1},
    }
    for seed, (day, sizes) in enumerate(days.items(), 1):
        write_classes(folder / "images" / day, sizes, seed)
    naming = {"sample": r"\d{4}-\d\d-\d\d", "time": r"\d{4}-\d\d-\d\d"}
    return folder / "out", taxasieve.predict(run, folder / "images", folder / "out", **naming)
