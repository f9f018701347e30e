"""Where a cluster is."""

import socket
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

AUTO = "auto"
CLIENT = "ray://"


def check_address(address: str) -> None:
    if address != AUTO:
        endpoint(address)


def endpoint(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{address.removeprefix(CLIENT)}")
        if parts.hostname and parts.port and not (parts.path or parts.username):
            return parts.hostname, parts.port
    raise ValueError(
        f"address must be 'host:port', 'ray://host:port' or 'auto', not {address!r}. "
        "The cluster must exist already: start one with `ray start --head`."
    )


def same_cluster(given: str, actual: str, this_node: str) -> bool:
    """Whether a user's spelling of an address means the one that Ray reports."""
    (host, port), (actual_host, actual_port) = endpoint(given), endpoint(actual)
    return port == actual_port and bool(_ips(host, this_node) & _ips(actual_host, this_node))


def _ips(host: str, this_node: str) -> set[str]:
    try:
        found = {str(info[4][0]) for info in socket.getaddrinfo(host, None)}
    except OSError:
        return set()
    # Ray puts this machine's own address in place of a loopback one.
    return {this_node if ip_address(ip).is_loopback else ip for ip in found}
