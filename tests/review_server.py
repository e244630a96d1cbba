"""Runs `taxasieve review` as a user does, for tests."""

import re
import subprocess
import sys
from contextlib import contextmanager

import httpx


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


def without_key(address):
    return address.partition("?")[0]


@contextmanager
def admitted(address):
    """Yield a client that has opened the printed address, and so holds the cookie."""
    with httpx.Client(base_url=without_key(address), trust_env=False, timeout=None) as client:
        client.get(address, follow_redirects=True).raise_for_status()
        yield client
