"""Alerts on their way to mock services on this computer."""

import email
import email.policy
import socket
import time
from contextlib import suppress

import pytest
from aiosmtpd.controller import Controller
from station_data import BLOOM, CLEAR, mock_server

from taxasieve.core.errors import TaxasieveError
from taxasieve.station import record
from taxasieve.station.alerts import delivery
from taxasieve.station.alerts.channels import channels_of


class Outbox:
    """A station's record with nothing but messages, and a clock that the test moves."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.now = folder, time.time()
        monkeypatch.setattr(time, "time", lambda: self.now)

    def start(self, *addresses):
        self.channels = channels_of(addresses, None)
        delivery.enrol(self.folder, self.channels)

    def post(self, title, taxon="chain", **more):
        with record.opened(self.folder) as db:
            delivery.post(
                db, {"kind": "level", "taxon": taxon, "title": title, "body": title} | more
            )

    def look(self, times=1, minutes=5):
        for _ in range(times):
            self.now += 60 * minutes
            for channel in self.channels:
                delivery.deliver(self.folder, channel)

    def undelivered(self):
        with record.opened(self.folder, write=False) as db:
            return delivery.undelivered(db)


@pytest.fixture
def outbox(tmp_path, monkeypatch):
    monkeypatch.setattr("apprise.NotifyBase.request_rate_per_sec", 0)
    return Outbox(tmp_path, monkeypatch)


class Mailboxes:
    def __init__(self):
        self.got = []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("gone"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        subject = email.message_from_bytes(envelope.content, policy=email.policy.default)["Subject"]
        self.got += [(address, subject) for address in envelope.rcpt_tos]
        return "250 OK"


def test_a_dead_e_mail_address_holds_up_nobody_and_is_given_up(outbox, caplog):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (server := Controller(boxes := Mailboxes(), "127.0.0.1", port)).start()
    try:
        people = "ann@example.org,gone@example.org,zoe@example.org"
        outbox.start(f"mailto://127.0.0.1:{port}?from=station@example.org&to={people}")
        outbox.post("Épithemia is above")
        outbox.look()
        outbox.post("needle is above", "needle")
        outbox.look(2 * 48, minutes=30)
    finally:
        server.stop()
    assert sorted(boxes.got) == [
        (f"{name}@example.org", title)
        for name in ("ann", "zoe")
        for title in ("needle is above", "Épithemia is above")
    ]
    assert caplog.text.count("Alert 1 did not reach recipient 2 of --notify address number 1") == 8
    ((lacking,), _) = outbox.undelivered().values()
    assert lacking["given_up"] and "gone@example.org" in lacking["reason"]


def test_each_ntfy_topic_is_tried_by_itself_and_a_corrected_address_gets_what_is_owed(outbox):
    got = []

    def answer(path, body):
        if body["topic"] == "closed":
            return 403, {"error": "forbidden"}
        return 200, got.append((body["topic"], body["title"]))

    with mock_server(answer) as host:
        outbox.start(f"ntfy://ann:secret@{host}/bay/closed?mode=private")
        outbox.post("chain is above")
        outbox.look(3)
        assert got == [("bay", "chain is above")]
        ((lacking,),) = outbox.undelivered().values()
        assert "403" in lacking["reason"] and "secret" not in str(lacking)
        outbox.start(f"ntfy://{host}/harbour?mode=private")
        outbox.look(2)
    assert got[1:] == [("harbour", "chain is above")] and not outbox.undelivered()


def test_a_slow_web_hook_gets_one_copy_and_one_that_never_answers_at_most_eight(outbox):
    got = []

    def answer(path, body):
        got.append(path)
        time.sleep(4.5 if path == "/slow" else 0.2)
        return 200, None

    with mock_server(answer) as host:
        outbox.start(f"json://{host}/slow", f"json://{host}/stuck?rto=0.05")
        outbox.post("chain is above")
        outbox.look(2 * 48, minutes=30)
    assert (got.count("/slow"), got.count("/stuck")) == (1, 8)


def test_what_was_held_up_arrives_in_order(outbox):
    got, up = [], []
    with mock_server(
        lambda path, body: (200, got.append(body["title"])) if up else (503, None)
    ) as host:
        outbox.start(f"json://{host}")
        outbox.post("chain is above")
        outbox.post("needle is above", "needle")
        outbox.look(5, minutes=20)
        up.append(True)
        outbox.post("chain has ended")
        outbox.look(minutes=1)
    assert got == ["chain is above", "chain has ended", "needle is above"]
    assert not outbox.undelivered()


def test_later_messages_do_not_use_up_the_tries_of_an_earlier_one(outbox):
    with mock_server(lambda path, body: (503, None)) as host:
        outbox.start(f"json://{host}")
        for taxon in "abcdef":
            outbox.post(f"{taxon} is above", taxon)
            outbox.look(4)
    assert not any(each["given_up"] for (each,) in outbox.undelivered().values())


def test_restarts_do_not_use_up_the_tries_and_the_page_is_told(station):
    tries = []
    with mock_server(lambda path, body: (503, tries.append(body["title"]))) as host:
        station({0: CLEAR}, notify=f"json://{host}")
        for bins in ({1: BLOOM}, *[None] * 7):
            with suppress(TaxasieveError):
                station(bins, notify=f"json://{host}")
    (lacking,) = station.status()["messages"][0]["undelivered"]
    assert (len(tries), lacking["given_up"]) == (5, False) and "503" in lacking["reason"]
    assert "error=503" in (station.out / "station" / "watch.log").read_text()


def test_a_start_that_failed_does_not_arrive_after_its_end(outbox):
    got, statuses = [], [503]

    def answer(path, body):
        return (statuses.pop(), None) if statuses else (200, got.append(body["title"]))

    with mock_server(answer) as host:
        outbox.start(f"json://{host}")
        outbox.post("chain is above")
        outbox.post("Chaetoceros has ended", "Chaetoceros", follows=[1])
        outbox.look(3)
    assert got == ["Chaetoceros has ended"] and not outbox.undelivered()


def test_an_alert_that_is_still_on_arrives_after_an_outage_of_days(station, monkeypatch):
    got, up, start = [], [], time.time()
    monkeypatch.setattr("apprise.NotifyBase.request_rate_per_sec", 0)
    station({0: CLEAR})

    def answer(path, body):
        return (200, got.append(body["title"])) if up else (503, None)

    with mock_server(answer) as host:
        for day in range(10):
            monkeypatch.setattr(time, "time", lambda day=day: start + 90_000 * day)
            up += [True] * (day == 9)
            with suppress(TaxasieveError):
                station({1: BLOOM} if day == 0 else None, notify=f"json://{host}")
    assert len(got) == 1 and "above its level" in got[0]


def test_taking_a_dead_recipient_out_repeats_nothing_for_the_others(outbox):
    got = []

    def answer(path, body):
        return (403, None) if body["topic"] == "closed" else (200, got.append(body["title"]))

    with mock_server(answer) as host:
        for topics in ("closed/bay", "bay"):
            outbox.start(f"ntfy://{host}/{topics}?mode=private")
            outbox.post(topics, topics)
            outbox.look()
    assert got == ["closed/bay", "bay"] and not outbox.undelivered()
