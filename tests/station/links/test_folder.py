import os
import sys
import threading
import time
from functools import partial

import pytest
from helpers import noise, write_image
from PIL import Image
from station.links.standins import PATIENCE, trigger, until

from flawspot.decoding.formats import MOST_BYTES
from flawspot.station.links.arrivals import Arrivals
from flawspot.station.links.settings import FolderSettings

FOLDER = '[folders.in]\npath = "in"\nsettle = 0.02\n'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def drop(path, seed=0):
    """Whole at once, however slow the machine."""
    path.parent.mkdir(exist_ok=True)
    write_image(path.with_name(f".{path.name}"), seed).replace(path)


def test_no_file_is_judged_twice_or_skipped_across_a_restart(start, line, folder):
    for age, name in enumerate(["z.png", "day/a.jpg"]):
        drop(folder / name)
        os.utime(folder / name, (age, age))
    for name in ("notes.txt", "b.jpg.tmp", ".hidden.jpg"):
        (folder / name).write_bytes(b"")
    start(FOLDER)
    until(lambda: len(line.records) == 2)
    start("")
    drop(folder / "older.png")
    os.utime(folder / "older.png", (0, 0))
    start(FOLDER)
    until(lambda: len(line.records) == 3)
    drop(folder / "z.png", seed=1)  # as a camera that always writes the same name
    until(lambda: len(line.records) == 4)
    assert line.names() == ["z.png", "day/a.jpg", "older.png", "z.png"]
    assert line.records[-1].content == (folder / "z.png").read_bytes()


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tif", "webp"])
def test_a_writer_that_pauses_is_waited_for(start, line, folder, tmp_path, suffix):
    whole = write_image(tmp_path / f"whole.{suffix}").read_bytes()
    start(FOLDER + "timeout = 600")
    with (folder / f"slow.{suffix}").open("wb", buffering=0) as file:
        file.write(whole[:-200])
        drop(folder / "later.png")
        until(lambda: line.records)
        file.write(whole[-200:])
    until(lambda: len(line.records) == 2)
    assert line.names() == ["later.png", f"slow.{suffix}"]
    assert line.records[1].content == whole


@pytest.mark.parametrize(
    ("suffix", "blank"),
    [(suffix, slice(-2000, None)) for suffix in ("jpg", "png", "bmp", "tif", "webp")]
    + [("bmp", slice(1 << 16, 2 << 16))],
)
def test_a_writer_that_reserves_the_size_is_waited_for(start, line, folder, suffix, blank):
    whole = write_image(folder / f".whole.{suffix}", 0, 256, 256).read_bytes()
    begun = bytearray(whole)
    begun[blank] = bytes(len(whole[blank]))
    with (folder / f"slow.{suffix}").open("wb", buffering=0) as file:
        file.write(begun)
        drop(folder / "then.png")
        start(FOLDER.replace("0.02", "0") + "timeout = 600")
        assert until(line.names) == ["then.png"]
        file.seek(0)
        file.write(whole)
    assert until(lambda: line.records[1:])[0].content == whole


@pytest.mark.parametrize(("pure_black", "verdict"), [("false", "ERROR"), ("true", "OK")])
def test_a_file_that_keeps_ending_in_zeros_needs_leave(start, line, folder, pure_black, verdict):
    pixels = noise(0)
    pixels[:2] = pixels[-2:] = 0
    for suffix in ("bmp", "png"):
        Image.fromarray(pixels).save(folder / f"a.{suffix}")
    start(FOLDER + f"timeout = 0.1\npure_black = {pure_black}")
    until(lambda: len(line.records) == 2)
    assert {r.part.name: r.verdict for r in line.records} == {"a.bmp": verdict, "a.png": "OK"}


