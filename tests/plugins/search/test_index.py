import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from tests.plugins.search.catalogue import catalogue, names
from toolcrib import Tool
from toolcrib_search import ToolIndex


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("will the weather be fine?", "forecast"),
        ("ERASING tables", "dropTable"),
        ("drop", "dropTable"),
        ("mail", "send_mail"),
        ("gcd", "math.gcd"),
        ("city", "forecast"),
        ("towns", "forecast"),
        ("fahrenheit", "forecast"),
        ("weather \ud800\x00", "forecast"),
    ],
)
def test_names_descriptions_and_arguments_are_searched(query, name):
    assert names(ToolIndex(catalogue()).search(query)) == [name]


@pytest.mark.parametrize("query", ["timezone", "Timezones", "time zone", "time-zone"])
def test_a_compound_is_found_however_it_is_written(query):
    tools = [Tool("apart", "Convert between time zones."), Tool("whole", "Guess a timezone.")]
    assert sorted(names(ToolIndex(tools).search(query))) == ["apart", "whole"]


def test_a_compound_s_halves_must_stand_together():
    assert ToolIndex([Tool("park", "The zone to park in, by time.")]).search("timezone") == []


def test_indexing_adds_nothing_to_a_program_s_log(caplog):
    assert ToolIndex([Tool("hush", "Not indexed before.")]).search("hush")
    assert caplog.records == []


def test_the_very_tools_come_back():
    tools = catalogue()
    assert ToolIndex(iter(tools)).search("weather")[0] is tools[0]
    again = catalogue()
    assert ToolIndex(again).search("weather")[0] is again[0]


def test_nested_arguments_are_searched_but_the_schema_s_own_words_are_not():
    class Address(BaseModel):
        postCode: str = Field(description="As on an envelope")
        kind: Literal["home_office"]

    def ship(to: list[Address] | None = None):
        pass

    index = ToolIndex([Tool(function=ship)])
    assert [len(index.search(word)) for word in ("post", "envelope", "office")] == [1, 1, 1]
    assert index.search("type string object properties") == []


@pytest.mark.parametrize("query", ["github", "GitHub", "git", "http status", "ÜBERSICHT"])
def test_words_are_found_whole_and_in_parts(query):
    index = ToolIndex([*catalogue(), Tool("getHTTPStatus", "An Übersicht of GitHub.")])
    assert names(index.search(query)) == ["getHTTPStatus"]


def test_small_words_tell_names_apart():
    index = ToolIndex([Tool(name, "Switch a light.") for name in ("turn_on", "turn_off")])
    assert index.search("turn the light off")[0].name == "turn_off"
    assert index.search("turn the light on")[0].name == "turn_on"


def test_a_name_finds_its_tool_first():
    tools = [Tool("read_file_lines", "Read a file. Read any file."), Tool("readFile", "")]
    index = ToolIndex([*tools, Tool("read_file", "Gives text."), Tool("who_am_i", "")])
    assert names(index.search("read_file")) == ["read_file", "readFile", "read_file_lines"]
    assert names(index.search("who am I?")) == ["who_am_i"]


def test_limit_and_ties():
    index = ToolIndex([Tool(f"t{n}", "Same words.") for n in range(40)])
    assert names(index.search("words")) == ["t0", "t1", "t2", "t3", "t4"]
    assert [len(index.search("words", limit=n)) for n in (1, 40, 99)] == [1, 40, 40]


@pytest.mark.parametrize("tools", [[], [Tool("a", "")], catalogue()])
@pytest.mark.parametrize("query", ["", "  ", "the of", "?!", "zebra"])
def test_nothing_to_match_finds_nothing(tools, query):
    assert ToolIndex(tools).search(query) == []


def test_a_wrongly_defined_tool_does_not_break_the_index():
    def broken(thing: "Absent"):  # noqa: F821
        """Polish shoes."""

    assert names(ToolIndex([Tool(function=broken), *catalogue()]).search("shoe")) == ["broken"]


def test_threads_get_their_own_answers():
    index = ToolIndex([Tool(f"job{n}", f"Handles {n}") for n in range(200)])
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda n: index.search(f"handling {n}")[0].name, range(200)))
    assert found == [f"job{n}" for n in range(200)]


def test_bad_input_names_the_next_step(crib, tmp_path):
    box = crib.toolbox(catalogue())
    for wrong in (box, box.tools, [print]):
        with pytest.raises(ValueError, match=r"box\.offered\.values"):
            ToolIndex(wrong)
    for limit in (0, -1, "3"):
        with pytest.raises(ValueError, match="limit must be"):
            ToolIndex([]).search("x", limit)
    for query in ("x" * 10_001, None):
        with pytest.raises(ValueError, match="10,000 characters"):
            ToolIndex([]).search(query)
    for semantic in ("", 3):
        with pytest.raises(ValueError, match="semantic is True, False"):
            ToolIndex([], semantic)
    for folder in (tmp_path, "./absent"):
        with pytest.raises(ValueError, match=r"no model in the folder .* needs tokenizer\.json"):
            ToolIndex([], folder)
    for name in ("tokenizer.json", "model.onnx"):
        (tmp_path / name).write_text("cut off")
    with pytest.raises(ValueError, match="does not load as a text embedder"):
        ToolIndex([], tmp_path)


def test_lexical_search_needs_no_extra_and_semantic_search_names_it():
    program = """
import sys
sys.modules.update(onnxruntime=None, tokenizers=None, huggingface_hub=None)
from toolcrib import Tool
from toolcrib_search import ToolIndex
print(ToolIndex([Tool("add", "Sum.")]).search("sum"))
ToolIndex([], semantic=True)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[<Tool default:add>]\n"
    assert "ValueError: Semantic search needs the `semantic` extra" in done.stderr
    assert "pip install './plugins/search[semantic]'" in done.stderr
