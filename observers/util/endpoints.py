"""`HOST[:PORT]`, as `observers allow --connect` takes it."""

import ipaddress
import re
from contextlib import suppress
from typing import NamedTuple, Self

DEFAULT_PORT = 443
_WRITTEN = re.compile(r"(?:\[(?P<address>[^\]]+)\]|(?P<name>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")


class Endpoint(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a name or an address, and perhaps a port. Raises `ValueError`, with the fix."""
        if is_address(text):
            return cls(normal_host(text), DEFAULT_PORT)
        if parts := _WRITTEN.fullmatch(text):
            host = normal_host(parts["address"] or parts["name"])
            port = int(parts["port"] or DEFAULT_PORT)
            if (is_address(host) or _NAME.fullmatch(host)) and 0 < port < 65536:
                return cls(host, port)
        raise ValueError(
            f"{text!r} is not HOST or HOST:PORT. Give one host, such as api.example.com or "
            "localhost:4318, with no scheme, path or wildcard."
        )

    def __str__(self) -> str:
        if self.port == DEFAULT_PORT:
            return self.host
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def normal_host(host: str) -> str:
    """Return the one spelling of a name or an address under which it is granted."""
    if is_address(host):
        return str(ipaddress.ip_address(host))
    with suppress(UnicodeError):
        host = host.encode("idna").decode()
    return host.lower().removesuffix(".")
