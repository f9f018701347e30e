"""Search quality on public data. `python -m tests.plugins.search.quality` prints the figures.

Only the even rows of each set of queries may be used for tuning. The odd rows are held out.
"""

import csv
import json
from math import log2
from statistics import mean

from tests.outside import data_folder
from toolcrib import Tool, Toolbox
from toolcrib_search import ToolIndex, searchable

TUNING, HELD_OUT = slice(0, None, 2), slice(1, None, 2)
_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


def toole():
    """The tools, and each query with the name of its tool."""
    folder = data_folder("toole")
    described = json.loads((folder / "tools.json").read_text(encoding="utf-8"))
    with (folder / "queries.csv").open(encoding="utf-8", newline="") as file:
        queries = [(row["Query"], row["Tool"]) for row in csv.DictReader(file)]
    return [Tool(name, description) for name, description in described.items()], queries


def bfcl():
    """All cases' functions as one catalogue. A name that recurs keeps its first definition."""
    tools, queries = {}, []
    for category in ("simple_python", "parallel", "live_simple"):
        with (data_folder("bfcl") / f"BFCL_v4_{category}.json").open(encoding="utf-8") as file:
            for case in map(json.loads, file):
                [function] = case["function"]
                name, schema = function["name"], _json_schema(function["parameters"])
                tools.setdefault(name, Tool(name, function["description"], parameters=schema))
                asked = (m["content"] for m in case["question"][0] if m["role"] == "user")
                queries.append((" ".join(asked), name))
    return list(tools.values()), queries


def _json_schema(node):
    if not isinstance(node, dict):
        return node
    schema = {key: _json_schema(value) for key, value in node.items()}
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = _TYPES.get(kind, kind)
    return {key: value for key, value in schema.items() if (key, value) != ("type", "any")}


def measure(index, queries):
    ranks = []
    for query, wanted in queries:
        names = [tool.name for tool in index.search(query)]
        ranks.append(names.index(wanted) + 1 if wanted in names else None)
    return {
        "nDCG@5": mean(1 / log2(rank + 1) if rank else 0 for rank in ranks),
        "Recall@5": mean(rank is not None for rank in ranks),
        "Recall@1": mean(rank == 1 for rank in ranks),
    }


def prompt_sizes(tools, queries):
    """In characters of compact JSON, in OpenAI's format."""

    def size(box):
        return len(json.dumps(box.schemas("openai"), ensure_ascii=False, separators=(",", ":")))

    with Toolbox(tools) as box:
        view = searchable(box)
        answers = [view.call("search_tools", {"query": query[:2000]}) for query, _ in queries]
        answer = round(mean(len(answer.text) for answer in answers))
        return {"whole": size(box), "searchable": size(view), "mean answer": answer}


if __name__ == "__main__":
    for load in (toole, bfcl):
        tools, queries = load()
        held_out = queries[HELD_OUT]
        print(f"{load.__name__}: {len(tools)} tools, {len(held_out)} held-out queries")
        for semantic in (False, True):
            figures = measure(ToolIndex(tools, semantic), held_out)
            shown = ", ".join(f"{name} {figure:.3f}" for name, figure in figures.items())
            print(f"  {'semantic' if semantic else 'lexical'}: {shown}")
        print(f"  prompt: {prompt_sizes(tools, held_out)}")
