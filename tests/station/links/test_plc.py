import socket
from contextlib import ExitStack, suppress

import pytest
from helpers import noise
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from station.links.standins import PATIENCE, Mbpoll, free_port, until, write_video

from flawspot.errors import FlawspotError
from flawspot.inspection.verdict import Reason
from flawspot.station.links.simulator import simulate_plc

READ_READY = bytes.fromhex("0001 0000 0006 01 03 0064 0001")
TRIGGER = bytes.fromhex("0001 0000 000d 01 10 0000 0003 06 0001 0000 0001")


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def serve(start, tmp_path, port):
    write_video(tmp_path / "line.avi", [noise(seed) for seed in range(8)])

    def serve(more=""):
        camera = "[cameras.top]\nsource = 'line.avi'\nloop = true\ntimeout = 60"
        links = start(f"{camera}\n[plc]\nport = {port}\ndeadline = 60\n{more}")
        until(lambda: links["top"].state().ok)
        return links["plc"]

    return serve


def connect(port):
    return socket.create_connection(("127.0.0.1", port), PATIENCE)


def ask(connection, request):
    """The answer, or nothing if the station hangs up."""
    with suppress(ConnectionError):
        connection.sendall(request)
        return connection.recv(300)
    return b""


def test_mbpoll_runs_a_cycle_and_cannot_forge_a_verdict(serve, line, port):
    link, plc = serve(), Mbpoll(port)
    assert not link.state().ok
    plc.when(100)
    plc.write(2, 65535)
    plc.write(0, 1)
    status = plc.when(102)
    assert [status[register] for register in (103, 104, 105, 106, 107)] == [1, 0, 0, 65535, 1]
    assert plc.read(103, table="3") == {103: 1}  # as an input register
    assert "Illegal data address" in plc.run(103, 1).stderr
    assert "Illegal data address" in plc.run(245).stderr
    assert "Illegal function" in plc.run(0, options=["-t", "0"]).stderr
    until(lambda: link.state() == (True, "connected from 127.0.0.1"))
    assert line.records[0].part.serial == "65535"


def test_a_plc_that_drops_mid_cycle_finds_no_ok_when_it_is_back(serve, line, port):
    link = serve("timeout = 0.2")
    line.gate.clear()
    with connect(port) as connection:
        ask(connection, TRIGGER)
        until(lambda: line.asked)
    line.gate.set()
    until(lambda: line.records and line.records[0].verdict == "ERROR")
    until(lambda: link.state() == (False, "127.0.0.1 has gone silent"))
    status = Mbpoll(port).when(102)
    assert [status[register] for register in (103, 105, 106, 109)] == [0, 1, 1, 9]


def test_only_listed_addresses_are_served(serve, line, port):
    link = serve("allowed = ['127.0.0.2']")
    with connect(port) as connection:
        assert ask(connection, TRIGGER) == b""
    until(lambda: "refused 127.0.0.1" in link.state().message)
    serve("allowed = ['127.0.0.0/30']")
    with connect(port) as connection:
        assert ask(connection, READ_READY)[-2:] == b"\0\1"
    assert not line.asked


def test_a_web_page_cannot_trigger(serve, port):
    serve()
    with connect(port) as connection:
        assert ask(connection, b"POST / HTTP/1.1\r\nHost: a\r\n\r\n" + TRIGGER) == b""
    with connect(port) as connection:
        assert ask(connection, READ_READY)[-2:] == b"\0\1"


def test_dead_connections_make_room_for_a_plc_that_restarts(serve, port):
    serve()
    with ExitStack() as stack:
        connections = []
        for _ in range(17):
            connections.append(stack.enter_context(connect(port)))
            assert ask(connections[-1], READ_READY)
        assert ask(connections[0], READ_READY) == b""


def test_any_framed_request_gets_its_own_answer(serve, port):
    serve()

    @settings(suppress_health_check=list(HealthCheck), max_examples=300)
    @given(st.sampled_from([3, 4, 6, 16, 22, 23, 8, 0x83]), st.binary(max_size=12))
    def check(function, data):
        request = bytes([0, 9, 0, 0, 0, len(data) + 2, 255, function]) + data
        answer = ask(connection, request)
        assert (answer[:4], answer[6], answer[7] | 0x80) == (request[:4], 255, function | 0x80)

    with connect(port) as connection:
        check()


def test_a_taken_port_is_named(serve, port):
    with (
        socket.create_server(("127.0.0.1", port)),
        pytest.raises(FlawspotError, match=r"plc\.port"),
    ):
        serve()


def test_the_simulator_runs_parts_and_carries_on_from_an_interrupted_run(serve, line, port):
    serve()
    with connect(port) as connection:
        ask(connection, TRIGGER)
    until(lambda: line.records)
    line.studs, line.reasons = ["A", "B"], (Reason("missing", "", name="B"),)
    cycles = list(simulate_plc(port=port, parts=2, every=0, serial="SN-", timeout=PATIENCE))
    assert [(c.number, c.verdict, c.record) for c in cycles] == [(2, "NG", 2), (3, "NG", 3)]
    assert str(cycles[0]).endswith("record 2  missing (studs 2)")
    assert line.records[-1].part.serial == "SN-3"
    (refused,) = simulate_plc(port=port, parts=1, recipe=2, timeout=PATIENCE)
    assert refused.to_json()["error"] == "code 6, bad recipe"


def test_the_simulator_leaves_nothing_for_the_real_plcs_parts(serve, line, port):
    serve()
    list(simulate_plc(port=port, parts=1, recipe=1, master=True, serial="SIM", timeout=PATIENCE))
    Mbpoll(port).write(0, 1, 0, 41)
    part = until(lambda: line.records[1:])[0].part
    assert (part.serial, part.recipe, part.master) == ("41", None, False)


def test_the_simulator_says_why_it_cannot_run(serve, line, port):
    with pytest.raises(FlawspotError, match="no station answers"):
        next(simulate_plc(port=port))
    serve()
    line.full = True
    with pytest.raises(FlawspotError, match=r"is not ready|no station answers"):
        next(simulate_plc(port=port, timeout=0.3))
