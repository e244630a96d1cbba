"""Keeps other web pages in the user's browser away from the server."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 16 * 2**20
# Any port is accepted, since an SSH tunnel may use another than the server's.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _refusal(scope: Scope) -> tuple[int, str] | None:
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    if not _LOOPBACK.fullmatch(host):
        return 403, "Open this page as 127.0.0.1 or localhost."
    # A link from elsewhere may open the page itself, which changes nothing.
    opening = scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"
    foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not opening
    if foreign or headers.get("origin", f"http://{host}") != f"http://{host}":
        return 403, "Requests from other pages are refused."
    if scope["method"] == "POST":
        # No form can send this type, and no script elsewhere can without the server's consent.
        if not headers.get("content-type", "").startswith("application/json"):
            return 415, "Send JSON."
        length = headers.get("content-length", "")
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            return 413, f"Send a stated length of at most {MAX_BODY_BYTES >> 20} MiB."
    return None


def guarded(app: ASGIApp) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = _refusal(scope) if scope["type"] == "http" else None
        answer = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else app
        await answer(scope, receive, send_with_headers)

    return guard
