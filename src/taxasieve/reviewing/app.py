"""The page's files and its calls. Each call is a POST of one JSON object to /api/NAME."""

import shutil
import tempfile
import threading
from pathlib import Path
from typing import Annotated

import polars as pl
from pydantic import Field, ValidationError, validate_call
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from taxasieve.counting.audits.drawing import start_audit
from taxasieve.data.decisions import ConflictError
from taxasieve.data.errors import TaxasieveError
from taxasieve.data.results import ResultsManifest, open_results
from taxasieve.embeddings.store import is_embedded
from taxasieve.reviewing import pictures
from taxasieve.reviewing.arguments import Ids, Number, Seen, Text
from taxasieve.reviewing.audit_view import AuditView
from taxasieve.reviewing.explorer import SUGGESTED, Explorer
from taxasieve.reviewing.exploring_calls import ExploringCalls
from taxasieve.reviewing.export import ExportFormat, download
from taxasieve.reviewing.ledger import Json
from taxasieve.reviewing.session import PAGE_IMAGES, Session
from taxasieve.reviewing.station_calls import StationCalls
from taxasieve.station.record import path_of

_STATIC = Path(__file__).with_name("static")
# Stated here because on Windows the registry can give scripts a type that browsers refuse.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_DOWNLOADS = {
    "table": "decisions.csv",
    "audits": "audits.csv",
    "groups": "group-labels.csv",
    "ecotaxa": "ecotaxa_validated.tsv",
    "folders": "folders",
}


