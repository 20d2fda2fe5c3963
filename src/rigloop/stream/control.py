"""The way in to a controller: commands from viewers, and signals and flips from workers."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import msgspec
import zmq

from rigloop.core.errors import BadInput, RigloopError
from rigloop.core.events import Event, plain
from rigloop.stream.registry import Entry
from rigloop.stream.sockets import listen, make_socket

MAX_REQUEST_BYTES = 1 << 20


class Request(msgspec.Struct, omit_defaults=True):
    token: str
    command: str | None = None
    """A command is answered; events are not."""
    value: Any = None
    events: list[Event] = []


class Reply(msgspec.Struct):
    error: str | None = None


class Inbox:
    def __init__(self) -> None:
        self.token = secrets.token_hex(16)
        self.dropped = 0
        self._socket = make_socket(zmq.ROUTER, MAX_REQUEST_BYTES)
        self.endpoint = listen(self._socket)

    def serve(self, handle: Callable[[Request], None], timeout_s: float) -> None:
        """Handle one request, if one comes. A `BadInput` from `handle` is the reply."""
        if not self._socket.poll(int(timeout_s * 1000)):
            return
        *route, body = self._socket.recv_multipart()
        reply: Reply | None = Reply()
        try:
            request = msgspec.json.decode(body, type=Request)
            if not secrets.compare_digest(request.token.encode(), self.token.encode()):
                raise msgspec.ValidationError("the token is wrong")
            reply = reply if request.command else None
            handle(request)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            self.dropped += 1
            reply = Reply(f"The request was dropped: {error}.")
        except BadInput as error:
            reply = Reply(str(error))
        if reply:
            self._socket.send_multipart([*route, msgspec.json.encode(reply)])

    def close(self) -> None:
        self._socket.close(linger=200)


class Feeder:
    """A worker's line to the controller. It never waits."""

    def __init__(self, entry: Entry) -> None:
        self._token = entry.token
        self._socket = make_socket(zmq.DEALER)
        self._socket.sndhwm = 100_000
        self._socket.connect(entry.control)

    def __enter__(self) -> Self:
        return self

    def feed(self, events: list[Event]) -> None:
        request = msgspec.json.encode(Request(self._token, events=events), enc_hook=plain)
        with suppress(zmq.Again):  # Only a dead controller lets the queue fill.
            self._socket.send(request, zmq.NOBLOCK)

    def __exit__(self, *_: object) -> None:
        self._socket.close(linger=100)


def send_command(entry: Entry, command: str, value: Any = None, timeout_s: float = 3) -> None:
    """Raises `BadInput` with the reason if the session refuses it.

    Commands: `stop`, `note` (text), `reward` ({"port": …}) and `set` ({"key": …, "value": …}).
    """
    request = msgspec.json.encode(Request(entry.token, command, value))
    if len(request) > MAX_REQUEST_BYTES:
        raise BadInput("The command is over 1 MB. Shorten it.")
    with make_socket(zmq.DEALER) as socket:
        socket.connect(entry.control)
        socket.send(request)
        if not socket.poll(int(timeout_s * 1000)):
            raise RigloopError(f"The session of '{entry.subject}' does not answer. Has it ended?")
        if error := msgspec.json.decode(socket.recv(), type=Reply).error:
            raise BadInput(error)