def test_another_picture_of_the_same_name_size_and_time_is_a_new_part(start, line, folder):
    for seed in range(3):
        if seed == 2:
            start("")
        os.utime(write_image(folder / ".a.bmp", seed), (9, 9))
        (folder / ".a.bmp").replace(folder / "a.bmp")
        if seed != 1:
            start(FOLDER)
        until(lambda: line.records[seed:])  # noqa: B023
    (folder / "a.bmp").chmod(0o600)
    outcome = start(FOLDER)["in"].judge(trigger(on_armed=lambda: drop(folder / "b.png", 3)))
    assert (outcome.inspection.verdict, line.names()) == ("OK", ["a.bmp"] * 3 + ["b.png"])


def test_the_stations_own_records_are_not_parts(start, line, folder):
    drop(folder / "records" / "1.png")
    (folder / "records" / "records.sqlite").touch()
    drop(folder / "z.png")
    start(FOLDER)
    assert until(line.names) == ["z.png"]
    link = start(FOLDER.replace('"in"', '"in/records"'))["in"]
    until(lambda: "holds records" in link.state().message)


def test_a_share_that_hangs_is_shown(start, folder, monkeypatch):
    link, answers = start(FOLDER)["in"], threading.Event()
    until(lambda: link.state().ok)
    monkeypatch.setattr(Arrivals, "look", lambda *_: answers.wait(PATIENCE))
    monkeypatch.setattr("flawspot.station.links.folder._HUNG_SECONDS", 0.1)
    until(lambda: "does not answer" in link.state().message)
    answers.set()
    until(lambda: link.state().ok)


def test_a_file_must_stay_unchanged_even_if_it_can_be_decoded(folder, monkeypatch):
    clock = [0]
    monkeypatch.setattr("flawspot.station.links.arrivals.time.monotonic", lambda: clock[0])
    arrivals = Arrivals("in", folder, FolderSettings(path="in", settle=2), lambda key: False)
    drop(folder / "a.bmp")
    arrivals.look()
    (arrival,) = arrivals.oldest_first()
    assert arrivals.read(arrival) is None
    clock[0] = 3
    os.utime(folder / "a.bmp", (5, 5))
    assert arrivals.read(arrival) is None
    arrivals.look()
    (arrival,) = arrivals.oldest_first()
    clock[0] = 4
    assert arrivals.read(arrival) is None
    clock[0] = 5
    assert arrivals.read(arrival) == (folder / "a.bmp").read_bytes()


def test_a_file_that_stays_damaged_or_is_huge_is_an_error_and_is_kept(start, line, folder):
    (folder / "cut.jpg").write_bytes(write_image(folder / ".a.jpg").read_bytes()[:-300])
    with (folder / "huge.bmp").open("wb") as file:
        file.truncate(MOST_BYTES + 1)
    drop(folder / "good.png")
    start(FOLDER + "timeout = 0.1\ndelete = true")
    until(lambda: len(line.records) == 3 and not (folder / "good.png").exists())
    records = {record.part.name: record for record in line.records}
    assert "damaged or incomplete" in records["cut.jpg"].message
    assert "is larger than" in records["huge.bmp"].message
    assert (folder / "cut.jpg").exists()


def test_files_wait_while_they_cannot_be_recorded(start, line, folder):
    line.full = True
    drop(folder / "a.png")
    link = start(FOLDER + "delete = true")["in"]
    until(lambda: "cannot record" in link.state().message)
    assert (folder / "a.png").exists()
    line.full = False
    until(lambda: not (folder / "a.png").exists() and link.state().ok)
    assert line.names() == ["a.png"]


