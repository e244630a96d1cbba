import base64
import signal
import socket
import sys
import uuid

import numpy as np
import polars as pl
import pytest
from review_data import current_decisions, decide, make_results
from review_server import admitted, serving
from starlette.testclient import TestClient

from taxasieve.embeddings.suggestions import labelling_order
from taxasieve.reviewing.queues.indexing import runner_up
from taxasieve.reviewing.server.app import make_app
from taxasieve.reviewing.server.guard import Guard
from taxasieve.reviewing.session import PAGE_SIZE, Session
from taxasieve.store.images import decode
from taxasieve.store.review.reviewed import open_reviewed


@pytest.fixture
def connect():
    sessions = []

    def client_for(results):
        sessions.append(Session(results))
        client = TestClient(Guard(make_app(sessions[-1], "Ann"), "k"), "http://127.0.0.1:8765")
        client.get("/?key=k")

        def call(path, status=200, **body):
            response = client.post(f"/api/{path}", json=body)
            assert response.status_code == status, response.text
            return response.json()

        call.client, call.close = client, sessions[-1].index.close
        return call

    yield client_for
    for session in sessions:
        session.index.close()


def giving(name, label, who="Ann"):
    """The arguments of `decide_all` for one image that was undecided."""
    return {
        "step": uuid.uuid4().hex,
        "who": who,
        "class_revision": 0,
        "labels": [[label, {name: 0}]],
    }


def ids_of(page):
    return [item["id"] for item in page["items"]]


def test_taxa_take_turns_with_their_least_confident_items():
    second = runner_up(np.array([[0.5, 0.2, 0.3], [0.4, 0.6, 0.0]]), np.array([0, 0]))
    assert second.tolist() == [2, 1]
    order = labelling_order(np.array([0, 0, 0, 2]), np.array([0.2, 0.1, 0.3, 0.9]), np.zeros(3))
    assert order.tolist() == [1, 3, 0, 2]


def test_pages_hold_each_waiting_item_once_and_filters_narrow_them(tmp_path, connect):
    results, _ = make_results(tmp_path / "out", size=200)
    rows = results.scan().collect().sort("confidence", descending=True)
    decide(results, dict.fromkeys(rows["id"][:7], "Elmis"))
    call, seen, start = connect(results), [], 0
    while start is not None:
        page = call("page", queue="all", start=start)
        seen, start = seen + ids_of(page), page["next"]
    assert seen == rows["id"][7:].to_list()
    assert len(seen) > 3 * PAGE_SIZE
    marked = rows.filter("needs_review", sample="s2", prediction="Elmis")["id"]
    assert set(ids_of(call("page", queue="marked", taxon="Elmis", sample="s2"))) == set(marked)
    assert ["Elmis", len(marked)] in call("overview", queue="marked", sample="s2")["taxa"]
    assert call("overview", queue="decided")["taxa"] == [["Elmis", 7]]
    assert ids_of(call("page", queue="novel"))[0] == rows[7:].sort("novelty")["id"][-1]
    assert call("page", queue="all", taxon="Nothing", sample="nowhere")["items"] == []


def test_a_specimen_is_shown_and_decided_whole_even_across_parts(tmp_path, connect):
    def one_sample(rows):
        return rows.with_columns(sample=pl.lit("river"))

    results, _ = make_results(tmp_path / "out", size=4, views=3, edit=one_sample)
    call = connect(results)
    items = call("page", queue="all")["items"]
    assert [len(item["images"]) for item in items] == [6] * 4
    own = results.scan().filter(specimen=items[0]["specimen"]).collect()
    assert items[0]["confidence"] == pytest.approx(own["probabilities"].to_numpy().mean(0).max())
    call("decide_all", **giving(items[0]["id"], "Elmis"))
    assert set(current_decisions(results)["id"]) == set(own["id"])


def test_a_confident_specimen_of_unfamiliar_images_is_marked(tmp_path, connect):
    def sure(rows):
        return rows.with_columns(
            probabilities=pl.lit([1.0, 0.0, 0.0]),
            needs_review=pl.col("id").is_in(["s1/0.png", "s1/1.png", "s1/3.png"]),
        )

    call = connect(make_results(tmp_path / "out", ["s1"], size=3, views=3, edit=sure)[0])
    assert [item["specimen"] for item in call("page", queue="marked")["items"]] == ["x0"]


def test_a_training_run_offers_label_errors_and_hard_negatives(tmp_path, connect):
    def labelled(rows):
        wrong = pl.col("id").is_in(["s1/0.png", "s2/0.png"])
        right = pl.col("prediction").replace({"other": "detritus"})
        swapped = pl.col("prediction").replace(
            {"Baetis": "Elmis", "Elmis": "Baetis", "other": "Elmis"}
        )
        split = pl.col("sample").replace({"s1": "train", "s2": "test"})
        return rows.with_columns(label=pl.when(wrong).then(swapped).otherwise(right), split=split)

    run = tmp_path / "run"
    run.mkdir()
    make_results(
        run / "results", classes=["Baetis", "Elmis", "other"], kind="detector", edit=labelled
    )
    weights = (
        "id,label,time,target,weight\ns1/3.png,,,Elmis,1\ns1/5.png,,,Baetis,9\ngone,,,Elmis,5\n"
    )
    (run / "background-weights.csv").write_text(weights)
    (run / "config.toml").touch()
    call = connect(open_reviewed(run))
    (error,) = call("page", queue="label-errors")["items"]
    assert error["id"] == "s1/0.png"
    assert error["alternative"] == error["prediction"] != error["taxon"]
    assert error in call("page", queue="all")["items"]
    negatives = call("page", queue="negatives")["items"]
    assert [(n["id"], n["alternative"]) for n in negatives] == [
        ("s1/5.png", "Baetis"),
        ("s1/3.png", "Elmis"),
    ]
    assert {item["taxon"] for item in call("page", queue="detections")["items"]} == {
        "Baetis",
        "Elmis",
    }


