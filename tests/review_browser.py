"""What a person does in the review page, for tests."""

from contextlib import contextmanager

from playwright.sync_api import expect
from review_data import current_decisions


def saved(results):
    return dict(current_decisions(results)["id", "label"].rows())


def tile_ids(page):
    return page.locator(".tile").evaluate_all("tiles => tiles.map(tile => tile.dataset.id)")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def give(page, label):
    press(page, "r")
    page.keyboard.insert_text(label)
    press(page, "Enter")


def wait_for_decided(page, count):
    expect(
        page.locator(".tile:not([data-state=open], [data-state=saving], [data-state=validated])")
    ).to_have_count(count)


def ready(page):
    expect(page.locator("#grid")).to_have_attribute("aria-busy", "false")


def settled(page, status):
    """Wait until the page says this of a step, and takes keys again."""
    expect(page.locator("#status")).to_contain_text(status)
    ready(page)


def cursor(page):
    return page.locator(".tile.cursor").get_attribute("data-id")


def change_class(page, old, new):
    """Rename or merge a class, or with None drop it. Return the question that was asked."""
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    press(page, "c")
    row = page.locator("#classes tr", has=page.get_by_role("cell", name=old, exact=True))
    row.get_by_text("Drop" if new is None else "Rename").click()
    if new is not None:
        page.keyboard.insert_text(new)
        press(page, "Enter")
    settled(page, f"Dropped {old}" if new is None else f"{old} is now {new}")
    return asked[0]


@contextmanager
def held_back(page, name):
    """No call of that name reaches the server until the block ends."""
    held, holding = [], [True]
    page.route(f"**/api/{name}", lambda to: held.append(to) if holding else to.continue_())
    yield
    holding.clear()
    for route in held:
        route.continue_()


def download(page, name):
    press(page, "e")
    with page.expect_download() as started:
        page.get_by_role("button", name=name).click()
    return started.value.path()
