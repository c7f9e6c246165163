"""Telling the public web from the user's own machines."""

from __future__ import annotations

import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from ..agent.tool import ToolError

Address = IPv4Address | IPv6Address
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Older Pythons take the first for public. The second is Azure's service for its own machines.
_NOT_PUBLIC = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if carried := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(carried)
        return address in _GLOBAL_UNICAST and address.is_global
    listed = any(address in network for network in _NOT_PUBLIC)
    return address.is_global and not address.is_multicast and not listed


def is_listed(host: str, port: int, address: Address, listed: Sequence[str]) -> bool:
    """The list holds names, with or without a port, addresses and networks."""
    bracketed = f"[{host}]" if ":" in host else host
    for entry in listed:
        if entry.lower() in (host, bracketed, f"{bracketed}:{port}"):
            return True
        with suppress(ValueError):
            if address in ip_network(entry, strict=False):
                return True
    return False


def allowed_addresses(host: str, port: int, listed: Sequence[str]) -> list[str]:
    """Connect to these rather than to the name, which may resolve otherwise a second time."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise ToolError(f"The name {host} does not resolve. Check the URL.") from None
    addresses = list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))
    if not all(is_public(each) or is_listed(host, port, each, listed) for each in addresses):
        cause = f"{host} is a private or local address, so it is refused."
        raise ToolError(f"{cause} The user can list it in the setting `web_allow`.")
    return list(map(str, addresses))
