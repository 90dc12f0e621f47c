import pytest
from helpers import noise
from hypothesis import given
from hypothesis import strategies as st
from station.links.standins import MemoryLine, StillSource, until

from flawspot.inspection.verdict import Reason
from flawspot.station.links.handshake import Handshake
from flawspot.station.links.registers import Command, ErrorCode, Status, serial_registers
from flawspot.station.links.settings import PlcSettings


class Plc:
    def __init__(self, line, **settings):
        self.source = StillSource(line, noise(0))
        settings = PlcSettings(**{"deadline": 600, "timeout": 600} | settings)
        self.handshake = Handshake(settings, line, self.source)
        self.write = self.handshake.write

    def status(self):
        return dict(enumerate(self.handshake.read(100, 125), 100))

    def when(self, register):
        return until(lambda: (status := self.status())[register] and status)

    def raised(self):
        return {Status(place).name for place in range(100, 106) if self.status()[place]}

    def judge(self, number, recipe=0, master=0):
        self.write(0, [0, 1])
        self.write(0, [1, 0, number, recipe, master])
        return self.when(Status.DONE)


def test_one_cycle_follows_the_timing_diagram(line):
    plc = Plc(line)
    assert plc.raised() == {"READY"}
    line.gate.clear()
    plc.write(Command.SERIAL, [0x4142, 0x3700])
    plc.write(Command.TRIGGER, [1, 0, 7])
    plc.when(Status.BUSY)
    assert plc.raised() == {"BUSY"}
    line.gate.set()
    status = plc.when(Status.DONE)
    assert plc.raised() == {"DONE", "OK"}
    assert [status[r] for r in (106, 107, 109, 110, 111)] == [7, 1, 0, 0, 1]
    plc.write(Command.TRIGGER, [1, 0, 7])  # as a gateway repeats its outputs
    assert plc.raised() == {"DONE", "OK"}
    plc.write(Command.TRIGGER, [0, 1])
    assert plc.raised() == set()
    plc.write(Command.ACKNOWLEDGE, [0])
    assert plc.raised() == {"READY"}
    plc.handshake.close()
    assert [(r.part.serial, r.verdict) for r in line.records] == [("AB7", "OK")]
    until(lambda: plc.status()[Status.HEARTBEAT] != status[Status.HEARTBEAT])


def test_missing_studs_are_bits_in_the_recipes_order(line):
    line.studs = [f"S{number}" for number in range(1, 41)]
    gone = [Reason("missing", "", name=name) for name in ("S1", "S16", "S18")]
    line.reasons = (*gone, Reason("misplaced", "", name="S2"))
    status = Plc(line).judge(1)
    assert [status[r] for r in (103, 104, 112, 113)] == [0, 1, 0b110, 3]
    assert [status[r] for r in (120, 121, 122)] == [0x8001, 0b10, 0]


def test_not_ready_without_a_camera_or_a_disk_and_no_ok_without_a_record(line):
    plc = Plc(line)
    plc.source.up = False
    assert plc.raised() == set()
    plc.source.up, line.full = True, True
    assert plc.raised() == set()
    assert plc.judge(1)[Status.ERROR_CODE] == ErrorCode.NOT_RECORDED
    assert plc.raised() == {"DONE", "ERROR"}


def test_the_plc_picks_the_recipe(line):
    line.recipes = ["door", "panel"]
    plc = Plc(line, recipes=["panel", "door"], low_byte_first=True)
    plc.write(Command.SERIAL, [0x4241, 0x2043])
    codes = [plc.judge(n + 1, recipe=n, master=n == 2)[Status.ERROR_CODE] for n in range(4)]
    assert codes == [ErrorCode.BAD_RECIPE, 0, 0, ErrorCode.BAD_RECIPE]
    chosen = [(r.part.recipe, r.part.serial, r.part.master) for r in line.records[1:3]]
    assert chosen == [("panel", "ABC", False), ("door", "ABC", True)]


def test_a_number_that_could_be_the_last_parts_is_refused_and_recorded(line):
    plc = Plc(line)
    assert [plc.judge(number)[Status.ERROR_CODE] for number in (0, 5, 5, 6)] == [5, 0, 5, 0]
    plc.write(Command.SERIAL, serial_registers("a\tb"))
    assert plc.judge(7)[Status.ERROR_CODE] == ErrorCode.BAD_SERIAL
    assert [record.verdict for record in line.records] == ["ERROR", "OK", "ERROR", "OK", "ERROR"]


