"""Small IFCB bins of drawn organisms, a station that watches them, and a mock web server."""

import json
import threading
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import polars as pl

import taxasieve
from taxasieve.imaging.synthetic import draw
from taxasieve.station import record
from taxasieve.station.series import every_series
from taxasieve.station.status import status

RUN_SECONDS = 1200
CLEAR, BLOOM = {"detritus": 9}, {"detritus": 2, "chain": 7}
CLOGGED, EMPTY = {"detritus": 1, "ml": 0.08}, {}


@cache
def _drawn(taxon, number):
    return draw(taxon, np.random.default_rng(100 + number))


def bin_name(number):
    return f"D{datetime(2024, 5, 1) + timedelta(minutes=20 * number):%Y%m%dT%H%M%S}_IFCB999"


def bin_files(number, sizes):
    """`sizes` has the number of images of each taxon, and the volume as `ml` if that is not 5."""
    images = [_drawn(t, n) for t, size in sizes.items() if t != "ml" for n in range(size)]
    return files_of_bin(number, images, sizes.get("ml", 5))


def files_of_bin(number, images, millilitres=5):
    """From each file's name to its bytes."""
    lines, start, seconds = [], 0, RUN_SECONDS * millilitres / 5
    for roi, pixels in enumerate(images, 1):
        cells = [0] * 24
        cells[0], cells[1] = roi, seconds * roi / len(images)
        cells[15:18], cells[22] = (pixels.shape[1], pixels.shape[0], start), cells[1]
        lines.append(",".join(map(str, cells)) + "\n")
        start += pixels.size
    header = f"runTime: {seconds:g}\ninhibitTime: 0\nroiCount: {len(images)}\n"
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


class Station:
    def __init__(self, model, folder):
        self.model, self.folder = model, folder
        self.bins, self.out, self.counts = folder / "bins", folder / "out", folder / "counts.csv"
        (folder / "taxa.csv").write_text("label,alert_per_ml\nchain,1\n")
        self.bins.mkdir()

    def messages(self, bins=None, **options):
        """Let these bins come, look once, and return what was raised."""
        for number, sizes in (bins or {}).items():
            write_bin(self.bins, number, sizes)
        usual = {"counts": self.counts, "taxa": self.folder / "taxa.csv", "settle": 0, "threads": 1}
        return taxasieve.watch(self.model, self.bins, self.out, once=True, **usual | options)

    def __call__(self, bins=None, **options):
        found = self.messages(bins, **options)
        return [(alert["event"], alert["sample"]) for alert in found if alert["kind"] != "drift"]

    def status(self):
        with record.opened(self.out, write=False) as db:
            return status(db, every_series(db))

    def is_as_counted(self):
        clean = self.folder / "clean.csv"
        taxasieve.count(self.out, clean, taxa=self.folder / "taxa.csv", overwrite=True)
        return self.counts.read_text() == clean.read_text()

    def samples(self):
        return pl.read_csv(self.counts)["sample"].unique(maintain_order=True).to_list()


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

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()
