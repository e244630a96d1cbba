"""What a person does in the review page, for tests."""

from playwright.sync_api import expect

from taxasieve.data.reviewed import current_decisions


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


def download(page, name):
    press(page, "e")
    with page.expect_download() as started:
        page.get_by_role("button", name=name).click()
    return started.value.path()
