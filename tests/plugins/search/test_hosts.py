"""Search inside a server that forks, and that has secrets."""

import subprocess
import sys

import pytest

from tests.outside import REPOSITORY
from tests.plugins.search.catalogue import catalogue
from toolcrib_search import searchable

FORKING = """
import os, signal, sys, threading
from tests.plugins.search.catalogue import catalogue
from toolcrib import Toolbox
from toolcrib_search import searchable

def search():
    return view.call("search_tools", {"query": "weather forecast"}).data[0]["name"]

def fork_and_search():
    if os.fork() == 0:
        signal.alarm(20)
        print(search())
        sys.exit()
    print(os.wait()[1])
"""


def run(code):
    command = [sys.executable, "-c", FORKING + code]
    return subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.slow
def test_a_child_searches_and_exits_with_its_parents_semantic_index():
    code = """
view = searchable(Toolbox(catalogue()), semantic=True)
search()
fork_and_search()
"""
    assert run(code) == "forecast\n0\n"


@pytest.mark.slow
def test_a_child_can_search_though_its_parent_was_building_the_index():
    code = """
import bm25s
building, forked, index = threading.Event(), threading.Event(), bm25s.BM25.index

def slow_index(*arguments, **keywords):
    if not building.is_set():
        building.set()
        forked.wait()
    return index(*arguments, **keywords)

bm25s.BM25.index = slow_index
view = searchable(Toolbox(catalogue()))
threading.Thread(target=search).start()
building.wait()
fork_and_search()
forked.set()
"""
    assert run(code) == "forecast\n0\n"


def test_no_piece_of_a_secret_survives_the_cut_of_an_unknown_name(crib):
    secret, view = "Zq7Lm2Xv9Rt4Kp8Wn3Yb6Hc1Jd5Fg0Sa", searchable(crib.toolbox(catalogue()))
    view.conceal(secret)

    text = view.call("call_tool", {"name": "x" * 180 + secret}).text

    assert "No tool is called" in text and secret[:8] not in text
