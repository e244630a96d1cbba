"""Leaves out the masks, plots, calibration frames and copies that lie among photographs.

A name alone is never enough, unless only an instrument would give it: the photograph must be
there too, or the pixels must show what the file is.
"""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from taxasieve.core.errors import listing
from taxasieve.formats.images.companion_names import (
    COPIES,
    HAS_WORD,
    MASKS,
    PLOTS,
    SAYS_MASK,
    in_side_folders,
    marked_among,
)
from taxasieve.formats.images.drawings import is_mask_of, is_plot_of, is_same_picture, passing
from taxasieve.formats.reader import Source
from taxasieve.formats.walking import Folders, ends_in, first_few, images_among
from taxasieve.store.images import IMAGE_SUFFIXES

FRAMES = "calibration frame(s) or whole frames"
# What file managers and browsers add: ` - Copy`, in any language, ` copy 2` and ` (1)`.
_DUPLICATE = r"(?i)^(.+?)(?: - \w+(?: \(\d+\))?|[ _-]copy(?: ?\d+)?| ?\((?:\d+|\w* ?copy)\))$"
# Of a FlowCam, a BIODISCOVER, a PlanktoScope, and any camera.
_FRAME = (
    r"(?i)^((cal_image|rawfile)_\d+|cam\d_(crop|dtct|wide)|flat_color(_\d+)?"
    r"|(calibration|background|flat[ _-]?field|dark[ _-]?frame)([ _-]?(image|frame))?)$"
)
# What a PlanktoScope keeps of each frame's segmentation.
_STEP = r"^(cleaned_image|tagged|mask_\d+_\w+|obj_\d+_mask)$"
_FLOWCAM_FILES = r"(?i)^(cal_image_\d+\.tif|.*_\d{6}_bin\.tif|.*_run_summary\.txt)$"
_COLLAGES = "FlowCam collage(s) whose .lst file is missing (put it back to read their particles)"
_TESTS = {MASKS: is_mask_of, PLOTS: is_plot_of, COPIES: is_same_picture}

# The names of the files of each kind that are left out.
Found = Iterator[tuple[str, Sequence[str]]]


def without_companions(
    source: Source, folders: Folders, elsewhere: Folders | None = None, collages: bool = True
) -> Folders:
    """These folders of an input with only their photographs. The rest is named in a note.

    A folder that held nothing else is left out too, so that it is no class and no sample.
    `elsewhere` are other readers' folders, whose photographs may have their masks in these.
    Unless `collages` is true, files that are named as a FlowCam's collages stay.
    """
    kept, paths = [], defaultdict[str, list[str]](list)
    sides = in_side_folders(source.path, [*folders, *(elsewhere or ())])
    beside = sides.partition_by("number", as_dict=True)
    for number, (folder, names) in enumerate(folders):
        unwanted: dict[str, str] = {}
        if (own := beside.get((number,))) is not None:
            kind, pairs = own["kind"][0], own["name", "photograph"].rows()
            unwanted = dict.fromkeys(passing(folder, pairs, _TESTS[kind]), kind)
        for kind, found in _among(source, folder, names):
            if collages or kind != _COLLAGES:
                unwanted = dict.fromkeys(found, kind) | unwanted
        for name, kind in unwanted.items():
            paths[kind].append(os.path.join(folder, name))
        rest = names.filter(~names.is_in(list(unwanted))) if unwanted else names
        if not unwanted or len(images_among(rest)):
            kept.append((folder, rest))
    for kind, files in paths.items():
        note_left_out(source, kind, files)
    _note_kept_masks(source, kept)
    # A folder that held only such folders is left out too.
    emptied = {up for folder in {*dict(folders)} - {*dict(kept)} for up in folder.parents}
    if not emptied:
        return kept
    filled = {up for folder, _ in kept if folder not in emptied for up in folder.parents}
    return [
        (folder, names)
        for folder, names in kept
        if folder not in emptied or folder in filled or len(images_among(names))
    ]


def note_left_out(source: Source, kind: str, paths: Sequence[str]) -> None:
    source.use(paths)
    source.note(
        f"{len(paths):,} {kind} in {source.path} are left out, as they are no photographs of "
        f"further organisms: {_first_few(source, paths)}."
    )


def _note_kept_masks(source: Source, kept: Folders) -> None:
    paths: list[str] = []
    for folder, names in kept:
        parts = folder.relative_to(source.path).parts
        if source.path.name.lower() not in ("mask", "masks") and not any(
            re.match(SAYS_MASK, part) for part in parts
        ):
            names = names.filter(names.str.contains(SAYS_MASK))
        if len(names):
            paths.extend(os.path.join(folder, "") + images_among(names))
    if paths:
        source.note(
            f"{len(paths):,} image(s) in {source.path} are named like masks, but are not clearly "
            f"the masks of other images, so they count as organisms: {_first_few(source, paths)}. "
            "If they are masks, move them out of the input."
        )


