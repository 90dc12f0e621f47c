"""Each command calls its function, prints the result and returns the exit status."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import flawspot
from flawspot.cli import data, station, summaries
from flawspot.cli.terminal import command_line, say, say_json, say_table, show, tell
from flawspot.wording import count, percent


def _demo(**options: Any) -> int:
    flawspot.demo(**options, on_result=summaries.demo)
    return 0


def _label(**options: Any) -> int:
    result = flawspot.label(**options)
    labelled = count(result.labelled, "image")
    say(f"{result.data}: {labelled} with boxes, {result.good} good, {result.left_out} left out.")
    say(f"Next: {command_line('train', result.data, '--out', 'part.flawspot')}")
    return 0


def _train(**options: Any) -> int:
    from flawspot.api.train import follows

    result = flawspot.train(**options)
    if follows():
        return 0
    summaries.training(result)
    given = [options["data"]]
    for name in ("images", "format", "unlabelled"):
        given += [f"--{name}", options[name]] if name in options else []
    model = result.model
    say()
    say("Next, see its mistakes; then teach a recipe on photos of good parts, and inspect with it:")
    say("  " + command_line("eval", model, *given, "--report", "report.html"))
    say("  " + command_line("teach", model, "GOOD_IMAGES", "--out", "recipe.toml"))
    say("  " + command_line("inspect", "recipe.toml", "IMAGES"))
    return 0


def _eval(json: bool = False, **options: Any) -> int:
    show(flawspot.eval(**options), summaries.evaluation, json, options.get("report"))
    return 0


def _anchors(json: bool = False, **options: Any) -> int:
    show(flawspot.anchors(**options), summaries.anchors, json, options.get("report"))
    return 0


def _ablate(json: bool = False, **options: Any) -> int:
    show(result := flawspot.ablate(**options), summaries.ablation, json, str(result.report))
    for failure in result.failures:
        tell(f"flawspot: {failure}")
    return 2 if result.failures else 0


def _detect(json: bool = False, **options: Any) -> int:
    from flawspot.api.detect import detect_each

    status = 0
    for result in detect_each(**options):
        if json:
            say_json(result.to_json())
        elif result.detections is None:
            say(f"{result.image}: ERROR")
        else:
            say(f"{result.image}: {count(len(result.detections), 'detection')}")
            for label, score, box in result.detections:
                say(f"  {label} {score:.2f} [{', '.join(f'{edge:.0f}' for edge in box)}]")
        if result.error:
            tell(f"flawspot: {result.error}")
            status = 2
    return status


def _teach(**options: Any) -> int:
    result = flawspot.teach(**options)
    for error in result.errors:
        tell(f"flawspot: {error}")
    passed = result.images - len(result.rejected)
    say(f"Wrote {result.recipe}. It calls {passed} of the {count(result.images, 'good image')} OK.")
    if rows := [(name, f"{threshold:.2f}") for name, threshold in result.thresholds.items()]:
        say_table([("defect", "threshold"), *rows])
    if result.studs:
        say(f"It expects {len(result.studs)}. Check against your drawing that none is left out.")
    if result.map:
        say(f"Map:  {result.map}")
    recipe, parts = result.recipe, ("--good", "DIR", "--bad", "DIR")
    say(f"Try:  {command_line('inspect', recipe, 'IMAGES')}")
    say(f"Next: {command_line('calibrate', recipe, *parts, '--out', recipe)}")
    return 2 if result.errors else 0


def _calibrate(json: bool = False, **options: Any) -> int:
    show(result := flawspot.calibrate(**options), summaries.calibration, json, str(result.report))
    if not result.proven:
        judged = count(result.escape.of - result.bad_unjudged, "bad part")
        tell(
            f"The target of {percent(result.max_escape)} escapes is unproven: it takes "
            f"{result.parts_needed} bad parts with no further escape, and this rests on {judged}."
        )
    return 0 if result.proven else 1


def _validate(json: bool = False, **options: Any) -> int:
    show(flawspot.validate(**options), summaries.validation, json, options.get("report"))
    return 0


def _inspect(json: bool = False, **options: Any) -> int:
    from flawspot.api.inspect import inspect_each

    verdicts: Counter[str] = Counter()
    for result in inspect_each(**options):
        verdicts[result.verdict] += 1
        if json:
            say_json(result.to_json())
        else:
            say(f"{result.verdict:5} {result.image}")
            for reason in result.reasons:
                say(f"        {reason.message}")
    tell(", ".join(f"{verdicts[verdict]} {verdict}" for verdict in ("OK", "NG", "ERROR")))
    return 2 if verdicts["ERROR"] else 1 if verdicts["NG"] else 0


def _compress(json: bool = False, **options: Any) -> int:
    show(result := flawspot.compress(**options), summaries.compression, json, None)
    if not result.model:
        tell("flawspot: no candidate is faster within the limit, so nothing was written")
    return 0 if result.model else 2


def _export(**options: Any) -> int:
    say(f"Wrote {flawspot.export(**options)}. Its metadata has the classes, scale and thresholds.")
    return 0


COMMANDS: dict[str, Callable[..., int]] = {
    "demo": _demo,
    "label": _label,
    "train": _train,
    "eval": _eval,
    "detect": _detect,
    "teach": _teach,
    "calibrate": _calibrate,
    "validate": _validate,
    "inspect": _inspect,
    "anchors": _anchors,
    "ablate": _ablate,
    "compress": _compress,
    "export": _export,
    **data.COMMANDS,
    **station.COMMANDS,
}
