"""Searches, charts, CSV and retention, on made-up records."""

import csv
import io
import json
import threading
import time
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flawspot.inspection.pose import Pose
from flawspot.inspection.verdict import Inspection, Reason
from flawspot.station.causes import unjudged
from flawspot.station.records.exports import csv_chunks
from flawspot.station.records.history import History
from flawspot.station.records.record import Row, verdict_columns
from flawspot.station.records.retention import Retention
from flawspot.station.records.reviews import Review, add_review
from flawspot.station.records.search import Period, Search
from flawspot.station.records.store import INSERT, open_store
from flawspot.station.settings import RecordSettings

START, DAY = 1_800_000_000, 86400
CAUSES = ["dent", "big dent", '"; --', "傷"]
SERIALS = [None, "A-1", "a_1", "100%", "x\\y", "A-12"]


def defect(label, x=5, y=5):
    return Reason("defect", label, label, 0.5, (x - 1, y - 1, x + 1, y + 1))


def row(reasons=(), pose=None, **columns):
    plain = {"time": START, "master": False, "origin": "http", "name": "image", "timings": "{}"}
    verdict = verdict_columns(Inspection("image", tuple(reasons), pose), (480, 360))
    return Row(**dict.fromkeys(Row._fields) | plain | verdict | columns)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder, random, rows = tmp_path_factory.mktemp("history"), np.random.default_rng(3), {}
    with open_store(folder) as store:
        for number in range(2100):  # three blocks
            reasons = [defect(CAUSES[n]) for n in random.integers(4, size=random.integers(3))]
            new = row(
                reasons + [unjudged("held", "")] * (random.random() < 0.1),
                time=START + 4 * number + random.uniform(0, 500),  # not quite in order
                master=random.random() < 0.1,
                recipe="ab"[random.integers(2) * (number > 1500)],
                serial=SERIALS[random.integers(2 + number // 450)],
            )
            rows[number + 1] = new
        with store.writing() as database:
            database.executemany(INSERT, rows.values())
    return History(folder), rows


@pytest.fixture
def store(records):
    with open_store(records) as store:
        yield store


def maybe(*values):
    return st.none() | st.sampled_from(values)


MOMENTS = maybe(*(datetime.fromtimestamp(START + 900 * n, UTC) for n in range(11)))
PERIODS = {"since": MOMENTS, "until": MOMENTS, "recipe": maybe("a", "b")}


def within(row, period):
    return period.times[0] <= row.time < period.times[1] and period.recipe in (None, row.recipe)


@given(
    st.builds(
        Search,
        **PERIODS,
        serial=maybe("a", "-1", "_", "%", "\\"),
        verdict=maybe("OK", "NG", "ERROR"),
        cause=maybe(*CAUSES),
        master=maybe(True, False),
    )
)
def test_a_search_finds_what_a_plain_filter_does(filled, search):
    history, rows = filled
    expected = [
        id
        for id, row in rows.items()
        if within(row, search)
        and search.verdict in (None, row.verdict)
        and search.master in (None, row.master)
        and search.cause in (None, *json.loads(row.causes))
        and (search.serial or "") in (row.serial or "").lower()
    ]
    assert [found["id"] for found in history.all(search)] == expected
    first = [found["id"] for found in history.newest(search, 7)]
    rest = [found["id"] for found in history.newest(search, 9999, min(first, default=0))]
    assert first + rest == expected[::-1]


@given(st.builds(Period, **PERIODS))
def test_the_charts_count_what_the_records_hold(filled, period):
    history, rows = filled
    parts = [row for row in rows.values() if within(row, period) and not row.master]
    counts, bars = history.counts(period), history.pareto(period)
    assert Counter({v: counts[v] for v in ("OK", "NG", "ERROR")}) == Counter(
        p.verdict for p in parts
    )
    causes = Counter(cause for part in parts for cause in json.loads(part.causes))
    assert {bar["cause"]: bar["parts"] for bar in bars} == causes
    assert [bar["parts"] for bar in bars] == sorted(causes.values(), reverse=True)


def test_the_map_follows_the_part_as_it_moves(store):
    for shift in (0, 50, 30 - 40j):
        pose = Pose.rigid(240 + 180j, 200, complex(shift))
        store.add(row([defect("dent", 105 + shift.real, 205 + shift.imag)], pose))
    store.add(row([defect("rust", 475, 5)]))
    store.add(row([defect("rust", 475, 5)], master=True))
    history = History(store.folder)
    assert history.map(Search())["cells"] == [[10, 20, 3], [47, 0, 1]]
    assert history.map(Search(cause="rust"))["cells"] == [[47, 0, 1]]


def test_text_stays_text_in_a_spreadsheet(store):
    serials = {"=1+1": "'=1+1", " @A1": "' @A1", "a;-2": "a;'-2", 'a,"b"\n傷': 'a,"b"\n傷'}
    serials |= {"a\r\n=1": "a\r\n'=1", "a\t=1": "a\t'=1", 'a;"=1': "a;'\"=1"}
    for serial in serials:
        store.add(row([defect("+dent")], serial=serial))
    history = History(store.folder)
    add_review(store, history, 1, Review(reviewer="=me", verdict="OK"))
    text = b"".join(csv_chunks(history, Search())).decode("utf-8-sig")
    table = list(csv.DictReader(io.StringIO(text, newline="")))
    assert [line["serial"] for line in table] == list(serials.values())
    first = [table[0][key] for key in ("id", "verdict", "causes", "reviewed", "reviewer")]
    assert first == ["1", "NG", "'+dent", "OK", "'=me"]


def test_retention_deletes_only_what_it_is_told_to(store):
    history = History(store.folder)
    for age, reasons in [
        (40, []),
        (40, []),
        (20, [defect("a")]),
        (5, [defect("a")]),
        (5, []),
        (0, []),
    ]:
        then = time.time() - age * DAY
        file, crc = store.pictures.save(b"image", ".jpg", then)
        store.add(row(reasons, time=then, image_file=file, image_crc=crc), once=str(age))
    add_review(store, history, 2, Review(reviewer="me", verdict="NG"))

    def kept(**days):
        Retention(RecordSettings(**days), store, history).apply(threading.Event())
        rows = list(history.all(Search()))
        files = {store.folder / row["image_file"] for row in rows if row["image_file"]}
        assert files == set(store.folder.rglob("*.jpg"))
        return {row["id"]: bool(row["image_file"]) for row in rows}

    assert kept() == dict.fromkeys(range(1, 7), True)
    days = {"keep_days": 30, "keep_images_days": 10, "keep_ok_images_days": 2}
    assert kept(**days) == {2: True, 3: False, 4: True, 5: False, 6: True}
    assert len(history.events(9)) == 3
    assert kept(keep_days=1e-9) == {2: True}
    assert len(list(store.folder.glob("images/*"))) == 1
    assert history.has_judged("5")
    assert history.counts(Period())["NG"] == 2
    assert store.add(row()) == 7
