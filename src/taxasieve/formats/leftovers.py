"""Names the images and archives in an input that no reader has taken."""

import os

import polars as pl

from taxasieve.formats.frames.decoding import VIDEO_SUFFIXES
from taxasieve.formats.reader import Source
from taxasieve.formats.walking import Folders, ends_in, first_few, images_among
from taxasieve.store.images import IMAGE_SUFFIXES

_KINDS = {
    IMAGE_SUFFIXES: "They lie among an instrument's files, which do not list them. To read them "
    "too, give them in a folder of their own.",
    (".gif", ".webp", ".heic", ".avif", ".jp2", ".pgm", ".ppm", ".jfif"): "Save them as PNG, "
    "JPEG, TIFF or BMP to include them.",
    VIDEO_SUFFIXES: "To find the organisms in videos, run `taxasieve extract`.",
    (".zip", ".zid", ".zidb", ".tar", ".gz", ".tgz", ".7z", ".rar"): "Of archives, only EcoTaxa's "
    "and ZooImage's .zid are read. Unpack others that hold images.",
}
_INSTRUMENT_FILES = r"(?i)\.(adc|lst|zim)$|^ecotaxa.*\.(tsv|txt)$|^Machine_learning_splits"


def note_unread(source: Source, images: bool) -> None:
    """Note the files that no reader has used; image files too, if `images` is true."""
    kinds = dict(list(_KINDS.items())[not images :])
    found, suffixes = pl.Series(dtype=pl.String), sum(kinds, ())
    for folder, names in source.folders:
        if len(own := names.filter(ends_in(names, suffixes))):
            found.append(os.path.join(folder, "") + own)
    if source.used and len(found):
        used = pl.concat(source.used).str.replace_all("/", os.sep, literal=True)
        found = found.filter(~found.is_in(used.implode()))
    for endings, advice in kinds.items():
        if len(left := found.filter(ends_in(found, endings))):
            some = first_few(left.str.strip_prefix(os.path.join(source.path, "")))
            source.note(f"{len(left):,} file(s) in {source.path} are left out: {some}. {advice}")


def unlisted_folders(source: Source) -> Folders:
    """The folders whose images no instrument's table, in them or above them, accounts for."""
    tables = {folder for folder, _ in source.files(_INSTRUMENT_FILES)}
    return [
        (folder, names)
        for folder, names in source.folders
        if not tables or tables.isdisjoint((folder, *folder.parents))
    ]


def only_archives_beside_images(source: Source) -> bool:
    """Whether it is a tree of image files, with an instrument's archives in folders of their own.

    Both are then read. Images that share a folder with an archive are taken for previews.
    """
    if not source.paths(r"(?i)\.zi[pd]$") or source.paths(_INSTRUMENT_FILES):
        return False
    beside = [
        ends_in(names, (".zip", ".zid")).any()
        for _, names in source.folders
        if len(images_among(names))
    ]
    return not all(beside)
