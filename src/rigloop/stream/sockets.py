"""ZeroMQ sockets, made alike. Everything listens on loopback."""

from typing import Any, TypeAlias

import zmq

Socket: TypeAlias = "zmq.Socket[Any]"


def make_socket(
    kind: int, max_message_bytes: int = 1 << 28, context: "zmq.Context[Any] | None" = None
) -> Socket:
    socket: Socket = (context or zmq.Context.instance()).socket(kind)
    socket.linger = 0
    socket.maxmsgsize = max_message_bytes
    return socket


def listen(socket: Socket) -> str:
    """Bind a free port, and return the endpoint."""
    socket.bind("tcp://127.0.0.1:*")
    return socket.getsockopt_string(zmq.LAST_ENDPOINT)
