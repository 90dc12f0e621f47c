"""A stand-in for the PLC, to commission a station before the line is there."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import count, islice
from typing import Any

from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException

from flawspot.errors import FlawspotError
from flawspot.station.links.registers import (
    COMMANDS_END,
    FAULT_KINDS,
    SERIAL_LENGTH,
    STATUS_END,
    Command,
    ErrorCode,
    Status,
    serial_registers,
    set_bits,
)
from flawspot.station.links.settings import PLC_PORT

_POLL_SECONDS = 0.005
_IDLE_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Cycle:
    """One part, as the registers told of it."""

    number: int
    verdict: str
    record: int | None
    milliseconds: float  # from the trigger until done was read
    faults: list[str]
    missing: list[int]  # places in the recipe's list of studs, from 1
    error: str | None

    def __str__(self) -> str:
        notes = [self.error] if self.error else self.faults
        studs = f" (studs {', '.join(map(str, self.missing))})"
        said = ", ".join(note + studs * (note == "missing") for note in notes)
        record = f"record {self.record}" if self.record else "no record"
        line = f"part {self.number}  {self.verdict}  {self.milliseconds:.0f} ms  {record}  {said}"
        return line.rstrip()

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def simulate_plc(
    *,
    host: str = "127.0.0.1",
    port: int = PLC_PORT,
    parts: int | None = 10,
    every: float = 1.0,
    recipe: int = 0,
    serial: str | None = None,
    master: bool = False,
    timeout: float = 10.0,
) -> Iterator[Cycle]:
    """Trigger a part every so many seconds, as a PLC's program should. Without `parts`, for ever.

    Each part's serial number is `serial`, followed by its part number.
    """
    prefix = serial or ""
    if not (prefix.isascii() and prefix.isprintable() and len(prefix) <= SERIAL_LENGTH - 5):
        raise FlawspotError(f"the serial number takes up to {SERIAL_LENGTH - 5} ASCII characters")
    if not (0 < port <= 0xFFFF and 0 <= recipe <= 0xFFFF):
        raise FlawspotError("the port must be from 1 to 65535, and the recipe from 0 to 65535")
    if not ((parts or 0) >= 0 and every >= 0 and timeout > 0):
        raise FlawspotError("parts and every cannot be negative, and the timeout must be above 0")
    logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it logs what it also raises
    plc = _Plc(host, port, timeout)
    try:
        plc.write(Command.TRIGGER, [0, 1])  # clears what an interrupted run has left
        plc.write(Command.ACKNOWLEDGE, [0])
        number, due = plc.read(Command.PART_NUMBER, 1)[0], time.monotonic()
        for _ in islice(count(), parts or None):
            while (left := due - time.monotonic()) > 0:
                plc.read(Status.HEARTBEAT, 1)
                time.sleep(min(left, _IDLE_POLL_SECONDS))
            number, due = number % 0xFFFF + 1, time.monotonic() + every
            yield plc.cycle(number, recipe, master, f"{prefix}{number}")
    except (ModbusException, OSError, UnicodeError) as error:
        raise FlawspotError(
            f"{plc.station}: no station answers; it needs a [plc] table that allows this address"
        ) from error
    finally:
        plc.close()


class _Plc:
    def __init__(self, host: str, port: int, timeout: float) -> None:
        self.client = ModbusTcpClient(host, port=port, timeout=timeout, retries=0)
        self.station = f"{host}, port {port}"
        self._timeout = timeout

    def read(self, address: int, length: int) -> Sequence[int]:
        answer = self.client.read_holding_registers(address, count=length)
        if answer.isError():
            raise ModbusException(str(answer))
        return answer.registers

    def write(self, address: int, values: list[int]) -> None:
        if (answer := self.client.write_registers(address, values)).isError():
            raise ModbusException(str(answer))

    def close(self) -> None:
        """A PLC that leaves recipe, master or serial number unwritten must not inherit them."""
        if self.client.connected:
            with suppress(ModbusException, OSError):
                self.write(Command.RECIPE, [0] * (COMMANDS_END - Command.RECIPE))
        self.client.close()

    def cycle(self, number: int, recipe: int, master: bool, serial: str) -> Cycle:
        self._await("is not ready; its page says why", lambda status: status[Status.READY])
        self.write(Command.SERIAL, serial_registers(serial))
        began = time.monotonic()
        self.write(Command.TRIGGER, [1, 0, number, recipe, int(master)])
        status = self._await(
            "gave no verdict", lambda s: s[Status.DONE] and s[Status.PART_NUMBER] == number
        )
        milliseconds = round(1000 * (time.monotonic() - began), 1)
        missing: Sequence[int] = ()
        if status[Status.MISSING_COUNT]:
            missing = self.read(Status.MISSING, STATUS_END - Status.MISSING)
        self.write(Command.TRIGGER, [0, 1])
        self._await("ignored the acknowledgement", lambda status: not status[Status.DONE])
        self.write(Command.ACKNOWLEDGE, [0])
        code = status[Status.ERROR_CODE]
        return Cycle(
            number,
            "OK" if status[Status.OK] else "NG" if status[Status.NG] else "ERROR",
            status[Status.RECORD_HIGH] << 16 | status[Status.RECORD_LOW] or None,
            milliseconds,
            [FAULT_KINDS[bit] for bit in set_bits([status[Status.FAULT_KINDS]])],
            [place + 1 for place in set_bits(missing)],
            f"code {code}, {ErrorCode(code).name.lower().replace('_', ' ')}" if code else None,
        )

    def _await(self, failure: str, reached: Callable[[dict[int, int]], object]) -> dict[int, int]:
        limit = time.monotonic() + self._timeout
        while time.monotonic() < limit:
            values = self.read(Status.READY, Status.MISSING - Status.READY)
            if reached(status := dict(enumerate(values, Status.READY))):
                return status
            time.sleep(_POLL_SECONDS)
        raise FlawspotError(f"{self.station}: after {self._timeout:g} s the station {failure}")
