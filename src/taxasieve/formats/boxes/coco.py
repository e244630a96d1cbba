"""COCO's boxes: one JSON file that lists the frames, the classes and the boxes."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, FiniteFloat, ValidationError

from taxasieve.core.errors import TaxasieveError
from taxasieve.formats.boxes.frames import Boxed, LabelledBox
from taxasieve.formats.reader import Source, once_per_source, read_file
from taxasieve.formats.text import decoded
from taxasieve.formats.walking import images_among
from taxasieve.store.images import MAX_FILE_BYTES

_USUAL_NAME = r"(?i)(coco|annotation|instances|result|label|box|train|val|test).*\.json$"
_KEYS = (b'"annotations"', b'"categories"', b'"bbox"')
# A folder with more such files than this has one for each image, and those are not COCO's.
_MOST_FILES = 20


class _Image(BaseModel):
    id: int | str
    file_name: str


class _Category(BaseModel):
    id: int | str
    name: str


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool = False


class _File(BaseModel):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


@once_per_source
def coco_files(source: Source) -> list[Path]:
    if source.path.is_file():
        paths = source.paths(r"(?i)\.json$")
    else:
        found = source.files(_USUAL_NAME)
        paths = [f / name for f, names in found if len(names) <= _MOST_FILES for name in names]
    small = (path for path in paths if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES)
    texts = ((path, read_file(path)) for path in small)
    listed = {p: text.count(b'"file_name"') for p, text in texts if all(k in text for k in _KEYS)}
    # Boxes for a few images do not make a data set of class folders one of frames.
    images = sum(len(images_among(names)) for _, names in source.folders) if listed else 0
    return list(listed) if 2 * sum(listed.values()) > images else []


def read_coco(source: Source) -> Iterator[Boxed]:
    for path in coco_files(source):
        try:
            stated = _File.model_validate_json(decoded(read_file(path)))
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"])) or "it"
            raise TaxasieveError(
                f"{path} is no COCO file: {place}: {error.errors()[0]['msg']}. Export it again."
            ) from error
        names, boxes = {each.id: each.name for each in stated.categories}, defaultdict(list)
        frames = {each.id: each.file_name for each in stated.images}
        for each in stated.annotations:
            if each.category_id not in names or each.image_id not in frames:
                raise TaxasieveError(
                    f"{path} has a box of the category {each.category_id} in the image "
                    f"{each.image_id}, and does not list both. Export it again."
                )
            if not each.iscrowd:
                boxes[each.image_id].append(LabelledBox(names[each.category_id], *each.bbox))
        if crowds := sum(each.iscrowd for each in stated.annotations):
            source.note(f"{crowds:,} box(es) of {path} hold crowds, and are left out.")
        for number, name in frames.items():
            source.use([frame := _frame(path, name)])
            yield Boxed(frame, boxes[number])


def _frame(file: Path, name: str) -> Path:
    """Tools keep the frames beside the file, in `images`, or in a folder named like the file."""
    name, subset = name.replace("\\", "/"), file.stem.rpartition("_")[2]
    inside = ("", "images", f"images/{subset}", subset, "data")
    homes = [top / each for top in (file.parent, file.parent.parent) for each in inside]
    places = (home / each for each in (name, name.rpartition("/")[2]) for home in homes)
    return next(filter(Path.is_file, places), file.parent / name)
