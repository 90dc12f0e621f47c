"""The commands that run a station and go through its records."""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import flawspot
from flawspot.cli.options import NewCommand, add_json
from flawspot.cli.terminal import command_line, say, say_table, show
from flawspot.wording import count, percent, some

if TYPE_CHECKING:
    from flawspot.api.records import RecordsSummary
    from flawspot.api.replay import Replay
    from flawspot.station.records.exports import Skipped


def add_commands(command: NewCommand) -> None:
    serve = command("serve", "run an inspection station: judge parts, keep records, show a page")
    serve.add_argument("recipes", nargs="+", metavar="RECIPE", help="one for each kind of part")
    serve.add_argument("--port", type=int, metavar="N", help="for HTTP (default: 8600)")
    serve.add_argument(
        "--records", metavar="DIR", help="where to keep them (default: flawspot-records)"
    )
    serve.add_argument("--config", metavar="STATION.toml", help="cameras, PLC, MQTT, retention")
    serve.add_argument("--browser", action="store_true", help="open the operator's page")

    replay = command("replay", "list the recorded verdicts that a new recipe would change")
    replay.add_argument("recipe", metavar="RECIPE", help="the new one")
    replay.add_argument("--records", required=True, metavar="DIR", help="a station's records")
    _add_selection(replay, "the one of RECIPE's name, or the only one")

    records = command("records", "sum up a station's records, and export them")
    records.add_argument("records", metavar="DIR", help="a station's records")
    records.add_argument("--csv", metavar="FILE.csv", help="write them as a table")
    records.add_argument(
        "--reviewed", metavar="DATA", help="write the reviewed parts as data for `train --init`"
    )
    _add_selection(records, "all")

    plc = command("simulate-plc", "play the PLC's part against a running station")
    plc.add_argument("--host", help="the station's address (default: 127.0.0.1)")
    plc.add_argument("--port", type=int, metavar="N", help="its Modbus port (default: 5020)")
    plc.add_argument("--parts", type=int, metavar="N", help="0 runs until Ctrl-C (default: 10)")
    plc.add_argument("--every", type=float, metavar="S", help="seconds a part (default: 1)")
    plc.add_argument("--recipe", type=int, metavar="N", help="its number (default: none chosen)")
    plc.add_argument("--serial", metavar="TEXT", help="what each serial number starts with")
    plc.add_argument("--master", action="store_true", help="send them as master parts")
    plc.add_argument("--timeout", type=float, metavar="S", help="for an answer (default: 10)")
    add_json(plc)


def _add_selection(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--of", metavar="NAME", help=f"the recipe whose records to take (default: {default})"
    )
    parser.add_argument("--since", metavar="TIME", help="such as 2027-01-31 or 2027-01-31T06:00")
    parser.add_argument("--until", metavar="TIME", help="up to, and not including")
    add_json(parser)


def _serve(**options: Any) -> int:
    flawspot.serve(**options)
    return 0


def _replay(json: bool = False, **options: Any) -> int:
    show(flawspot.replay(**options), _summarise_replay, json, None)
    return 0


def _summarise_replay(result: "Replay") -> None:
    for change in result.changed:
        serial = f" {change.serial}" if change.serial else ""
        truth = f" (known to be {change.truth})" if change.truth else ""
        say(f"{change.was:5} -> {change.now.verdict:5} record {change.id}{serial}{truth}")
        for reason in change.now.reasons:
            say(f"        {reason.message}")
    _say_skipped(result.skipped)
    for name, number in result.other_recipes.items():
        say(f"Not taken: {count(number, 'record')} of {name}.")
    kinds = Counter(f"{change.was} to {change.now.verdict}" for change in result.changed)
    changes = ", ".join(f"{number} from {kind}" for kind, number in kinds.most_common())
    changes = changes or ("none" if result.replayed else "unknown, since nothing was replayed")
    say(
        f"Replayed {count(result.replayed, 'record')} of {result.of}, and skipped "
        f"{len(result.skipped)}. Changes: {changes}."
    )
    for truth, tally in sorted(result.known.items()):
        say(
            f"Of {count(tally['parts'], 'part')} known to be {truth}, "
            f"{tally['passed_before']} passed before and {tally['passed_now']} would now."
        )


def _records(json: bool = False, **options: Any) -> int:
    def summarise(result: "RecordsSummary") -> None:
        counts = result.counts
        verdicts = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in ("OK", "NG", "ERROR"))
        say(verdicts + ("" if counts["yield"] is None else f"; yield {percent(counts['yield'])}"))
        if result.causes:
            say_table([("cause", "parts"), *((c["cause"], c["parts"]) for c in result.causes)])
        if "csv" in options:
            say(f"Wrote {options['csv']}.")
        if result.reviewed:
            _say_skipped(result.reviewed.skipped)
            data = options["reviewed"]
            say(f"{data} has {count(result.reviewed.parts, 'reviewed part')}.")
            if result.reviewed.parts:
                say(f"Next: {command_line('train', data, '--init', 'MODEL', '--out', 'NEW')}")

    show(flawspot.records(**options), summarise, json, None)
    return 0


def _simulate_plc(json: bool = False, **options: Any) -> int:
    from flawspot.station.links.simulator import simulate_plc

    status = 0
    for cycle in simulate_plc(**options):
        show(cycle, lambda cycle: say(str(cycle)), json, None)
        status = 2 if cycle.verdict == "ERROR" else status
    return status


def _say_skipped(skipped: Sequence["Skipped"]) -> None:
    by_reason: dict[str, list[int]] = {}
    for id, reason in skipped:
        by_reason.setdefault(reason, []).append(id)
    for reason, ids in by_reason.items():
        say(f"Skipped {count(len(ids), 'record')} ({some(ids, 10)}): {reason}.")


COMMANDS: dict[str, Callable[..., int]] = {
    "serve": _serve,
    "replay": _replay,
    "records": _records,
    "simulate-plc": _simulate_plc,
}
