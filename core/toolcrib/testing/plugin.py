"""The pytest plugin. It imports the rest of toolcrib only for a run or a test that asks for it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from toolcrib.testing.crib import Crib


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("toolcrib", "contract tests for toolcrib plugins")
    group.addoption(
        "--toolcrib",
        action="append",
        default=[],
        metavar="SOURCE",
        help="Add a test for each tool of this installed plugin, and each rule.",
    )
    group.addoption(
        "--toolcrib-run",
        action="append",
        default=[],
        metavar="SELECTOR",
        help="Also call these tools with their examples. No other tool is run.",
    )
    group.addoption("--toolcrib-config", metavar="FILE", help="A TOML file with their settings.")
    group.addoption("--toolcrib-strict", action="store_true", help="Fail on warnings too.")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("toolcrib"):
        from toolcrib.testing.contracts import ContractPlugin

        config.addinivalue_line("markers", "toolcrib: a contract test, added by --toolcrib")
        config.pluginmanager.register(ContractPlugin(), "toolcrib-contracts")


@pytest.fixture
def crib(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Crib]:
    """A toolcrib that has no plugins, tools or sessions but those that the test adds."""
    from toolcrib.testing.crib import Crib

    with Crib(tmp_path_factory.mktemp("crib")) as world:
        yield world
