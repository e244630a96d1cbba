"""The review page's calls for queues, pictures, decisions, classes and exports."""

import base64
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response

from taxasieve.core.errors import ImageError, TaxasieveError
from taxasieve.embeddings.store import is_embedded
from taxasieve.formats.pixels import load_images
from taxasieve.reviewing.audit_calls import AuditCalls
from taxasieve.reviewing.classes import class_names, class_sizes
from taxasieve.reviewing.explorer import SUGGESTED, Explorer
from taxasieve.reviewing.exports.decisions import ExportFormat, download
from taxasieve.reviewing.queues.catalogue import NEW_GROUP
from taxasieve.reviewing.queues.ledger import Json
from taxasieve.reviewing.server.arguments import Ids, Number, Seen, StepName, Text
from taxasieve.reviewing.session import PAGE_IMAGES, Session
from taxasieve.station.record import path_of
from taxasieve.store.images import encode_png
from taxasieve.store.particles.folder import READER as PARTICLES
from taxasieve.store.review.class_changes import change_class, changed
from taxasieve.store.review.decisions import ConflictError, Decisions
from taxasieve.store.review.group_labels import Member
from taxasieve.store.review.steps import Step, undo_step

_THUMBNAIL_SIDE = 400
_FULL_SIDE = 2400
_DOWNLOADS = {
    "table": "decisions.csv",
    "audits": "audits.csv",
    "groups": "group-labels.csv",
    "ecotaxa": "ecotaxa_validated.tsv",
    "folders": "folders",
}


