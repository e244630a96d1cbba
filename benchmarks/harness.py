"""What the benchmarks share: the real data, a scratch folder, and measured commands."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import polars as pl

SOURCE = Path(__file__).resolve().parents[1] / "src"
_DEFAULT_DATA = SOURCE.parents[1] / "shared" / "data"
DATA = Path(os.environ.get("TAXASIEVE_TEST_DATA", _DEFAULT_DATA))
# Benchmarks keep their data, runs and figures here, so that they resume and share models.
WORK = Path(os.environ.get("TAXASIEVE_BENCHMARKS", Path(tempfile.gettempdir()) / "taxasieve-bench"))
# Simulations that withhold planktonset's classes or training images need a trunk that never saw
# them, so they use these settings and the `resnet` run.
ON_RESNET = {"network": {"backbone": "resnet18.a1_in1k"}}
RUNS = {
    "quick": (),
    "fast": ("--recipe", "fast"),
    "resnet": ("--backbone", ON_RESNET["network"]["backbone"]),
}


def unpacked(name: str) -> Path:
    """The folder of one of the archives, unpacked on first use."""
    if not (WORK / name).is_dir():
        WORK.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=WORK) as scratch:
            with zipfile.ZipFile(DATA / f"{name}.zip") as archive:
                archive.extractall(scratch)
            Path(scratch, name).rename(WORK / name)
    return WORK / name


def source_of(commit: str) -> Path:
    """The source as it was at an earlier commit."""
    if not (folder := WORK / "commits" / commit / "src").exists():
        packed = subprocess.check_output(["git", "archive", commit, "src"], cwd=SOURCE.parent)
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            archive.extractall(folder.parent)
    return folder


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gib: float
    cpu_seconds: float


def measure(*arguments: object, source: Path = SOURCE) -> Cost:
    """Run one taxasieve command in a process of its own, start-up included. Needs Linux."""
    # A child inherits its parent's peak, so a small go-between starts the command and reports.
    between = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(used.ru_maxrss, used.ru_utime + used.ru_stime)"
    )
    command = [sys.executable, "-m", "taxasieve", *map(str, arguments)]
    start = time.perf_counter()
    peak_kib, cpu = subprocess.check_output(
        [sys.executable, "-S", "-c", between, *command],
        env=os.environ | {"PYTHONPATH": str(source)},
    ).split()
    return Cost(time.perf_counter() - start, int(peak_kib) / 2**20, float(cpu))


def resumed(ledger: Path, *arguments: object) -> Cost:
    """As `measure`, with the seconds of earlier runs added, interrupted ones too."""

    def clocks() -> tuple[float, float]:
        used = os.times()
        return used.elapsed, used.children_user + used.children_system

    before = clocks()
    try:
        peak_gib = measure(*arguments).peak_gib
    finally:
        with ledger.open("a") as lines:
            print(*(now - then for now, then in zip(clocks(), before, strict=True)), file=lines)
    seconds, cpu_seconds = spent(ledger)
    return Cost(seconds, peak_gib, cpu_seconds)


def spent(ledger: Path) -> tuple[float, float]:
    """The seconds and the CPU seconds of all runs in a ledger."""
    return pl.read_csv(ledger, separator=" ", has_header=False).sum().row(0)


def quick_run(name: str = "quick") -> Path:
    """One of `RUNS`, finished, on planktonset's given split. quick.py makes and times it."""
    if not (WORK / name / "metrics.json").exists():
        subprocess.run([sys.executable, "-m", "benchmarks.training.quick", name], check=True)
    return WORK / name


def labels(name: str) -> Path:
    """A data set's table. All of LifeWatch must have been unpacked into lifewatch/data/images."""
    if name != "lifewatch":
        return unpacked(name) / "labels.csv"
    if not (table := WORK / name / "labels.csv").exists():
        if not (files := sorted(table.parent.glob("data/images/*/*.jpg"))):
            sys.exit(f"Unpack doi:10.5281/zenodo.10554845 into {table.parent}/data/images/CLASS.")
        with zipfile.ZipFile(DATA / "lifewatch-split.zip") as archive:
            split = dict(
                pl.read_csv(archive.read(archive.namelist()[0])).select("image", "split").rows()
            )
        names = [f"{each.parent.name}/{each.name}" for each in files]
        found = [(f"data/images/{n}", n.partition("/")[0], split.get(n, "train")) for n in names]
        pl.DataFrame(found, ["image", "label", "split"], orient="row").write_csv(table)
    return table


def rows(name: str) -> pl.DataFrame:
    """A data set's table with absolute paths, so that it can be saved anywhere."""
    table = labels(name)
    return pl.read_csv(table).with_columns(image=f"{table.parent.resolve()}/" + pl.col("image"))


def publish(name: str, figures: dict[str, object]) -> None:
    """Print a benchmark's figures and keep them in the scratch folder."""
    text = json.dumps(figures, indent=1, default=float)
    WORK.mkdir(parents=True, exist_ok=True)
    (WORK / f"{name}.json").write_text(text)
    print(text)
