"""Only a browser that was given the printed address gets in, and then alerts' links work."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

import httpx
import pytest
from playwright.sync_api import expect
from review_browser import press, saved
from review_data import make_results
from review_server import serving, without_key

from taxasieve.core.errors import TaxasieveError
from taxasieve.reviewing.server.key import key_for

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and signals")
LINK = "#queue=all&taxon=Elmis&sample=s2"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    results, _ = make_results(tmp_path_factory.mktemp("keyed") / "out", size=9)
    with serving(results.folder) as (address, _):
        yield results, address


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


def click_in_a_mail(page, link):
    """The click comes from another site, as it does in web mail."""
    page.goto(f'data:text/html,<a href="{quote(link)}">Alert</a>')
    with page.expect_response(lambda answer: answer.request.is_navigation_request()) as answer:
        page.get_by_text("Alert").click()
    assert answer.value.request.all_headers()["sec-fetch-site"] == "cross-site"
    return answer.value.status


def test_without_the_key_nothing_is_read_or_changed(served):
    results, address = served
    key = key_for(results.folder)
    with httpx.Client(base_url=without_key(address), trust_env=False) as client:
        for path in ("", "station.html", "review/main.js", "?key=", "?key=é", f"?key={key[:-1]}"):
            answer = client.get(path)
            assert (answer.status_code, dict(answer.cookies)) == (403, {})
            assert key not in answer.text
        for name in ("start", "page", "pictures", "station", "export", "decide_all"):
            assert "key" in client.post(f"api/{name}", json={}).json()["error"]
        name = next(iter(httpx.get(address, trust_env=False).cookies))
        assert client.get("", headers={"Cookie": f"{name}=other"}).status_code == 403
    stored = (path.read_bytes() for path in results.folder.rglob("*") if path.is_file())
    assert not any(key.encode() in content for content in stored)


def test_a_link_asks_for_the_key_once_and_then_leads_where_it_pointed(served, page):
    _, address = served
    assert click_in_a_mail(page, without_key(address) + LINK) == 403
    expect(page.get_by_role("heading")).to_have_text("This page needs its key")
    expect(page.get_by_role("alert")).to_be_hidden()
    page.get_by_label("Address or key").fill("wrong")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("not this page's key")
    page.get_by_label("Address or key").fill(f" {address} ")
    press(page, "Enter")
    expect(page.locator("#title")).to_have_text("Everything: Elmis")
    assert page.url == without_key(address) + LINK
    assert page.evaluate("document.cookie") == ""
    assert click_in_a_mail(page, without_key(address) + "station.html") == 200


def test_the_cookie_outlasts_a_restart_another_port_and_a_second_server(served, page, tmp_path):
    results, address = served
    other, _ = make_results(tmp_path / "out", size=9)
    page.goto(address + LINK)
    expect(page.locator("#title")).to_have_text("Everything: Elmis")
    assert page.url == without_key(address) + LINK
    with serving(other.folder) as (second, _):
        assert page.goto(without_key(second)).status == 403
        assert page.goto(second).status == 200
    assert all(cookie["expires"] > 0 for cookie in page.context.cookies())
    with serving(results.folder) as (again, _):
        assert click_in_a_mail(page, without_key(again) + LINK) == 200
        expect(page.locator(".tile img[src]").first).to_be_visible()
        expect(page.locator("#grid")).to_have_attribute("aria-busy", "false")
        press(page, "Enter")
        expect(page.locator("#status")).to_contain_text("Saved")
    assert list(saved(results).values()) == ["Elmis"]


@posix_only
def test_the_browser_is_opened_without_the_key_on_its_command_line(served, page, tmp_path):
    results, _ = served
    (program := tmp_path / "browser").write_text('#!/bin/sh\necho "$@"\n')
    program.chmod(0o700)
    command = [sys.executable, "-m", "taxasieve", "review", results.folder, "--port", "0"]
    environment = os.environ | {"BROWSER": str(program), "HOME": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            opened = process.stdout.readline().strip()
            assert key_for(results.folder) not in opened
            file = Path(url2pathname(urlsplit(opened).path))
            assert file.stat().st_mode & 0o077 == 0
            page.goto(opened, wait_until="commit")
            expect(page.locator(".tile").first).to_be_visible()
            assert "key" not in page.url
        finally:
            process.send_signal(signal.SIGINT)
    assert not file.parent.exists()


@posix_only
def test_the_secret_is_private_and_is_replaced_once_it_was_not(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    with ThreadPoolExecutor(4) as pool:
        (first,) = set(pool.map(key_for, [tmp_path] * 4))
    (secret,) = tmp_path.rglob("review-secret")
    assert secret.stat().st_mode & 0o777 == 0o600
    secret.chmod(0o644)
    assert (second := key_for(tmp_path)) != first
    assert secret.stat().st_mode & 0o777 == 0o600
    secret.write_bytes(b"")
    assert key_for(tmp_path) not in (first, second)
    assert secret.stat().st_size == 32

    monkeypatch.setenv("XDG_CONFIG_HOME", str(secret))
    monkeypatch.setenv("HOME", str(secret))
    with pytest.raises(TaxasieveError, match="Cannot keep the page's key"):
        key_for(tmp_path)
