"""Publishing records over MQTT.

They are read from the database, after the last one that the broker confirmed. No verdict waits for
the broker, and nothing rests on the client's queue, which a restart would lose.
"""

import json
import secrets
import socket
import ssl
import time
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from flawspot.errors import FlawspotError
from flawspot.station.contract import Line
from flawspot.station.links.background import BackgroundLink
from flawspot.station.links.settings import MqttSettings

_BATCH = 100
_POLL_SECONDS = 0.05
_SAVE_SECONDS = 1  # saving the bookmark flushes the disk, which verdicts need too
_ANSWER_SECONDS = 5
_KEEPALIVE_SECONDS = 10


class _Connection:
    """Driven by the calling thread. Every failure is an OSError."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._answers = 0
        self._window = _BATCH  # messages that the broker takes before it has confirmed one
        self._refusal: ReasonCode | None = None
        client.on_connect = client.on_publish = self._on_answer

    def open(self, host: str, port: int) -> None:
        self._client.connect(host, port, _KEEPALIVE_SECONDS)
        if isinstance(connection := self._client.socket(), socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._await(1)

    def publish(self, topic: str, payloads: list[str], retain: bool = False) -> None:
        """Returns once the broker has confirmed them all."""
        for first in range(0, len(payloads), self._window):
            for payload in (some := payloads[first : first + self._window]):
                self._client.publish(topic, payload, qos=1, retain=retain)
            self._await(len(some))

    def idle(self) -> None:
        failed = self._client.loop(_POLL_SECONDS)
        if self._refusal is not None:
            raise ConnectionError(f"the broker refused: {self._refusal}")
        if failed:
            raise ConnectionError("the connection was closed")

    def _await(self, answers: int) -> None:
        for number in range(answers):
            limit = time.monotonic() + _ANSWER_SECONDS
            while self._answers <= number:
                if time.monotonic() > limit:
                    raise TimeoutError("the broker does not answer")
                self.idle()
        self._answers = 0

    def _on_answer(self, _: Client, __: Any, ___: Any, reason: ReasonCode, terms: Any) -> None:
        self._answers += 1
        self._window = getattr(terms, "ReceiveMaximum", self._window)  # paho does not heed it
        if reason.is_failure:
            self._refusal = reason


class Mqtt(BackgroundLink):
    def __init__(
        self, settings: MqttSettings, line: Line, base: Path, may_change: Callable[[int], bool]
    ) -> None:
        super().__init__("mqtt")
        self._settings, self._line, self._may_change = settings, line, may_change
        self._port = settings.port or (8883 if settings.tls else 1883)
        self._tls = _tls_context(settings, base) if settings.tls else None
        self._client_id = settings.client_id or f"flawspot{secrets.token_hex(6)}"
        self._status = f"{settings.topic}/status"
        self._confirmed = self._saved = line.bookmark(self.name)

    def _work(self) -> None:
        broker, client = f"{self._settings.host}, port {self._port}", self._new_client()
        try:
            connection = _Connection(client)
            connection.open(self._settings.host, self._port)
            connection.publish(self._status, ["online"], retain=True)
            self._relay(connection, broker)
            connection.publish(self._status, ["offline"], retain=True)
        except OSError as error:
            raise FlawspotError(f"{broker}: {error.strerror or error}") from error
        finally:
            if self._stopping.is_set():
                client.disconnect()
            elif left_open := client.socket():
                left_open.close()  # without a farewell, so that the broker says "offline"
            self._save()

    def _relay(self, connection: _Connection, broker: str) -> None:
        next_save, last_round = 0.0, False
        while not last_round:
            last_round = self._stopping.is_set()
            records = self._line.records_after(self._confirmed, _BATCH)
            ids = list(takewhile(lambda id: not self._may_change(id), (r["id"] for r in records)))
            if ids:
                # Read again: one may have been overruled just before `may_change` was asked.
                records = self._line.records_after(self._confirmed, len(ids))
                payloads = [json.dumps(record) for record in records if record["id"] <= ids[-1]]
                connection.publish(f"{self._settings.topic}/results", payloads)
                self._confirmed = ids[-1]
            self._report(True, f"publishing to {broker}")
            if time.monotonic() >= next_save:
                self._save()
                next_save = time.monotonic() + _SAVE_SECONDS
            if len(ids) < _BATCH:
                connection.idle()

    def _save(self) -> None:
        if self._saved != self._confirmed:
            self._line.set_bookmark(self.name, self._confirmed)
            self._saved = self._confirmed

    def _new_client(self) -> Client:
        settings = self._settings
        protocol = MQTTv5 if settings.version == "5" else MQTTv311
        client = Client(CallbackAPIVersion.VERSION2, self._client_id, protocol=protocol)
        client.will_set(self._status, "offline", qos=1, retain=True)
        if settings.username:
            password = settings.password.get_secret_value() if settings.password else None
            client.username_pw_set(settings.username, password)
        if self._tls:
            client.tls_set_context(self._tls)
        return client


def _tls_context(settings: MqttSettings, base: Path) -> ssl.SSLContext:
    authority, certificate, key = (
        base / name if name else None
        for name in (settings.ca_file, settings.cert_file, settings.key_file)
    )
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise FlawspotError(f"{authority}: not a usable certificate ({error.strerror})") from error
    if certificate:
        try:
            context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            cause = f"not a usable certificate and key ({error.strerror})"
            raise FlawspotError(f"{certificate}: {cause}") from error
    return context
