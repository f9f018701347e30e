"""The guard's table. These are only strings: no request can safely name such addresses."""

# ruff: noqa: SIM905
import pytest

from toolcrib_web.addresses import is_global

NOT_GLOBAL_V4 = """0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.127.255.255 127.0.0.1 127.255.255.254
168.63.129.16 169.254.0.1 172.16.0.1 172.31.255.255 192.0.0.192 192.0.2.1 192.88.99.1 192.168.0.1
198.18.0.1 198.51.100.1 203.0.113.1 224.0.0.1 239.255.255.250 240.0.0.1 255.255.255.255""".split()
NOT_GLOBAL_V6 = """:: ::1 ::127.0.0.1 ::ffff:0:127.0.0.1 64:ff9b:1::1 100::1 2001::1 2001:db8::1
2002:7f00:1:: 3fff::1 5f00::1 fc00::1 fd00::1 fe80::1 fe80::1%1 fec0::1 ff02::1 ff0e::1""".split()
GLOBAL_V4 = ["11.0.0.0", "100.63.255.255", "100.128.0.0", "172.32.0.0", "223.255.255.255"]


def spellings(v4):
    return [v4, f"::ffff:{v4}", f"64:ff9b::{v4}"]


def test_what_is_not_global():
    everything = [*NOT_GLOBAL_V6, *(a for v4 in NOT_GLOBAL_V4 for a in spellings(v4))]
    assert list(filter(is_global, everything)) == []


@pytest.mark.parametrize("address", ["2600::1", *(a for v4 in GLOBAL_V4 for a in spellings(v4))])
def test_what_is_global(address):
    assert is_global(address)
