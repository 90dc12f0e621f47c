"""flawspot beside Ultralytics' YOLO11n and YOLO26n, and the papers' own networks.

    python benchmarks/speed.py DATA_ROOT [SET...]

It trains every side on the same data for the same time, and then times them in turns. The first
run takes about an hour for each set. What it trains stays in benchmarks/.work/speed and is used
again; delete that to start afresh. Exits with 1 if a target is missed. Linux only.
"""

import argparse
import json
import os
import platform
import shutil
import sys
import time
from itertools import cycle, product
from pathlib import Path

import numpy as np
import timing
from capped import run_flawspot
from figures import WORK, Figure, report
from peers import NAMES, Peer, program
from spots import spot_model, write_spotted

import flawspot
from flawspot.boxes import centres
from flawspot.runtime.backends import OpenVinoBackend

HOME = WORK / "speed"
PEER_SIZES = {"neu-det": 224, "pcb": 448}  # near the size at which flawspot sees each set
FLAWSPOT = [sys.executable, "-m", "flawspot"]
PAPERS = ("yolov3", "yolov3-all", "yolov3-studs")


def made(out, *words):
    """Runs a flawspot command that writes `out`, unless an earlier run has."""
    log = out.with_suffix(".json")
    if not log.exists():
        print(f"{out.name}: {words[0]}", file=sys.stderr)
        run = run_flawspot(*words, "--out", out)
        assert run.status == 0 or (words[0] == "compress" and run.output), run.messages
        log.write_text(json.dumps(run._asdict()))


def in_yolo_form(data):
    """The set as the peers read it, and its validation images."""
    if not (folder := HOME / data.name / "yolo").exists():
        flawspot.convert(data, to="yolo", out=folder)
    return folder, sorted((folder / "images" / "val").iterdir())


