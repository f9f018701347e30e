"""With the real model, which the first run downloads from Hugging Face."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from tests.plugins.search.catalogue import catalogue, names
from toolcrib import Tool
from toolcrib_search import ToolIndex, searchable

pytestmark = pytest.mark.slow

# Prints how many tools' texts reached the model, and the best tool.
START = """
import sys, onnxruntime
runs, run = [], onnxruntime.InferenceSession.run
onnxruntime.InferenceSession.run = lambda *given: runs.append(1) or run(*given)
from toolcrib import Tool
from toolcrib_search import ToolIndex
model = sys.argv[1] or True
ToolIndex([], model)
runs.clear()
index = ToolIndex([Tool(f"t{n}", text) for n, text in enumerate(sys.argv[2:])], model)
print(len(runs), index.search("is it going to rain?")[0].name)
assert "torch" not in sys.modules
"""
TEXTS = ["Send a letter.", "Give the weather forecast.", "Add numbers."]


def start(*texts, model="", **environ):
    command = [sys.executable, "-c", START, model, *texts]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environ})


@pytest.fixture
def folder(tmp_path):
    ToolIndex([], semantic=True)
    files = ["tokenizer.json", "onnx/model.onnx"]
    copy = snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=files, local_files_only=True)
    (folder := tmp_path / "my model").mkdir()
    for name in files:
        shutil.copy(Path(copy, name), folder)
    return folder


@pytest.mark.parametrize("size", [1, 2, 4])
def test_meaning_finds_what_words_do_not(size):
    tools = catalogue()[:size]
    assert ToolIndex(tools).search("is it going to rain?") == []
    found = ToolIndex(tools, semantic=True).search("is it going to rain?")
    assert (found[0].name, len(found)) == ("forecast", size)


def test_odd_texts():
    index = ToolIndex([*catalogue(), Tool("long", "word \ud800 " * 5000), Tool("_", "")], True)
    assert index.search("rain \ud800 " * 1000)[0].name in ("forecast", "long")
    assert index.search(" ") == ToolIndex([], True).search("rain") == []
    assert names(index.search("math.gcd", 1)) == ["math.gcd"]


def test_vectors_are_cached_by_model_and_text(crib, folder):
    assert start(*TEXTS).stdout == "3 t1\n"
    assert start(*TEXTS, HF_HUB_OFFLINE="1").stdout == "0 t1\n"
    assert start(*TEXTS[:2], "Multiply numbers.").stdout == "1 t1\n"
    assert start(*TEXTS, model=folder).stdout == "0 t1\n"
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    tokenizer["normalizer"]["strip_accents"] = False
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer), encoding="utf-8")
    assert start(*TEXTS, model=folder).stdout == "3 t1\n"


def test_a_cache_that_cannot_be_used_costs_only_time(crib, tmp_path):
    start(*TEXTS)
    [cache] = (crib.home / "search").iterdir()
    cache.write_bytes(b"not a database" * 100)
    for done in (start(*TEXTS), start(*TEXTS, TOOLCRIB_HOME=str(cache))):
        assert done.stdout == "3 t1\n"
        assert done.stderr.count("cannot be used") == 1


def test_a_model_that_cannot_be_fetched(tmp_path):
    done = start(*TEXTS, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert "ValueError: 'Xenova/all-MiniLM-L6-v2' is not a folder, and did not load" in done.stderr


def test_the_view_and_the_command(crib):
    view = searchable(crib.toolbox(catalogue(), rules={"deny": ["dropTable"]}), semantic=True)
    found = [hit["name"] for hit in view.call("search_tools", {"query": "rain"}).data]
    assert found[0] == "forecast" and "dropTable" not in found
    crib.enable("search", "basics")
    result = crib.run("search", "what day is it", "--semantic", "--json")
    assert json.loads(result.stdout)[0]["name"] == "get_datetime"
