"""The four ways to write a tool."""

import functools
import pickle

import pytest
from pydantic import BaseModel

from tests.core.helpers import add
from toolcrib import (
    Arg,
    FileSpec,
    FunctionTool,
    Source,
    StatefulTool,
    StatelessTool,
    Tool,
    ToolFactory,
    Volume,
    function_tool,
    register_tool,
    tool_registry,
)


class Sides(BaseModel):
    width: int
    height: int = 1


class Area(BaseModel):
    area: int


class Cart(StatefulTool):
    def reset(self):
        self.items = []

    @function_tool
    def put(self, item: str) -> int:
        self.items.append(item)
        return len(self.items)

    @function_tool(read_only=True, risk=0)
    def contents(self) -> list[str]:
        return self.items


def test_decorator_returns_the_function_and_registers_one_at_module_level():
    module = {}
    code = (
        "from toolcrib import function_tool\n@function_tool(risk=0)\ndef twice(n: int): return 2*n"
    )
    exec(code, module)
    assert module["twice"]("a") == "aa"
    assert isinstance(tool_registry.get("twice"), FunctionTool)
    assert ToolFactory.get_tool("twice")(n="4") == 8

    exec(code.replace("2*n", "n+n+0.5"), module)
    assert ToolFactory.get_tool("twice")(n=1) == 2.5
    assert ToolFactory.list_tools() == {"stateless": ["twice"], "stateful": []}


def test_nested_function_keeps_its_options_and_is_not_registered(crib):
    @function_tool(name="shout", description="Louder.", risk=0, read_only=True)
    def local(text: str):
        return text.upper()

    tool = crib.toolbox([local]).tools["shout"]
    assert (tool.description, tool.risk, tool.read_only) == ("Louder.", 0, True)
    assert tool_registry.list_tools() == []


def test_class_takes_settings_and_may_describe_itself_in_init(crib):
    @register_tool("greet", tool_type="stateless")
    class Greeter(StatelessTool):
        def __init__(self, greeting: str = "Hello"):
            self.greeting = greeting
            self.description = f"Say {greeting}."
            self.parameters = {"type": "object", "properties": {"who": {"type": "string"}}}

        def __call__(self, **arguments):
            return f"{self.greeting}, {arguments['who']}"

    greet = ToolFactory.get_tool("greet", greeting="Hej")
    assert (greet(who="Åsa"), greet.description) == ("Hej, Åsa", "Say Hej.")
    assert tool_registry.get("greet").description == "Say Hello."
    assert Greeter().to_dict()["function"]["name"] == "greet"
    assert crib.toolbox(["greet"]).call("greet", {"whom": "x"}).error.kind == "invalid_arguments"


def test_register_tool_refuses_the_wrong_kind_or_an_unfinished_class():
    class Plain(StatelessTool):
        def __call__(self): ...

    class NoReset(StatefulTool):
        def __call__(self): ...

    with pytest.raises(ValueError, match="is stateless, not stateful"):
        register_tool("a", tool_type="stateful")(Plain)
    with pytest.raises(ValueError, match="reset"):
        register_tool("b")(NoReset)


@pytest.mark.parametrize(
    "function", [lambda width, height: width * height, lambda s: s.width * s.height]
)
def test_models_define_arguments_and_a_scalar_fills_the_output(crib, function):
    tool = Tool(
        name="Area tool", desc="x", function=function, function_input=Sides, function_output=Area
    )
    box = crib.toolbox([tool])
    assert list(box.offered) == ["Area_tool"]
    for name in ("Area tool", "Area_tool"):
        result = box.call(name, {"width": 3, "height": 4})
        assert (result.value, result.text) == (Area(area=12), '{"area":12}')


def test_declared_arguments(crib):
    args = [
        Arg("size", "How big", required=True, options=["s", "m"]),
        Arg("count", "How many", type="int", default=2),
        Arg("tags", "Labels", type="array"),
    ]
    origin = Source(id="x", url="https://example.com")
    tool = Tool(name="order", description="d", args=args, function=dict, source=origin)
    assert (tool.origin, tool.source, tool.args) == (origin, "default", tuple(args))
    assert tool.validate_inputs({"size": "s"}) == {"size": "s", "count": 2}
    with pytest.raises(ValueError, match="size"):
        tool.validate_inputs({"size": "xl"})
    assert crib.toolbox([tool]).call("order", {"size": "m", "count": "3"}).value["count"] == 3


