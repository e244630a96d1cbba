"""2,000 bins arrive at a running `watch`, with slow writes, kills, a full disk and a lost share.

    python -m benchmarks.station.soak [BINS]

The kills are in the first half, so that the second shows one process's memory. A full disk is
stood in for by a limit on the size of the files that the process may write. Needs Linux.
"""

import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

import taxasieve
from benchmarks import harness
from taxasieve.imaging.synthetic import write_classes
from taxasieve.station import record

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from station_data import bin_files, bin_name, mock_server

CLEAR, BLOOM, AT_ONCE = {"detritus": 3}, {"chain": 4}, 20


def model():
    if not ((run := harness.WORK / "soak" / "run") / "metrics.json").exists():
        write_classes(run.with_name("data"), {"detritus": 60, "chain": 60}, seed=0)
        taxasieve.train(run.with_name("data"), run)
    return run


def counted(folder):
    with record.opened(folder / "out", write=False) as db:
        return record.column(db, "SELECT count(*) FROM samples WHERE written = 1")[0]


def soak(folder, total, host):
    (bins := folder / "bins").mkdir()
    tables = "--counts", folder / "counts.csv", "--taxa", folder / "taxa.csv"
    options = "--every", 0.05, "--settle", 0.05, "--notify", f"json://{host}"
    command = sys.executable, "-m", "taxasieve", "watch", model(), bins, "-o", folder / "out"
    log, rng, faults, memory = [], np.random.default_rng(0), Counter(), []

    def start():
        process = psutil.Popen(
            list(map(str, (*command, *tables, *options))), stderr=subprocess.PIPE, text=True
        )
        threading.Thread(target=log.extend, args=[process.stderr], daemon=True).start()
        return process

    process = start()
    try:
        for first in range(0, total, AT_ONCE):
            for number in range(first, first + AT_ONCE):
                slow = rng.random() < 0.01
                faults["slow writes"] += slow
                for name, data in bin_files(
                    number, BLOOM if number % 50 in (30, 31) else CLEAR
                ).items():
                    if slow:
                        (bins / name).write_bytes(data[: len(data) // 2])
                        time.sleep(0.25)
                    (bins / name).write_bytes(data)
            time.sleep(rng.random())
            if (step := first // AT_ONCE) % 5 == 1 and first < total / 2:
                process.kill()
                process.wait()
                process, faults["kills"] = start(), faults["kills"] + 1
            elif step % 10 == 3:
                process.rlimit(resource.RLIMIT_FSIZE, (int(rng.choice([0, 20_000, 100_000])), -1))
                time.sleep(1)
                process.rlimit(resource.RLIMIT_FSIZE, (-1, -1))
                faults["full disks"] += 1
            elif step % 10 == 8:
                bins.rename(folder / "away")
                time.sleep(1)
                (folder / "away").rename(bins)
                faults["lost shares"] += 1
            last, deadline = first + AT_ONCE == total, time.monotonic() + 120
            while counted(folder) < (total if last else first):
                assert process.poll() is None and time.monotonic() < deadline, "".join(log[-30:])
                time.sleep(0.1)
            memory.append(process.memory_info().rss / 2**20)
    finally:
        process.kill()
        process.wait()
    harness.measure(*command[3:], *tables, *options, "--once")
    assert not any("Traceback" in line for line in log), "".join(log[-30:])
    later = np.array_split(memory[len(memory) * 11 // 20 :], 4)
    return {"faults": faults, "mib_through_the_second_half": [round(np.median(x)) for x in later]}


def main(total):
    got = []
    with tempfile.TemporaryDirectory(dir=harness.WORK) as scratch:
        ((folder := Path(scratch)) / "taxa.csv").write_text("label,alert_per_ml\nchain,0.5\n")
        with mock_server(lambda path, body: (200, got.append(body["message"]))) as host:
            figures = soak(folder, total, host)
        taxasieve.predict(model(), folder / "bins", folder / "clean")
        taxasieve.count(folder / "clean", folder / "clean.csv", taxa=folder / "taxa.csv")
        equal = (folder / "clean.csv").read_bytes() == (folder / "counts.csv").read_bytes()
    starts = [text for text in got if "above its level" in text]
    blooms = [(bin_name(number), bin_name(number + 1)) for number in range(30, total, 50)]
    figures |= {
        "equal_to_a_clean_run": equal,
        "blooms": len(blooms),
        "blooms_told": sum(any(name in text for text in starts for name in b) for b in blooms),
        "starts": len(set(starts)),
        "ends": len({text for text in got if "has ended" in text}),
        "sent_twice": len(got) - len(set(got)),
    }
    harness.publish("station_soak", {"bins": total} | figures)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
