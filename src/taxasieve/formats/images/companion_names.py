"""What the name of a file or folder says that an image is, and which photograph it belongs to."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from taxasieve.formats.walking import Folders, ends_in
from taxasieve.store.images import IMAGE_SUFFIXES

MASKS, PLOTS, COPIES = "mask(s)", "plot(s)", "copies of other images"
# Words that are added to a photograph's name. The doubtful ones could as well name an organism.
_SURE = {
    MASKS: "binary|masks?|segmentation",
    PLOTS: "pulse[_-]?shapes?|pulses?",
    COPIES: "rawcolou?r|thumb|thumbnail|overlay",
}
# Of two files with one name but for such a word, the one whose word comes first is the photograph.
_DOUBTFUL_COPIES = ("orig|original", "raw", "colou?r", "enhanced", "gr[ae]y|masked|small|preview")
_DOUBTFUL_MASKS = "bin|bw|blobs?|seg|segmented|outline|label|gt"
_RANKED = (
    *((COPIES, words) for words in (*_DOUBTFUL_COPIES, _SURE[COPIES])),
    (PLOTS, f"{_SURE[PLOTS]}|plot"),
    (MASKS, _DOUBTFUL_MASKS),
    (MASKS, _SURE[MASKS]),
)
_PHOTOGRAPH = "img|image|photo|roi|rgb|crop"
_FOLDERS = {
    MASKS: r"(?i)^(?:(.+)[ _-])?(?:masks?|binary|binaries|blobs|segmentations?|segmented|segs?|bw"
    r"|labels|annotations|gt)$",
    PLOTS: r"(?i)^()pulses?(?:[ _-]?(?:plots|shapes))?$",
    COPIES: r"(?i)^()(?:thumbs|thumbnails|previews|rawcolou?r|overlays)$",
}
_PHOTOGRAPHS_FOLDER = rf"(?i)(^|[ _-])({_PHOTOGRAPH}|raw|original)s?$"


def _holding(words: str) -> str:
    """A pattern for a name with one of these words. Its groups are what comes before and after."""
    return rf"(?is)^(.*[ ._\d-]|)(?:{words})([ ._\d-].*|)$"


MARKED = rf"(?i)[ ._-]({'|'.join(_SURE.values())})\.\w+$"
HAS_WORD = _holding("|".join(words for _, words in _RANKED))
SAYS_MASK = _holding(f"{_SURE[MASKS]}|segmentations|seg|bw")


def _key(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().str.replace_all(r"[ ._-]+", "_").str.strip_chars("_")


def _described(images: pl.DataFrame) -> pl.DataFrame:
    """Adds the `kind` and `rank` of the word in each `name`, and the name's `base` without it.

    The word is `sure` if it names no organism, and `last` if it ends the name.
    """
    stem = pl.col("stem")
    images = images.with_columns(stem=pl.col("name").str.replace(r"\.\w+$", ""))
    plain = images.filter(~stem.str.contains(HAS_WORD))
    parts = [plain.with_columns(rank=pl.lit(0), base=_key(stem))]
    rest = images.filter(stem.str.contains(HAS_WORD))
    for rank, (kind, words) in reversed(list(enumerate(_RANKED, 1))):
        pattern = _holding(words)
        own = rest.filter(stem.str.contains(pattern)).with_columns(
            rank=pl.lit(rank),
            base=_key(stem.str.replace(pattern, "${1}_${2}")),
            kind=pl.lit(kind),
            sure=pl.lit(kind == PLOTS or words in _SURE.values()),
            last=stem.str.extract(pattern, 2) == "",
        )
        parts.append(own)
        if (rest := rest.filter(~stem.str.contains(pattern))).is_empty():
            break
    return pl.concat(parts, how="diagonal")


def _keys_of_photographs(described: pl.DataFrame) -> pl.DataFrame:
    """Each `key` that a companion may have. `7_img` and `7_raw` both go with `7_mask`."""
    own = described.filter(pl.col("kind").fill_null(COPIES) == COPIES)
    bare = pl.col("base").str.replace(_holding(_PHOTOGRAPH), "${1}_${2}")
    keys = (_key(pl.col("stem")), pl.col("base"), _key(bare), _key(pl.col("name")))
    return pl.concat(own.with_columns(key=key) for key in keys).sort("rank", maintain_order=True)


def _with_photographs(marked: pl.DataFrame, keys: pl.DataFrame, *same: str) -> pl.DataFrame:
    """Gives a `photograph` to those that lack one, from the images with the `same` columns."""
    on = ["key", *same]
    best = keys.unique(on, keep="first").select(*on, found="path", its_rank="rank")
    # An image may have several masks, which are then numbered: `7_mask_0`.
    unnumbered = pl.when(kind=MASKS, last=False).then(pl.col("base").str.replace(r"_\d+$", ""))
    for key in (pl.col("base"), unnumbered):
        found = pl.when(pl.col("its_rank") < pl.col("rank")).then("found")
        marked = (
            marked.with_columns(key=key)
            .join(best, on, "left", maintain_order="left")
            .with_columns(photograph=pl.coalesce("photograph", found))
            .drop("found", "its_rank")
        )
    return marked


def marked_among(names: pl.Series) -> pl.DataFrame:
    """The images of one folder whose `name` has such a word, with their `photograph` or null."""
    images = _described(pl.DataFrame({"name": names, "path": names}))
    marked = images.drop_nulls("kind").with_columns(photograph=pl.lit(None, pl.String))
    return _with_photographs(marked, _keys_of_photographs(images))


def in_side_folders(root: Path, folders: Folders) -> pl.DataFrame:
    """The images in folders such as `masks` that are named after a `photograph` elsewhere.

    Each has its `name`, the `number` of its folder in the list, and the `kind` of that folder.
    """
    places = [_places(folder.relative_to(root).parts) for folder, _ in folders]
    if not any(kind for kind, *_ in places):
        return pl.DataFrame(schema=["number", "kind", "name", "photograph"])
    nearness = ["mirror", "parent", "leaf"]
    schema = {"side": pl.String, "sides": pl.Int32, **dict.fromkeys(nearness, pl.String)}
    homes = pl.DataFrame(places, schema, orient="row")
    homes = homes.with_row_index("number").with_columns(
        # As numbers, since every image gets them.
        pl.col(nearness).rank("dense"),
        path=pl.Series([os.path.join(folder, "") for folder, _ in folders]),
        name=pl.Series([names for _, names in folders], dtype=pl.List(pl.String)),
    )
    images = homes.explode("name").drop_nulls("name")
    images = _described(images.filter(ends_in(images["name"], IMAGE_SUFFIXES)))
    # A photograph may lie in such a folder itself, as `images/blobs/1` does for `masks/blobs/1`.
    aside = pl.col("sides") * (len(_RANKED) + 1)
    keys = _keys_of_photographs(
        images.with_columns(pl.col("path") + pl.col("name"), pl.col("rank") + aside)
    )
    rest = images.drop_nulls("side").with_columns(
        kind="side", rank=aside, photograph=pl.lit(None, pl.String)
    )
    # Of namesakes in several folders, the nearest is the photograph.
    paired = []
    for same in (*([each] for each in nearness), []):
        rest = _with_photographs(rest, keys, *same)
        paired.append(rest.drop_nulls("photograph"))
        if (rest := rest.filter(pl.col("photograph").is_null())).is_empty():
            break
    return pl.concat(paired).select("number", "kind", "name", "photograph").sort("number", "name")


def _places(parts: Sequence[str]) -> tuple[str | None, int, str, str, str]:
    """A folder's kind, and how many parts of its path have one.

    Then what `masks/a` may share with `images/a`: the path without such words, parent, and name.
    """
    sides, plain = [], []
    for part in parts:
        if kind := next((kind for kind, words in _FOLDERS.items() if re.match(words, part)), None):
            sides.append(kind)
            plain.append(re.sub(_FOLDERS[kind], r"\1", part))
        else:
            plain.append(re.sub(_PHOTOGRAPHS_FOLDER, "", part))
    places = "/".join(filter(None, plain)), "/".join(parts[:-1]), "".join(parts[-1:])
    return next(iter(sides), None), len(sides), *places
