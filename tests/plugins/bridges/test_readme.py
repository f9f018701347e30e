"""The README's examples that need a model, with a scripted one."""

import asyncio
import re

import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from pydantic_ai.models.function import FunctionModel

from tests.outside import REPOSITORY
from tests.plugins.bridges.loops import LangChain, PydanticAI
from tests.plugins.bridges.office import ADA, office

MODELS = {
    "to_langchain": lambda: LangChain(None, [("send", ADA)]).model(),
    "to_pydantic_ai": lambda: FunctionModel(PydanticAI(None, [("send", ADA)]).model),
    "to_openai_agents": lambda: ScriptedModel(
        [[function_call("send", ADA, call_id="c")], [assistant_message("Done")]]
    ),
}


@pytest.mark.parametrize("bridge", MODELS)
def test_an_example_pauses_and_resumes(crib, bridge):
    page = (REPOSITORY / "plugins/bridges/README.md").read_text(encoding="utf-8")
    [example] = [code for code in re.findall(r"```python\n(.*?)```", page, re.S) if bridge in code]
    sent = []
    with asyncio.Runner():  # Closes the loop that `run_sync` would leave open.
        exec(example, {"box": crib.toolbox(office(sent), mode="ask"), "model": MODELS[bridge]()})
    assert sent == ["ada"]