def test_ok_is_gone_as_soon_as_the_plc_names_another_part(line):
    plc = Plc(line)
    plc.judge(1)
    plc.write(Command.PART_NUMBER, [2])
    assert plc.raised() == {"DONE", "ERROR"}
    plc.handshake.close()
    assert line.records[0].verdict == "OK"  # it was read in time


def test_a_missed_deadline_is_error_at_once_and_in_the_record(line):
    plc = Plc(line, deadline=0.05)
    line.gate.clear()
    assert plc.judge(1)[Status.ERROR_CODE] == ErrorCode.DEADLINE
    line.gate.set()
    until(lambda: line.records and line.records[0].verdict == "ERROR")
    assert "deadline" in line.records[0].message
    assert (plc.raised(), plc.status()[Status.RESULT_COUNTER]) == ({"DONE", "ERROR"}, 1)


def test_a_trigger_while_busy_fails_both_parts(line):
    plc = Plc(line)
    line.gate.clear()
    for values in ([1, 0, 1], [0], [1, 0, 2]):
        plc.write(0, values)
    line.gate.set()
    status = plc.when(Status.DONE)
    assert (status[Status.PART_NUMBER], status[Status.ERROR_CODE]) == (2, ErrorCode.OUT_OF_TURN)
    plc.handshake.close()
    assert [record.verdict for record in line.records] == ["ERROR", "ERROR"]


def test_a_flood_of_triggers_is_bounded(line):
    plc = Plc(line)
    line.gate.clear()
    for number in range(1, 200):
        plc.write(0, [0])
        plc.write(0, [1, 0, number])
    assert plc.status()[Status.ERROR_CODE] == ErrorCode.NOT_RECORDED
    line.gate.set()
    plc.handshake.close()
    assert [record.verdict for record in line.records] == ["ERROR"] * 8


@pytest.mark.parametrize("ending", ["silence", "stop"])
def test_a_verdict_that_the_plc_never_read_is_overruled(line, ending):
    plc = Plc(line, timeout=0.05 if ending == "silence" else 600)
    plc.write(0, [1, 0, 1])
    until(lambda: line.records)
    if ending == "stop":
        assert plc.handshake.may_change(1)
        plc.handshake.close()
    until(lambda: not plc.handshake.may_change(1))
    assert line.records[0].verdict == "ERROR"
    assert plc.status()[Status.ERROR_CODE] == ErrorCode.NOT_READ
    assert plc.raised() == {"DONE", "ERROR"}


WRITES = st.tuples(st.integers(0, 2), st.lists(st.integers(0, 3), min_size=1, max_size=3))
STEPS = WRITES | st.sampled_from(["cycle", "hold", "release", "full", "good", "bad"])


@given(st.lists(STEPS, max_size=25))
def test_whatever_the_plc_does_ok_is_a_recorded_verdict_on_its_current_part(steps):
    line = MemoryLine()
    plc, seen = Plc(line), set()
    for turn, step in enumerate(steps):
        if step == "cycle":
            line.gate.set()
            plc.judge(10 + turn)
        elif step in ("hold", "release"):
            (line.gate.clear if step == "hold" else line.gate.set)()
        elif step in ("full", "good", "bad"):
            line.full, line.reasons = step == "full", (Reason("defect", ""),) * (step == "bad")
        else:
            plc.write(*step)
        registers = plc.handshake.read(0, 120)
        assert sum(registers[Status.OK : Status.ERROR + 1]) == registers[Status.DONE]
        assert sum(registers[Status.READY : Status.DONE + 1]) <= 1
        if registers[Status.OK]:
            number, record = registers[Command.PART_NUMBER], registers[Status.RECORD_LOW]
            assert registers[Status.PART_NUMBER] == number
            assert line.records[record - 1].part.name == f"part {number}"
            assert record >= max(seen, default=1)
            seen.add(record)
    line.gate.set()
    plc.handshake.close()
    assert seen == {record.id for record in line.records if record.verdict == "OK"}
