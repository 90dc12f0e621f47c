import json
import os
import re
import subprocess
import sys

from helpers import program

RUN_ALL = """import json, socket, sys
from flawspot.cli.main import main
print([main(words) for words in json.loads(sys.argv[1])])
socket.socket(socket.AF_INET, socket.SOCK_DGRAM).close()"""


def test_no_command_opens_a_connection_or_leaves_usage_data(
    model_path, panels, few_panels, tmp_path
):
    """Traced in the kernel, which also sees native libraries and child processes."""
    (home := tmp_path / "home").mkdir()
    parts = ["--good", panels / "good", "--bad", panels / "bad"]
    commands = [
        ["check", few_panels, "--report", "check.html"],
        ["convert", few_panels, "--to", "coco", "--out", "coco"],
        ["anchors", few_panels],
        ["train", few_panels, "--out", "m", "--from-scratch", "--steps", "1"],
        ["eval", model_path, few_panels, "--report", "eval.html"],
        ["export", model_path, "--out", "m.onnx"],
        ["detect", model_path, panels / "bad", "--draw", "drawn"],
        ["teach", model_path, panels / "good", "--expect", "stud", "--out", "r.toml"],
        ["calibrate", "r.toml", *parts, "--out", "r.toml"],
        ["validate", "r.toml", *parts, "--report", "signed.html"],
        ["inspect", "r.toml", panels / "bad" / "bad_01.jpg"],
    ]
    plain = {k: v for k, v in os.environ.items() if k != "CI" and "TELEMETRY" not in k}
    plain = {k: v for k, v in plain.items() if not k.startswith("XDG_")}
    trace = [program("strace"), "-f", "--seccomp-bpf", "-e", "trace=socket,connect", "-o", "trace"]
    done = subprocess.run(
        [*trace, sys.executable, "-c", RUN_ALL, json.dumps(commands, default=str)],
        cwd=tmp_path,
        env=plain | {"HOME": str(home), "MPLCONFIGDIR": str(tmp_path / "fonts")},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.stdout.endswith("[0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1]\n"), done.stderr
    # The one socket that the script opens itself shows that the trace works.
    (own,) = re.findall(r".*AF_INET.*", (tmp_path / "trace").read_text())
    assert "SOCK_DGRAM" in own
    assert [path for path in home.rglob("*") if path.is_file()] == []
