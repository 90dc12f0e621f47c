import os

import pytest

from flawspot.errors import FlawspotError
from flawspot.files import check_output, check_report, read_toml, write_atomically


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_behind(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "model", b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(FlawspotError, match=r"model: .*No space left"):
        write_atomically(tmp_path / "model", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_report_replaces_a_report_and_nothing_else(tmp_path):
    (tmp_path / "earlier").write_text("<!doctype html>")
    (tmp_path / "labels.json").write_text("{}")
    check_report(tmp_path / "earlier")
    with pytest.raises(FlawspotError, match="is not a report"):
        check_report(tmp_path / "labels.json")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("zoom = 1.5".encode("utf-16"), "not in UTF-8"),
        ("# Größe".encode("cp1252"), "not in UTF-8"),
        (b"flip = true\r\nzoom = 1,5\r\n", "line 2.*; write decimals with a point"),
        ("name = \u201cclamp\u201d".encode(), "line 1.*plain quotation marks"),
        (b"a = " + b"[" * 5000, "nested past the limit"),
        (b'a.b."c d".' * 9000 + b"e = 1", "nested past the limit"),
        (b"#" * (5 << 20), "limit of 4 MiB"),
    ],
    ids=range(7),
)
def test_toml_that_cannot_be_read_is_refused_with_the_cause(content, cause, tmp_path):
    (tmp_path / "r.toml").write_bytes(content)
    with pytest.raises(FlawspotError, match=f"r.toml: .*{cause}"):
        read_toml(tmp_path / "r.toml")


def test_an_output_may_not_be_a_folder_an_input_or_below_a_file(tmp_path):
    (source := tmp_path / "input").touch()
    check_output(tmp_path / "new" / "folder" / "file", [source])
    for path in (tmp_path, tmp_path / "." / "input", source / "file"):
        with pytest.raises(FlawspotError):
            check_output(path, [source])
