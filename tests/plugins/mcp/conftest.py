import pytest


@pytest.fixture(scope="module", autouse=True)
def _no_proxy():
    """HTTP clients would send even loopback's traffic to a proxy that the environment names."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "*")
        yield
