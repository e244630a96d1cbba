"""Lets in only a browser that has the key, and keeps other web pages in that browser out."""

import hmac
import re
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from taxasieve.core.files import digest

MAX_BODY_BYTES = 16 * 2**20
# Any port is accepted, since an SSH tunnel may use another than the server's.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_PAGES = ("/", "/station.html")
_ASKS_FOR_KEY, _ITS_STYLE = Path(__file__).parents[1] / "static" / "key.html", "/review.css"
# As long as browsers allow. Each visit starts it again.
_COOKIE_SECONDS = 400 * 24 * 3600
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _refusal(request: Request) -> Response | None:
    """The answer to a request that not even the key makes acceptable."""
    headers = request.headers
    host = headers.get("host", "")
    if not _LOOPBACK.fullmatch(host):
        return _error(403, "Open this page as 127.0.0.1 or localhost.")
    # A link from elsewhere, as in an alert, may open a page, which changes nothing.
    opening = request.scope["path"] in _PAGES and headers.get("sec-fetch-dest") == "document"
    foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not opening
    if foreign or headers.get("origin", f"http://{host}") != f"http://{host}":
        return _error(403, "Requests from other pages are refused.")
    if request.method == "POST":
        # No form can send this type, and no script elsewhere can without the server's consent.
        if not headers.get("content-type", "").startswith("application/json"):
            return _error(415, "Send JSON.")
        length = headers.get("content-length", "")
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            return _error(413, f"Send a stated length of at most {MAX_BODY_BYTES >> 20} MiB.")
    return None


def _error(status: int, text: str) -> Response:
    return JSONResponse({"error": text}, status)


class Guard:
    """Wraps the app. The key comes once in a page's address, and from then on in a cookie."""

    def __init__(self, app: ASGIApp, key: str) -> None:
        self._app, self._key = app, key
        # All ports of a host share their cookies, and a tunnel changes the port. A name made from
        # the key keeps two servers apart, wherever they are reached.
        self._cookie = f"taxasieve-{digest(key)}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        is_page = scope["path"] in _PAGES
        # People paste the whole address into the page that asks for the key.
        offered = request.query_params.get("key", "").rpartition("key=")[2] if is_page else ""
        has_key = self._fits(offered.strip()) or self._fits(request.cookies.get(self._cookie, ""))
        refusal = _refusal(request)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
                if is_page and has_key and not refusal:
                    # With "Strict", a link in an e-mail would arrive without the cookie.
                    MutableHeaders(scope=message)["Set-Cookie"] = (
                        f"{self._cookie}={self._key}; Max-Age={_COOKIE_SECONDS}; Path=/; "
                        "HttpOnly; SameSite=Lax"
                    )
            await send(message)

        answer = refusal or (self._admit(request) if has_key else self._turn_away(request))
        await answer(scope, receive, send_with_headers)

    def _fits(self, offered: str) -> bool:
        return hmac.compare_digest(offered.encode(), self._key.encode())

    def _admit(self, request: Request) -> ASGIApp:
        # This takes the key out of the address bar. A browser keeps the #fragment by itself.
        if request.scope["path"] in _PAGES and "key" in request.query_params:
            return RedirectResponse(request.scope["path"], 303)
        return self._app

    def _turn_away(self, request: Request) -> ASGIApp:
        if request.scope["path"] == _ITS_STYLE:
            return self._app
        if request.scope["path"] not in _PAGES:
            return _error(403, "This browser does not have the page's key. Reload to enter it.")
        page = _ASKS_FOR_KEY.read_text("utf-8")
        if "key" in request.query_params:
            page = page.replace('role="alert" hidden', 'role="alert"')
        return HTMLResponse(page, 403)
