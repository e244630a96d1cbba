"""Small IFCB bins of drawn organisms, and a web server that takes notes."""

import json
import threading
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np

from taxasieve.data.synthetic import draw

RUN_SECONDS = 1200


@cache
def _drawn(taxon, number):
    return draw(taxon, np.random.default_rng(100 + number))


def bin_name(number):
    return f"D{datetime(2024, 5, 1) + timedelta(minutes=20 * number):%Y%m%dT%H%M%S}_IFCB999"


def bin_files(number, sizes):
    return files_of_bin(number, [_drawn(t, n) for t, size in sizes.items() for n in range(size)])


def files_of_bin(number, images):
    """From each file's name to its bytes. The volume is 5 mL."""
    lines, start = [], 0
    for roi, pixels in enumerate(images, 1):
        cells = [0] * 24
        cells[0], cells[1] = roi, RUN_SECONDS * roi / len(images)
        cells[15:18], cells[22] = (pixels.shape[1], pixels.shape[0], start), cells[1]
        lines.append(",".join(map(str, cells)) + "\n")
        start += pixels.size
    header = f"runTime: {RUN_SECONDS}\ninhibitTime: 0\nroiCount: {len(images)}\n"
    contents = {
        ".adc": "".join(lines).encode(),
        ".roi": b"".join(pixels.tobytes() for pixels in images),
        ".hdr": header.encode(),
    }
    return {bin_name(number) + suffix: data for suffix, data in contents.items()}


def write_bin(folder, number, sizes):
    folder.mkdir(exist_ok=True)
    for name, data in bin_files(number, sizes).items():
        (folder / name).write_bytes(data)


@contextmanager
def mock_server(answer):
    """Yield its `host:port`. `answer(path, body)` gives a status and a value to send as JSON."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, value = answer(self.path, json.loads(body) if body else None)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"" if value is None else json.dumps(value).encode())

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()
