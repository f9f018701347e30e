"""Tool search at 10,000 tools, beside the bare library and the bare model."""

import os
import random
import subprocess
import sys
from itertools import product
from tempfile import TemporaryDirectory
from time import perf_counter
from unittest.mock import patch

from tests.benchmarks.harness import Row, seconds_each
from tests.outside import REPOSITORY
from toolcrib import Arg, Tool
from toolcrib_search import ToolIndex

VERBS = "list create delete update export archive approve search copy sign".split()  # noqa: SIM905
THINGS = (  # noqa: SIM905
    "invoice ticket customer order refund contract shipment meeting photo playlist recipe flight "
    "hotel password report survey comment branch server backup coupon lesson patient lease vote"
).split()
OWNERS = [f"{a}{b}" for a in ("acme", "nova", "zen", "blue", "iron") for b in "bcdfghkm"]
MODEL = "Xenova/all-MiniLM-L6-v2"


def catalogue():
    return [
        Tool(
            f"{owner}_{verb}_{thing}",
            f"{verb.title()} a {thing} in the {owner} service, and report what changed.",
            args=[Arg(f"{thing}_id", f"Which {thing}", required=True)],
        )
        for owner, verb, thing in product(OWNERS, VERBS, THINGS)
    ]


def _queries():
    pick = random.Random(0).choice
    return [f"please {pick(VERBS)} my latest {pick(THINGS)} at {pick(OWNERS)}" for _ in range(50)]


def _bare_bm25(texts):
    import bm25s
    import Stemmer

    options = {"stopwords": "en", "stemmer": Stemmer.Stemmer("english"), "show_progress": False}
    index = bm25s.BM25()
    index.index(bm25s.tokenize(texts, **options), show_progress=False)

    def search(query):
        tokens = bm25s.tokenize(query, return_ids=False, **options)
        return index.retrieve(tokens, k=5, show_progress=False)

    return search


def _bare_model(count):
    import numpy as np
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    editable = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    editable.padding = None
    tokenizer = editable.compile()
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    # The product takes as long whatever the numbers are.
    vectors = np.random.default_rng(0).standard_normal((count, 384), np.float32)

    def search(query):
        ids = np.array([tokenizer.encode(query).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        return np.argpartition(vectors @ session.run(None, inputs)[0][0].mean(axis=0), -5)[-5:]

    return search


def _query_row(work, ours, beside, theirs):
    queries = _queries()
    times = seconds_each(lambda: list(map(ours, queries)), lambda: list(map(theirs, queries)))
    return Row(work, times[0] / len(queries), beside, times[1] / len(queries), 2)


def _start():
    program = f"from {__name__} import *; ToolIndex(catalogue(), semantic=True)"
    started = perf_counter()
    subprocess.run([sys.executable, "-c", program], check=True, cwd=REPOSITORY)
    return perf_counter() - started


def rows():
    tools = catalogue()
    texts = [f"{t.name.replace('_', ' ')} {t.description} {t.args[0].description}" for t in tools]
    lexical = ToolIndex(tools).search
    yield _query_row("a lexical query, 10,000 tools", lexical, "bm25s", _bare_bm25(texts))
    quiet = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    with TemporaryDirectory() as home, patch.dict(os.environ, quiet, TOOLCRIB_HOME=home):
        bare = _bare_model(len(tools))  # First, so that no download is timed.
        first, second = _start(), _start()
        yield Row("a second semantic start, 10,000 tools", second, "the first", first, 0.1)
        semantic = ToolIndex(tools, semantic=True).search
        yield _query_row(
            "a semantic query, 10,000 tools", semantic, "the model and a dot product", bare
        )
