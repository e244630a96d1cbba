"""FlowCam runs as items and samples. A run is one sample."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path

import cv2
import polars as pl

from taxasieve.core.errors import ImageError, TaxasieveError, listing
from taxasieve.core.files import digest
from taxasieve.formats.images.companions import same_bytes
from taxasieve.formats.instruments.flowcam.particles import is_list, read_particles
from taxasieve.formats.instruments.flowcam.volume import Fluid, coverage, read_fluid, volume_notes
from taxasieve.formats.instruments.samples import all_samples, one_sample, warn_of_unused_patterns
from taxasieve.formats.reader import Loader, Reader, Source, read_file
from taxasieve.formats.text import decoded
from taxasieve.formats.walking import file_stamp
from taxasieve.store.images import Pixels, decode
from taxasieve.store.items import Dataset, ReadOptions, Unit, make_items

# A run's collages and their masks, its backgrounds, and its raw frames.
_OWN_IMAGES = r"(?i)^({}_\d+(_bin)?|cal_image_\d+|rawfile_\d+)\.\w+$"
_LIST = r"(?i)\.lst$"
IMAGING_TIME = (
    "A FlowCam run's time is when it was imaged. If the water was collected earlier, give that "
    "time to `count` in a sample table."
)


class FlowCam(Reader):
    names = ("flowcam",)

    def recognises(self, source: Source) -> bool:
        return any(map(is_list, source.paths(_LIST)))

    def read(self, source: Source, options: ReadOptions) -> Dataset:
        return all_samples(
            (_read_run(path, name) for name, path in _runs([source]).items()), options
        )

    def units(self, sources: Sequence[Source], options: ReadOptions) -> Iterator[Unit]:
        runs = _runs(sources)
        warn_of_unused_patterns(options, "FlowCam run")
        sources[0].note(IMAGING_TIME)
        for name, path in runs.items():
            own = re.compile(_OWN_IMAGES.format(".*") + r"|.*\.(lst|ctx)$|.*_run_summary\.txt$")
            files = sorted(str(each) for each in path.parent.iterdir() if own.match(each.name))
            dilution = filter(None, [_fluid_of(path).dilution])
            stamp = digest(name, *files, *map(file_stamp, files), *dilution)
            yield Unit(f"FlowCam run {name}", stamp, partial(_read_run, path, name))

    @contextmanager
    def open(self, path: str) -> Iterator[Loader]:
        yield partial(_cut_out, _collage(path, file_stamp(path)))


@lru_cache(maxsize=4)
def _collage(path: str, stamp: str) -> Pixels:
    return decode(read_file(path))


def _cut_out(collage: Pixels, member: str, grey: bool) -> Pixels:
    x, y, width, height = map(int, member.split(","))
    pixels = collage[y : y + height, x : x + width].copy()
    if pixels.shape[:2] != (height, width):
        raise ImageError("the particle lies outside its collage")
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if grey and pixels.ndim == 3 else pixels  # type: ignore[return-value]


def _runs(sources: Sequence[Source]) -> dict[str, Path]:
    """Each run's list by its name. Copies count once, and namesakes get their folder's name too."""
    runs: dict[str, Path] = {}
    for source in sources:
        images = dict(source.folders)
        for path in _main_lists(source):
            name, depth = path.stem, 1
            while name in runs and not same_bytes(runs[name], path):
                depth += 1
                name = "/".join([*path.parts[-depth:-1], path.stem])
            if runs.setdefault(name, path) != path:
                source.note(f"{path} is a copy of {runs[name]}, and is read once.")
            if (names := images.get(path.parent)) is not None:
                own = names.str.contains(_OWN_IMAGES.format(pl.escape_regex(_run_of(path))))
                source.use(os.path.join(path.parent, "") + names.filter(own))
    return runs


def _run_of(path: Path) -> str:
    """What a list's collages are named after. An edited list has a longer name than they do."""
    with path.open("rb") as file:
        found = re.search(rb"([^|:/\\\r\n]{1,255})_\d+\.tif", file.read(2**16), re.IGNORECASE)
    return decoded(found[1]) if found else path.stem


def _fluid_of(path: Path) -> Fluid:
    run = _run_of(path)
    return read_fluid(path.with_name(f"{run}_run_summary.txt"), path.with_name(f"{run}.ctx"))


def _main_lists(source: Source) -> list[Path]:
    """Of the lists that share their collages, the one that is named after them."""
    groups: dict[tuple[Path, str], list[Path]] = {}
    for path in filter(is_list, source.paths(_LIST)):
        groups.setdefault((path.parent, _run_of(path)), []).append(path)
    chosen = []
    for (_, run), paths in groups.items():
        first, *others = sorted(paths, key=lambda path: (path.stem != run, len(path.stem)))
        chosen.append(first)
        if others:
            source.note(
                f"{first} is read, and these other lists of its run are left out: "
                f"{listing(each.name for each in others)}. To read one, give it by itself."
            )
    return chosen


def _read_run(path: Path, name: str) -> Dataset:
    """Read one run. Damage is noted, and costs only the particles or the volume that it touches."""
    run, fluid = _run_of(path), _fluid_of(path)
    try:
        rows = read_particles(path)
    except (TaxasieveError, OSError) as error:
        return one_sample(make_items({}), [f"{path.name} is left out: {error}"], {"sample": name})
    notes, whole = _notes(rows, fluid, path, run)
    items = rows.with_columns(
        id=f"{name}_" + pl.col("number"),
        reader=pl.lit("flowcam"),
        path=(os.path.join(path.parent, "") + pl.col("collage")).fill_null(str(path)),
    )
    return one_sample(items, notes, {"sample": name}, time=rows["time"].min(), **fluid.facts(whole))


def _notes(rows: pl.DataFrame, fluid: Fluid, path: Path, run: str) -> tuple[list[str], bool]:
    """Clauses on what needs care, and whether the list reaches the end of the run."""
    notes, whole = coverage(rows["number"], fluid)
    collage = re.compile(rf"{re.escape(run)}_\d+\.tiff?", re.IGNORECASE)
    present = {each.name for each in path.parent.iterdir() if collage.fullmatch(each.name)}
    if unlisted := sorted(present - set(rows["collage"].unique())):
        notes.append(f"the list has no particles of {listing(unlisted, 2)}")
        whole &= max(present) not in unlisted or fluid.particles is not None
    unstated = f"neither {run}_run_summary.txt nor {run}.ctx gives the imaged volume"
    notes += volume_notes(fluid, whole, unstated)
    return notes, whole
