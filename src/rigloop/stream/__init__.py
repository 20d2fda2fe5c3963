"""Publishing and subscribing to a live session over ZeroMQ."""

from rigloop.core.events import Event, Rows
from rigloop.stream.control import send_command
from rigloop.stream.registry import running_sessions
from rigloop.stream.subscriber import Subscriber, subscribe

__all__ = ["Event", "Rows", "Subscriber", "running_sessions", "send_command", "subscribe"]
