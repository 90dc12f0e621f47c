"""Running a command, perhaps under a cap on its memory, and measuring it. Linux only."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from figures import Figure

# The peak is read inside the command, since a child's `ru_maxrss` starts at its parent's.
_CODE = """
import resource, sys
if cap := int(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
from flawspot.cli.main import main
status = main(sys.argv[2:])
peak = next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line)
print(peak, file=sys.stderr)
sys.exit(status)
"""


class Run(NamedTuple):
    status: int
    output: str
    messages: str
    seconds: float
    processor_seconds: float
    peak_mib: float


def run_flawspot(*arguments: object, cap_bytes: int = 0) -> Run:
    command = [sys.executable, "-c", _CODE, str(cap_bytes), *map(str, arguments)]
    started, before = time.monotonic(), os.times()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds, after = time.monotonic() - started, os.times()
    used = sum(after[2:4]) - sum(before[2:4])
    messages, _, peak_kib = done.stderr.rstrip().rpartition("\n")
    return Run(done.returncode, done.stdout, messages, seconds, used, int(peak_kib) / 1024)


def sized(start: str, mib: int) -> Callable[[Path], object]:
    """Makes a file of this size, without filling the disk."""
    return lambda file: (file.write_text(start), os.truncate(file, mib << 20))


def refusal(run: Run, said: str, words: str) -> Iterator[Figure]:
    """Whether an input past a limit was refused in time, and with `words` among what it `said`."""
    refused = run.status == 2 and words in said and "Traceback" not in said
    if not refused:
        print(said[-500:], file=sys.stderr)
    yield Figure("refused by name", refused, least=1)
    yield Figure("processor seconds", run.processor_seconds, most=10)
