import pytest

from tests.plugins.search.quality import HELD_OUT, bfcl, measure, prompt_sizes, toole
from toolcrib_search import ToolIndex

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("load", "semantic", "least"),
    [(toole, False, 0.50), (toole, True, 0.69), (bfcl, False, 0.79), (bfcl, True, 0.83)],
)
def test_held_out_queries_find_their_tools(load, semantic, least):
    tools, queries = load()
    assert measure(ToolIndex(tools, semantic), queries[HELD_OUT])["nDCG@5"] >= least


def test_the_prompt_does_not_grow_with_the_catalogue():
    small, large = (prompt_sizes(tools, queries[:50]) for tools, queries in (toole(), bfcl()))
    assert small["searchable"] == large["searchable"] < 1_200
    assert large["searchable"] + large["mean answer"] < large["whole"] / 50
