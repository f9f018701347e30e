from uuid import uuid4

import pytest


@pytest.fixture
def make(crib):
    """Makes a toolbox with these keys in its `middleware` section."""
    crib.enable("middleware")
    return lambda tools, section, **options: crib.toolbox(
        tools, settings={"middleware": section}, **options
    )


@pytest.fixture
def name():
    """A tool's name that no other test has, since the whole process shares rate limits."""
    return f"tool_{uuid4().hex}"
