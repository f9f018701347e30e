"""A result is kept only where the model can call the tool that reads it."""

import pytest

from toolcrib import Toolbox
from toolcrib_search import searchable

KEEPING = {"middleware": {"keep_results_over": 2000}}


def big() -> str:
    """Give a lot of text."""
    return "x" * 5000


@pytest.mark.parametrize(("rules", "show"), [({"deny": ["read_result"]}, None), (None, "big")])
def test_the_result_is_left_whole_if_the_reader_is_denied_or_hidden(rules, show):
    with Toolbox([big, "read_result"], settings=KEEPING, rules=rules) as box:
        assert box.derive(show=show).call("big").text == big()


def test_it_is_kept_if_the_reader_can_be_called_through_search():
    with Toolbox([big, "read_result"], settings=KEEPING) as box:
        text = searchable(box).call("call_tool", {"name": "big", "arguments": {}}).text
    assert "call read_result with" in text
