"""What a tool emits reaches the client as progress."""

import re
import tracemalloc
from itertools import pairwise

import pytest

from tests.plugins.mcp.hosts import REVISIONS, connect, over_http
from toolcrib import Tool, ToolContext
from toolcrib_mcp import create_app

SECRET = "key-0123456789abcdef"


@pytest.mark.parametrize("revision", REVISIONS)
def test_output_is_sent_in_order_with_progress_and_masked(revision):
    def build(context: ToolContext):
        context.emit(f"Using {SECRET[:9]}")
        context.emit(f"{SECRET[9:]}\n")
        context.progress(1, 2, "[half]")
        context.emit("Done\n")

    app = create_app([Tool(function=build, secrets=["build_key"])], environ={"BUILD_KEY": SECRET})
    with over_http(app) as url, connect(url, revision) as host:
        reports = host.reports("build")
    assert "".join(message for _, _, message in reports) == "Using ***\n[half]Done\n"
    assert reports[0][:2] == (0, None)
    assert reports[-2][:2] == (1, 2)
    assert all(earlier[0] < later[0] for earlier, later in pairwise(reports))


@pytest.mark.slow
@pytest.mark.parametrize("revision", REVISIONS)
def test_output_that_comes_faster_than_it_is_sent_takes_bounded_memory(revision):
    peaks = []

    async def shout(context: ToolContext):  # It never yields, so nothing is sent until it ends.
        tracemalloc.start()
        for _ in range(4_000):
            context.emit("x" * 4_999 + "\n")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        context.emit("The end")

    with over_http(create_app([shout])) as url, connect(url, revision) as host:
        note, *kept = (message for _, _, message in host.reports("shout"))
    left_out = int(re.search(r"([\d,]+) characters left out", note)[1].replace(",", ""))
    assert left_out + len("".join(kept)) == 20_000_007
    assert kept[-1].endswith("The end")
    assert peaks[0] < 3_000_000
