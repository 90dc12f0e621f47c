"""The page, in headless Chromium."""

import sys
from types import SimpleNamespace

import pytest
from helpers import detections, write_image
from playwright.sync_api import expect

from flawspot.datasets.loading import load_dataset

HOSTILE = "<img src=x onerror=alert(1)> 傷"
WIDTH = 200  # of the photos
FOUND = [(0, 0.9, [10.2, 10.4, 40, 40]), (0, 0.6, [100, 100, 130, 130])]
MODEL = SimpleNamespace(detect=lambda image: detections(FOUND))

expect.set_options(timeout=30_000)


class Tab:
    """Works the page in pixels of the photo."""

    def __init__(self, page, url):
        self.page = page
        page.goto(url)
        self.wait()

    def wait(self):
        expect(self.page.locator("#good")).to_be_enabled()

    def at(self, x, y):
        frame = self.page.locator("#editor img").bounding_box()
        scale = frame["width"] / WIDTH
        return frame["x"] + x * scale, frame["y"] + y * scale

    def click(self, x, y):
        self.page.mouse.click(*self.at(x, y))

    def drag(self, x1, y1, x2, y2, button="left"):
        start, end = self.at(x1, y1), self.at(x2, y2)
        self.page.mouse.move(*start)
        self.page.mouse.down(button=button)
        self.page.mouse.move(*end)
        self.page.mouse.up(button=button)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.wait()

    def shows(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)

    def saved(self, data):
        """What training would get, by the first letter of each photo's name."""
        expect(self.page.locator("#saving")).to_have_text("Saved")
        samples = load_dataset(data).samples if any(data.glob("annotations/*")) else []
        return {s.path.name[0]: list(zip(s.labels, s.boxes.tolist(), strict=True)) for s in samples}


@pytest.fixture
def visit(browser):
    faults = []
    with browser.new_context(viewport={"width": 1200, "height": 700}) as context:
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda m: "Security Policy" in m.text and faults.append(m.text))
        yield lambda client: Tab(context.new_page(), client.url)
    assert not faults


def test_drawing_clicking_and_editing(start, visit, photos, data):
    tab = visit(start(photos, data, classes=["stud", "dent"]))
    tab.drag(30, 40, 10, 30)
    tab.click(100, 100)
    tab.press("2")
    tab.drag(150, 20, 203, 60)
    first, dent = ("stud", [10, 30, 30, 40]), ("dent", [150, 20, 200, 60])
    assert tab.saved(data) == {"a": [first, ("stud", [90, 95, 110, 105]), dent]}

    tab.drag(100, 100, 105, 110)
    tab.drag(115, 115, 125, 135)
    tab.press("2")
    edited = ("dent", [95, 105, 125, 135])
    assert tab.saved(data) == {"a": [first, edited, dent]}
    tab.click(20, 35)
    tab.press("Delete")
    assert tab.saved(data) == {"a": [edited, dent]}
    tab.press("ArrowRight", "ArrowLeft", "Control+z", "Control+z", "Control+y")
    assert tab.saved(data) == {"a": [first, edited, dent]}

    tab.page.reload()
    tab.wait()
    tab.shows("#name", "b.png")
    tab.click(50, 50)
    tab.page.fill("#width", "6")
    tab.click(100, 50)
    assert tab.saved(data)["b"] == [("stud", [40, 45, 60, 55]), ("stud", [97, 45, 103, 55])]


def test_boxes_land_on_their_pixels_after_zoom_and_pan(start, visit, photos, data):
    tab = visit(start(photos, data, classes=["dent"]))
    pivot, corner = tab.at(60, 50), tab.at(0, 0)
    tab.page.mouse.move(*pivot)
    tab.page.mouse.wheel(0, -500)
    expect(tab.page.locator("#editor img")).to_have_css("image-rendering", "pixelated")
    assert tab.at(60, 50) == pytest.approx(pivot, abs=2)
    tab.drag(60, 50, 70, 55, button="right")
    assert tab.at(60, 50)[0] > pivot[0] + 50
    tab.drag(55, 45, 62, 49)
    assert tab.saved(data) == {"a": [("dent", [55, 45, 62, 49])]}
    tab.press("f")
    assert tab.at(0, 0) == pytest.approx(corner)


