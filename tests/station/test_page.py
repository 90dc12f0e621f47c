"""The operator's page, in headless Chromium."""

import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect
from station.links.standins import PATIENCE

HOSTILE = "<img src=x onerror=alert(1)> 傷"
WIDTH = 480  # of the photos

expect.set_options(timeout=30_000)


@pytest.fixture
def visit(browser):
    """Fails on a fault in a script, and on any request that leaves the station."""
    faults, contexts = [], []

    def visit(client, view="", **options):
        contexts.append(browser.new_context(viewport={"width": 1600, "height": 900}, **options))
        page, own = contexts[-1].new_page(), (client.url, "data:", "blob:")
        page.on("pageerror", faults.append)
        page.on("console", lambda m: "Security Policy" in m.text and faults.append(m.text))
        page.on("request", lambda r: r.url.startswith(own) or faults.append(r.url))
        page.goto(client.url + view)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults


def test_the_live_view_follows_the_line_and_goes_stale(serve, visit, photos, recipe):
    client = serve()
    page = visit(client)
    verdict = page.locator("#verdict")
    expect(verdict).to_have_text("READY")
    missing = client.inspect(photos.incomplete, serial=HOSTILE)["reasons"][0]
    expect(verdict).to_have_text("NG")
    expect(page.locator("#serial")).to_have_text(HOSTILE)
    expect(page.locator("#picture text")).to_have_text(f"{missing['name']} missing")
    x = float(page.locator("#picture circle").last.get_attribute("cx"))
    assert missing["box"][0] < x < missing["box"][2]
    assert verdict.bounding_box()["height"] > 150

    page.click("#master")
    expect(page.locator("#alerts")).to_contain_text("taken as the master")
    client.inspect(photos.marked)
    expect(page.locator("#serial")).to_have_text("Master part")
    expect(page.locator("#picture rect")).not_to_have_count(0)
    client.inspect(photos.good)
    expect(verdict).to_have_text("OK")
    expect(page.locator("#yield")).not_to_have_text("0.0%")

    for content, result in [(photos.marked, "would be rejected"), (b"x", "not a JPEG")]:
        page.evaluate(
            """(bytes) => {
                const dataTransfer = new DataTransfer();
                dataTransfer.items.add(new File([new Uint8Array(bytes)], "a.jpg"));
                dispatchEvent(new DragEvent("drop", { dataTransfer }));
            }""",
            list(content),
        )
        expect(page.locator("#trial-result")).to_contain_text(result)
    page.click("#close-trial")
    assert len(client.get("/records")) == 3

    text = recipe.read_text()
    recipe.write_text("broken")
    page.click("nav >> text=Station")
    page.fill("#by", HOSTILE)
    page.click("text=Reload its file")
    expect(page.locator("#alerts")).to_contain_text("panel was not reloaded")
    expect(page.locator("#events")).to_contain_text(HOSTILE)
    page.click("nav >> text=Live")
    recipe.write_text(text)

    client.stop()
    expect(verdict).to_have_text("NO SIGNAL")
    expect(page.locator("#alerts")).to_contain_text("Nothing on this page is current")
    serve(port=client.connect().port)
    expect(verdict).to_have_text("READY")


def test_an_ok_does_not_stand_for_a_later_part(serve, visit, photos, monkeypatch):
    client = serve()
    verdict = visit(client).locator("#verdict")

    def passes():
        client.inspect(photos.good)
        expect(verdict).to_have_text("OK")

    passes()
    assert client.request("POST", "/inspect", photos.marked, seriall="1")[0] == 422
    expect(verdict).to_have_text("ERROR")
    for fault, word in [("fault", "NOT READY"), ("longest_wait", "WAIT")]:
        passes()
        with monkeypatch.context() as patch:
            patch.setattr(client.line, fault, lambda f=fault: "no room" if f == "fault" else 5)
            expect(verdict).to_have_text(word)
        expect(verdict).to_have_text("READY")


