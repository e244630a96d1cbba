import os
import shutil
from contextlib import ExitStack
from functools import partial

import pytest
from playwright.sync_api import expect, sync_playwright
from review_data import make_results
from review_server import serving, serving_here, without_key

expect.set_options(timeout=30_000)
LAPTOP = {"width": 1366, "height": 768}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking"]
        )


@pytest.fixture
def serve(browser):
    """Serves a folder, and gives a function that opens a tab, and the server's process."""
    errors = []
    with ExitStack() as stack:

        def start(folder, server=serving):
            address, process = stack.enter_context(server(folder))
            context = stack.enter_context(browser.new_context(viewport=LAPTOP))
            context.request.get(address)
            return partial(tab, context, without_key(address)), process

        def tab(context, address, view="#queue=all"):
            page = context.new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.goto(address + view)
            expect(page.locator("#grid img[src]").first).to_be_visible()
            return page

        yield start
    assert not errors


@pytest.fixture
def tabs(serve):
    """Serves a folder from this process, and gives a function that opens a tab."""
    return lambda folder: serve(folder, serving_here)[0]


@pytest.fixture
def review(serve, tmp_path):
    """The results, their truth, a function that opens a tab, and the server's process."""
    results, truth = make_results(tmp_path / "out", size=45)
    return results, truth, *serve(results.folder)
