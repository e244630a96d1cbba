"""The page's calls for seeing a particle in its frame, and for correcting what was found there."""

import base64
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import cv2
from pydantic import BaseModel, Field

from taxasieve.core.errors import TaxasieveError
from taxasieve.extraction.editing import FoundFrame
from taxasieve.imaging.extracting.backgrounds import Box, reduced
from taxasieve.reviewing.queues.ledger import Json
from taxasieve.reviewing.server.arguments import Ids, Number, Text
from taxasieve.reviewing.session import Session
from taxasieve.store.particles.folder import READER, located, unpacked

# Of a larger frame, a square of this side is shown. A picture has up to the second on a side.
_LARGEST_WINDOW, _LARGEST_PICTURE = 7000, 3600
Coordinate = Annotated[float, Field(gt=-1e6, lt=1e6)]


class Place(BaseModel):
    """A frame, and the point that is looked at. `folder` is counted in the order of opening."""

    folder: Number
    name: Text
    number: Number | None
    part: Text
    x: Coordinate
    y: Coordinate


class FrameCalls:
    def __init__(self, session: Callable[[], Session], follow: Callable[[], None]) -> None:
        """`follow` brings the results up to date with their inputs."""
        self._session, self._follow = session, follow
        self._folders: list[Path] = []
        self._lock = threading.Lock()

    def frame_of(self, id: Text) -> Json:
        """The frame of a particle, which is `selected`."""
        images = self._session().index.images([id]).filter(reader=READER, view=0)
        if images.is_empty():
            raise TaxasieveError("This image was not cut out of a frame by `taxasieve extract`.")
        part = Path(images["path"][0])
        row = located(part).filter(member=images["member"][0]).row(0, named=True)
        frame = FoundFrame.holding(part, row)
        point = row["x"] + row["width"] / 2, row["y"] + row["height"] / 2
        own = [each["id"] for each in frame.particles if id.endswith(each["id"])]
        return self._shown(frame, point, picture=True) | {"selected": own}

    def next_frame(self, place: Place, step: Literal[-1, 1]) -> Json:
        if (frame := self._frame(place).neighbour(step)) is None:
            raise TaxasieveError(f"This is the {'last' if step > 0 else 'first'} frame.")
        return self._shown(frame, (place.x, place.y), picture=True)

    def edit_frame(
        self,
        place: Place,
        action: Literal["add", "delete", "split", "join", "undo"],
        revision: Number,
        who: Text,
        ids: Ids,
        line: tuple[Coordinate, Coordinate, Coordinate, Coordinate] = (0, 0, 0, 0),
    ) -> Json:
        """`line` is what was dragged: the corners of a box, or two points of a cut.

        The answer has a `problem` if the correction was saved and the results could not follow.
        """
        if not who.strip():
            raise TaxasieveError("Nothing was saved: enter your name at the top first.")
        with self._lock:
            frame, (x, y, far_x, far_y) = self._frame(place), line
            if action == "add":
                sides = min(x, far_x), min(y, far_y), abs(far_x - x), abs(far_y - y)
                frame.add(Box(*map(round, sides)), revision, who)
            elif action == "split":
                frame.split("".join(ids[:1]), (x, y), (far_x, far_y), revision, who)
            elif action == "undo":
                frame.undo(revision)
            else:
                (frame.join if action == "join" else frame.delete)(ids, revision, who)
            problem = None
            try:
                self._follow()
            except (TaxasieveError, OSError) as error:
                problem = (
                    f"That is saved, but is in no count until the images are read again. {error}"
                )
            return self._shown(self._frame(place), (place.x, place.y), False) | {"problem": problem}

    def _frame(self, place: Place) -> FoundFrame:
        if place.folder >= len(self._folders):
            raise TaxasieveError("The server has been started again. Open the frame once more.")
        return FoundFrame.named(self._folders[place.folder], place.name, place.number, place.part)

    def _shown(self, frame: FoundFrame, point: tuple[float, float], picture: bool) -> Json:
        if frame.folder not in self._folders:
            self._folders.append(frame.folder)
        pixels = frame.canvas.pixels
        sides = [min(side, _LARGEST_WINDOW) for side in pixels.shape[1::-1]]
        x, y = (
            min(max(round(middle - side / 2), 0), whole - side)
            for middle, side, whole in zip(point, sides, pixels.shape[1::-1], strict=True)
        )
        window, factor = Box(x, y, *sides), -(-max(sides) // _LARGEST_PICTURE)
        place = {"folder": self._folders.index(frame.folder), "name": frame.facts["name"]}
        place |= {"number": frame.number, "part": frame.part.name, "x": point[0], "y": point[1]}
        shown = {
            "place": place,
            "window": window,
            "is_whole": window == Box.of(pixels),
            "revision": frame.revision,
            "is_video": frame.is_video,
            "particles": [_outlined(each) for each in frame.particles if _is_in(each, window)],
        }
        if picture:
            small = reduced(pixels[window.window], factor)
            jpeg = cv2.imencode(".jpg", small if small.ndim == 2 else small[..., ::-1])[1].tobytes()
            shown["url"] = "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
        return shown


def _is_in(particle: Json, window: Box) -> bool:
    x, y = particle["x"] - window.x, particle["y"] - window.y
    return bool(-particle["width"] < x < window.width and -particle["height"] < y < window.height)


def _outlined(particle: Json) -> Json:
    box = [particle[name] for name in Box._fields]
    lines = cv2.findContours(unpacked(particle), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_TC89_L1)[0]
    path = "".join(f"M{' '.join(map(str, (line + box[:2]).ravel()))}Z" for line in lines)
    marks = {name: particle[name] for name in ("id", "clump", "counted", "drawn")}
    return marks | {"box": box, "outline": path}
