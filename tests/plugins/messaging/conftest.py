import pytest


@pytest.fixture(autouse=True)
def _enabled(crib, monkeypatch):
    crib.enable("messaging")
    monkeypatch.setenv("no_proxy", "*")