class Contest:
    def __init__(self, data, options):
        self.data, self.folder, self.minutes = data, HOME / data.name, options.minutes
        yolo, self.images = in_yolo_form(data)
        size = options.peer_size or PEER_SIZES[data.name]
        start = "" if options.pretrained else " from random weights"
        self.peers = {
            f"{title}{start}": Peer(name, yolo, size, options.minutes, options.pretrained)
            for name, title in NAMES.items()
        }
        own_minutes = options.own_minutes or self.minutes
        self.fast = self.trained(own_minutes)
        self.small = self.fast.with_stem(f"{self.fast.stem}-compressed")
        made(self.small, "compress", self.fast, data, "--minutes", own_minutes)

    def trained(self, minutes):
        out = self.folder / f"fast-{minutes:g}min.flawspot"
        made(out, "train", self.data, "--minutes", minutes)
        return out

    def figures(self):
        """Prints the table of latencies. Keys are (detector, back end, precision)."""
        jobs, scores = {}, {}
        for name, path in (("fast", self.fast), ("fast, compressed", self.small)):
            if path.exists():
                key = name, "openvino", flawspot.load_model(path).manifest.precision
                jobs[key], scores[key] = (
                    {"model": path},
                    flawspot.eval(path, self.data, split="val"),
                )
        ours = list(jobs)
        ways = [*product(("openvino", "onnx", "pytorch"), ["f32"]), ("openvino", "int8")]
        ways += [("openvino", "bf16")] if "avx512_bf16" in cpu_facts()["flags"] else []
        for (title, peer), (backend, precision) in product(self.peers.items(), ways):
            key, int8 = (title, backend, precision), precision == "int8"
            model = peer.exported(backend, int8)
            jobs[key] = {"model": model, "size": peer.size, "precision": precision}
            if backend == "openvino" and precision != "bf16":
                scores[key] = peer.metrics(int8)
        theirs = [key for key in jobs if key not in ours]
        for preset in PAPERS:
            jobs[preset, "openvino", "f32"] = {
                "model": untrained(preset),
                "images": self.images[:1],
            }
        times = timing.detectors(jobs, self.images[:: max(len(self.images) // 15, 1)], rounds=7)
        timing.print_table(self.data.name, times, scores)

        def fastest(keys):
            return min(keys, key=lambda key: times[key].median)

        own, peer = ours[0], fastest(key for key in theirs if key[2] == "f32")
        best_own, best_peer = fastest(ours), fastest(theirs)
        peers_ap50 = max(scores[key].ap50 for key in theirs if key in scores)
        paper = times["yolov3-all", "openvino", "f32"]
        quick = self.trained(self.minutes / 5)
        return [
            Figure("AP50", scores[own].ap50, peers_ap50),
            Figure("times as fast, both in f32", times[own].times_as_fast_as(times[peer]), 3),
            Figure(
                "times as fast, each at its best",
                times[best_own].times_as_fast_as(times[best_peer]),
                4,
            ),
            Figure(
                "compressed: times as fast as its f32",
                times[best_own].times_as_fast_as(times[own]),
                1.5,
            ),
            Figure("times as fast as yolov3-all", times[own].times_as_fast_as(paper), 50),
            Figure(
                "AP50 after a fifth of the time",
                flawspot.eval(quick, self.data, split="val").ap50,
                peers_ap50,
            ),
            Figure("share of time outside the network, 640 x 640", self.outside_share(), most=0.2),
            *self.command_lines(self.peers[peer[0]], jobs[peer]["model"], jobs[best_peer]["model"]),
        ]

    def command_lines(self, peer, model, best_model):
        def predict(model, source):
            words = f"model={model}", f"source={source}", f"imgsz={peer.size}", "save=False"
            return [program("yolo"), "detect", "predict", *words, "device=cpu", "verbose=False"]

        shutil.rmtree(folder := self.folder / "thousand", ignore_errors=True)
        folder.mkdir()
        for number, image in zip(range(1000), cycle(self.images)):
            shutil.copy(image, folder / f"{number}{image.suffix}")
        starts = {model, peer.trained(), peer.exported("onnx")}  # the fastest may not start fastest
        best = self.small if self.small.exists() else self.fast
        cases = (
            ("1,000 JPEGs in f32", folder, self.fast, {model}, 2, 4),
            ("1,000 JPEGs, each at its best,", folder, best, {best_model}, 2, 4),
            ("one image", self.images[0], self.fast, starts, 3, 3),
        )
        for name, source, ours, models, rounds, target in cases:
            lines = {model: predict(model, source) for model in models}
            times = timing.commands(
                {"ours": [*FLAWSPOT, "detect", ours, source, "--json"]} | lines, rounds
            )
            own = times.pop("ours")
            theirs = min(times.values(), key=lambda timed: timed.median)
            print(f"\n{name} from start to exit: flawspot {own} s, the peer {theirs} s")
            yield Figure(
                f"{name} on the command line: times as fast", own.times_as_fast_as(theirs), target
            )

    def outside_share(self):
        """On the set's images, repeated side by side if they are smaller."""
        model, inside, call = flawspot.load_model(self.fast), [], OpenVinoBackend.__call__

        def timed(backend, image):
            start = time.perf_counter()
            outputs = call(backend, image)
            inside.append(time.perf_counter() - start)
            return outputs

        shares, OpenVinoBackend.__call__ = [], timed
        for path in self.images[:: max(len(self.images) // 40, 1)]:
            pixels = model.read(path)
            pixels = pixels.take(range(640), 0, mode="wrap").take(range(640), 1, mode="wrap")
            start = time.perf_counter()
            model.detect(pixels)
            shares.append(1 - inside[-1] / (time.perf_counter() - start))
        OpenVinoBackend.__call__ = call
        return float(np.median(shares))


def untrained(preset):
    """At its published size. Weights do not change a network's time."""
    data, out = HOME / "few-spots", HOME / f"{preset}.flawspot"
    for number in range(2):
        write_spotted(data / f"{number}.jpg", (400, 400), 8, number, 20 + 9 * number, labels=True)
    made(out, "train", data, "--preset", preset, "--steps", 1, "--set", "batch=2")
    return out


def large_image(peers):
    """The peers have not learnt the spots, so they spend no time on boxes."""
    model, image = spot_model(), HOME / "large.jpg"
    spots = write_spotted(image, (5472, 3648), 200, seed=99)
    found = centres(flawspot.load_model(model).detect(image).boxes)
    hits = (np.abs(found[:, None] - spots).max(axis=2) < 3).any(axis=0)
    sliced = {"size": 640, "precision": "f32", "sahi": True}
    jobs = {
        title: {"model": peer.exported("openvino", size=640)} | sliced
        for title, peer in peers.items()
    }
    times = timing.detectors({"flawspot": {"model": model}} | jobs, [image], rounds=3)
    print("\n20 megapixels, ms:", ", ".join(f"{name} {timed}" for name, timed in times.items()))
    own = times.pop("flawspot")
    return [
        Figure(
            "times as fast as the peer with SAHI", min(map(own.times_as_fast_as, times.values())), 3
        ),
        Figure("share of 200 spots of 10 px that it finds", float(hits.mean()), 0.95),
    ]


def cpu_facts():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def contest_parser(description, minutes):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("root", type=absolute, help="the folder that holds the sets")
    parser.add_argument("sets", nargs="*", default=list(PEER_SIZES))
    parser.add_argument("--minutes", type=float, default=minutes, help="of training, for each side")
    parser.add_argument("--peer-size", type=int, help="the peers' input; needed for other sets")
    parser.add_argument("--pretrained", type=absolute, help="a folder with the peers' .pt files")
    return parser


def absolute(name):
    """The peers run in folders of their own."""
    return Path(name).resolve()


def main():
    parser = contest_parser(__doc__, minutes=10)
    parser.add_argument("--own-minutes", type=float, help="give flawspot less time than that")
    options = parser.parse_args()

    facts, threads = cpu_facts(), len(os.sched_getaffinity(0))
    units = [
        flag
        for flag in ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_bf16")
        if flag in facts["flags"].split()
    ]
    print(f"{facts['model name']} ({', '.join(units)}), {threads} threads.")
    print(
        f"Python {platform.python_version()}. The peers start from "
        f"{'pretrained' if options.pretrained else 'RANDOM'} weights, and flawspot from ImageNet's."
    )
    contests = [Contest(options.root / name, options) for name in options.sets]
    groups = {contest.data.name: contest.figures() for contest in contests}
    groups["20 megapixels"] = large_image(contests[-1].peers)
    print()
    return report(groups)


if __name__ == "__main__":
    sys.exit(main())
