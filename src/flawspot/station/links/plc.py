"""The Modbus TCP server that the PLC calls.

pymodbus reads and writes the messages. The connections are handled here, since its server
neither tells who has connected, nor hangs up on a peer that speaks another protocol.
"""

import asyncio
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address, ip_network

from pymodbus.constants import ExcCodes
from pymodbus.exceptions import ModbusIOException
from pymodbus.framer.base import FramerSocket
from pymodbus.pdu import PDUexception

from flawspot.errors import FlawspotError
from flawspot.labelling.serving import listen
from flawspot.station.links.background import BackgroundLink
from flawspot.station.links.handshake import Handshake
from flawspot.station.links.registers import COMMANDS_END, STATUS_END
from flawspot.station.links.settings import PlcSettings

_HEADER = struct.Struct(">HHH")  # transaction, protocol, length of the rest
_FUNCTIONS = (3, 4, 6, 16, 22, 23)  # all that read or write registers
_MOST_CONNECTIONS = 16
_TICK_SECONDS = 0.05


class Plc(BackgroundLink):
    def __init__(self, settings: PlcSettings, handshake: Handshake) -> None:
        super().__init__("plc")
        self._settings, self._handshake = settings, handshake
        self._allowed = [ip_network(network) for network in settings.allowed]
        self._framer = FramerSocket(True, None)
        self._heard: dict[asyncio.StreamWriter, float] = {}  # when each connection last spoke
        self._last_request: tuple[str, float] | None = None  # from where, and when
        self._last_refused: str | None = None

    def start(self) -> None:
        try:
            self._listener = listen(self._settings.port, self._settings.host)
        except FlawspotError as error:
            raise FlawspotError(f"plc: {error}".replace("--port", "plc.port")) from error
        self._show_state()
        super().start()

    def stop(self) -> None:
        super().stop()
        self._handshake.close()

    def _work(self) -> None:
        asyncio.run(self._serve())

    async def _serve(self) -> None:
        async with await asyncio.start_server(self._talk, sock=self._listener) as server:
            while not self._stopping.is_set():
                self._show_state()
                await asyncio.sleep(_TICK_SECONDS)
            server.close()
            while self._heard:
                for writer in self._heard:
                    writer.transport.abort()
                await asyncio.sleep(0)

    def _show_state(self) -> None:
        if self._last_request and time.monotonic() < self._last_request[1] + self._settings.timeout:
            if not self._state.ok:
                self._report(True, f"connected from {self._last_request[0]}")
        elif self._last_refused:
            self._report(False, f"refused {self._last_refused}, which is not in plc.allowed")
        elif self._last_request:
            self._report(False, f"{self._last_request[0]} has gone silent")
        else:
            self._report(False, f"waiting on {self._settings.host}, port {self._settings.port}")

    async def _talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            peer = writer.get_extra_info("peername")
            if not peer or not self._admits(peer[0]):
                return
            if len(self._heard) >= _MOST_CONNECTIONS:  # a PLC that restarts leaves dead ones
                stalest = min(self._heard, key=self._heard.__getitem__)
                stalest.transport.abort()
                del self._heard[stalest]
            self._heard[writer] = time.monotonic()
            with suppress(asyncio.IncompleteReadError, OSError):
                while (request := await _next_request(reader)) and not writer.is_closing():
                    self._heard[writer] = now = time.monotonic()
                    self._last_request, self._last_refused = (peer[0], now), None
                    writer.write(await self._answer(request))
                    await writer.drain()
                    await asyncio.sleep(0)  # a peer that sends without pause must not starve others
        finally:
            self._heard.pop(writer, None)
            writer.close()

    def _admits(self, peer: str) -> bool:
        address = ip_address(peer)
        if any(address in net for net in self._allowed) if self._allowed else address.is_loopback:
            return True
        self._last_refused = peer
        return False

    async def _answer(self, request: bytes) -> bytes:
        transaction, unit, function = int.from_bytes(request[:2]), request[6], request[7]
        code = ExcCodes.ILLEGAL_FUNCTION
        if function in _FUNCTIONS:
            code = ExcCodes.ILLEGAL_VALUE
            with suppress(ModbusIOException):
                if message := self._framer.handleFrame(request, 0, 0)[1]:
                    return self._framer.buildFrame(
                        await message.build_response(self._get, self._set)
                    )
        return self._framer.buildFrame(
            PDUexception(unit, function, code, transaction_id=transaction)
        )

    async def _get(
        self, unit: int, function: int, address: int, count: int
    ) -> list[int] | ExcCodes:
        if address + count > STATUS_END:
            return ExcCodes.ILLEGAL_ADDRESS
        return self._handshake.read(address, count)

    async def _set(
        self, unit: int, function: int, address: int, values: Sequence[int]
    ) -> ExcCodes | None:
        if address + len(values) > COMMANDS_END:
            return ExcCodes.ILLEGAL_ADDRESS
        self._handshake.write(address, values)
        return None


async def _next_request(reader: asyncio.StreamReader) -> bytes | None:
    """None for what is not Modbus, such as a web page's request with a message in its body."""
    header = await reader.readexactly(_HEADER.size)
    _, protocol, length = _HEADER.unpack(header)
    return None if protocol or not 2 <= length <= 254 else header + await reader.readexactly(length)