def test_only_the_good_key_makes_a_good_part_and_it_keeps_studs(start, visit, photos, data):
    tab = visit(start(photos, data, classes=["stud"]))
    tab.press("ArrowRight", "g")
    assert tab.saved(data) == {"b": []}
    tab.click(50, 50)
    tab.press("g")
    assert tab.saved(data) == {"b": [("stud", [34, 34, 66, 66])]}
    tab.click(50, 50)
    tab.press("Delete")
    assert tab.saved(data) == {}
    tab.press("n", "g", "n")
    tab.shows("#name", "a.png")
    assert tab.saved(data) == {"c": []}
    tab.page.click("#finish")
    tab.shows("#finished", "0 labelled · 1 good · 2 left out")


def test_proposals_keep_an_image_out_until_each_is_settled(start, visit, photos, data):
    tab = visit(start(photos, data, MODEL, ["dent"]))
    expect(tab.page.locator(".proposal")).to_have_count(2)
    tab.press("g")
    tab.drag(25, 25, 30, 25)
    assert tab.saved(data) == {}
    tab.page.reload()
    tab.wait()
    tab.shows("#state", "1 dashed proposal")
    tab.press("a")
    accepted = [("dent", [15, 10, 45, 40]), ("dent", [100, 100, 130, 130])]
    assert tab.saved(data) == {"a": accepted}
    tab.press("Control+z", "n", "x")
    assert tab.saved(data) == {}
    tab.press("g")
    assert tab.saved(data) == {"b": []}


def test_changes_outlast_a_lost_answer_and_a_restart(start, visit, photos, data):
    client = start(photos, data, classes=["dent"])
    tab = visit(client)
    tab.page.route("**/api/images/*", lambda route: (route.fetch(), route.abort()))
    tab.drag(10, 10, 20, 20)
    tab.shows("#saving", "NOT SAVED")
    tab.page.unroute_all(behavior="wait")
    client.stop()
    tab.drag(30, 30, 40, 40)
    tab.shows("#failure", "a.png is not saved")
    expect(tab.page.locator("#finish")).to_be_disabled()
    start(photos, data, port=int(client.url.rstrip("/").rpartition(":")[2]))
    assert tab.saved(data) == {"a": [("dent", [10, 10, 20, 20]), ("dent", [30, 30, 40, 40])]}


def test_changes_made_during_a_slow_save_follow_it(start, visit, photos, data):
    tab = visit(start(photos, data, classes=["dent"]))
    held = []
    tab.page.route("**/api/images/*", lambda route: held.append(route), times=1)
    for x in (10, 50, 90):
        tab.drag(x, 10, x + 10, 20)
    tab.press("Control+z", "ArrowRight", "g")
    tab.shows("#saving", "Saving")
    held[0].continue_()
    boxes = [("dent", [10, 10, 20, 20]), ("dent", [50, 10, 60, 20])]
    assert tab.saved(data) == {"a": boxes, "b": []}


def test_a_stale_tab_cannot_call_a_bad_part_good(start, visit, photos, data):
    client = start(photos, data)
    tab = visit(client)
    client.save("a.png", ("dent", [10, 10, 20, 20]))
    tab.press("g")
    tab.shows("#failure", "changed in another tab")
    tab.page.click("#discard")
    tab.shows("#state", "Labelled with 1 box")
    assert tab.saved(data) == {"a": [("dent", [10, 10, 20, 20])]}


def test_names_stay_text_and_an_unreadable_file_cannot_be_good(start, visit, tmp_path, data):
    name = "a &amp; 傷.tif" if sys.platform == "win32" else f"a{HOSTILE}.tif"
    write_image(tmp_path / "in" / name, 0, WIDTH, 150)
    (tmp_path / "in" / "cut.jpg").write_bytes(b"\xff\xd8")
    tab = visit(start(tmp_path / "in", data))
    tab.click(50, 50)
    tab.shows("#notice", "Add a class first")
    tab.page.locator("#new-class").press_sequentially(f"g{HOSTILE}\n")
    tab.shows("#classes", HOSTILE)
    tab.click(50, 50)
    tab.shows("#editor", HOSTILE)
    tab.shows("#images", name)
    tab.page.keyboard.press("ArrowRight")
    tab.shows("#message", "cut.jpg")
    tab.page.keyboard.press("g")
    tab.shows("#images", "unreadable")
    assert tab.saved(data) == {"a": [(f"g{HOSTILE}", [34, 34, 66, 66])]}
