import asyncio
from base64 import b64encode
from datetime import date
from typing import Annotated

import pytest
from langchain_core import tools as lc
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.prebuilt import InjectedState, ToolRuntime
from pydantic import BaseModel, Field, field_validator

from toolcrib import Image, ToolRegistry


class Trip(BaseModel):
    town: str = Field(description="Where to go")
    nights: int = 2

    @field_validator("town")
    @classmethod
    def _real(cls, town):
        if town == "Atlantis":
            raise ValueError("it has sunk")
        return town + "!"


class Booking(lc.BaseTool):
    name: str = "book"
    description: str = "Book a room"
    args_schema: type = Trip

    def _run(self, town, nights=2):
        return {"town": town, "nights": nights}


class Rated(Booking):
    risk_level: int | str | None = None
    risk_hint: int | None = None


def test_a_subclass_goes_into_a_toolbox_and_a_registry(crib):
    box = crib.toolbox(Booking())
    assert box.tools["book"].parameters == {
        "type": "object",
        "properties": {
            "town": {"type": "string", "description": "Where to go"},
            "nights": {"type": "integer", "default": 2},
        },
        "required": ["town"],
    }
    # One mark: the validator ran once.
    assert box.call("book", '{"town": "Lima", "nights": "3"}').value == {
        "town": "Lima!",
        "nights": 3,
    }
    registry = ToolRegistry()
    registry.register(Booking())
    assert (
        "- book: Book a room | params: town: str (Where to go)" in registry.get_tool_descriptions()
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({}, "town"), ({"town": "Lima", "pool": 1}, "pool"), ({"town": "Atlantis"}, "it has sunk")],
)
def test_wrong_arguments_are_named(crib, arguments, cause):
    error = crib.toolbox([Booking()]).call("book", arguments).error
    assert error.kind == "invalid_arguments" and cause in error.message


@pytest.mark.parametrize(
    ("fields", "risk"),
    [
        ({}, 1),
        ({"risk_hint": 0}, 0),
        ({"risk_hint": 2}, 2),
        ({"risk_level": 0, "risk_hint": 2}, 0),
        ({"risk_level": "high"}, 2),
        ({"risk_level": 7}, 2),
        ({"metadata": {"risk_level": 2}}, 2),
    ],
)
def test_risk_is_kept_and_judged(crib, fields, risk):
    box = crib.toolbox([Rated(**fields)], mode="ask")
    assert box.tools["book"].risk == risk
    assert box.call("book", {"town": "Lima"}).ok == (risk == 0)


def test_a_decorated_function_gets_its_own_types_whatever_their_names(crib):
    @lc.tool
    def plan(day: date, trip: Trip, context: str, type: str, self_: int = 0) -> list:
        """Plan a trip."""
        return [day.year, trip.town, context, type]

    arguments = {"day": "2031-02-03", "trip": {"town": "Oslo"}, "context": "c", "type": "t"}
    box = crib.toolbox([plan])
    assert box.call("plan", arguments).value == [2031, "Oslo!", "c", "t"]
    assert "tool_call" in box.call("plan", {**arguments, "type": "tool_call"}).text


def test_tools_with_no_model(crib):
    class Inferred(lc.BaseTool):
        name: str = "double"
        description: str = "Double it"

        def _run(self, number: int):
            return number * 2

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    box = crib.toolbox(
        [
            Inferred(),
            lc.Tool("Shout it", str.upper, "Shout"),
            lc.StructuredTool(name="neg", description="-", args_schema=schema, func=lambda n: -n),
        ]
    )
    assert box.call("double", {"number": 4}).value == 8
    assert box.call("Shout_it", {"tool_input": "hi"}).value == "HI"
    assert box.call("neg", {"n": 4}).value == -4
    assert box.call("neg", {"n": []}).error.kind == "invalid_arguments"


def test_async_only_tools_run_from_sync_and_async_code(crib):
    @lc.tool
    async def nap() -> str:
        """Sleep."""
        return "rested"

    class Later(Booking):
        def _run(self, **_):
            raise NotImplementedError

        async def _arun(self, town, nights):
            return nights

    box = crib.toolbox([nap, Later()])
    for name, arguments, value in [("nap", {}, "rested"), ("book", {"town": "Lima"}, 2)]:
        assert box.call(name, arguments).value == value
        assert asyncio.run(box.acall(name, arguments)).value == value


@pytest.mark.parametrize("handled", [False, True])
def test_a_tool_exception_is_a_masked_failure(crib, handled):
    def fail() -> str:
        """Fail."""
        raise lc.ToolException("key hunter2-secret was refused")

    box = crib.toolbox([lc.StructuredTool.from_function(fail, handle_tool_error=handled)])
    box.conceal("hunter2-secret")
    assert box.call("fail").text == "Error (failed): key *** was refused"


def test_a_validation_error_in_the_body_is_not_the_model_s_fault(crib):
    @lc.tool
    def broken() -> str:
        """Fail."""
        return Trip()

    assert crib.toolbox([broken]).call("broken").error.kind == "failed"


def test_injected_arguments_are_never_the_model_s_to_give(crib):
    @lc.tool
    def stamp(call_id: Annotated[str, lc.InjectedToolCallId]) -> str:
        """Give the id."""
        return call_id

    @lc.tool
    def peek(state: Annotated[dict, InjectedState]) -> str:
        """Read the graph's state."""

    @lc.tool
    def look(word: str, runtime: ToolRuntime) -> str:
        """Read the graph's run."""

    box = crib.toolbox([stamp, peek, look])
    result = box.call("stamp")
    assert result.value == result.call_id
    assert box.call("peek", {"state": {}}).error.kind == "invalid_arguments"
    assert "needs state from a LangGraph run" in box.call("peek").text
    assert box.call("look", {"word": "w"}).error.kind == "not_configured"


def test_pictures_are_carried_and_artifacts_are_not_shown(crib):
    data = b64encode(b"png").decode()

    @lc.tool(response_format="content_and_artifact")
    def draw():
        """Draw."""
        url = {"url": f"data:image/gif;base64,{data}"}
        new = {"type": "image", "base64": data, "mime_type": "image/png"}
        return [new, {"type": "image_url", "image_url": url}], "artifact"

    result = crib.toolbox([draw]).call("draw")
    assert result.images == (Image(b"png"), Image(b"png", "image/gif"))
    assert "artifact" not in result.text


def test_a_toolkit_gives_its_tools_with_their_callbacks(crib):
    started = []

    class Watch(BaseCallbackHandler):
        def on_tool_start(self, serialized, *_, **__):
            started.append(serialized["name"])

    class Travel(lc.BaseToolkit):
        def get_tools(self):
            return [Booking(callbacks=[Watch()]), Booking(name="rebook")]

    box = crib.toolbox([Travel()], rules={"deny": ["rebook"]})
    assert box.call("book", {"town": "Lima"}).ok and started == ["book"]
    assert box.call("rebook", {"town": "Lima"}).error.kind == "denied"


def test_a_class_is_refused_with_the_next_step(crib):
    with pytest.raises(ValueError, match=r"Give an instance: Booking\(\.\.\.\)"):
        crib.toolbox([Booking])
