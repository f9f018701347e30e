import io
from pathlib import Path

import pytest
from llama_index.core import Document, SimpleDirectoryReader
from llama_index.core.base.llms.types import ImageBlock, TextBlock
from llama_index.core.base.response.schema import Response
from llama_index.core.query_engine import CustomQueryEngine
from llama_index.core.readers import StringIterableReader
from llama_index.core.readers.base import BaseReader
from llama_index.core.tools import FunctionTool, QueryEngineTool, ToolOutput
from llama_index.core.workflow import Context
from llama_index.readers.json import JSONReader
from llama_index.tools.python_file import PythonFileToolSpec
from pydantic import BaseModel

from tests.sqlite_locks import being_written
from toolcrib import Image, ToolRegistry


def adapted(crib, function, **options):
    box = crib.toolbox([FunctionTool.from_defaults(function, name="it", **options)])
    return lambda **arguments: box.call("it", arguments)


def test_a_published_tool_spec(crib, tmp_path):
    (tmp_path / "app.py").write_text('def greet(who):\n    "Say hello."\n')
    spec = PythonFileToolSpec(str(tmp_path / "app.py"))
    box = crib.toolbox([spec], rules={"deny": ["get_functions"]})
    assert list(box.offered) == ["function_definitions", "get_function"]
    assert box.tools["get_function"].description.startswith("Use this function to get")
    assert "docstring: Say hello." in box.call("get_function", {"name": "greet"}).value
    assert box.call("get_function", {"name": []}).error.kind == "invalid_arguments"
    assert box.call("get_functions", {"names": []}).error.kind == "denied"
    registry = ToolRegistry()
    registry.register(spec)
    assert [tool.risk for tool in registry.list_tools()] == [1, 1, 1]


def test_a_published_reader_returns_its_documents_from_inside_the_root(crib, tmp_path):
    (root := tmp_path / "root").mkdir()
    (root / "towns.jsonl").write_text('{"town": "Lima"}\n{"town": "Tromsø"}\n', encoding="utf-8")
    (tmp_path / "outside.jsonl").write_text("{}\n")
    box = crib.toolbox([JSONReader(is_jsonl=True)], root=root)
    assert box.tools["json_reader"].description == (
        "JSON reader. Load data from the input file. Returns a list of documents."
    )
    assert box.call("json_reader", {"input_file": "towns.jsonl", "extra_info": {"n": 1}}).data == [
        {"text": '"town": "Lima"', "metadata": {"n": 1}},
        {"text": '"town": "Tromsø"', "metadata": {"n": 1}},
    ]
    assert box.call("json_reader", {"input_file": "../outside.jsonl"}).error.kind == "denied"
    assert "FileNotFoundError" in box.call("json_reader", {"input_file": "absent"}).text


def test_the_readers_of_llama_index_itself(crib, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "a.txt").write_text("Buy milk")
    box = crib.toolbox([SimpleDirectoryReader(notes), StringIterableReader()])
    assert "fs" not in box.tools["simple_directory_reader"].parameters["properties"]
    [document] = box.call("simple_directory_reader").data
    assert (document["text"], list(document["metadata"])) == ("Buy milk", ["file_path"])
    assert box.call("string_iterable_reader", {"texts": ["a"]}).data == [
        {"text": "a", "metadata": {}}
    ]


@pytest.mark.parametrize("name", ["shop.db", "shop.db-shm", "link", "."])
def test_a_reader_keeps_the_locks_of_an_open_database(crib, tmp_path, name):
    class Bytes(BaseReader):
        def load_data(self, file: Path):
            files = file.iterdir() if file.is_dir() else [file]
            return [Document(text=str(len(each.read_bytes()))) for each in files]

    (root := tmp_path / "root").mkdir()
    (root / "link").symlink_to("shop.db-shm")
    box = crib.toolbox([Bytes()], root=root)
    with being_written(root / "shop.db"):
        result = box.call("bytes", {"file": name})
    assert result.error.kind == "denied"
    assert box.call("bytes", {"file": "shop.db"}).ok


def test_a_folders_reader_leaves_out_an_open_database(crib, tmp_path, caplog):
    (notes := tmp_path / "notes").mkdir()
    (notes / "a.txt").write_text("Buy milk")
    with being_written(notes / "shop.db"):
        documents = crib.toolbox([SimpleDirectoryReader(notes)])["simple_directory_reader"]()
    assert [document["text"] for document in documents] == ["Buy milk"]
    assert "shop.db, shop.db-shm, shop.db-wal" in caplog.text


def test_a_lazy_reader_with_paths_and_parameters_that_json_cannot_express(crib, tmp_path):
    class Lines(BaseReader):
        def lazy_load_data(self, sources: list[Path] | io.BytesIO, fs: "Absent" = None, **more):  # noqa: F821
            """Read some files.

            Args:
                sources: Which ones.
            """
            yield from (Document(text=source.read_text()) for source in sources)

    (tmp_path / "a").write_text("first")
    box = crib.toolbox([Lines()], root=tmp_path)
    assert [(a.name, a.description) for a in box.tools["lines"].args] == [
        ("sources", "Which ones.")
    ]
    assert box.call("lines", {"sources": ["a"]}).data == [{"text": "first", "metadata": {}}]
    assert box.call("lines", {"sources": ["a", "../b"]}).error.kind == "denied"
    assert box.call("lines", {"sources": [], "fs": 1}).error.kind == "invalid_arguments"


@pytest.mark.parametrize("value", ["text", 3, None, [], {"a": [1]}])
def test_plain_values_stay_as_they_are(crib, value):
    assert adapted(crib, lambda: value)().value == value


def test_an_async_function(crib):
    async def add(a: int, b: int = 2):
        return a + b

    assert adapted(crib, add)(a="1").value == 3


def test_documents_and_pictures(crib):
    documents = adapted(crib, lambda: [Document(text="a", metadata={"page": 1})])
    assert documents().data == [{"text": "a", "metadata": {"page": 1}}]
    picture = ImageBlock(image=b"\x89PNG\x00", image_mimetype="image/png")
    remote = ImageBlock(url="http://localhost/a.png")
    result = adapted(crib, lambda: [TextBlock(text="look"), picture, remote])()
    assert result.value == ["look", Image(b"\x89PNG\x00"), "An image, at http://localhost/a.png"]


def test_bound_arguments_cannot_be_replaced(crib):
    class Both(BaseModel):
        query: str
        tenant: str

    find = adapted(
        crib, lambda query, tenant: tenant, fn_schema=Both, partial_params={"tenant": "ours"}
    )
    assert find(query="q").value == "ours"
    assert find(query="q", tenant="theirs").error.kind == "invalid_arguments"


@pytest.mark.parametrize("private", [{"card": 4111}, [Document(text="4111")]])
def test_a_callback_s_rewriting_stands(crib, private):
    assert adapted(crib, lambda: private, callback=lambda _: "withheld")().value == "withheld"


def test_errors(crib):
    def needs(ctx: Context):
        raise AssertionError

    refusal = ToolOutput(tool_name="it", content="no seats", raw_input={}, is_error=True)
    assert adapted(crib, lambda: 1, callback=lambda _: refusal)().text == "Error (failed): no seats"
    assert adapted(crib, needs)().error.kind == "not_configured"


def test_a_query_engine(crib):
    class Echo(CustomQueryEngine):
        def custom_query(self, query_str):
            return Response(f"You asked: {query_str}")

    box = crib.toolbox([QueryEngineTool.from_defaults(Echo(), name="ask")])
    assert box.call("ask", {"input": "why?"}).value == "You asked: why?"
