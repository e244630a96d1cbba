"""A person's corrections to what was found in a frame.

Each correction saves all of the frame's so far, as a new file in the form of a part: the particles
that were drawn, and the boxes of those that were taken out. The file is named after the frame's
content. So corrections outlast a move of the frame and a new search, and the last can be undone.
"""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import BaseModel

from taxasieve.store.particles.folder import SUFFIX, Part, frames_of, located, opened, part_path

RECORD = "edit.json"
_NAME = re.compile(rf"([0-9a-f]{{32}})-(\d{{6}}){re.escape(SUFFIX)}")
# After a new search, a particle is one that was corrected if they share this much of their boxes.
_SAME = 0.7
# A box, followed by its frame's number in a video, or else by 0.
Place = tuple[int, int, int, int, int]
_PLACE = ("x", "y", "width", "height")


class Edit(BaseModel):
    """A new search may find what was drawn, which then counts once. Not so what was `beside` it."""

    action: str
    who: str
    time: str
    removed: list[Place] = []
    beside: list[Place] = []


def edit_path(folder: Path, name: str) -> Path:
    return folder / "edits" / Path(name).name


def edit_name(checksum: str, revision: int) -> str:
    return f"{checksum}-{revision:06}{SUFFIX}"


def files_of(folder: Path, part: Part) -> list[Path]:
    """The files that its particles' images are in."""
    return [part_path(folder, part.name), *(edit_path(folder, x) for x in part.edits.values())]


def revisions(folder: Path) -> dict[str, int]:
    """From the checksum of each corrected frame to the number of its corrections."""
    names = filter(None, map(_NAME.fullmatch, sorted(p.name for p in folder.glob("edits/*"))))
    return {name[1]: int(name[2]) for name in names}


def read_edit(path: Path) -> Edit:
    with opened(path) as archive:
        return Edit.model_validate_json(archive.read(RECORD))


def place_of(particle: Mapping[str, int]) -> Place:
    x, y, width, height = (particle[name] for name in _PLACE)
    return x, y, width, height, particle["frame_number"] or 0


def particles_of(folder: Path, part: Part) -> pl.DataFrame:
    """As `located`, with the corrections. `drawn` marks the particles that a person made."""
    rows = located(part_path(folder, part.name)).with_columns(drawn=False)
    rows = rows.filter(~pl.col("name").is_in(part.superseded))
    frames = frames_of(folder, part).rows_by_key("name", named=True) if part.edits else {}
    for name, file in part.edits.items():
        path, own = edit_path(folder, file), rows.filter(frame=frames[name][0]["frame"])
        drawn = located(path).with_columns(
            *(
                pl.lit(frames[name][0][n], rows.schema[n]).alias(n)
                for n in ("frame", "time", "pixel_um")
            ),
            id=name + "/" + pl.col("id"),
            name=pl.lit(name),
            drawn=True,
        )
        edit, again = read_edit(path), [*map(place_of, drawn.iter_rows(named=True))]
        gone = _is_among(own, again) & ~_is_among(own, edit.beside) | _is_among(own, edit.removed)
        ids = own.filter(gone)["id"].implode()
        rows = pl.concat([rows.filter(~pl.col("id").is_in(ids)), drawn])
    return rows


def _is_among(rows: pl.DataFrame, places: list[Place]) -> np.ndarray:
    """Marks, for each place, the one row that is most like it, if any is the same."""
    own = rows.select(*_PLACE, pl.col("frame_number").fill_null(0)).to_numpy().astype(float)
    marks = np.zeros(len(own), bool)
    for place in np.array(places, float) if len(own) else ():
        ends = np.minimum(own[:, :2] + own[:, 2:4], place[:2] + place[2:4])
        shared = (ends - np.maximum(own[:, :2], place[:2])).clip(0).prod(1) * (
            own[:, 4] == place[4]
        )
        shares = shared / (own[:, 2:4].prod(1) + place[2:4].prod() - shared)
        marks[shares.argmax()] |= shares.max() >= _SAME
    return marks
