"""The exchange with the PLC, from its trigger to its acknowledgement.

OK shows only for a recorded verdict, beside the part number that the PLC still holds.
"""

import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from flawspot.station.contract import Line, Outcome
from flawspot.station.links.registers import (
    COMMANDS_END,
    HEARTBEATS_A_SECOND,
    Command,
    ErrorCode,
    Status,
    fault_registers,
    serial_from,
)
from flawspot.station.links.settings import PlcSettings
from flawspot.station.links.source import Source, Trigger

log = logging.getLogger(__name__)

_MOST_OPEN_CYCLES = 8  # each has a thread
_SECONDS_TO_CLOSE = 10


class Failure(NamedTuple):
    code: ErrorCode
    message: str


@dataclass(eq=False)
class _Cycle:
    number: int
    expires: float  # first the deadline, and then the limit for the PLC's next read
    after: int  # its record will have a higher id than this
    armed: bool = False
    judging: bool = True
    id: int | None = None
    result: dict[int, int] = field(default_factory=dict)  # by address; empty until it is done
    delivered: bool = False
    withdrawn: Failure | None = None


class Handshake:
    """Any thread may call. `read` and `write` never wait for a verdict."""

    def __init__(
        self, settings: PlcSettings, line: Line, source: Source, recipe: str | None = None
    ) -> None:
        self._settings, self._line, self._source = settings, line, source
        self._recipes = [recipe, *(settings.recipes or line.recipe_names())]
        self._changed = threading.Condition()
        self._commands = [0] * COMMANDS_END
        self._shown: _Cycle | None = None
        self._open: list[_Cycle] = []  # their records are yet to be written, or may change
        self._last_number = self._last_id = self._results = 0

    def read(self, address: int, count: int) -> list[int]:
        able = self._line.can_judge() and self._source.state().ok
        with self._changed:
            self._expire()
            cycle, commands = self._shown, self._commands
            idle = not (cycle or commands[Command.TRIGGER] or commands[Command.ACKNOWLEDGE])
            registers = dict(enumerate(commands)) | {
                Status.READY: able and idle and not self._judging,
                Status.RESULT_COUNTER: self._results & 0xFFFF,
                Status.HEARTBEAT: int(time.monotonic() * HEARTBEATS_A_SECOND) & 0xFFFF,
            }
            if cycle:
                registers |= cycle.result or {Status.BUSY: cycle.armed}
                if cycle.result and address <= Status.ERROR and address + count > Status.OK:
                    cycle.delivered = True
                    cycle.expires = time.monotonic() + self._settings.timeout
                    self._changed.notify_all()
        return [int(registers.get(place, 0)) for place in range(address, address + count)]

    def write(self, address: int, values: Sequence[int]) -> None:
        with self._changed:
            self._expire()
            before, commands = self._commands.copy(), self._commands
            commands[address : address + len(values)] = values
            cycle = self._shown
            if cycle and commands[Command.ACKNOWLEDGE] and not before[Command.ACKNOWLEDGE]:
                self._withdraw(ErrorCode.OUT_OF_TURN, "the PLC acknowledged before it had read")
                self._shown = None
            elif cycle and commands[Command.PART_NUMBER] != cycle.number:
                self._withdraw(ErrorCode.OUT_OF_TURN, "the PLC went on to another part")
            if commands[Command.TRIGGER] and not before[Command.TRIGGER]:
                self._withdraw(ErrorCode.OUT_OF_TURN, "the PLC triggered again")
                self._begin()

    def may_change(self, id: int) -> bool:
        """Whether this record may yet be turned into ERROR."""
        with self._changed:
            return any(id > c.after if c.judging else id == c.id for c in self._open)

    def close(self) -> None:
        with self._changed:
            self._withdraw(ErrorCode.NOT_READ, "the station stopped before the PLC had the verdict")
            self._changed.wait_for(lambda: not self._open, _SECONDS_TO_CLOSE)

    @property
    def _judging(self) -> bool:
        return any(cycle.judging for cycle in self._open)

    def _begin(self) -> None:
        commands, settings = self._commands, self._settings
        number, choice = commands[Command.PART_NUMBER], commands[Command.RECIPE]
        serial = serial_from(commands[Command.SERIAL :], settings.low_byte_first)
        refusal = self._refusal(number, choice, serial)
        cycle = _Cycle(number, time.monotonic() + settings.deadline, self._last_id)
        self._shown, self._last_number = cycle, number
        if len(self._open) >= _MOST_OPEN_CYCLES:
            self._withdraw(ErrorCode.NOT_RECORDED, "too many triggers at once")
            return
        trigger = Trigger(
            number,
            self._recipes[choice] if choice < len(self._recipes) else None,
            serial or str(number),
            bool(commands[Command.MASTER]),
            cycle.expires,
            partial(setattr, cycle, "armed", True),
        )
        threading.Thread(target=self._run, args=(cycle, trigger, refusal), daemon=True).start()
        self._open.append(cycle)

    def _refusal(self, number: int, choice: int, serial: str | None) -> Failure | None:
        if number in (0, self._last_number):
            message = f"the PLC's part number is {number}; it must differ from 0 and from the last"
            return Failure(ErrorCode.BAD_PART_NUMBER, message)
        if choice >= len(self._recipes):
            message = f"the PLC chose recipe {choice}, and the last is {len(self._recipes) - 1}"
            return Failure(ErrorCode.BAD_RECIPE, message)
        if not self._recipes[choice] and len(self._line.recipe_names()) > 1:
            return Failure(ErrorCode.BAD_RECIPE, "the PLC chose none of the station's recipes")
        if serial is None:
            return Failure(ErrorCode.BAD_SERIAL, "the PLC's serial number is not printable ASCII")
        if self._judging:
            return Failure(ErrorCode.OUT_OF_TURN, "the PLC triggered while the station was busy")
        return None

    def _run(self, cycle: _Cycle, trigger: Trigger, refusal: Failure | None) -> None:
        try:
            if refusal:
                outcome = self._line.judge(trigger.refused(refusal.message))
            else:
                outcome = self._source.judge(trigger)
            failure = self._deliver(cycle, outcome, refusal)
            if failure and outcome.id is not None:
                self._line.overrule_late(outcome.id, failure.message)
        except Exception:  # the PLC gets ERROR at the deadline, if it has not already
            log.exception("plc: part %d failed", cycle.number)
        finally:
            with self._changed:
                self._open.remove(cycle)
                self._changed.notify_all()

    def _deliver(self, cycle: _Cycle, outcome: Outcome, refusal: Failure | None) -> Failure | None:
        """Shows the verdict until the PLC has read it. Returns why an OK or NG never got there."""
        with self._changed:
            self._expire()
            cycle.judging, cycle.id = False, outcome.id
            self._last_id = max(self._last_id, outcome.id or 0)
            if not cycle.withdrawn:
                self._show(cycle, _result(outcome, refusal))
            if outcome.inspection.verdict == "ERROR":
                return None
            while not (cycle.delivered or cycle.withdrawn):
                self._changed.wait(cycle.expires - time.monotonic())
                self._expire()
            return cycle.withdrawn

    def _expire(self) -> None:
        if (cycle := self._shown) and time.monotonic() >= cycle.expires:
            if cycle.result:
                limit = f"{self._settings.timeout:g} s"
                self._withdraw(ErrorCode.NOT_READ, f"the PLC did not read the verdict in {limit}")
            else:
                limit = f"{self._settings.deadline:g} s"
                self._withdraw(ErrorCode.DEADLINE, f"the verdict missed the deadline of {limit}")

    def _withdraw(self, code: ErrorCode, message: str) -> None:
        """Show ERROR in place of whatever the current cycle has shown or would show."""
        if (cycle := self._shown) and not cycle.result.get(Status.ERROR):
            if not cycle.delivered:
                cycle.withdrawn = Failure(code, message)
            self._show(cycle, {Status.ERROR: 1, Status.ERROR_CODE: code})
            self._changed.notify_all()

    def _show(self, cycle: _Cycle, verdict: dict[int, int]) -> None:
        self._results += not cycle.result
        cycle.expires = time.monotonic() + self._settings.timeout
        high, low = divmod((cycle.id or 0) & 0xFFFF_FFFF, 0x1_0000)
        cycle.result = verdict | {
            Status.DONE: 1,
            Status.PART_NUMBER: cycle.number,
            Status.RECORD_HIGH: high,
            Status.RECORD_LOW: low,
        }


def _result(outcome: Outcome, refusal: Failure | None) -> dict[int, int]:
    inspection = outcome.inspection
    if outcome.id is None:
        code = ErrorCode.NOT_RECORDED
    elif refusal:
        code = refusal.code
    elif inspection.verdict == "ERROR":
        lost = any(reason.kind == "pose" for reason in inspection.reasons)
        code = ErrorCode.PART_NOT_FOUND if lost else ErrorCode.NOT_JUDGED
    else:
        return fault_registers(inspection, outcome.studs) | {Status[inspection.verdict]: 1}
    return {Status.ERROR: 1, Status.ERROR_CODE: code}
