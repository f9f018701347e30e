"""The names in docs/migrating.md are the real plugins' public ones."""

import importlib
import inspect
import re
from functools import reduce

import pytest

from tests.outside import REPOSITORY

PAGE = (REPOSITORY / "docs" / "migrating.md").read_text(encoding="utf-8")
NAMES = sorted(set(re.findall(r"`(toolcrib(?:_[a-z]+)?\.[\w.]+)`", PAGE)))
TOOLS = re.findall(r"\| `(toolcrib_[a-z]+\.\w+)` \| `(\w+)` \|", PAGE)
FACTORY_ARGUMENTS = {
    "linkedin_image_text_post_tool": ("urn:li:person:1", "a-token"),
    "send_email_by_smtp_tool": ("ada@example.com", "a-password", "localhost", 587),
}


def public(name):
    package, *path = name.split(".")
    module = importlib.import_module(package)
    assert path[0] in module.__all__
    return reduce(getattr, path, module)


def test_every_name_is_public():
    assert len(NAMES) > 40
    assert all(public(name) for name in NAMES)


@pytest.mark.parametrize(("name", "tool"), TOOLS)
def test_a_class_gives_the_tool_beside_it(crib, name, tool):
    crib.enable(name.partition(".")[0].removeprefix("toolcrib_"))
    make = public(name)
    instance = make() if inspect.isclass(make) else make(*FACTORY_ARGUMENTS[make.__name__])

    assert list(crib.toolbox([instance]).tools) == list(crib.toolbox(tool).tools) == [tool]
