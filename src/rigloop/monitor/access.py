"""Who may see the page, and who may act through it."""

import ipaddress
import platform
import secrets
from dataclasses import dataclass, field

from starlette.requests import HTTPConnection

from rigloop.core.errors import BadInput

MIN_TOKEN = 16


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address("127.0.0.1" if host == "localhost" else host.strip("[]"))
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    return (address := _address(host)) is not None and address.is_loopback


@dataclass(frozen=True)
class Access:
    """On loopback the token is needed to act. Beyond it, to look as well."""

    host: str = "127.0.0.1"
    token: str = field(default_factory=lambda: secrets.token_urlsafe(18))

    @classmethod
    def checked(cls, host: str, token: str | None) -> "Access":
        if token is None and is_loopback(host):
            return cls(host)
        if token is None:
            raise BadInput(
                f"Listening on {host} would let the network reach the rigs. Set RIGLOOP_TOKEN to "
                f"a secret of {MIN_TOKEN} or more characters, or use `rigloop keys` and --share."
            )
        if len(token) < MIN_TOKEN:
            raise BadInput(
                f"RIGLOOP_TOKEN is too easy to guess. Use {MIN_TOKEN} or more characters."
            )
        return cls(host, token)

    def admits(self, connection: HTTPConnection) -> bool:
        """Whether it comes from our own page, at a name that nobody else can point here."""
        authority = connection.headers.get("host", "").lower()
        name, _, port = authority.rpartition(":")
        name = name if port.isdecimal() else authority
        pc = platform.node().lower()
        is_ours = is_loopback(name) or (
            not is_loopback(self.host)
            and (_address(name) is not None or name in (self.host.lower(), pc, f"{pc}.local"))
        )
        origins = (None, f"http://{authority}", f"https://{authority}")
        return is_ours and connection.headers.get("origin") in origins

    def may_act(self, connection: HTTPConnection) -> bool:
        given = connection.query_params.get("token", "")
        return secrets.compare_digest(given.encode(), self.token.encode())

    def may_look(self, connection: HTTPConnection) -> bool:
        return is_loopback(self.host) or self.may_act(connection)
