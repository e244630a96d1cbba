"""Searches the frames of one unit, and saves its part."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from taxasieve.core.errors import ImageError
from taxasieve.extraction.page import drawn
from taxasieve.extraction.rows import described, png_of
from taxasieve.extraction.units import Frame, Unit, checksum_of, header_of
from taxasieve.formats.frames.decoding import VIDEO_SUFFIXES, Video, read_frame
from taxasieve.imaging.extracting.backgrounds import Box, reducible
from taxasieve.imaging.extracting.kinds import FLOW, VIDEO, Search
from taxasieve.imaging.extracting.segmentation import SMALLEST_SIDE, Cutout, Segmented
from taxasieve.imaging.extracting.sequences import RUN, in_flow, in_video, runs_of
from taxasieve.store.images import Pixels
from taxasieve.store.particles import folder as particles

UNOPENED = "the file cannot be opened"
_ANOTHER_SHAPE = "its size or its colours are not those of the frames around it"
# A video's header may overstate its length by this many frames, and this share.
_SLACK_FRAMES, _SLACK = 2, 0.01


def extract_unit(folder: Path, unit: Unit, preview: bool) -> int:
    """Returns how many files it had."""
    with particles.writing_part(particles.part_path(folder, unit.part)) as archive:
        found = _Found(unit, preview, archive)
        if unit.kind == VIDEO:
            _search_video(found)
        elif unit.kind == FLOW:
            _search_flow(found)
        else:
            _search_still(found)
        particles.write_tables(archive, found.rows, [*map(found.facts, unit.files)])
        for name, data in found.shown.items():
            archive.writestr(name, data)
    return len(unit.files)


@dataclass
class _Found:
    """What a unit's part will hold."""

    unit: Unit
    preview: bool
    archive: ZipFile
    rows: list[dict[str, Any]] = field(default_factory=list)
    shown: dict[str, bytes] = field(default_factory=dict)
    _frames: dict[str, dict[str, Any]] = field(default_factory=dict)
    _names: Counter[str] = field(default_factory=Counter)
    _most_shown: int = -1

    def facts(self, file: Frame) -> dict[str, Any]:
        """Its row in the table of frames."""
        if file.name not in self._frames:
            header, stated = header_of(file.path), self.unit.acquisition
            scale = (stated and stated.pixel_um) or (header and header.pixel_um)
            self._frames[file.name] = {
                "name": file.name,
                "frame": file.path,
                "kind": self.unit.kind.name,
                "time": file.time or (header.time if header and not stated else None),
                "width": header and header.width,
                "height": header and header.height,
                "pixel_um": self.unit.settings.pixel_size or scale,
                "checksum": checksum_of(file.path),
                "white": self.unit.white,
                "searched": 0,
            }
        return self._frames[file.name]

    @property
    def region(self) -> Box | None:
        stated = self.unit.acquisition
        return Box(*stated.region) if stated and stated.region else None

    def read(self, file: Frame) -> Pixels | None:
        """None if it cannot be read, which is then noted."""
        try:
            pixels = read_frame(file.path, self.unit.white)
        except (ImageError, OSError) as error:
            why = f"{UNOPENED}: {error.strerror}" if isinstance(error, OSError) else str(error)
            self.facts(file)["error"] = why
            return None
        if self.region and min((pixels := pixels[self.region.window]).shape[:2]) < SMALLEST_SIDE:
            self.facts(file)["error"] = "the run's acceptable region does not lie in it"
            return None
        return pixels

    def search(self, file: Frame, shape: tuple[int, ...]) -> Search:
        mesh = self.unit.acquisition.mesh_um if self.unit.acquisition else None
        search = self.unit.settings.search(
            self.unit.kind, shape, self.facts(file)["pixel_um"], mesh
        )
        region = [*(self.region or (0, 0))[:2], *reducible(shape, search.factor)[2:]]
        self.facts(file).update(min_size_px=search.min_size, region=region)
        return search

    def add(self, views: list[tuple[Frame, int | None, Cutout]]) -> None:
        """One organism: each view's file, its frame's number in a video, and its cutout."""
        (file, number, first), shift = views[0], self.region or Box(0, 0, 0, 0)
        name = f"{file.name}/{'' if number is None else f'f{number}'}x{first.box.x}y{first.box.y}"
        self._names[name] += 1
        name += f"-{self._names[name]}" * (self._names[name] > 1)
        whole, facts = described(first, self.unit.kind), self.facts(file)
        for view, (file, number, cutout) in enumerate(views):
            self.archive.writestr(f"{len(self.rows)}.png", png_of(cutout))
            box = cutout.box._replace(x=cutout.box.x + shift.x, y=cutout.box.y + shift.y)
            own = {"id": name, "view": view, "name": facts["name"], "frame": file.path}
            own |= {"mask": particles.packed(cutout.mask), "time": facts["time"]}
            own |= {"pixel_um": facts["pixel_um"], "frame_number": number}
            own |= {"specimen": name if self.unit.kind == VIDEO else None}
            self.rows.append(whole | box._asdict() | own)

    def add_frame(self, file: Frame, pixels: Pixels, cutouts: list[Cutout]) -> None:
        self.facts(file)["searched"] = 1
        for cutout in cutouts:
            self.add([(file, None, cutout)])
        self.offer_preview(file.name, pixels, len(cutouts), lambda: cutouts)

    def offer_preview(
        self, title: str, pixels: Pixels, count: int, cutouts: Callable[[], list[Cutout]]
    ) -> None:
        """It is of about the fullest frame. Drawing one takes as long as searching it."""
        if self.preview and count > 1.5 * self._most_shown:
            self.shown[particles.PREVIEW] = drawn(pixels, cutouts(), self.unit.kind)
            self.shown[particles.PREVIEW_TITLE], self._most_shown = title.encode(), count


