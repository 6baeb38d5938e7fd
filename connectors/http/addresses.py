"""Parses addresses of the form host:port."""

import ipaddress
from urllib.parse import urlsplit

from simulator.errors import ConfigurationError


def get_host(address: str) -> str:
    """Return the host in lower case, without the brackets of an IPv6 address."""
    try:
        return urlsplit(f"//{address}").hostname or ""
    except ValueError:
        raise ConfigurationError(f"{address!r} is not a host and port") from None


def get_port(address: str) -> str:
    """Return the port, or "" if `address` has none."""
    _, colon, port = address.rpartition(":")
    return port if colon and port.isdecimal() else ""


def is_wildcard(address: str) -> bool:
    return get_host(address) in ("", "0.0.0.0", "::")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.partition(".")[0] == "localhost"