def test_a_folder_that_goes_away_is_shown_and_picked_up_again(start, line, folder, tmp_path):
    drop(folder / "a.png")
    link = start(FOLDER)["in"]
    until(lambda: line.records)
    folder.rename(tmp_path / "away")
    assert str(folder) in until(lambda: not (state := link.state()).ok and state.message)
    assert link.judge(trigger()).inspection.verdict == "ERROR"
    assert not link.state().ok
    drop(tmp_path / "away" / "b.png")
    (tmp_path / "away").rename(folder)
    until(lambda: len(line.records) == 3)
    assert line.names() == ["a.png", "part 1", "b.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_the_serial_number_comes_from_a_name_in_any_encoding(start, line, folder):
    drop(folder / os.fsdecode(b"SN42_t\xfcr.png"))
    start(FOLDER + "serial = '^(SN[0-9]+)_'\nrecipe = 'panel'")
    part = until(lambda: line.records)[0].part
    assert (part.name, part.serial, part.recipe) == ("SN42_t\ufffdr.png", "SN42", "panel")


def test_a_trigger_gets_the_file_that_comes_after_it(start, line, folder):
    link = start(FOLDER)["in"]
    drop(folder / "before.png")
    outcome = link.judge(trigger(on_armed=lambda: drop(folder / "after.png", 1)))
    assert line.records[outcome.id - 1].part.name == "after.png"
    until(lambda: len(line.records) == 2)
    origins = {record.part.name: record.part.origin for record in line.records}
    assert origins == {"before.png": "in", "after.png": "plc"}


@pytest.mark.parametrize("again", [lambda path: os.utime(path, (9, 9)), drop])
def test_the_last_parts_picture_is_never_this_parts(start, line, folder, again):
    drop(folder / "a.png")
    link = start(FOLDER + "timeout = 600")["in"]
    until(lambda: line.records)
    outcome = link.judge(trigger(on_armed=lambda: again(folder / "a.png")))
    assert "the very same picture" in outcome.inspection.reasons[0].message
    assert "overdue" in link.state().message  # or the true one would be taken for the next part's
    link = start(FOLDER + "same_scene = true")["in"]
    for name in ("b.png", "c.png"):
        fire = trigger(on_armed=partial(drop, folder / name))
        assert link.judge(fire).inspection.verdict == "OK"


@pytest.mark.parametrize("judged", [True, False])
def test_an_earlier_file_that_is_renamed_is_not_this_parts(start, line, folder, judged):
    (folder / "a.png").write_bytes(
        write_image(folder / ".a.png").read_bytes()[: None if judged else 99]
    )
    link = start(FOLDER + "timeout = 600\nsame_scene = true")["in"]
    until(lambda: line.records or not judged)

    def fire():
        (folder / "a.png").rename(folder / "archived.png")
        drop(folder / "b.png", 1)

    assert link.judge(trigger(on_armed=fire)).inspection.image == "b.png"


def test_a_late_picture_is_never_taken_for_the_next_part(start, line, folder):
    link = start(FOLDER + "timeout = 600")["in"]
    assert link.judge(trigger(seconds=0.05)).inspection.verdict == "ERROR"
    assert not link.state().ok
    second = link.judge(trigger(on_armed=lambda: drop(folder / "late.png")))
    assert "overdue" in second.inspection.reasons[0].message
    drop(folder / "late.png")
    until(lambda: link.state().ok)
    third = link.judge(trigger(on_armed=lambda: drop(folder / "third.png", 1)))
    assert third.inspection.image == "third.png"


def test_a_picture_that_never_comes_holds_the_line_only_for_the_timeout(start, folder):
    link = start(FOLDER + "timeout = 0.2")["in"]
    began = time.monotonic()
    link.judge(trigger(seconds=0.01))
    until(lambda: link.state().ok)
    assert time.monotonic() - began >= 0.2


def test_two_pictures_for_one_trigger_need_serial_numbers(start, folder):
    def fire(round):
        return trigger(
            "B", on_armed=lambda: [drop(folder / f"{s}_{round}.png", ord(s)) for s in "AB"]
        )

    assert "several" in start(FOLDER)["in"].judge(fire(1)).inspection.reasons[0].message
    outcome = start(FOLDER + "serial = '^(.)_'")["in"].judge(fire(2))
    assert (outcome.inspection.image, outcome.inspection.verdict) == ("B_2.png", "OK")
