"""The Modbus register map. Addresses count from 0, as on the wire."""

import struct
from collections.abc import Sequence
from enum import IntEnum

from flawspot.inspection.verdict import Inspection


class Command(IntEnum):
    """Written by the PLC."""

    TRIGGER = 0
    ACKNOWLEDGE = 1
    PART_NUMBER = 2
    RECIPE = 3
    MASTER = 4
    SERIAL = 10


class Status(IntEnum):
    """Written by the station."""

    READY = 100
    BUSY = 101
    DONE = 102
    OK = 103
    NG = 104
    ERROR = 105
    PART_NUMBER = 106
    RESULT_COUNTER = 107
    HEARTBEAT = 108
    ERROR_CODE = 109
    RECORD_HIGH = 110
    RECORD_LOW = 111
    FAULT_KINDS = 112
    MISSING_COUNT = 113
    MISSING = 120


class ErrorCode(IntEnum):
    NONE = 0
    NOT_JUDGED = 1
    PART_NOT_FOUND = 2
    DEADLINE = 3
    NOT_RECORDED = 4
    BAD_PART_NUMBER = 5
    BAD_RECIPE = 6
    BAD_SERIAL = 7
    OUT_OF_TURN = 8
    NOT_READ = 9


SERIAL_LENGTH = 40
COMMANDS_END = Command.SERIAL + SERIAL_LENGTH // 2
STATUS_END = Status.MISSING + 125  # a bit for each of the 2,000 studs that a recipe may have
FAULT_KINDS = ("defect", "missing", "misplaced", "wrong-type", "extra")  # bit 0 first
HEARTBEATS_A_SECOND = 4


def serial_from(registers: Sequence[int], low_byte_first: bool) -> str | None:
    """None if it is not printable ASCII."""
    packed = struct.pack(f"{'<' if low_byte_first else '>'}{len(registers)}H", *registers)
    text = packed.partition(b"\0")[0].decode("latin-1")
    return text.strip() if text.isascii() and text.isprintable() else None


def serial_registers(serial: str) -> list[int]:
    return list(
        struct.unpack(f">{SERIAL_LENGTH // 2}H", serial.encode().ljust(SERIAL_LENGTH, b"\0"))
    )


def fault_registers(inspection: Inspection, studs: Sequence[str]) -> dict[int, int]:
    kinds = {reason.kind for reason in inspection.reasons}
    missing = {reason.name for reason in inspection.reasons if reason.kind == "missing"}
    registers: dict[int, int] = {
        Status.FAULT_KINDS: sum(1 << bit for bit, kind in enumerate(FAULT_KINDS) if kind in kinds),
        Status.MISSING_COUNT: len(missing),
    }
    for place, name in enumerate(studs):
        if name in missing:
            address = Status.MISSING + place // 16
            registers[address] = registers.get(address, 0) | 1 << place % 16
    return registers


def set_bits(registers: Sequence[int]) -> list[int]:
    return [
        place for place in range(16 * len(registers)) if registers[place // 16] >> place % 16 & 1
    ]