def _first_few(source: Source, paths: Sequence[str]) -> str:
    return first_few([Path(os.path.relpath(p, source.path)).as_posix() for p in sorted(paths)[:4]])


def _among(source: Source, folder: Path, names: pl.Series) -> Found:
    """The companions among the files of one folder."""
    if names.is_empty():
        return
    stems = names.str.replace(r"\.\w+$", "")
    has_word = stems.str.contains(HAS_WORD).any()
    signs = f"{_DUPLICATE}|{_FRAME}|{_STEP}|_run_summary$"
    if not (has_word or stems.str.contains(signs).any() or stems.n_unique() < len(names)):
        return
    files, stem = pl.DataFrame({"name": names, "stem": stems}), pl.col("stem")
    images = files.filter(ends_in(names, IMAGE_SUFFIXES))
    # The images of a class or sample `background` may well be named after it.
    named_so = stem.str.to_lowercase() == folder.name.lower()
    yield FRAMES, images.filter(stem.str.contains(_FRAME), ~named_so)["name"].to_list()
    if images["stem"].str.contains(r"^(cleaned_image|mask_0_\w+)$").any():
        yield FRAMES, images.filter(stem.str.contains(_STEP))["name"].to_list()
    if names.str.contains(_FLOWCAM_FILES).any():
        numbered = images["name"].str.contains(r"(?i)_\d{6}\.tif$")
        yield _COLLAGES, images["name"].filter(numbered).to_list()
    if has_word:
        yield from _marked(folder, images["name"])
    yield COPIES, _duplicates(folder, images)
    yield from _other_formats(source, folder, images, files.filter(ends_in(names, (".gif",))))


def _marked(folder: Path, images: pl.Series) -> Found:
    """Files such as `<name>_binary.png` and `mask_<name>.png`."""
    marked = marked_among(images)
    for (kind, _, sure, last, alone), own in marked.group_by(
        "kind", "rank", "sure", "last", alone=pl.col("photograph").is_null(), maintain_order=True
    ):
        pairs = own["name", "photograph"].rows()
        if alone:
            if kind == MASKS and sure and (last or len(own) < len(images)):
                yield MASKS, passing(folder, pairs, is_mask_of)
        # A name that starts with `mask` or `pulse` may be that of a lake or a treatment.
        elif sure and (last or kind == COPIES):
            yield kind, own["name"].to_list()
        else:
            yield kind, passing(folder, pairs, _TESTS[kind])


def _duplicates(folder: Path, images: pl.DataFrame) -> list[str]:
    """Files such as `<name> - Copy.png`. Only equal bytes show that `<name> (2).png` is one."""
    original = pl.col("stem").str.extract(_DUPLICATE) + pl.col("name").str.extract(r"(\.\w+)$")
    pairs = images.select("name", original=original).filter(
        pl.col("original").is_in(images["name"].implode())
    )
    return [name for name, other in pairs.rows() if same_bytes(folder / name, folder / other)]


def same_bytes(one: Path | str, other: Path | str) -> bool:
    with suppress(OSError):
        return filecmp.cmp(one, other, shallow=False)
    return False


def _other_formats(source: Source, folder: Path, images: pl.DataFrame, gifs: pl.DataFrame) -> Found:
    """Files that share their name with another in a different format."""
    suffix = pl.col("name").str.extract(r"\.(\w+)$").str.to_lowercase()
    shared = images.filter(pl.col("stem").is_duplicated()).with_columns(suffix=suffix)
    # The JPEG file is the photograph where the other is a mask or a plot.
    shared = shared.sort(~pl.col("suffix").is_in(["jpg", "jpeg"]), "name")
    shared = shared.with_columns(first=pl.col("name").first().over("stem"))
    later = shared.filter(pl.col("name") != pl.col("first"))
    for (_, cytosense), own in later.group_by(
        "suffix", gif=pl.col("stem").is_in(gifs["stem"].implode())
    ):
        pairs = own["name", "first"].rows()
        masks = passing(folder, pairs, is_mask_of)
        masks += passing(folder, [] if masks else [pair[::-1] for pair in pairs], is_mask_of)
        copies = [] if len(masks) == len(pairs) else passing(folder, pairs, is_same_picture)
        told = {*masks, *copies}
        rest = [pair for pair in pairs if told.isdisjoint(pair)]
        plots = [name for name, _ in rest] if cytosense else passing(folder, rest, is_plot_of)
        yield from ((MASKS, masks), (COPIES, copies), (PLOTS, plots))
        if len(plots) < len(rest):
            source.note(
                f"Some images in {folder} have one name in two formats, such as "
                f"{listing(rest[0])}. They differ, so both are counted. If they show one organism, "
                r"add --specimen '^(.*)\.'."
            )
