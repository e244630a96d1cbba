"""What the readers of instruments that save ordinary image files have in common.

Their items have the ids of plain image files, so a decision does not depend on who read them.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from taxasieve.core.files import digest
from taxasieve.formats.images.folders import ImageFiles
from taxasieve.formats.reader import Source, once_per_source, stamp_of
from taxasieve.formats.walking import Folders, file_stamp, images_among
from taxasieve.store.items import Dataset, ReadOptions, Unit, make_items

_UNIT_IMAGES = 2000


def folder_of(source: Source) -> Source:
    """The input or, where an instrument's table was given, the folder that it lies in."""
    return source if source.path.is_dir() else _parent(source)


@once_per_source
def _parent(source: Source) -> Source:
    prefix = source.prefix.removesuffix(f"{source.path.name}/")
    return replace(source, path=source.path.parent, prefix=prefix, used=[], found={})


def as_class_folders(source: Source, folders: Folders, options: ReadOptions) -> Dataset:
    """The labels, splits and taxonomy that these images would have as plain image files."""
    if not any(len(images_among(names)) for _, names in folders):
        return Dataset(make_items({}))
    return ImageFiles().read(source.limited_to(folders), ReadOptions(nested=options.nested))


def sample_units(group: str, sample: Dataset) -> Iterator[Unit]:
    """One sample in pieces. The first carries its problems."""
    for number, items in enumerate([*sample.items.iter_slices(_UNIT_IMAGES)] or [sample.items]):
        files = map(file_stamp, items["path"])
        stamp = digest(number, stamp_of(items), sample.samples.write_csv(), *files)
        read = partial(Dataset, items, sample.samples, () if number else sample.problems)
        yield Unit(group, stamp, read, items.height)
