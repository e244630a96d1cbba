"""One job gives one table, however it is interrupted or shared out."""

import os
import random
import resource
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import taxasieve
from taxasieve.core.errors import TaxasieveError
from taxasieve.core.locks import locked
from taxasieve.store.results import open_results


@pytest.fixture(scope="module")
def days(shapes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("days")
    for day in range(20):
        shutil.copytree(shapes, folder / f"day{day:02}", copy_function=os.link)
    return folder


@pytest.fixture(scope="module")
def unbroken(run, days, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    assert taxasieve.predict(run, days, out)["images"] == 20 * 282
    return table(out)


def table(out):
    return (out / "predictions.csv").read_text()


def parts(out):
    return len(list(out.glob("parts/*.parquet")))


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_kill_9_loses_and_doubles_nothing(run, days, unbroken, tmp_path):
    luck = random.Random(0)
    for reached in (0, *sorted(luck.sample(range(1, 80), 2)), 100):
        job = subprocess.Popen(
            [sys.executable, "-m", "taxasieve", "predict", run, days, "-o", tmp_path]
        )
        wait_for(lambda n=reached: any(tmp_path.iterdir()) and parts(tmp_path) >= n)
        time.sleep(luck.uniform(0, 0.02))
        job.kill()
        job.wait()
        if 0 < reached < 80:
            with pytest.raises(TaxasieveError, match="has not finished"):
                open_results(tmp_path)
    taxasieve.predict(run, days, tmp_path)
    assert table(tmp_path) == unbroken
    assert not list(tmp_path.rglob("*.unfinished"))


def test_a_disk_that_fills_up_damages_nothing(run, days, unbroken, tmp_path, cli):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(unbroken) // 2,) * 2)

    quiet = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = cli("predict", run, days, "-o", tmp_path, ok=False, preexec_fn=limit, env=quiet)
    assert "Check the free space" in done.stderr
    assert not (tmp_path / "predictions.csv").exists()
    assert taxasieve.predict(run, days, tmp_path)["classified"] == 0
    assert table(tmp_path) == unbroken


def test_a_second_run_on_one_folder_is_refused(run, days, tmp_path, cli):
    with locked(tmp_path, "shard-1-of-1"):
        for more in ((), ("--shard", "1/2")):
            done = cli("predict", run, days, "-o", tmp_path, *more, ok=False)
            assert "Another taxasieve command" in done.stderr
    assert parts(tmp_path) == 0


def test_shards_share_one_folder(run, days, unbroken, tmp_path):
    first = taxasieve.predict(run, days, tmp_path, shard="2/3")
    assert not first["finished"] and 0 < first["classified"] < 20 * 282
    with pytest.raises(TaxasieveError, match="Only shards '2' of 3"):
        open_results(tmp_path)
    with ThreadPoolExecutor(2) as pool:
        rest = list(
            pool.map(lambda s: taxasieve.predict(run, days, tmp_path, shard=s), ("1/3", "3/3"))
        )
    assert sum(each["classified"] for each in (first, *rest)) == 20 * 282
    assert table(tmp_path) == unbroken


def test_shards_in_their_own_folders_are_read_together(run, shapes, tmp_path):
    for shard in (1, 2):
        taxasieve.predict(run, shapes, tmp_path / str(shard), shard=f"{shard}/2")
    ids = open_results(tmp_path / "1", tmp_path / "2").scan().select("id").collect()["id"]
    assert len(ids) == ids.n_unique() == 282


def test_ray_gives_the_local_table_though_a_node_is_lost(
    run, days, unbroken, tmp_path, monkeypatch
):
    from ray.cluster_utils import Cluster

    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 * 2**20}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        raylet = psutil.Process(cluster.add_node(**node).all_processes["raylet"][0].process.pid)

        def working():
            maps = (m.path for each in raylet.children(recursive=True) for m in each.memory_maps())
            return any("onnxruntime" in path for path in maps)

        command = [sys.executable, "-m", "taxasieve", "predict", run, days, "-o", tmp_path]
        job = subprocess.Popen([*command, "--ray", cluster.address])
        wait_for(lambda: job.poll() is not None or (parts(tmp_path) and working()))
        assert parts(tmp_path) < 100
        for process in (raylet, *raylet.children(recursive=True)):
            process.kill()
        assert job.wait(180) == 0
    finally:
        cluster.shutdown()
    assert table(tmp_path) == unbroken


def test_a_dead_ray_address_is_refused_at_once(run, shapes, tmp_path):
    with socket.socket() as closed, pytest.raises(TaxasieveError, match="Cannot join a Ray"):
        closed.bind(("127.0.0.1", 0))
        taxasieve.predict(run, shapes, tmp_path, ray=f"127.0.0.1:{closed.getsockname()[1]}")