def test_tool_without_a_body_exports_and_is_not_configured(crib):
    box = crib.toolbox([Tool(name="later", description="d", args=[Arg("a", "A")])])
    assert box.schemas("anthropic")[0]["input_schema"]["properties"]["a"]["type"] == "string"
    assert box.call("later", {"b": 1}).error.kind == "invalid_arguments"
    assert box.call("later", {"a": "x"}).error.kind == "not_configured"


def test_risk_and_runner_defaults():
    script = Tool(
        name="s",
        type="docker",
        image="alpine",
        content="echo",
        with_volumes=[Volume("v", "/v")],
        with_files=[FileSpec("/f", content="x")],
    )
    assert (script.risk, script.runner) == (2, "container")
    assert (Tool(function=add).risk, Tool(function=add).runner) == (1, "inline")
    assert Tool(function=add, requirements=["six"]).runner == "venv"


def test_tool_is_immutable_and_can_be_pickled_after_use():
    tool = Tool(function=add)
    tool.parameters["properties"].clear()
    with pytest.raises(AttributeError, match="replace"):
        tool.risk = 0
    assert list(pickle.loads(pickle.dumps(tool)).parameters["properties"]) == ["a", "b"]
    assert (tool.replace(risk=2).risk, tool.risk) == (2, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"risk": 3}, "risk"),
        ({"timeout": 0}, "timeout"),
        ({"secrets": "KEY"}, "lists"),
        ({"content": "echo"}, "not both"),
        ({"args": [], "parameters": {}}, "only one"),
    ],
)
def test_wrong_definition_is_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        Tool(function=add, **options)


def test_partials_hide_what_they_bind_and_other_callables_work(crib):
    def fetch(page: int, token: str) -> str:
        return f"{page}{token}"

    class DoublerTool:
        def __call__(self, n: int):
            return 2 * n

    box = crib.toolbox([functools.partial(fetch, token="t"), DoublerTool(), functools.cache(add)])
    assert list(box.tools["fetch"].parameters["properties"]) == ["page"]
    assert box.call("fetch", {"page": 1, "token": "u"}).error.kind == "invalid_arguments"
    assert (box["fetch"](page=1), box["doubler"](n=2), box["add"](1)) == ("1t", 4, 3)


def test_each_instance_has_its_own_method_tool(crib):
    class Counter:
        total = 0

        @function_tool
        def add(self, n: int):
            self.total += n

    one, other = Counter(), Counter()
    box = crib.toolbox([one.add])
    assert list(box.tools["add"].parameters["properties"]) == ["n"]
    box.call("add", {"n": 1})
    crib.toolbox([other]).call("add", {"n": 5})
    assert (one.total, other.total) == (1, 5)


@pytest.mark.parametrize("tools", [[Cart], [Cart()], [Cart.put, Cart.contents], ["shop:*"]])
def test_methods_of_one_class_share_an_instance(crib, tools):
    if tools == ["shop:*"]:
        crib.add_plugin("shop", tools=[Cart])
    box = crib.toolbox(tools)
    box.call("put", {"item": "tea"})
    assert box.call("contents").value == ["tea"]
    assert (box.tools["put"].read_only, box.tools["contents"].read_only) == (False, True)


def test_something_that_is_no_tool_is_refused(crib):
    with pytest.raises(ValueError, match="int is not a tool"):
        crib.toolbox([3])


def test_an_optional_arg_that_is_left_out_takes_the_functions_default_or_none(crib):
    tool = Tool("pair", function=lambda a, b=2: [a, b], args=[Arg("a"), Arg("b")])
    assert crib.toolbox([tool])["pair"]() == [None, 2]


def test_a_whole_definition_is_not_taken_for_its_schema():
    with pytest.raises(ValueError, match="just the JSON Schema"):
        Tool("pasted", parameters={"name": "pasted", "parameters": {"type": "object"}})


def test_a_failed_decoration_leaves_the_function_as_it_was(crib):
    def one() -> int:
        return 1

    with pytest.raises(ValueError, match="timeout"):
        function_tool(timeout=-1)(one)
    assert crib.toolbox([one])["one"]() == 1


def test_an_argument_cannot_also_be_bound():
    tool = Tool("scale", function=lambda by: by, args=[Arg("by")], default_params={"by": 2})
    with pytest.raises(ValueError, match="both an argument and in default_params"):
        tool.validate_inputs({})
