"""Results in plain words."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from flawspot.cli.terminal import command_line, say, say_table
from flawspot.wording import count, figure, percent

if TYPE_CHECKING:
    from flawspot.api.ablate import Ablation
    from flawspot.api.anchors import Anchors
    from flawspot.api.calibrate import Calibration
    from flawspot.api.compress import Compression
    from flawspot.api.demo import Demo
    from flawspot.api.eval import Evaluation
    from flawspot.api.train import Training
    from flawspot.api.validate import Validation
    from flawspot.calibration.tally import Tally
    from flawspot.evaluation.metrics import Metrics

_WEAK_AP50 = 0.6


def metrics(result: Metrics) -> None:
    rows = [
        (
            name,
            row.labels,
            *map(figure, (row.ap50, row.ap, row.precision, row.recall, row.f1)),
            f"{row.threshold:.2f}",
        )
        for name, row in result.classes.items()
    ]
    say_table([("class", "labels", "AP50", "AP", "precision", "recall", "F1", "threshold"), *rows])
    say(f"AP50 {figure(result.ap50)}, AP {figure(result.ap)}.")
    found, labels, alarms = (
        sum(getattr(row, field) for row in result.classes.values())
        for field in ("found", "labels", "false_alarms")
    )
    if labels:
        say(
            f"It finds {found:,} of {count(labels, 'labelled object')} ({found / labels:.0%}), "
            f"with {count(alarms, 'false alarm')}."
        )
        bad = result.bad_passed
        say(f"It sees nothing at all in {bad.count} of {count(bad.of, 'image')} with labels.")
    if (good := result.good_flagged).of:
        say(f"It raises a false alarm on {good.count} of {count(good.of, 'good image')}.")
    else:
        say("No image is without labels, so false alarms on good parts were not counted.")


def compression(result: Compression) -> None:
    def mark(trial: object, within_limit: bool) -> str:
        return "kept" if trial is result.chosen else "" if within_limit else "loses too much"

    rows = [
        (
            t.name,
            figure(t.ap50),
            figure(t.ap),
            figure(t.worst_class_loss),
            f"{t.milliseconds:.2f}",
            f"{t.times_as_fast:.2f}",
            mark(t, t.within_limit),
        )
        for t in (result.original, *result.candidates)
    ]
    say_table([("model", "AP50", "AP", "most lost by a class", "ms", "times as fast", ""), *rows])
    say(f"Scored on {count(result.scored_images, 'validation image')}, and timed on this machine.")
    if result.model:
        say(f"Wrote {result.model}. Its scores differ from the original's, so calibrate again:")
        words = ("calibrate", "RECIPE", "PARTS", "--model", result.model, "--out", "RECIPE")
        say("  " + command_line(*words))


def evaluation(result: Evaluation) -> None:
    metrics(result)
    rows = [
        (name, figure(row.ap50), figure(row.ap), row.bad_passed.count, row.good_flagged.count)
        for name, row in {"unchanged": result, **result.stress}.items()
    ]
    if result.stress:
        say_table([("condition", "AP50", "AP", "nothing seen", "false alarms on good"), *rows])


def training(result: Training) -> None:
    kind = "validation" if result.held_out else "training"
    say(
        f"Saved {result.model} after {count(result.steps, 'step')} in {result.seconds:.0f} s. "
        f"On {count(result.scored_images, f'{kind} image')}:"
    )
    metrics(result.metrics)
    if not result.held_out:
        say("With so few images there is no honest validation figure. Test it on new photos.")
        return
    say("These images also chose its weights and thresholds, so new parts may score lower.")
    rows = result.metrics.classes.items()
    if weak := [name for name, row in rows if row.ap50 is not None and row.ap50 < _WEAK_AP50]:
        say(f"It is weak on {', '.join(weak)}. More time or more examples may help.")


def anchors(result: Anchors) -> None:
    how = f"{result.method} with {result.distance} distance"
    say(f"{count(len(result.anchors), 'anchor')} for {count(result.boxes, 'box')}, by {how}:")
    say("  " + "  ".join(f"{width:.1f}x{height:.1f}" for width, height in result.anchors))
    say(f"Mean best IoU {figure(result.mean_iou)}, silhouette {figure(result.silhouette)}.")


def ablation(result: Ablation) -> None:
    rows = [
        (
            row.row.name,
            figure(row.mean("ap50")),
            f"{figure(min(row.ap50s))} to {figure(max(row.ap50s))}",
            f"{row.gain:+.3f}",
            row.finding,
            figure(row.row.published[-1] / 100),
            f"{row.milliseconds:.1f}",
        )
        for row in result.rows
    ]
    say_table([("row", "AP50", "seeds", "gain", "finding", "published", "ms"), *rows])
    say(f"All figures: {result.csv}")


def _rates(result: Tally) -> None:
    rates = {"escapes (bad, OK)": result.escape, "overkill (good, not OK)": result.overkill}
    rows = [(name, rate.count, rate.of, percent(rate.upper)) for name, rate in rates.items()]
    say_table([("", "count", "of", "95% bound"), *rows])
    if result.bad_unjudged:
        refused = count(result.bad_unjudged, "bad part")
        say(f"Stopped only by ERROR, and so not in the bound: {refused}.")


def calibration(result: Calibration) -> None:
    say_table([("threshold", ""), *((key, figure(v)) for key, v in result.thresholds.items())])
    _rates(result)
    proof = f" The target of {percent(result.max_escape)} escapes is proven." * result.proven
    say(f"Wrote {result.recipe}.{proof}")


def validation(result: Validation) -> None:
    _rates(result)
    for photo in result.wrong:
        say(f"Wrong verdict: {photo}")
    say(f"Recipe {result.recipe_sha256} ({result.status})")
    say(f"Model  {result.model_sha256}")


def demo(result: Demo) -> None:
    passed = sum(part.verdict == "OK" for part in result.good)
    caught = sum(part.verdict == "NG" for part in result.bad)
    say("These parts are generated, so the figures say nothing about real ones.")
    say(f"The model scores AP50 {figure(result.evaluation.ap50)} on panels it did not train on.")
    say(f"Of {len(result.bad)} fresh panels with defects, {caught} are NG.")
    say(f"Of {len(result.good)} fresh good panels, {passed} are OK.")
    say(f"Pictures: {result.overview} and {result.folder / 'inspected'}")
    say(f"Report:   {result.report}")
    again = command_line("inspect", result.folder / "panel.toml", result.folder / "parts")
    say(f"Try:      {again}")
    say("And on fresh panels with a stud left out:")
    for part in result.incomplete:
        reasons = "; ".join(reason.message for reason in part.reasons)
        say(f"  {Path(part.image).name}  {part.verdict}: {reasons}".removesuffix(": "))
