"""Cuts the organisms out of the frames that arrive at a station."""

from dataclasses import dataclass, field
from pathlib import Path

from taxasieve.core.errors import log
from taxasieve.extraction.job import Job
from taxasieve.extraction.settings import Settings
from taxasieve.formats.frames.listing import list_frames
from taxasieve.store.particles.folder import is_particles


@dataclass
class FrameArrivals:
    """A frame that is still being written cannot be read, and is searched once it has changed."""

    inputs: list[str]
    folder: Path
    settings: Settings
    threads: int
    _told: set[str] = field(default_factory=set)

    def require_suitable(self) -> None:
        Job.of([], self.folder, self.settings, overwrite=False)

    def has_particles(self) -> bool:
        return is_particles(self.folder)

    def extract(self) -> None:
        frames = list_frames([*map(Path, self.inputs)], self._tell)
        if frames and not (job := Job.of(frames, self.folder, self.settings, False)).is_done():
            for name, error in job.run(1, 1, self.threads)["unreadable"].items():
                self._tell(f"{name}: {error}.")

    def _tell(self, warning: str) -> None:
        if warning not in self._told:
            self._told.add(warning)
            log.warning(warning)