def test_history_leads_to_a_review_and_to_its_export(serve, visit, photos):
    client = serve()
    escape = client.inspect(photos.good, serial=HOSTILE)
    alarm = client.inspect(photos.marked, serial="B-2")
    stud = client.inspect(photos.incomplete, serial="B-3")["causes"][0]
    page = visit(client, "#history")
    rows = page.locator("#rows tr")
    expect(rows).to_have_count(3)
    expect(page.locator("#map circle")).to_have_count(2)
    page.click(f"#pareto button:has-text('{stud}')")
    expect(rows).to_contain_text(["B-3"])
    expect(page.locator("#map circle")).to_have_count(1)
    page.select_option("[name=cause]", "")
    expect(rows).to_have_count(3)

    page.click("text=B-2")
    expect(page.locator("#editor .box")).to_have_count(8)
    page.check("#truth [value=OK]")
    expect(page.locator("#editor .box")).to_have_count(7)
    page.fill("[name=reviewer]", HOSTILE)
    page.click("#save")
    expect(page.locator("#past")).to_contain_text(f"OK by {HOSTILE}")
    assert len(client.get(f"/records/{alarm['id']}/reviews")[0]["boxes"]) == 7

    page.click("#older-record")
    expect(page.locator("#review-facts")).to_contain_text(HOSTILE)
    page.check("#truth [value=NG]")
    page.click("#save")
    expect(page.locator("#review-error")).to_contain_text("box its defect")
    page.click("#classes >> text=dent")
    frame = page.locator("#editor img").bounding_box()
    for x, y, press in [(200, 150, page.mouse.down), (240, 180, page.mouse.up)]:
        scale = frame["width"] / WIDTH
        page.mouse.move(frame["x"] + x * scale, frame["y"] + y * scale)
        press()
    page.click("#save")
    expect(page.locator("#past")).to_contain_text("NG by")
    drawn = client.get(f"/records/{escape['id']}/reviews")[0]["boxes"][-1]
    assert drawn == {"label": "dent", "box": [200, 150, 240, 180]}
    page.click("#close-review")

    with page.expect_download() as download:
        page.click("#export")
    assert sum(n.endswith(".xml") for n in zipfile.ZipFile(download.value.path()).namelist()) == 2
    page.fill("[name=serial]", "傷 ")
    page.press("[name=serial]", "Enter")
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("overruled: NG")
    with page.expect_download() as download:
        page.click("#csv")
    assert len(download.value.path().read_text(encoding="utf-8").splitlines()) == 2


class Blank(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()


def test_the_page_takes_the_token_and_another_site_gains_nothing_by_it(serve, visit, photos):
    token = "0123456789abcdef"
    client = serve(f'http.token = "{token}"')
    bearer = {"Authorization": f"Bearer {token}"}
    client.request("POST", "/inspect", photos.good, bearer)
    page = visit(client, http_credentials={"username": "", "password": token})
    expect(page.locator("#picture image")).to_be_visible()

    with ThreadingHTTPServer(("127.0.0.1", 0), Blank) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        other = page.context.new_page()
        other.goto(f"http://127.0.0.1:{site.server_port}/", timeout=1000 * PATIENCE)
        site.shutdown()
        outcomes = other.evaluate(
            """async (url) => {
                const options = { credentials: "include" };
                const image = Object.assign(new Image(), { src: `${url}records/1/picture` });
                const post = { ...options, method: "POST", mode: "no-cors", body: "x" };
                const tries = [fetch(`${url}records`, options), image.decode()];
                tries.push(fetch(`${url}inspect`, post));
                return (await Promise.allSettled(tries)).map(({ status }) => status);
            }""",
            client.url,
        )
    assert outcomes[:2] == ["rejected", "rejected"]
    assert len(client.request("GET", "/records", headers=bearer)[1]) == 1
