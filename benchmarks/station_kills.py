"""Kill a station under load, again and again: every verdict that left it must have its record.

    python benchmarks/station_kills.py RECIPE IMAGES... [--rounds 100]

This shows what a crash does. A power cut also needs a disk that honours a flush.
"""

import itertools
import random
import sqlite3
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any

from figures import Figure, report
from stations import Client, parser_for, read_images, station

CLIENTS = 8

Answers = list[tuple[dict[str, Any], bytes]]  # each with the image that was sent


def one_round(recipe: Path, records: Path, images: list[bytes], number: int) -> Answers:
    answers: Answers = []
    chance, under_way = random.Random(number), threading.Event()
    enough = chance.randint(1, 40)

    def send(client: int) -> None:
        connection = Client(port)
        with suppress(OSError, HTTPException):
            for part in itertools.count():
                image = images[(client + part) % len(images)]
                path = f"/inspect?serial={number}-{client}-{part}"
                answers.append((connection.json(path, image), image))
                if len(answers) >= enough:
                    under_way.set()

    with ThreadPoolExecutor(CLIENTS) as pool, station(recipe, records) as (process, port):
        senders = [pool.submit(send, client) for client in range(CLIENTS)]
        under_way.wait(120)
        time.sleep(chance.uniform(0, 0.02))
        process.kill()
    for sender in senders:
        sender.result()
    return answers


def is_kept(client: Client, answer: dict[str, Any], image: bytes) -> bool:
    path = f"/records/{answer['id']}"
    with suppress(RuntimeError):
        return client.json(path) == answer and client.send(f"{path}/image") == image
    return False


def figures(recipe: Path, images: list[bytes], rounds: int, records: Path) -> Iterator[Figure]:
    each = [one_round(recipe, records, images, number) for number in range(rounds)]
    answers = [answer for answers in each for answer in answers]
    yield Figure("rounds killed under load", sum(map(bool, each)), least=rounds)
    yield Figure("verdicts received", len(answers))
    with station(recipe, records) as (_, port):
        client = Client(port)
        lost = sum(not is_kept(client, *answer) for answer in answers)
        yield Figure("verdicts without their record and image", lost, most=0)
        counts = client.json("/charts/pareto")["counts"]
    with closing(sqlite3.connect(records / "records.sqlite")) as database:
        faults = {row[0] for row in database.execute("PRAGMA integrity_check")} - {"ok"}
        (stored,) = database.execute("SELECT count(*) FROM records").fetchone()
    yield Figure("faults in the database", len(faults), most=0)
    counted = counts["OK"] + counts["NG"] + counts["ERROR"]
    yield Figure("records that the yield miscounts", abs(stored - counted), most=0)


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as records:
        rows = figures(options.recipe, read_images(options.images), options.rounds, Path(records))
        return report({options.recipe.stem: rows})


if __name__ == "__main__":
    sys.exit(main())
