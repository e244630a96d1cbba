"""The server's routes: the pages' files, and their calls, each a POST of one JSON object."""

import threading
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from taxasieve.core.errors import TaxasieveError
from taxasieve.reviewing.audit_calls import AuditCalls
from taxasieve.reviewing.calls import Calls
from taxasieve.reviewing.exploring_calls import ExploringCalls
from taxasieve.reviewing.frame_calls import FrameCalls
from taxasieve.reviewing.queues.ledger import Json
from taxasieve.reviewing.session import Session
from taxasieve.reviewing.station_calls import StationCalls
from taxasieve.store.results import ResultsManifest, open_results
from taxasieve.store.review.decisions import ConflictError

_STATIC = Path(__file__).parents[1] / "static"
# Stated here because on Windows the registry can give scripts a type that browsers refuse.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def make_app(
    session: Session, reviewer: str, read_again: Callable[[Path], None] | None = None
) -> Starlette:
    """`read_again` brings a results folder up to date, after a frame was corrected."""
    current, station = _CurrentCalls(session, reviewer), StationCalls(session.results.folder)

    def follow() -> None:
        if read_again:
            read_again(session.results.folder)
        current.renewed()

    frames = FrameCalls(lambda: current.session, follow)
    routes = [
        _post("/api/start", Calls.start, current.renewed),
        _post("/api/overview", Calls.overview, current.reviewing),
        _post("/api/page", Calls.page, current.reviewing),
        _post("/api/pictures", Calls.pictures, current.reviewing),
        _post("/api/references", Calls.references, current.reviewing),
        _post("/api/states", Calls.states, current.reviewing),
        _post("/api/decide_all", Calls.decide_all, current.reviewing),
        _post("/api/name_new_group", Calls.name_new_group, current.reviewing),
        _post("/api/undo_step", Calls.undo_step, current.reviewing),
        _post("/api/classes", Calls.classes, current.reviewing),
        _post("/api/change_class", Calls.change_class, current.reviewing),
        _post("/api/start_audit", AuditCalls.start, current.auditing),
        _post("/api/abandon_audit", AuditCalls.abandon, current.auditing),
        _post("/api/audit_page", AuditCalls.page, current.auditing),
        _post("/api/audit_estimates", AuditCalls.estimates, current.auditing),
        _post("/api/export", Calls.export, current.reviewing),
        _post("/api/prepare", ExploringCalls.prepare, current.exploring),
        _post("/api/standing", ExploringCalls.standing, current.exploring),
        _post("/api/groups", ExploringCalls.groups, current.exploring),
        _post("/api/group_map", ExploringCalls.group_map, current.exploring),
        _post("/api/group", ExploringCalls.group, current.exploring),
        _post("/api/name_group", ExploringCalls.name_group, current.exploring),
        _post("/api/split_group", ExploringCalls.split_group, current.exploring),
        _post("/api/regroup", ExploringCalls.regroup, current.exploring),
        _post("/api/move_members", ExploringCalls.move_members, current.exploring),
        _post("/api/neighbours", ExploringCalls.neighbours, current.exploring),
        _post("/api/like", ExploringCalls.like, current.exploring),
        _post("/api/reject", ExploringCalls.reject, current.exploring),
        _post("/api/frame_of", FrameCalls.frame_of, lambda: frames),
        _post("/api/next_frame", FrameCalls.next_frame, lambda: frames),
        _post("/api/edit_frame", FrameCalls.edit_frame, lambda: frames),
        _post("/api/station", StationCalls.station, lambda: station),
        _post("/api/station_plots", StationCalls.station_plots, lambda: station),
        *(_file(path) for path in _STATIC.rglob("*") if path.suffix in _TYPES),
    ]
    return Starlette(routes=routes)


class _CurrentCalls:
    """Holds the objects that answer calls, which are replaced when the results change."""

    def __init__(self, session: Session, reviewer: str) -> None:
        self._reviewer, self._lock = reviewer, threading.Lock()
        self._use(session)

    def _use(self, session: Session) -> None:
        self.session, self._calls = session, Calls(session, self._reviewer)
        self._exploring = ExploringCalls(self._calls.explorer)

    def reviewing(self) -> Calls:
        return self._calls

    def auditing(self) -> AuditCalls:
        return self._calls.audits

    def exploring(self) -> ExploringCalls:
        return self._exploring

    def renewed(self) -> Calls:
        """For a page that is loading: open the results again if they have changed and are whole."""
        with self._lock:
            was = self.session.results
            now = ResultsManifest.load(was.folder)
            changed = (now.parts, now.archived) != (was.manifest.parts, was.manifest.archived)
            if changed and len(now.finished_shards) == now.shards:
                self._use(Session(open_results(was.folder), self.session.sample_table))
        return self._calls


def _post(path: str, method: Callable[..., Json | Response], owner: Callable[[], object]) -> Route:
    """Call `method` on `owner()`, with the request's fields checked against its annotations."""
    checked = validate_call(method)

    async def endpoint(request: Request) -> Response:
        try:
            arguments = dict(await request.json())
        except (ValueError, TypeError, RecursionError):
            return JSONResponse({"error": "The request is not a JSON object."}, 400)
        try:
            answer = await run_in_threadpool(lambda: checked(owner(), **arguments))
        except ValidationError as error:
            first = error.errors()[0]
            return JSONResponse({"error": f"{first['loc'][0]!a}: {first['msg']}."}, 400)
        except ConflictError as error:
            return JSONResponse({"error": str(error)}, 409)
        except (TaxasieveError, OSError) as error:
            return JSONResponse({"error": str(error)}, 400)
        return answer if isinstance(answer, Response) else JSONResponse(answer)

    return Route(path, endpoint, methods=["POST"])


def _file(path: Path) -> Route:
    def endpoint(request: Request) -> Response:
        return FileResponse(path, media_type=_TYPES[path.suffix])

    address = path.relative_to(_STATIC).as_posix()
    return Route("/" if address == "index.html" else f"/{address}", endpoint)
