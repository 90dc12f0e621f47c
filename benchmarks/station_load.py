"""What HTTP and recording cost, beside `recipe.inspect` on the same encoded images. For Linux.

    python benchmarks/station_load.py RECIPE IMAGES... [--only speed|memory] [--parts 100000]

Records on /dev/shm give the cost with the disk's flush aside.
"""

import itertools
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from figures import WORK, Figure, report
from prometheus_client.parser import text_string_to_metric_families
from stations import Client, parser_for, read_images, station

import flawspot

CLIENTS = 8
ROUNDS, PARTS = 10, 100  # short turns, so that both sides meet the same state of the machine


def milliseconds(judge: Callable[[bytes], object], images: list[bytes]) -> list[float]:
    times = []
    for image in itertools.islice(itertools.cycle(images), PARTS):
        started = time.perf_counter()
        judge(image)
        times.append(1000 * (time.perf_counter() - started))
    return times


def post(client: Client, image: bytes) -> None:
    if (answer := client.json("/inspect", image))["verdict"] == "ERROR":
        raise RuntimeError(f"a part that is not judged costs less: {answer}")


def flood(port: int, images: list[bytes], parts: int) -> float:
    """Parts a second."""
    numbers = iter(range(parts))

    def send(_: int) -> None:
        client = Client(port)
        for number in numbers:
            post(client, images[number % len(images)])

    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(send, range(CLIENTS)))
    return parts / (time.perf_counter() - started)


def speed(recipe: Path, images: list[bytes], folder: Path, most: float | None) -> Iterator[Figure]:
    loaded, direct, served, rates, shares = flawspot.load_recipe(recipe), [], [], [], []
    with TemporaryDirectory(dir=folder) as records, station(recipe, Path(records)) as (_, port):
        for _ in range(ROUNDS):
            direct += (times := milliseconds(loaded.inspect, images))
            served += milliseconds(partial(post, Client(port)), images)
            rates.append(flood(port, images, PARTS))
            shares.append(rates[-1] * sum(times) / 1000 / PARTS)
    yield Figure("in Python, median ms", median(direct))
    yield Figure("added by HTTP and recording, ms", median(served) - median(direct), most=most)
    yield Figure(f"{CLIENTS} clients, parts a second", median(rates))
    yield Figure(f"{CLIENTS} clients, share of the rate in Python", median(shares), least=0.8)


def memory(recipe: Path, images: list[bytes], parts: int) -> Iterator[Figure]:
    def metrics() -> dict[str, float]:
        families = text_string_to_metric_families(Client(port).send("/metrics").decode())
        return {sample.name: sample.value for family in families for sample in family.samples}

    samples = []
    with TemporaryDirectory(dir=WORK) as records, station(recipe, Path(records)) as (_, port):
        for _ in range(10):
            flood(port, images, parts // 10)
            samples.append(metrics())
        sizes = [sample["process_resident_memory_bytes"] / 1e6 for sample in samples]
        yield Figure("thousands of parts", samples[-1]["flawspot_verdict_seconds_count"] / 1000)
        yield Figure("memory after the first tenth, MB", sizes[0])
        yield Figure("most growth after that, MB", max(sizes) - sizes[0], most=10)
        yield Figure("most open files", max(s["process_open_fds"] for s in samples), most=50)


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--only", choices=("speed", "memory"))
    parser.add_argument("--parts", type=int, default=100_000, help="for memory")
    options = parser.parse_args()
    recipe, images, groups = options.recipe, read_images(options.images), {}
    WORK.mkdir(exist_ok=True)
    if options.only != "memory":
        groups["no flush"] = speed(recipe, images, Path("/dev/shm"), most=3)
        groups["on disk"] = speed(recipe, images, WORK, most=None)
    if options.only != "speed":
        groups["long run"] = memory(recipe, images, options.parts)
    return report(groups)


if __name__ == "__main__":
    sys.exit(main())
