"""Lists the frames and videos of some inputs, folder by folder."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from taxasieve.core.errors import TaxasieveError
from taxasieve.formats.frames.acquisitions import Acquisition, acquisition_in
from taxasieve.formats.frames.decoding import VIDEO_SUFFIXES
from taxasieve.formats.sources import default_prefixes
from taxasieve.formats.walking import ends_in, first_few, images_among, is_walked, walk

_UNREAD: tuple[str, ...] = (
    ".heic",
    ".webp",
    ".gif",
    ".avif",
    ".jp2",
    ".pgm",
    ".ppm",
    ".jfif",
    ".zip",
)
_UNREAD += (".cr2", ".cr3", ".nef", ".arw", ".dng", ".orf", ".raf", ".rw2")


@dataclass(frozen=True)
class FrameFolder:
    """A folder's `images` and `videos`, by name. Their ids begin with `start`."""

    path: Path
    start: str
    images: list[str]
    videos: list[str]
    acquisition: Acquisition | None

    @property
    def name(self) -> str:
        return self.start[:-1] or self.path.name


def list_frames(inputs: Sequence[Path], note: Callable[[str], None]) -> list[FrameFolder]:
    """Files that are named one by one, as a shell does, are read as they would be in a folder."""
    if lacking := [each for each in inputs if not (each.is_file() or each.is_dir())]:
        raise TaxasieveError(f"{lacking[0]} does not exist. Check the path.")
    paths = list(dict.fromkeys(each.resolve() for each in inputs))
    folders = {each for each in paths if each.is_dir()}
    outer = [p for p in paths if not any(is_walked(p, f) for f in folders.intersection(p.parents))]
    loose = defaultdict(list)
    for path in (each for each in outer if each not in folders):
        loose[path.parent].append(path.name)
    tops = [each for each in outer if each in folders]
    prefixes, found = default_prefixes([*tops, *loose]), list[FrameFolder]()
    for top in tops:
        for folder, names in walk(top, note, tops):
            inside = "".join(f"{part}/" for part in folder.relative_to(top).parts)
            found += _frames_among(folder, prefixes[top] + inside, names, names, note)
    for folder, own in loose.items():
        found += _frames_among(
            folder, prefixes[folder], pl.Series(own), pl.Series(os.listdir(folder)), note
        )
    return found


def _frames_among(
    folder: Path, start: str, given: pl.Series, present: pl.Series, note: Callable[[str], None]
) -> Iterator[FrameFolder]:
    # By the values of the numbers in their names, so that frame 10 follows frame 9.
    padded = given.str.replace_all(r"\d+", "0" * 20 + "$0").str.replace_all(r"0*(\d{20})", "$1")
    given = given.gather(padded.arg_sort())
    acquisition, images = acquisition_in(folder, present, images_among(given))
    videos, unread = (given.filter(ends_in(given, each)) for each in (VIDEO_SUFFIXES, _UNREAD))
    stems = images.str.replace(r"\.\w+$", "").implode()
    if len(unread := unread.filter(~unread.str.replace(r"\.\w+$", "").is_in(stems))):
        note(
            f"{len(unread):,} file(s) in {folder} are left out: {first_few(unread)}. Save them as "
            "PNG, JPEG, TIFF or BMP to include them, and unpack archives."
        )
    if len(images) or len(videos):
        yield FrameFolder(folder, start, images.to_list(), videos.to_list(), acquisition)
