"""No test here can send anything to a socket that it did not open, even if the guard fails.

Every URL leads to a loopback server of the test's own. Names never reach DNS, and any other
connection is stopped before it is made, and fails the test.
"""

import ssl

import pytest
import trustme

from tests.plugins.web.loopback import Network
from toolcrib import Toolbox
from toolcrib_web import addresses


@pytest.fixture(autouse=True)
def network(monkeypatch):
    yield (network := Network(monkeypatch))
    for server in network.servers:
        server.stop()
    assert not network.strays


@pytest.fixture
def serve(network):
    def serve(address="127.0.0.1", **options):
        try:
            return network.serve(address, **options)
        except OSError as error:
            pytest.skip(f"this machine cannot listen on {address}: {error}")

    return serve


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def public(serve, network, monkeypatch):
    """A server at `public.test`, on the one loopback address that the guard takes for global."""
    is_global = addresses.is_global
    monkeypatch.setattr(addresses, "is_global", lambda a: a == "127.0.0.2" or is_global(a))
    network.names["public.test"] = ["127.0.0.2"]
    return serve("127.0.0.2")


@pytest.fixture
def certify(tmp_path):
    """Makes a server's TLS context for a name. `ca.pem` in `tmp_path` is its authority."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def certify(name):
        authority.issue_cert(name).configure_cert(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        return tls

    return certify


@pytest.fixture
def box():
    settings = {"web": {"allow_private_hosts": True}}
    with Toolbox(["call_api", "fetch_web_page"], settings=settings) as box:
        yield box
