"""Which IP addresses belong to the public internet."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# `is_global` passes these, in some or all versions of Python.
_NOT_GLOBAL = [
    ip_network(block)
    for block in (
        "168.63.129.16/32",  # Azure's channel from a machine to its host
        "192.0.0.0/24",  # protocol assignments
        "192.88.99.0/24",  # 6to4 relays
        "224.0.0.0/4",  # multicast
        "2001::/23",  # protocol assignments, with Teredo
        "2002::/16",  # 6to4, which wraps any IPv4 address
        "3fff::/20",  # documentation
    )
]


def is_global(text: str) -> bool:
    """Whether an address is public. An IPv4 address inside an IPv6 one is judged as itself."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped is not None or address in _NAT64:
            address = IPv4Address(address.packed[-4:])
        elif address not in _GLOBAL_UNICAST or address.scope_id:
            return False
    return address.is_global and not any(address in block for block in _NOT_GLOBAL)
