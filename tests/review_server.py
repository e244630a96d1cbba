"""Runs `taxasieve review` as a user does, for tests."""

import re
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def serving(folder, *options):
    """Yield the server's address and its process."""
    command = [sys.executable, "-m", "taxasieve", "review", str(folder), "--no-browser"]
    command += options or ["--port", "0", "--reviewer", "Ann"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while not (address := re.search(r"http://127\.0\.0\.1:\d+/", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            yield address.group(), process
        finally:
            process.kill()
        rest = process.stderr.read()
        assert "Traceback" not in rest, rest
