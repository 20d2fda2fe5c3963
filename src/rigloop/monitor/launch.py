"""Puts a monitor together."""

import platform
import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from rigloop.core.errors import BadInput
from rigloop.monitor.access import Access
from rigloop.monitor.alerts import Alerts, post_to_webhook
from rigloop.monitor.following import Sessions
from rigloop.monitor.gateway import OtherPC, shared
from rigloop.monitor.overview import Overview
from rigloop.monitor.requests import PC
from rigloop.monitor.server import serving
from rigloop.monitor.this_pc import ThisPC

PORT = 8740


@dataclass(frozen=True)
class Options:
    folder: Path = Path()
    """Of the lab's rig and experiment files."""
    out: Path = Path("sessions")
    port: int | None = None
    """By default the usual one, or any free one if that is taken."""
    access: Access = field(default_factory=Access)
    share: str | None = None
    """The address at which other PCs' monitors may connect."""
    pcs: tuple[str, ...] = ()
    webhook: str | None = None
    quiet_s: float = 180


@dataclass(frozen=True)
class Monitor:
    url: str
    shared_at: str | None


@contextmanager
def monitor(options: Options) -> Iterator[Monitor]:
    """Serves from other threads until the block ends. Sessions go on without it."""
    if platform.node() in options.pcs:
        raise BadInput(
            f"{platform.node()} is this PC, which is watched anyway. Leave out its --pc."
        )
    alerts = Alerts()
    if options.webhook:
        post_to_webhook(options.webhook, alerts)
    with ExitStack() as exits:
        others = {name: exits.enter_context(closing(OtherPC(name))) for name in options.pcs}
        listener = exits.enter_context(_listen(options.access.host, options.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio would not.
        sessions = exits.enter_context(Sessions(options.out, options.quiet_s))
        this_pc = ThisPC(sessions, options.folder, options.out)
        pcs: dict[str, PC] = {platform.node(): this_pc, **others}
        overview = exits.enter_context(Overview(pcs, alerts))
        shared_at = None
        if options.share:
            gateway = shared(this_pc, options.share, overview.count_dropped)
            shared_at = exits.enter_context(gateway).address
        exits.enter_context(serving(overview, options.access, listener))
        yield Monitor(_url(listener, options.access), shared_at)


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, PORT if port is None else port), family=family)
    except (OSError, OverflowError, UnicodeError) as error:
        if port is None:
            return _listen(host, 0)
        cause = getattr(error, "strerror", None) or "there is no such address"
        raise BadInput(f"Cannot listen on {host}: {cause}. Change --port or --host.") from None


def _url(listener: socket.socket, access: Access) -> str:
    host, port = listener.getsockname()[:2]
    host = platform.node() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}/?token={quote(access.token, safe='')}"
