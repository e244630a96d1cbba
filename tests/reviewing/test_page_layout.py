"""On a laptop's screen everything can be read, and done with the mouse."""

import pytest
from playwright.sync_api import expect
from review_browser import give, press, settled
from review_data import make_results

NAMES = [f"appendicularian_fritillaridae_with_a_long_name_{n}" for n in range(9)]


@pytest.fixture
def page(tmp_path, tabs):
    results, _ = make_results(tmp_path / "out", size=120, classes=NAMES[:3])
    return tabs(results.folder)(f"#queue=all&taxon={NAMES[0]}")


def test_label_buttons_are_whole_and_the_heading_stays_in_sight(page):
    for name in NAMES:
        give(page, name)
    settled(page, NAMES[-1])
    buttons = page.locator("#recent button")
    expect(buttons).to_have_text([f"{key} {name}" for key, name in enumerate(NAMES, 1)])
    assert buttons.evaluate_all("all => all.every(b => b.scrollWidth <= b.clientWidth)")
    expect(buttons.last).to_be_in_viewport(ratio=1)

    press(page, "+", "+", *["ArrowDown"] * 12, *["ArrowUp"] * 4)
    expect(page.locator(".tile").first).not_to_be_in_viewport()
    heading = page.locator("#grid h3")
    expect(heading).to_be_in_viewport(ratio=0.9)
    box = heading.bounding_box()
    assert page.locator(".tile.cursor").bounding_box()["y"] >= box["y"] + box["height"]


def test_selecting_and_viewing_have_buttons_and_every_dialog_a_close(page):
    def click(name):
        page.get_by_role("button", name=name).click()

    selected = page.locator(".tile[aria-selected=true]")
    for name in ("Image Space", "Section G", "All seen A"):
        click(name)
        assert (selected.count() == 1) if name == "Image Space" else (selected.count() > 10)
        click("None Esc")
        expect(selected).to_have_count(0)

    closed = set()
    for name in ("View large", "Label…", "Classes C", "New audit", "Export E", "Keys ?"):
        click(name)
        dialog = page.locator("dialog[open]")
        closed.add(dialog.get_attribute("id"))
        dialog.evaluate("dialog => dialog.scrollTo(0, 9999)")
        expect(close := dialog.get_by_role("button", name="Close")).to_be_in_viewport(ratio=1)
        close.locator("kbd").click()
        expect(dialog).to_have_count(0)
    # A frame opens only for particles, so test_page_frames.py closes that one in the same way.
    every = page.locator("dialog").evaluate_all("dialogs => dialogs.map(each => each.id)")
    assert sorted(every) == sorted([*closed, "frame"])