class Calls:
    """Each public method is a call. Its annotations check the request."""

    def __init__(self, session: Session, reviewer: str) -> None:
        self._session = session
        self._reviewer = reviewer
        self._audits, self.explorer = AuditView(session), Explorer(session)
        self._examples = session.results.examples()

    def start(self) -> Json:
        results, individuals = self._session.results, self._session.index.individuals
        given = individuals["label"].drop_nulls().unique().to_list()
        some = self._session.index.images_of(
            range(0, len(individuals), len(individuals) // 200 + 1)
        )
        return {
            "name": str(results.folder.resolve()),
            "reviewer": self._reviewer,
            "classes": [*results.manifest.classes * self._session.has_model, *given],
            "has_model": self._session.has_model,
            "watched": (watched := path_of(results.folder).exists()),
            "embedded": is_embedded(results) and not watched,
            "samples": self._session.samples.to_dicts(),
            "usual_side": some.select(pl.max_horizontal("width", "height").median()).item(),
        }

    def overview(self, queue: Text | None = None, sample: Text | None = None) -> Json:
        audits = self._audits.known().values()
        return self._session.overview(sample) | {
            "looked_at": self.explorer.ready,
            "audit_names": self._audits.names(),
            "audits": [{"number": a.number, "name": a.name, "blind": a.blind} for a in audits],
            "taxa": self._session.taxa(queue, sample) if queue else [],
        }

    def page(
        self, queue: Text, taxon: Text | None = None, sample: Text | None = None, start: Number = 0
    ) -> Json:
        if queue == SUGGESTED and not start:
            self.explorer.suggest()
        return self._session.page(queue, taxon, sample, start)

    def pictures(self, ids: Ids, full: bool = False) -> Json:
        return {"pictures": pictures.pictures(self._session.index.images(ids), full)}

    def references(self, label: Text) -> Json:
        """Examples from training, or else the latest images that were given the label."""
        if found := pictures.references(self._examples, label):
            return {"references": found}
        latest = self._session.decided().filter(pl.col("label") == label)["number"].head(6)
        images = self._session.index.images_of(latest).unique("number", maintain_order=True)
        shown = zip(
            pictures.pictures(images, False), images["width", "height"].to_dicts(), strict=True
        )
        return {"references": [], "decided": [each | size for each, size in shown if "url" in each]}

    def states(self, ids: Ids) -> Json:
        return {"states": self._session.ledger.states_by_id(ids)}

    def decide(
        self,
        seen: Seen,
        label: Text | None,
        who: Text,
        queue: Text = "",
    ) -> Json:
        return {"action": self._session.decide(seen, label, who, queue)} | self.states(list(seen))

    def undo(self, action: Number, who: Text) -> Json:
        return self.states(self._session.store.undo(action, who=who))

    def decide_all(
        self,
        labels: Annotated[list[tuple[Text | None, Seen]], Field(max_length=PAGE_IMAGES)],
        who: Text,
        queue: Text = "",
    ) -> Json:
        """Several labels, each with its `seen`. All are saved, or none."""
        if len(dict(labels)) < len(labels):
            raise TaxasieveError("Each label may come only once.")
        actions = self._session.decide_all(dict(labels), who, queue)
        return {"actions": actions} | self.states([name for _, seen in labels for name in seen])

    def undo_all(self, actions: list[Number], who: Text, ids: Ids) -> Json:
        """All are undone, or none. The answer has the states of `ids`."""
        self._session.store.undo_all(actions, who=who)
        return self.states(ids)

    def start_audit(self, name: Text, samples: list[Text], blind: bool, who: Text) -> Json:
        return {"audit": start_audit(self._session.results, name, samples, who=who, blind=blind)}

    def abandon_audit(self, audit: Number, who: Text) -> Json:
        self._audits.abandon(audit, who)
        return {}

    def audit_page(self, audit: Number) -> Json:
        return self._audits.page(audit)

    def audit_estimates(
        self, audit: Number, within: Annotated[float, Field(gt=0, lt=1e9)], relative: bool
    ) -> Json:
        return self._audits.estimates(audit, within, relative)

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


class _Answerers:
    """The objects that answer calls. Loading a page renews them if the results have grown."""

    def __init__(self, session: Session, reviewer: str) -> None:
        self._reviewer, self._lock = reviewer, threading.Lock()
        self._use(session)

    def _use(self, session: Session) -> None:
        calls, self._session = Calls(session, self._reviewer), session
        every = calls, ExploringCalls(calls.explorer), StationCalls(session.results.folder)
        self._by_kind = {type(each): each for each in every}

    def of(self, kind: type, name: str) -> object:
        if name == "start":
            with self._lock:
                was = self._session.results
                now = ResultsManifest.load(was.folder)
                if now.parts != was.manifest.parts and len(now.finished_shards) == now.shards:
                    self._use(Session(open_results(was.folder), self._session.sample_table))
        return self._by_kind[kind]


def _call_route(kind: type, name: str, answerers: _Answerers) -> Route:
    checked = validate_call(getattr(kind, name))

    async def endpoint(request: Request) -> Response:
        try:
            arguments = dict(await request.json())
        except (ValueError, TypeError, RecursionError):
            return JSONResponse({"error": "The request is not a JSON object."}, 400)
        try:
            answer = await run_in_threadpool(lambda: checked(answerers.of(kind, name), **arguments))
        except ValidationError as error:
            first = error.errors()[0]
            return JSONResponse({"error": f"{first['loc'][0]!a}: {first['msg']}."}, 400)
        except (TaxasieveError, OSError) as error:
            status = 409 if isinstance(error, ConflictError) else 400
            return JSONResponse({"error": str(error)}, status)
        return answer if isinstance(answer, Response) else JSONResponse(answer)

    return Route(f"/api/{name}", endpoint, methods=["POST"])


def _file_route(path: Path) -> Route:
    def endpoint(request: Request) -> Response:
        return FileResponse(path, media_type=_TYPES[path.suffix])

    return Route("/" if path.name == "index.html" else f"/{path.name}", endpoint)


def make_app(session: Session, reviewer: str) -> Starlette:
    answerers = _Answerers(session, reviewer)
    routes = [
        _call_route(kind, name, answerers)
        for kind in (Calls, ExploringCalls, StationCalls)
        for name in vars(kind)
        if not name.startswith("_")
    ]
    routes += [_file_route(path) for path in _STATIC.iterdir() if path.suffix in _TYPES]
    return Starlette(routes=routes)
