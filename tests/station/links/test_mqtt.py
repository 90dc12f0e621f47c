import json
import socket
import subprocess

import pytest
from helpers import noise, program
from paho.mqtt.client import Client
from station.links.standins import free_port, until

from flawspot.station.contract import Part
from flawspot.station.links.mqtt import Mqtt
from flawspot.station.links.settings import MqttSettings


def judge(line, parts):
    for _ in range(parts):
        line.judge(Part(lambda: noise(0, 2, 2), "http"))


def ids(payloads):
    """Without repeats, which a broker that restarts may send."""
    return list(dict.fromkeys(json.loads(payload)["id"] for payload in payloads))


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_dead_broker_loses_nothing_across_a_restart(start, line, broker, version):
    text = f"[mqtt]\nport = {broker.port}\nversion = '{version}'"
    broker.start()
    results = broker.subscribe()
    link = start(text)["mqtt"]
    judge(line, 3)
    until(lambda: len(results) == 3 and line.bookmark("mqtt") == 3)
    broker.stop()
    judge(line, 250)
    until(lambda: not link.state().ok)
    start(text)
    judge(line, 2)
    assert line.bookmark("mqtt") == 3
    broker.start()
    until(lambda: 255 in ids(results))
    assert ids(results) == list(range(1, 256))


def test_the_status_is_retained_and_verdicts_are_not(start, line, broker):
    broker.start()
    judge(line, 1)
    start(f"[mqtt]\nport = {broker.port}\ntopic = 'hall/3/'")
    until(lambda: line.bookmark("mqtt"))
    messages = broker.subscribe("hall/3/#")
    until(lambda: messages)
    start("")
    until(lambda: "offline" in messages)
    assert messages == ["online", "offline"]


def test_a_broker_that_never_answers_moves_no_bookmark(start, line, monkeypatch):
    monkeypatch.setattr("flawspot.station.links.mqtt._ANSWER_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", port := free_port())):
        judge(line, 1)
        link = start(f"[mqtt]\nport = {port}")["mqtt"]
        until(lambda: "does not answer" in link.state().message)
    assert line.bookmark("mqtt") == 0


def test_a_message_that_the_broker_refuses_is_not_taken_as_sent(start, line, broker, tmp_path):
    (tmp_path / "rights").write_text("topic flawspot/status\n")
    broker.start(f"allow_anonymous true\nacl_file {tmp_path / 'rights'}")
    judge(line, 1)
    link = start(f"[mqtt]\nport = {broker.port}")["mqtt"]
    until(lambda: "the broker refused: Not authorized" in link.state().message)
    start("")
    assert line.bookmark("mqtt") == 0


def test_no_more_is_left_unconfirmed_than_the_broker_allows(start, line, broker, monkeypatch):
    """Mosquitto states its limit and is lenient. MQTT 5 lets a broker hang up instead."""
    unconfirmed, publish = [], Client.publish

    def counting(client, *arguments, **options):
        unconfirmed.append(len(client._out_messages) + 1)
        return publish(client, *arguments, **options)

    monkeypatch.setattr(Client, "publish", counting)
    broker.start("allow_anonymous true\nmax_inflight_messages 3")
    judge(line, 10)
    start(f"[mqtt]\nport = {broker.port}")
    until(lambda: line.bookmark("mqtt") == 10)
    assert max(unconfirmed) == 3


def test_a_record_is_held_back_until_it_cannot_be_overruled(line, broker, tmp_path):
    broker.start()
    results, undecided = broker.subscribe(), {2}
    judge(line, 3)
    link = Mqtt(MqttSettings(port=broker.port), line, tmp_path, undecided.__contains__)
    link.start()
    until(lambda: results)
    line.overrule_late(2, "late")
    undecided.clear()
    until(lambda: len(results) == 3)
    link.stop()
    assert [json.loads(payload)["verdict"] for payload in results] == ["OK", "ERROR", "OK"]


def test_tls_checks_the_broker_and_the_password_is_sent(start, line, broker, tmp_path):
    def run(name, arguments):
        command = [program(name), *arguments.split()]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    run(
        "openssl",
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem",
    )
    run("mosquitto_passwd", "-c -b passwords station secret")
    files = {"certfile": "ca.pem", "keyfile": "key.pem", "password_file": "passwords"}
    broker.start("\n".join(f"{key} {tmp_path / name}" for key, name in files.items()))
    judge(line, 1)
    text = f"[mqtt]\nport = {broker.port}\ntls = true\nusername = 'station'\n"
    untrusted = start(text + "password = 'secret'")["mqtt"]
    until(lambda: "certificate verify failed" in untrusted.state().message)
    mistyped = start(text + "password = 'wrong'\nca_file = 'ca.pem'")["mqtt"]
    until(lambda: "the broker refused" in mistyped.state().message)
    start(text + "password = 'secret'\nca_file = 'ca.pem'")
    until(lambda: line.bookmark("mqtt") == 1)
