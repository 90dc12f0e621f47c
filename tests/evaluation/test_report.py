import os
import shutil

import pytest
from helpers import edited_manifest
from playwright.sync_api import sync_playwright

import flawspot

HOSTILE = "<img src=x onerror=alert(1)> $\\bad{$ 傷"


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


def test_the_report_is_whole_self_contained_and_keeps_names_as_text(
    page, model_path, few_panels, tmp_path
):
    # The model's first two classes trade names, so that there are mistakes to show.
    model = edited_manifest(model_path, tmp_path / "m", classes=["dent", HOSTILE, "stud"])
    data = shutil.copytree(few_panels, tmp_path / "data")
    (data / "classes.txt").write_text(f"{HOSTILE}\ndent\nstud", encoding="utf-8")
    report = tmp_path / "report.html"
    result = flawspot.eval(model, data, report=report)

    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    assert f"{result.ap50:.3f}" in page.inner_text(".figures")
    assert HOSTILE in page.inner_text("#classes")
    assert page.locator("#confusion .wrong").count() >= 2
    assert page.locator("figure").count() == 24
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 24 + 3
    assert min(widths) > 0
