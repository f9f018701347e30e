import pytest


@pytest.fixture(autouse=True)
def _isolated(crib):
    """The core's tests see no installed plugin unless they enable it."""