def test_decisions_outlive_a_rerun_and_leave_the_predictions_alone(tmp_path, connect):
    results, _ = make_results(tmp_path / "out")
    before = [part.read_bytes() for part in results.parts]
    call = connect(results)
    call("decide_all", **giving("s2/1.png", "Novum"))
    assert [part.read_bytes() for part in results.parts] == before
    call.close()
    call = connect(make_results(tmp_path / "out", ["s0", "s1", "s2"])[0])
    assert ids_of(call("page", queue="decided", taxon="Novum")) == ["s2/1.png"]
    assert {queue["name"]: queue["left"] for queue in call("overview")["queues"]}["all"] == 179


def test_two_servers_see_and_respect_each_other(tmp_path, connect):
    results, _ = make_results(tmp_path / "out")
    one, other = connect(results), connect(results)
    one("decide_all", **giving("s1/0.png", "Elmis"))
    assert "Ann" in other("decide_all", 409, **giving("s1/0.png", "Baetis", "Bo"))["error"]
    assert "s1/0.png" not in ids_of(other("page", queue="all"))


def test_a_blind_audit_sends_nothing_of_the_models_answer(tmp_path, connect):
    call = connect(make_results(tmp_path / "out")[0])
    audit = call("start_audit", name="May", samples=["s2"], blind=True, who="Ann")["audit"]
    items = call("audit_page", audit=audit)["items"]
    assert {item["sample"] for item in items} == {"s2"}
    assert set(items[0]) == {"id", "specimen", "sample", "images", "state"}


def test_only_the_runs_own_images_are_served(tmp_path, connect):
    results, truth = make_results(tmp_path / "out")
    call = connect(results)
    by_label = {label: name for name, label in truth.items()}
    (tmp_path / "pictures" / "0.png").unlink()
    strangers = [str(tmp_path / "pictures" / "1.png"), "../pictures/1.png", "' OR 1=1 --"]
    answer = call("pictures", ids=[by_label["Baetis"], by_label["Elmis"], *strangers])
    lost, found = answer["pictures"]
    assert lost["error"] == "the file is missing"
    pixels = decode(base64.b64decode(found["url"].split(",")[1]))
    assert np.array_equal(pixels, np.full((40, 40), 50))
    for path in ("/manifest.json", "/%2e%2e/app.py", "/review/decisions.sqlite"):
        assert call.client.get(path).status_code == 404
    call("decide_all", 400, **giving(strangers[1], "Elmis"))


def test_other_hosts_origins_and_malformed_calls_are_refused(tmp_path, connect):
    results, _ = make_results(tmp_path / "out")
    call = connect(results)
    body = giving("s1/0.png", "Elmis")
    for headers, status in [
        ({"Host": "example.test:8765"}, 403),
        ({"Host": "localhost.example.test"}, 403),
        ({"Origin": "http://example.test"}, 403),
        ({"Origin": "http://127.0.0.1:9000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Length": str(2**30)}, 413),
    ]:
        assert call.client.post("/api/decide_all", json=body, headers=headers).status_code == status
    for broken in ({"labels": [["Elmis", {}]]}, giving("s1/0.png", 3), {"who": " "}, {"more": 1}):
        call("decide_all", 400, **body | broken)
    assert call.client.post("/api/decide_all", json=3).status_code == 400
    call("page", 400, queue="none")
    call("page", 400, queue="all", start=-1)
    call("undo_step", 400, step=7, who="Ann")
    call("audit_page", 400, audit=7)
    assert current_decisions(results).is_empty()
    assert "frame-ancestors 'none'" in call.client.get("/").headers["Content-Security-Policy"]


def test_a_killed_server_has_lost_nothing_and_listened_on_loopback_only(tmp_path):
    import psutil

    results, truth = make_results(tmp_path / "out")
    acknowledged = dict(list(truth.items())[:15])
    with serving(results.folder) as (address, process), admitted(address) as client:
        for name, label in acknowledged.items():
            client.post("api/decide_all", json=giving(name, label)).raise_for_status()
        sockets = psutil.Process(process.pid).net_connections()
        process.kill()
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    assert dict(current_decisions(results)["id", "label"].rows()) == acknowledged


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_the_server_cleanly(tmp_path):
    with serving(make_results(tmp_path / "out")[0].folder) as (address, process):
        with admitted(address) as client:
            assert "taxasieve" in client.get("/").text
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0


def test_a_wrong_folder_or_a_busy_port_gets_advice(tmp_path, cli):
    assert "not a taxasieve results folder" in cli("review", tmp_path, ok=False).stderr
    results, _ = make_results(tmp_path / "out")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("review", results.folder, "--port", taken.getsockname()[1], ok=False)
    assert "--port" in done.stderr
