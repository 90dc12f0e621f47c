"""Running a command, perhaps under a cap on its memory, and measuring it. Linux only."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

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
