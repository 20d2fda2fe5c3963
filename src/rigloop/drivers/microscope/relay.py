"""Passes on what ScanImage's user function sends, so that MATLAB never waits for a session.

MATLAB writes packets to a TCP port on its own PC. Each is six little-endian doubles (MAGIC, kind,
frame number, timestamp, rows, columns) and then rows × columns values of the kind's type. The relay
publishes each frame over ZeroMQ as [JSON, values], with all that a subscriber needs to read it.
"""

import socket
import struct
import time
import uuid
from contextlib import ExitStack
from math import isfinite
from select import select
from typing import Any, Self

import msgspec
import numpy as np
import zmq

from rigloop.core.errors import BadInput
from rigloop.storage.keys import secured_listener

MAGIC = 7_472_001
HEADER = struct.Struct("<6d")
SETTINGS, PIXELS, TRACES = range(3)
DTYPES: dict[float, np.dtype[Any]] = {
    SETTINGS: np.dtype("u1"),
    PIXELS: np.dtype("<i2"),
    TRACES: np.dtype("<f4"),
}
MAX_VALUES = 4096 * 4096
LOOPBACK = ("127.0.0.1", "localhost")
HEARTBEAT_S = 0.2
BUFFERED_FRAMES = 500


class Envelope(msgspec.Struct, omit_defaults=True):
    """With no `number`, it is a heartbeat."""

    acquisition: str
    """That of the latest frame."""
    number: int = 0
    stamp_s: float = 0.0
    kind: int = PIXELS
    shape: tuple[int, int] = (0, 0)
    settings: str = ""


class Relay:
    """Port 0 takes a free one. A new connection from MATLAB replaces the one before.

    On any `host` but this PC's own loopback, only holders of the lab's key are admitted.
    """

    def __init__(self, matlab_port: int, session_port: int, host: str = LOOPBACK[0]) -> None:
        if not (0 <= matlab_port < 2**16 and 0 <= session_port < 2**16):
            raise BadInput("A port is a number from 1 to 65535. Choose another.")
        with ExitStack() as stack:
            plain = host in LOOPBACK
            made = zmq.Context.instance().socket(zmq.PUB) if plain else secured_listener(zmq.PUB)
            self._publisher: zmq.Socket[bytes] = stack.enter_context(made)
            self._publisher.setsockopt(zmq.LINGER, 0)
            self._publisher.setsockopt(zmq.SNDHWM, BUFFERED_FRAMES)
            try:
                self._publisher.bind(
                    f"tcp://{LOOPBACK[0] if plain else host}:{session_port or '*'}"
                )
                self._server = stack.enter_context(socket.create_server((LOOPBACK[0], matlab_port)))
            except (OSError, zmq.ZMQError) as error:
                raise BadInput(
                    f"Cannot listen on {host}, ports {matlab_port} and {session_port}: "
                    f"{error.strerror}. Close the other relay, or choose other ports."
                ) from None
            self._exits = stack.pop_all()
        port = self._publisher.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2]
        self.address = f"{socket.gethostname() if host == '0.0.0.0' else host}:{port}"
        self.matlab_port: int = self._server.getsockname()[1]
        self.frames = 0
        self._matlab: socket.socket | None = None
        self._buffer = bytearray()
        self._settings: str | None = None
        self._next_acquisition = self._acquisition = ""
        self._beat_s = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._hang_up()
        self._exits.close()

    def step(self) -> list[str]:
        """Pass on what comes within a moment. Returns anything that the user should be told."""
        if time.monotonic() >= self._beat_s:
            self._beat_s = time.monotonic() + HEARTBEAT_S
            self._publish(Envelope(self._acquisition), b"")
        matlab = self._matlab
        ready = select([self._server, *filter(None, [matlab])], [], [], HEARTBEAT_S)[0]
        if matlab and matlab in ready:
            return self._receive(matlab)
        if ready:
            self._hang_up()
            self._matlab = self._server.accept()[0]
        return []

    def _receive(self, matlab: socket.socket) -> list[str]:
        try:
            received = matlab.recv(1 << 20)
        except OSError:
            received = b""
        if not received:
            self._hang_up()
            return []
        self._buffer += received
        news: list[str] = []
        while len(self._buffer) >= HEADER.size:
            magic, kind, number, stamp_s, rows, columns = fields = HEADER.unpack_from(self._buffer)
            sane = all(map(isfinite, fields)) and min(rows, columns) >= 1 and 0 <= number < 2**53
            if not (sane and magic == MAGIC and kind in DTYPES and rows * columns <= MAX_VALUES):
                self._hang_up()
                return [*news, "That was not from rigloop's user function. Copy it from the docs."]
            shape = (int(rows), int(columns))
            end = HEADER.size + shape[0] * shape[1] * DTYPES[kind].itemsize
            if len(self._buffer) < end:
                break
            values = self._buffer[HEADER.size : end]
            del self._buffer[:end]
            if kind == SETTINGS:
                self._settings, self._next_acquisition = values.decode("latin-1"), uuid.uuid4().hex
                news.append("ScanImage began an acquisition.")
            elif self._settings is not None and number:
                self._acquisition = self._next_acquisition
                self.frames += 1
                about = (int(number), stamp_s, int(kind), shape, self._settings)
                self._publish(Envelope(self._acquisition, *about), values)
        return news

    def _publish(self, envelope: Envelope, values: bytes | bytearray) -> None:
        self._publisher.send_multipart([msgspec.json.encode(envelope), values], copy=False)

    def _hang_up(self) -> None:
        if self._matlab:
            self._matlab.close()
        self._matlab, self._buffer, self._settings = None, bytearray(), None