def _search_still(found: _Found) -> None:
    (file,) = found.unit.files
    if (pixels := found.read(file)) is not None:
        try:
            found.add_frame(
                file, pixels, Segmented(pixels, found.search(file, pixels.shape)).cutouts()
            )
        except ImageError as error:
            found.facts(file)["error"] = str(error)


def _search_flow(found: _Found) -> None:
    files, before = found.unit.files, found.read(found.unit.before) if found.unit.before else None
    for run in runs_of(len(files)):
        read = {file: found.read(file) for file in files[run.start : run.stop]}
        if not (frames := _of_one_shape(found, read)):
            continue
        every = list(frames.values())
        before = before if before is not None and before.shape == every[0].shape else None
        try:
            search, *_ = (found.search(file, every[0].shape) for file in frames)
            results = in_flow(every, before, search)
        except ImageError as error:
            results = iter([error] * len(every))
        for (file, pixels), result in zip(frames.items(), results, strict=True):
            if isinstance(result, ImageError):
                found.facts(file)["error"] = str(result)
            else:
                found.add_frame(file, pixels, result)
        before = every[-1]
        del read, frames, every, results


def _of_one_shape(found: _Found, read: dict[Frame, Pixels | None]) -> dict[Frame, Pixels]:
    frames = {file: pixels for file, pixels in read.items() if pixels is not None}
    shapes = Counter(pixels.shape for pixels in frames.values())
    for file in [f for f, pixels in frames.items() if pixels.shape != shapes.most_common(1)[0][0]]:
        found.facts(file)["error"] = _ANOTHER_SHAPE
        del frames[file]
    return frames


def _search_video(found: _Found) -> None:
    """Of one video file, or of frames that are files of their own."""
    # SciPy's optimisers take a while to load.
    from taxasieve.imaging.extracting.tracking import animals_in

    files = list(found.unit.files)
    is_file = files[0].path.lower().endswith(VIDEO_SUFFIXES)
    try:
        video = Video(files[0].path) if is_file else _Stills(found)
        search, *_ = (found.search(file, video.shape) for file in files)
    except ImageError as error:
        for file in files:
            found.facts(file).setdefault("error", str(error))
        return

    def place(number: int) -> tuple[Frame, int | None]:
        return (video.files[number], None) if isinstance(video, _Stills) else (files[0], number)

    refused = 0

    def searched() -> Iterator[tuple[int, Segmented]]:
        nonlocal refused
        for number, frame in enumerate(in_video(video.play, search)):
            facts = found.facts(place(number)[0])
            if isinstance(frame, ImageError):
                refused += 1
                facts["error"] = f"in {refused:,} of its frames, {frame}" if is_file else str(frame)
                continue
            facts["searched"] += 1
            title = f"{facts['name']}, frame {number}" if is_file else facts["name"]
            found.offer_preview(title, frame.pixels, len(frame.patches), frame.cutouts)
            yield number, frame

    for views in animals_in(searched()):
        found.add([(*place(each.frame), each.cutout) for each in views])
    if isinstance(video, Video):
        facts = found.facts(files[0])
        facts["height"], facts["width"] = video.shape[:2]
        if (played := facts["searched"] + refused) < (1 - _SLACK) * video.frames - _SLACK_FRAMES:
            facts["error"] = f"only {played:,} of its {video.frames:,} frames can be played"


class _Stills:
    """Frames that are files of their own, as a video. `files` are those that have been played."""

    def __init__(self, found: _Found) -> None:
        self._found, self.files = found, list[Frame]()
        files = found.unit.files
        some = map(found.read, files[:: len(files) // RUN + 1])
        shapes = Counter(pixels.shape for pixels in some if pixels is not None)
        if not shapes:
            raise ImageError("it cannot be read")
        self.shape = shapes.most_common(1)[0][0]

    def play(self) -> Iterator[Pixels]:
        played = 0
        for file in self._found.unit.files:
            if (pixels := self._found.read(file)) is None:
                continue
            if pixels.shape != self.shape:
                self._found.facts(file)["error"] = _ANOTHER_SHAPE
                continue
            self.files[played : played + 1] = [file]
            played += 1
            yield np.ascontiguousarray(pixels)
