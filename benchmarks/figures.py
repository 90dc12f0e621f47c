"""A measured figure beside its target, and the table of them that each benchmark prints."""

import argparse
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

WORK = Path(__file__).resolve().parent / ".work"


class Figure(NamedTuple):
    name: str
    value: float
    least: float | None = None
    most: float | None = None

    @property
    def met(self) -> bool:
        return self.value >= (self.least or 0) and (self.most is None or self.value <= self.most)


def report(groups: Mapping[str, Iterable[Figure]]) -> int:
    """Print each figure as it comes. Gives the exit status: 1 if a target is missed."""
    print("| Data | Figure | Measured | Target |\n|---|---|---|---|")
    all_met = True
    for name, figures in groups.items():
        for figure in figures:
            target = next((f"{limit:g}" for limit in figure[2:] if limit is not None), "")
            target += "" if figure.met else " MISSED"
            print(f"| {name} | {figure.name} | {figure.value:.4g} | {target} |", flush=True)
            all_met &= figure.met
    return 0 if all_met else 1


def train_and_report(sets, description, minutes):
    """Each of `sets` takes the data's folder and the minutes to train, or None to reuse a model."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("root", type=Path)
    parser.add_argument("sets", nargs="*", default=list(sets))
    parser.add_argument("--minutes", type=float, default=minutes, help="of training, for each set")
    parser.add_argument("--reuse", action="store_true", help="use the last run's models")
    options = parser.parse_args()
    minutes = None if options.reuse else options.minutes
    return report({name: sets[name](options.root, minutes) for name in options.sets})
