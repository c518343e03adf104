"""Finds the client's IP address among those that a request came through."""

import re
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import pyarrow as pa
import pyarrow.compute as pc

from trailcast.ingest.cleaning.fields import NO_VALUE, Fields
from trailcast.ingest.cleaning.text import CACHE_SIZE, Distinct, first_filled

# The standard library's `is_private` also covers ranges that no proxy uses, such as those for documentation.
_INTERNAL = tuple(
    map(ip_network, "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 127.0.0.0/8 169.254.0.0/16 100.64.0.0/10".split())  # noqa: SIM905
) + tuple(map(ip_network, ("::1/128", "fc00::/7", "fe80::/10")))
_WITH_PORT = re.compile(r"\[(.*)\](?::\d+)?|([\d.]+):\d+")
_BETWEEN_HOPS = re.compile(r'[\s,;"()]+|for=', re.IGNORECASE)
_SERVER = re.compile(r"(?:\]|\.\d+):(?:80|443|8080|8443)$")
"""No client connects from these ports, so such an address is a virtual host's or an upstream server's."""
_FORWARDED = "\t"


def client_addresses(fields: Fields) -> pa.Array | None:
    peers = fields.text("ip", NO_VALUE, strict=False)
    if (forwarded := fields.text("forwarded_for", NO_VALUE, strict=False)) is not None:
        blank = pa.scalar("", pa.string())
        routes = pc.binary_join_element_wise(blank if peers is None else peers.fill_null(""), forwarded, _FORWARDED)
        peers = first_filled(routes, peers)
    return None if peers is None else Distinct(peers, _client_of).text()


def parsed_address(text: str) -> IPv4Address | IPv6Address | None:
    """Read an address, which may have a port, or return None.

    >>> [str(parsed_address(each)) for each in ("192.0.2.1:443", "[2001:DB8:0::1]:80", "::ffff:192.0.2.1", "ann")]
    ['192.0.2.1', '2001:db8::1', '192.0.2.1', 'None']
    """
    match = _WITH_PORT.fullmatch(text)
    try:
        address = ip_address(match[1] or match[2] or "" if match else text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


@lru_cache(CACHE_SIZE)
def _client_of(route: str | None) -> str | None:
    """The first public address is the client's. So forwarded ones count only behind a proxy of the site's own."""
    peer, _, forwarded = (route or "").partition(_FORWARDED)
    hops = _clients_in(forwarded)
    peers = [*_clients_in(peer).values()] or [*filter(None, [parsed_address(peer)])]
    public = (each for each in [*peers, *hops.values()] if not any(each in network for network in _INTERNAL))
    # An internal address with a port is that of a server behind the proxy.
    internal = (address for hop, address in hops.items() if not _WITH_PORT.fullmatch(hop))
    client = next(public, None) or next(internal, None) or next(iter(peers), None)
    return str(client) if client else peer or None


def _clients_in(hops: str) -> dict[str, IPv4Address | IPv6Address]:
    addresses = {hop: parsed_address(hop) for hop in _BETWEEN_HOPS.split(hops) if not _SERVER.search(hop)}
    return {hop: address for hop, address in addresses.items() if address}
