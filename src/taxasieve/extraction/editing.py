"""Corrects what was found in one frame: adds, deletes, splits and joins particles."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from taxasieve.core.errors import ImageError, TaxasieveError
from taxasieve.core.files import utc_text
from taxasieve.core.outputs import Output
from taxasieve.extraction.outputs import publish
from taxasieve.extraction.rows import described, png_of
from taxasieve.extraction.units import checksum_of
from taxasieve.formats.frames.decoding import VIDEO_SUFFIXES, Video, read_frame
from taxasieve.formats.walking import file_stamp
from taxasieve.imaging.extracting import by_hand
from taxasieve.imaging.extracting.backgrounds import Box
from taxasieve.imaging.extracting.kinds import KINDS, VIDEO
from taxasieve.imaging.extracting.patches import Patch, joined
from taxasieve.store.particles import edits
from taxasieve.store.particles.folder import (
    Part,
    ParticlesManifest,
    frames_of,
    opened,
    packed,
    read_table,
    unpacked,
    write_tables,
    writing_part,
)
from taxasieve.store.review.decisions import ConflictError

Point = tuple[float, float]


@dataclass(frozen=True)
class FoundFrame:
    """A frame of a particles folder as it is now. `number` is that of a frame in a video file."""

    folder: Path
    manifest: ParticlesManifest
    part: Part
    facts: dict[str, Any]
    number: int | None

    @classmethod
    def named(cls, folder: Path, name: str, number: int | None, hint: str = "") -> "FoundFrame":
        """`hint` is the name of a part that is likely to have it."""
        manifest = ParticlesManifest.load(folder)
        for part in sorted(manifest.parts, key=lambda p: hint not in (p.name, *p.edits.values())):
            if (own := frames_of(folder, part).filter(pl.col("searched") > 0, name=name)).height:
                return cls(folder, manifest, part, own.row(0, named=True), number)
        raise TaxasieveError(f"{folder} no longer has the frame '{name}'.")

    @classmethod
    def holding(cls, part: Path, particle: dict[str, Any]) -> "FoundFrame":
        """The frame of a row of a part, or of a file of corrections."""
        frames = read_table(part, "frames")
        own = frames.filter(frame=particle["frame"]) if frames.height > 1 else frames
        listed = ParticlesManifest.load(folder := part.parents[1]).parts
        names = [name for each in listed for name, file in each.edits.items() if file == part.name]
        name = own["name"][0] if own["name"][0] in names or not names else names[0]
        return cls.named(folder, name, particle["frame_number"], part.name)

    def neighbour(self, step: int) -> "FoundFrame | None":
        """The next frame, or with a `step` of -1 the one before. A video's are passed over."""
        parts, passed = self.manifest.parts[::step], False
        for part in parts[parts.index(self.part) :]:
            for facts in frames_of(self.folder, part).to_dicts()[::step]:
                if passed and facts["searched"] and facts["kind"] != VIDEO.name:
                    return FoundFrame(self.folder, self.manifest, part, facts, None)
                passed |= facts["name"] == self.facts["name"]
        return None

    @cached_property
    def particles(self) -> list[dict[str, Any]]:
        rows = edits.particles_of(self.folder, self.part)
        shown = pl.col("frame_number").eq_missing(self.number)
        return rows.filter(shown, frame=self.facts["frame"]).to_dicts()

    @property
    def revision(self) -> int:
        return edits.revisions(self.folder).get(self.facts["checksum"], 0)

    @property
    def is_video(self) -> bool:
        return bool(self.facts["kind"] == VIDEO.name)

    @property
    def canvas(self) -> by_hand.Canvas:
        path, checksum, white = (self.facts[name] for name in ("frame", "checksum", "white"))
        _require_unchanged(path, file_stamp(path), checksum)
        return _canvas(path, checksum, self.number, white, Box(*self.facts["region"]))

    def add(self, box: Box, revision: int, who: str) -> None:
        patch = self.canvas.in_box(box, [*map(_patch, self.particles)])
        self._save("add", [], [patch], revision, who)

    def delete(self, ids: Sequence[str], revision: int, who: str) -> None:
        self._save("delete", self._chosen(ids, 1), [], revision, who)

    def split(self, name: str, start: Point, end: Point, revision: int, who: str) -> None:
        (row,) = self._chosen([name], 1)
        self._save("split", [row], by_hand.split(_patch(row), start, end), revision, who)

    def join(self, ids: Sequence[str], revision: int, who: str) -> None:
        rows = self._chosen(ids, 2)
        self._save("join", rows, [reduce(joined, map(_patch, rows))], revision, who)

    def undo(self, revision: int) -> None:
        if not revision:
            raise TaxasieveError("This frame has no corrections to undo.")
        self._change(revision, self._path(revision).unlink)

    def _chosen(self, ids: Sequence[str], fewest: int) -> list[dict[str, Any]]:
        if len(rows := [each for each in self.particles if each["id"] in ids]) < len({*ids}):
            raise ConflictError("Nothing was saved: this frame has changed. Open it again.")
        if len(rows) < fewest:
            raise TaxasieveError(f"Select at least {fewest} particle(s) first.")
        return rows

    def _path(self, revision: int) -> Path:
        name = edits.edit_name(self.facts["checksum"], revision)
        return edits.edit_path(self.folder, name)

    def _save(
        self, action: str, out: list[dict[str, Any]], new: list[Patch], revision: int, who: str
    ) -> None:
        if new and self.is_video:
            raise TaxasieveError(
                "An animal in a video spans many frames, so it can only be deleted."
            )
        edit = edits.Edit(action=action, who=who, time=utc_text(time.time()))
        staying = [each for each in self.particles if each not in out]
        rows, images = [], []
        if revision and self._path(revision).exists():
            earlier = edits.read_edit(self._path(revision))
            edit.removed, edit.beside = earlier.removed, earlier.beside
            with opened(self._path(revision)) as archive:
                for row in (each for each in staying if each["drawn"]):
                    rows.append(row | {"id": row["id"].rpartition("/")[2]})
                    images.append(archive.read(row["member"]))
        edit.removed += [edits.place_of(each) for each in out if not each["drawn"]]
        for patch in new:
            edit.beside += [edits.place_of(x) for x in staying if _patch(x).within(patch.box).any()]
            others = [*map(_patch, staying), *(each for each in new if each is not patch)]
            cutout = self.canvas.cut_out(patch, others)
            own = {"id": f"x{patch.box.x}y{patch.box.y}-drawn{revision + 1}.{len(rows)}", "view": 0}
            rows.append(
                described(cutout, KINDS[self.facts["kind"]]) | own | {"mask": packed(patch.mask)}
            )
            images.append(png_of(cutout))

        def write() -> None:
            with writing_part(self._path(revision + 1)) as archive:
                write_tables(archive, rows, [self.facts])
                archive.writestr(edits.RECORD, edit.model_dump_json())
                for number, image in enumerate(images):
                    archive.writestr(f"{number}.png", image)

        self._change(revision, write)

    def _change(self, revision: int, change: Callable[[], None]) -> None:
        with (output := Output(self.folder)).writing(wait=True):
            manifest = ParticlesManifest.load(self.folder)
            if not manifest.finished:
                raise TaxasieveError("Nothing was saved: `taxasieve extract` has not finished.")
            if revision != self.revision:
                raise ConflictError("Nothing was saved: someone has just changed this frame.")
            change()
            publish(output, manifest)


def _patch(row: dict[str, Any]) -> Patch:
    return Patch(Box(row["x"], row["y"], row["width"], row["height"]), unpacked(row))


@lru_cache(maxsize=1)
def _require_unchanged(path: str, stamp: str, checksum: str) -> None:
    if (now := checksum_of(path)) != checksum:
        raise TaxasieveError(
            f"{path} has {'changed' if now else 'gone'} since it was searched. Bring it back, or "
            "run `taxasieve extract` on it where it is now."
        )


@lru_cache(maxsize=1)
def _canvas(
    path: str, checksum: str, number: int | None, white: float | None, region: Box
) -> by_hand.Canvas:
    if not path.lower().endswith(VIDEO_SUFFIXES):
        return by_hand.Canvas(read_frame(path, white), region)
    if (pixels := next(islice(Video(path).play(), number, None), None)) is None:
        raise ImageError(f"{path} has no frame {number}.")
    return by_hand.Canvas(pixels, region)
