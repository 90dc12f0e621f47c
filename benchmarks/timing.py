"""Timing detectors and commands in turns, so that other work on the machine slows all alike."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from statistics import median
from typing import NamedTuple

from peers import ENVIRONMENT, HERE, program


class Timing(NamedTuple):
    rounds: list[float]
    versions: tuple[str, ...] = ()

    @property
    def median(self):
        return median(self.rounds)

    def __str__(self):
        return f"{self.median:.3g} ({min(self.rounds):.3g} to {max(self.rounds):.3g})"

    def times_as_fast_as(self, other):
        return median(theirs / own for own, theirs in zip(self.rounds, other.rounds, strict=True))


def detectors(jobs, images, rounds):
    """Milliseconds from a decoded image to boxes, for each of `worker.py`'s jobs, by its key."""

    def reply(worker, ask=True):
        if ask:
            time.sleep(0.1)  # the threads of the one before stop spinning
            print(file=worker.stdin, flush=True)
        return json.loads(worker.stdout.readline() or sys.exit("a worker failed; see above"))

    with ExitStack() as stack:
        workers = []
        for job in jobs.values():
            python = sys.executable if job["model"].suffix == ".flawspot" else program("python")
            text = json.dumps({"images": images} | job, default=str)
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            worker = subprocess.Popen([python, HERE / "worker.py", text], env=ENVIRONMENT, **pipes)
            workers.append(stack.enter_context(worker))
        versions = [tuple(reply(worker, ask=False)["versions"]) for worker in workers]
        medians = [[median(reply(worker)) for worker in workers] for _ in range(rounds)]
    return dict(zip(jobs, map(Timing, zip(*medians, strict=True), versions), strict=True))


def print_table(title, times, scores):
    """Keys are (detector, back end, precision)."""
    versions = dict.fromkeys(v for timed in times.values() for v in timed.versions)
    print(f"\n{title}: {', '.join(versions)}\n")
    print("| Detector | Back end | Precision | AP50 | AP | ms (range of rounds) |")
    print("|---" * 6 + "|")
    for key, timed in times.items():
        accuracy = f"{scores[key].ap50:.3f} | {scores[key].ap:.3f}" if key in scores else " | "
        print(f"| {' | '.join(key)} | {accuracy} | {timed} |", flush=True)


def commands(lines, rounds):
    """Seconds from start to exit, for each command line, by its key."""

    def seconds(words):
        start = time.perf_counter()
        subprocess.run(
            list(map(str, words)), env=ENVIRONMENT, stdout=subprocess.DEVNULL, check=True
        )
        return time.perf_counter() - start

    times = [[seconds(words) for words in lines.values()] for _ in range(rounds)]
    return dict(zip(lines, map(Timing, zip(*times, strict=True)), strict=True))