class Calls:
    def __init__(self, session: Session, reviewer: str) -> None:
        self._session = session
        self._reviewer = reviewer
        self.audits, self.explorer = AuditCalls(session), Explorer(session)
        self._examples = session.results.examples()

    def start(self) -> Json:
        results, individuals = self._session.results, self._session.index.individuals
        some = self._session.index.images_of(
            range(0, len(individuals), len(individuals) // 200 + 1)
        )
        return {
            "name": str(results.folder.resolve()),
            "reviewer": self._reviewer,
            "has_model": self._session.has_model,
            "has_frames": PARTICLES in some["reader"],
            "watched": (watched := path_of(results.folder).exists()),
            "embedded": is_embedded(results) and not watched,
            "samples": self._session.samples.to_dicts(),
            "usual_side": some.select(pl.max_horizontal("width", "height").median()).item(),
        }

    def overview(
        self, queue: Text | None = None, sample: Text | None = None, decided: bool = False
    ) -> Json:
        audits = self.audits.known().values()
        return self._session.overview(queue, sample, decided) | {
            "looked_at": self.explorer.ready,
            "audit_names": self.audits.names(),
            "audits": [{"number": a.number, "name": a.name, "blind": a.blind} for a in audits],
        }

    def page(
        self,
        queue: Text,
        taxon: Text | None = None,
        sample: Text | None = None,
        start: Number = 0,
        decided: bool = False,
    ) -> Json:
        if queue == SUGGESTED and not start:
            self.explorer.suggest()
        return self._session.page(queue, taxon, sample, start, decided)

    def pictures(self, ids: Ids, full: bool = False) -> Json:
        return {"pictures": _pictures(self._session.index.images(ids), full)}

    def references(self, label: Text) -> Json:
        """Examples from training, or else the latest images that were given the label."""
        labels = self._session.ledger.now()
        examples = self._examples.with_columns(changed(pl.col("label"), labels.changes))
        rows = examples.filter(pl.col("label") == label)["png", "width", "height"].rows()
        if found := [{"url": _data_url(png), "width": w, "height": h} for png, w, h in rows]:
            return {"references": found}
        own = labels.seen.filter(pl.col("label") == label)
        own = own.filter(~self._session.archived[own["number"].to_numpy()])
        latest = own.top_k(6, by="action")["number"]
        images = self._session.index.images_of(latest).unique("number", maintain_order=True)
        shown = zip(_pictures(images, False), images["width", "height"].to_dicts(), strict=True)
        return {"references": [], "decided": [each | size for each, size in shown if "url" in each]}

    def states(self, ids: Ids) -> Json:
        return self._session.ledger.states_by_id(ids)

    def decide_all(
        self,
        step: StepName,
        who: Text,
        class_revision: Number,
        labels: Annotated[list[tuple[Text | None, Seen]], Field(max_length=PAGE_IMAGES)],
        queue: Text = "",
    ) -> Json:
        """Save each label for its ids, which come with the revisions last seen: all, or none."""
        if len(given := dict(labels)) < len(labels):
            raise TaxasieveError("Each label may come only once.")

        def work(store: Decisions) -> Json:
            self._session.decide_all(store, given, who, queue)
            return {}

        ids = [name for seen in given.values() for name in seen]
        return self._session.step(Step(step, who, class_revision), work, given, ids)

    def name_new_group(
        self,
        step: StepName,
        who: Text,
        class_revision: Number,
        group: Number,
        label: Text,
        seen: Seen,
        sample: Text | None = None,
    ) -> Json:
        """Label what is left of a group of unfamiliar look-alikes, or of its part in one sample.

        Only the members that were `seen` become decisions. The others' label is assumed.
        """
        session = self._session

        def ids_of(numbers: np.ndarray) -> list[Member]:
            images = session.index.images_of(numbers.tolist()).filter(view=0)
            return images.select("id", pl.col("pixel_hash").cast(pl.String)).rows()

        def work(store: Decisions) -> Json:
            members = session.left_in(f"{NEW_GROUP}{group}", sample)
            return session.name_members(store, group, members, ids_of, label, who, seen)

        return session.step(Step(step, who, class_revision), work, [label], [*seen])

    def undo_step(self, step: StepName, who: Text, ids: Ids | None = None) -> Json:
        """The answer has the states of `ids`, and whether there was such a step to be `undone`."""
        return {"undone": undo_step(self._session.store, step, who)} | self.states(ids or [])

    def classes(self) -> Json:
        labels = self._session.ledger.now()
        predictions = self._session.choices(labels)["prediction"]
        return {"classes": class_sizes(self._session.results.manifest, labels, predictions)}

    def change_class(
        self, step: StepName, who: Text, class_revision: Number, old: Text, new: Text | None
    ) -> Json:
        """Rename the class `old`, merge it into `new` if that exists, or drop it for None."""

        def work(store: Decisions) -> Json:
            names = class_names(self._session.results.manifest, self._session.ledger.now())
            if old not in names:
                raise ConflictError(f"Nothing was saved: there is no class '{old}' now.")
            change_class(store, old, new, who, names)
            return {}

        return self._session.step(Step(step, who, class_revision), work, [old, new])

    def export(self, format: ExportFormat) -> Response:
        # Beside the results, because the system's temporary folder may be small or in memory.
        scratch = tempfile.TemporaryDirectory(dir=self._session.store.path.parent, prefix="export-")
        path = Path(scratch.name, _DOWNLOADS[format])
        try:
            download(self._session.results, path, format)
            if path.is_dir():
                path = Path(shutil.make_archive(str(path), "zip", path))
        except BaseException:
            scratch.cleanup()
            raise
        return FileResponse(path, filename=path.name, background=BackgroundTask(scratch.cleanup))


def _data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _pictures(images: pl.DataFrame, full: bool) -> list[Json]:
    """Each image's `id` and `view`, with its `url` or its `error`.

    They travel in batches, since opening an archive can cost more than a page of its images.
    """
    found = images.select("id", "view").to_dicts()
    for entry, pixels in zip(found, load_images(images), strict=True):
        if isinstance(pixels, ImageError):
            entry["error"] = str(pixels)
        else:
            entry["url"] = _data_url(encode_png(pixels, _FULL_SIDE if full else _THUMBNAIL_SIDE))
    return found
