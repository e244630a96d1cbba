"""Runs `taxasieve review` as a user does, for tests."""

import re
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import httpx
import uvicorn

from taxasieve.api.reviewing.review import read_again
from taxasieve.reviewing.server.app import make_app
from taxasieve.reviewing.server.guard import Guard
from taxasieve.reviewing.session import Session
from taxasieve.store.review.reviewed import open_reviewed


@contextmanager
def serving(folder, *options):
    """Yield the address that the server prints, with its key, and the process."""
    command = [sys.executable, "-m", "taxasieve", "review", str(folder), "--no-browser"]
    command += options or ["--port", "0", "--reviewer", "Ann"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while not (address := re.search(r"http://127\.0\.0\.1:\d+/\?key=\w+", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            yield address.group(), process
        finally:
            process.kill()
        rest = process.stderr.read()
        assert "Traceback" not in rest, rest


@contextmanager
def serving_here(folder):
    """The same server in a thread, which starts seconds sooner. There is no process to yield."""
    session = Session(open_reviewed(folder))
    with closing(session.index), socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = Guard(make_app(session, "Ann", read_again), "k")
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", lifespan="off"))
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/?key=k", None
        finally:
            server.should_exit = True
            thread.join()


def without_key(address):
    return address.partition("?")[0]


@contextmanager
def admitted(address):
    """Yield a client that has opened the printed address, and so holds the cookie."""
    with httpx.Client(base_url=without_key(address), trust_env=False, timeout=None) as client:
        client.get(address, follow_redirects=True).raise_for_status()
        yield client
