"""`ToolContext[Deps]` gives `app` a type that strict mypy holds a tool's author to."""

import subprocess
import sys

import pytest

from toolcrib import Toolbox

TOOLS = """\
from dataclasses import dataclass
from typing import Any, assert_type

from toolcrib import ToolContext, function_tool


@dataclass
class Deps:
    currency: str


@function_tool
def price(pence: int, context: ToolContext[Deps]) -> str:
    assert_type(context.app, Deps)
    return context.app.currency + str(pence)


@function_tool
def untyped_price(pence: int, context: ToolContext) -> str:
    assert_type(context.app, Any)
    return f"{context.app.currency}{pence}"
"""


def strict_mypy(folder, source):
    (folder / "tools.py").write_text(source)
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=", "tools.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """One folder for all the checks, so that they share mypy's cache."""
    return tmp_path_factory.mktemp("project")


@pytest.mark.slow
def test_mypy_accepts_a_typed_context_and_a_bare_one(project):
    checked = strict_mypy(project, TOOLS)
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.slow
def test_mypy_rejects_a_misspelt_field(project):
    checked = strict_mypy(project, TOOLS.replace("app.currency +", "app.curency +"))
    assert checked.returncode == 1
    assert '"Deps" has no attribute "curency"' in checked.stdout


@pytest.mark.parametrize("name", ["price", "untyped_price"])
def test_either_context_is_filled_in_and_hidden_from_the_model(crib, name):
    module = {"__name__": __name__}
    exec(TOOLS, module)
    with Toolbox([module[name]], context=module["Deps"]("£")) as box:
        (schema,) = box.schemas("anthropic")
        assert list(schema["input_schema"]["properties"]) == ["pence"]
        assert box.call(name, {"pence": 5}).value == "£5"
