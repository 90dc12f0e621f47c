"""Class and file names are text wherever they go."""

import os
import shutil

import pytest
from helpers import edited_manifest, write_text

from flawspot.cli.main import main

CLASSES = ["<img src=x onerror=document.title='run'>", "../../=SUM(A1)$x^$", "\x1b[2J</script>"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such file names")
def test_names_run_nothing_and_steer_no_file(model_path, few_panels, tmp_path, capsys, open_page):
    work = tmp_path / "a" / "b"
    data = shutil.copytree(few_panels, work / "data")
    write_text(data / "classes.txt", "\n".join(CLASSES))
    for file in [*data.glob("*/panel_*")]:
        file.rename(file.with_name(f"<b id=run>\x07{file.name}"))
    model = edited_manifest(model_path, work / "m", classes=CLASSES)
    recipe, good = work / "r.toml", sorted(data.glob("images/*00[05].jpg"))
    commands = [
        ["eval", model, data, "--split", "all", "--report", work / "eval.html"],
        ["anchors", data, "--report", work / "anchors.html"],
        ["teach", model, *good, "--expect", CLASSES[2], "--out", recipe],
        ["validate", recipe, "--good", data / "images", "--report", work / "signed.html"],
        ["inspect", recipe, data / "images", "--draw", work / "drawn"],
    ]
    assert [main([*map(str, words)]) for words in commands] == [0, 0, 0, 0, 1]
    assert not {"\x1b", "\x07"} & set("".join(capsys.readouterr()))
    assert all(file.is_relative_to(work) for file in tmp_path.rglob("*") if file.is_file())
    for report in ("eval.html", "signed.html"):
        page = open_page(work / report)
        assert (page.title() == "run", page.locator("#run").count()) == (False, 0)
        assert CLASSES[0] in page.inner_text("body")
