import os

import pytest

from flawspot.errors import FlawspotError
from flawspot.files import check_output, write_atomically


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_behind(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "model", b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(FlawspotError, match=r"model: .*No space left"):
        write_atomically(tmp_path / "model", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_an_output_may_not_be_a_folder_an_input_or_below_a_file(tmp_path):
    (source := tmp_path / "input").touch()
    check_output(tmp_path / "new" / "folder" / "file", [source])
    for path in (tmp_path, tmp_path / "." / "input", source / "file"):
        with pytest.raises(FlawspotError):
            check_output(path, [source])
