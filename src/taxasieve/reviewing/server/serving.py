"""Serves the review page on this computer."""

import socket
import tempfile
import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import uvicorn

from taxasieve.core.errors import TaxasieveError, log
from taxasieve.counting.audits.marks import renew_marks_and_tables
from taxasieve.formats.tables.origins import Table, optional_origin
from taxasieve.prediction.doubts import warn_if_outdated
from taxasieve.reviewing.server.app import make_app
from taxasieve.reviewing.server.guard import Guard
from taxasieve.reviewing.server.key import key_for
from taxasieve.reviewing.session import Session
from taxasieve.store.review.decisions import reviewer_name
from taxasieve.store.review.reviewed import open_reviewed

_USUAL_PORT = 8765
# How long a browser gets to start and read the file that leads it to the page.
_OPENING_SECONDS = 60


def serve(
    results: Path,
    port: int | None,
    browser: bool,
    reviewer: str | None,
    samples: Table | None,
    read_again: Callable[[Path], None],
) -> None:
    """Until interrupted. The arguments are those of `taxasieve.review`, and of `make_app`."""
    who = reviewer_name(reviewer)
    warn_if_outdated(opened := open_reviewed(results))
    key = key_for(opened.folder)
    session = Session(renew_marks_and_tables(opened), optional_origin(samples, "samples"))
    with closing(session.index), _listen(port) as listener:
        app = Guard(make_app(session, who, read_again), key)
        config = uvicorn.Config(
            app, log_config=None, ws="none", lifespan="off", timeout_graceful_shutdown=5
        )
        # A thread of its own lets this run where an event loop already does, as in a notebook.
        server = uvicorn.Server(config)
        serving = threading.Thread(target=server.run, args=([listener],))
        serving.start()
        try:
            with suppress(KeyboardInterrupt), ExitStack() as opening:
                address = f"http://127.0.0.1:{listener.getsockname()[1]}/?key={key}"
                log.info(f"Review at {address}")
                log.info("Each decision is saved as you make it. Press Ctrl+C here to stop.")
                if browser:
                    _open_in_browser(address, opening)
                opened_by = time.monotonic() + _OPENING_SECONDS
                # Not `join`: interrupting it makes Python 3.11 take the thread for finished.
                while serving.is_alive():
                    time.sleep(0.5)
                    if time.monotonic() > opened_by:
                        opening.close()
        finally:
            server.should_exit = True
            serving.join()


def _open_in_browser(address: str, opening: ExitStack) -> None:
    """Open a private file that leads to the address, since all users can read a command line.

    The file lies in the home folder until `opening` closes. Ubuntu's browsers are confined, and
    can read neither hidden folders nor the temporary one.
    """
    try:
        folder = tempfile.TemporaryDirectory(prefix="taxasieve-opening-", dir=Path.home())
        path = Path(opening.enter_context(folder), "review.html")
        path.touch(0o600)
        path.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={address}">')
    except OSError as error:
        log.warning(f"Cannot open your browser ({error}). Open the address above yourself.")
    else:
        webbrowser.open(path.as_uri())


def _listen(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", _USUAL_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return _listen(0)
        raise TaxasieveError(
            f"Cannot listen on port {port}; another program may be using it. "
            "Choose another --port, or leave it out."
        ) from error
    # Connections inherit this. Without it each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
