from playwright.sync_api import expect
from review_browser import tile_ids
from station_data import bin_name, write_bin

import taxasieve


def test_a_point_of_a_bin_that_came_after_the_server_leads_to_its_images(run, tmp_path, serve):
    site = "<img src=x> Pier"
    (tmp_path / "taxa.csv").write_text("label,alert_per_ml\nchain,1\n")
    (tmp_path / "sites.csv").write_text(f"sample,site\n*,{site}\n")

    def arrives(number, sizes):
        write_bin(tmp_path / "bins", number, sizes)
        tables = {"taxa": tmp_path / "taxa.csv", "samples": tmp_path / "sites.csv"}
        taxasieve.watch(run, tmp_path / "bins", tmp_path / "out", once=True, settle=0, **tables)

    arrives(0, {"detritus": 9})
    page = serve(tmp_path / "out")[0]()
    arrives(1, {"detritus": 2, "chain": 7})
    page.click("#to-station")
    expect(page.locator("#state")).to_have_text(f"Alert: chain at {site}")
    expect(page.locator("#mosaic img[src]")).to_have_count(9)
    expect(page.locator("#latest tr")).to_have_count(2)
    expect(page.locator("#health circle")).to_have_count(6)
    assert page.locator("img[src=x]").count() == 0
    page.locator("#plots circle.above").click()
    expect(page.locator("#title")).to_have_text("Everything: chain")
    assert sorted(tile_ids(page)) == [f"{bin_name(1)}_{roi:05}" for roi in range(3, 10)]
