"""Does a student that learns from a larger model beat the same student trained alone?

    python benchmarks/distillation.py TEACHER DATA [--steps 700] [--seeds 0 1]

Both take the same steps from the same start. Exits with 1 if the distilled one is not ahead.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from figures import Figure, report

from flawspot.api.data import read_data
from flawspot.api.train import split_and_classes
from flawspot.runtime.modelfile import read_model_file
from flawspot.training.budget import Length
from flawspot.training.config import FastConfig
from flawspot.training.job import Job
from flawspot.training.run import Run


def figures(teacher, data, steps, seed):
    file, config, scores = read_model_file(teacher)[0], FastConfig(), []
    split, classes = split_and_classes(
        read_data(data, None, None, None), seed, config, file.manifest
    )
    for taught in (None, (teacher, file)):
        with tempfile.TemporaryDirectory() as folder:
            job = Job(
                data.name, split, classes, Path(folder, "m"), "fast", config, seed, teacher=taught
            )
            run = Run(job, Length(steps=steps), time.monotonic(), validate_at=())
            scores.append(run.train().metrics)
        yield Figure(f"{'distilled' if taught else 'alone'}: seconds", run.budget.elapsed())
    alone, distilled = scores
    yield Figure("distilled: AP50, against alone", distilled.ap50, alone.ap50)
    yield Figure("distilled: AP, against alone", distilled.ap, alone.ap)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("teacher", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=700)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    given = parser.parse_args()
    sys.exit(
        report(
            {
                f"seed {seed}": figures(given.teacher, given.data, given.steps, seed)
                for seed in given.seeds
            }
        )
    )
