"""How fast history and charts answer over HTTP, with a year of records.

    python benchmarks/station_history.py RECIPE IMAGES... [--records 1000000]

The records are copies of those of IMAGES, one in five with reasons drawn from 40 causes.
"""

import itertools
import json
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

from figures import WORK, Figure, report
from stations import Client, parser_for, read_images, station

from flawspot.station.records.history import History
from flawspot.station.records.record import Row
from flawspot.station.records.search import Search
from flawspot.station.records.store import INSERT, open_store

DAY = 86400
CAUSES = [f"S{number:02} missing" for number in range(1, 35)] + [f"defect {n}" for n in range(6)]


def serial(number: int) -> str:
    return f"WVWZZZ1KZ{number:08}"  # as long as a vehicle's


def fill(folder: Path, count: int) -> None:
    real = [Row(*(row[name] for name in Row._fields)) for row in History(folder).all(Search())]
    chance, now = random.Random(0), time.time()

    def rows() -> Iterator[Row]:
        for number, row in zip(range(count), itertools.cycle(real)):
            causes = chance.sample(CAUSES, chance.randint(1, 3)) if chance.random() < 0.2 else []
            reasons = [{"kind": "missing", "box": [1.5] * 4, "message": c * 3} for c in causes]
            yield row._replace(
                time=now - 365 * DAY * (1 - number / count),
                serial=serial(number),
                verdict="NG" if causes else "OK",
                causes=json.dumps(causes),
                reasons=json.dumps(reasons),
                places=json.dumps([[c, chance.random(), chance.random()] for c in causes]),
            )

    with open_store(folder) as store, store.writing() as database:
        database.executemany(INSERT, rows())


def figures(recipe: Path, images: list[bytes], count: int, folder: Path) -> Iterator[Figure]:
    with station(recipe, folder) as (_, port):
        for image in images:
            Client(port).send("/inspect", image)
    fill(folder, count)

    def ago(days: float) -> str:
        return datetime.fromtimestamp(time.time() - days * DAY, UTC).isoformat()

    year = {"since": ago(400), "recipe": recipe.stem}
    questions = {
        "the operator's page": ("/status", {}),
        "the newest page": ("/records", {}),
        "the oldest page": ("/records", {"before": 100}),
        "the oldest day": ("/records", {"since": ago(365), "until": ago(364)}),
        "one serial number": ("/records", {"serial": serial(7)}),
        "part of a serial number, by year and recipe": ("/records", {"serial": "0000007", **year}),
        "a verdict that never fell": ("/records", {"verdict": "ERROR", **year}),
        "a cause that never showed": ("/records", {"cause": "rust", **year}),
        "a recipe that never ran": ("/records", {"recipe": "door"}),
        "master parts": ("/records", {"master": True, **year}),
        "escapes": ("/records", {"review": "escape", **year}),
        "Pareto chart of a week": ("/charts/pareto", {"since": ago(7)}),
        "Pareto chart of the year": ("/charts/pareto", year),
        "map": ("/charts/map", year),
        "map of one cause": ("/charts/map", {"cause": CAUSES[0], **year}),
        "map of one serial number": ("/charts/map", {"serial": serial(7), **year}),
    }
    with station(recipe, folder) as (_, port):
        client = Client(port)
        counts = client.json("/charts/pareto")["counts"]
        yield Figure("thousands of records", (counts["OK"] + counts["NG"]) / 1000)
        for name, (path, values) in questions.items():
            times = []
            for _ in range(5):
                started = time.perf_counter()
                client.send(f"{path}?{urlencode(values)}")
                times.append(1000 * (time.perf_counter() - started))
            yield Figure(f"{name}, ms", median(times), most=200)
    yield Figure("database, MB", (folder / "records.sqlite").stat().st_size / 1e6)


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    options = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        rows = figures(options.recipe, read_images(options.images), options.records, Path(folder))
        return report({options.recipe.stem: rows})


if __name__ == "__main__":
    sys.exit(main())
