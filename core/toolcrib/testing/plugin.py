"""The pytest plugin. It imports the rest of toolcrib only for a test that asks for it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from toolcrib.testing.crib import Crib


@pytest.fixture
def crib(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Crib]:
    """A toolcrib that has no plugins, tools or sessions but those that the test adds."""
    from toolcrib.testing.crib import Crib

    with Crib(tmp_path_factory.mktemp("crib")) as world:
        yield world
