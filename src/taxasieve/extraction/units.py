"""Settles the kind and the sample of each frame, and cuts the work into units."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import polars as pl

from taxasieve.core.errors import ImageError, TaxasieveError
from taxasieve.core.files import checksum, digest
from taxasieve.extraction.settings import NO_SCALE, Settings
from taxasieve.formats import naming
from taxasieve.formats.frames.acquisitions import Acquisition
from taxasieve.formats.frames.decoding import Header, read_frame, read_header
from taxasieve.formats.frames.listing import FrameFolder
from taxasieve.formats.images.depths import white_among
from taxasieve.formats.reader import read_file
from taxasieve.formats.walking import file_stamp
from taxasieve.imaging.extracting.guessing import kind_of
from taxasieve.imaging.extracting.kinds import FLOW, KINDS, SCAN, TRAY, VIDEO, Kind
from taxasieve.imaging.extracting.sequences import runs_of
from taxasieve.store.images import MAX_PIXELS, Pixels
from taxasieve.store.particles.folder import SUFFIX

# Whatever changes the particles that are found must raise this, so that a rerun finds them anew.
_METHOD_VERSION = 3
_RUNS_A_UNIT = 4
# A folder of this many frames keeps its kind as it grows.
_SETTLED = 16


class Frame(NamedTuple):
    """The file of a frame or a video. `name` is its path inside the inputs."""

    name: str
    path: str
    sample: str
    time: datetime | None


@dataclass(frozen=True)
class Unit:
    """The files whose particles are saved as one part. They are of one sample."""

    kind: Kind
    files: Sequence[Frame]
    settings: Settings
    acquisition: Acquisition | None = None
    # In a flow: the frame before the first, and the value that is white in all of them.
    before: Frame | None = None
    white: float | None = None

    @property
    def sample(self) -> str:
        return self.files[0].sample

    @cached_property
    def part(self) -> str:
        """The name of its part, which changes with all that the particles depend on."""
        files = [
            (*each, file_stamp(each.path)) for each in filter(None, [self.before, *self.files])
        ]
        stated = self.acquisition and self.acquisition[1:]
        how = _METHOD_VERSION, self.kind.name, self.settings, stated, self.white
        return digest(*how, *files) + digest(*files) + SUFFIX

    def shard(self, shards: int) -> int:
        """From 1."""
        return int(digest(self.files[0].name), 16) % shards + 1


def plan_units(
    folders: Sequence[FrameFolder], settings: Settings, kinds: dict[str, str]
) -> list[Unit]:
    """`kinds` are those of the folders that are settled already, and gets the others'."""
    units = [unit for folder in folders for unit in _units_in(folder, settings, kinds)]
    if not (names := pl.Series([each.name for unit in units for each in unit.files])).len():
        return []
    for role in ("sample", "time"):
        if (pattern := getattr(settings, role)) and not naming.capture(
            names, pattern, role
        ).count():
            raise naming.no_match(role, pattern, names[0])
    if settings.min_um and not settings.pixel_size and not any(map(_has_scale, units)):
        raise TaxasieveError(f"{NO_SCALE}.")
    return units


def _units_in(folder: FrameFolder, settings: Settings, kinds: dict[str, str]) -> Iterator[Unit]:
    for each in _frames(folder, folder.videos, settings, None):
        yield Unit(VIDEO, [each], settings)
    if not folder.images:
        return
    name = settings.kind or kinds.get(str(folder.path))
    kind = KINDS[name] if name else _folder_kind(folder)
    if len(folder.images) >= _SETTLED:
        kinds[str(folder.path)] = kind.name
    if kind.is_still:
        for each in _frames(folder, folder.images, settings, None):
            own = kind if settings.kind else SCAN if _is_scan(each.path) else TRAY
            yield Unit(own, [each], settings)
        return
    frames, sample = _frames(folder, folder.images, settings, folder.name), attrgetter("sample")
    white = white_among([each.path for each in frames[:: len(frames) // 8 + 1]], read_file)
    for _, group in groupby(sorted(frames, key=sample), sample):
        whole = Unit(kind, list(group), settings, folder.acquisition, None, white)
        runs = runs_of(len(whole.files))
        for first in range(0, len(runs), _RUNS_A_UNIT) if kind == FLOW else ():
            start, end = runs[first].start, runs[first : first + _RUNS_A_UNIT][-1].stop
            before = whole.files[start - 1] if start else None
            yield replace(whole, files=whole.files[start:end], before=before)
        if kind == VIDEO:
            yield whole


def _frames(
    folder: FrameFolder, names: list[str], settings: Settings, sample: str | None
) -> list[Frame]:
    """Without a `sample` for all of them, each file is one."""
    ids = folder.start + pl.Series(names, dtype=pl.String)
    stems = ids.str.replace(r"\.\w+$", "")
    samples = pl.Series([sample] * len(ids), dtype=pl.String).fill_null(
        stems.zip_with(stems.is_unique(), ids)
    )
    if settings.sample:
        samples = naming.capture(ids, settings.sample, "sample").fill_null(samples)
    times = naming.capture(ids, settings.time, "time") if settings.time else [None] * len(ids)
    paths = (os.path.join(folder.path, name) for name in names)
    return list(map(Frame, ids, paths, samples, times))


def _folder_kind(folder: FrameFolder) -> Kind:
    if folder.acquisition and folder.acquisition.stated.facts:
        return FLOW
    paths = [os.path.join(folder.path, name) for name in folder.images]
    if any(map(_is_scan, paths[:: len(paths) // 8 + 1])):
        return SCAN
    return kind_of(lambda number: _read(paths[number]), len(paths), str(folder.path))


def _read(path: str) -> Pixels:
    try:
        return read_frame(path)
    except OSError as error:
        raise ImageError(str(error)) from error


def header_of(path: str | Path) -> Header | None:
    with suppress(ImageError, OSError):
        return read_header(str(path))
    return None


def checksum_of(path: str) -> str | None:
    with suppress(OSError):
        return checksum(Path(path))
    return None


def _is_scan(path: str) -> bool:
    header = header_of(path)
    return bool(header and (header.pixel_um or header.width * header.height > MAX_PIXELS))


def _has_scale(unit: Unit) -> bool:
    stated = unit.acquisition or header_of(unit.files[0].path)
    return bool(stated and stated.pixel_um)
