import tracemalloc
import zlib
from itertools import chain, repeat

import pytest

from tests.plugins.web.loopback import redirect, reply
from toolcrib import Toolbox

pytestmark = pytest.mark.slow

MEGABYTE = b"word " * (2**20 // 5)


@pytest.fixture(scope="module")
def bomb():
    packer = zlib.compressobj(1, wbits=31)
    return b"".join([*map(packer.compress, repeat(MEGABYTE, 1024)), packer.flush()])


def with_peak(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("tool", ["call_api", "fetch_web_page"])
@pytest.mark.parametrize("kind", ["plain", "gzip", "redirect"])
def test_a_gigabyte_reply(box, server, bomb, tool, kind):
    gigabyte = repeat(MEGABYTE, 1024)
    server.routes["/"] = {
        "plain": reply(gigabyte, content_type="text/html"),
        "gzip": reply(bomb, content_type="text/html", content_encoding="gzip"),
        "redirect": redirect("/small", body=gigabyte),
    }[kind]
    box[tool](server.url("/small"))  # Imports are not what is measured.

    result, peak = with_peak(lambda: box[tool](server.url(), timeout=120))

    assert result["truncated"] == (kind != "redirect")
    assert peak < 60_000_000


def test_a_gigabyte_of_search_results(server):
    server.routes["/search"] = reply(chain([b'{"results": ["'], repeat(MEGABYTE, 1024)))
    box = Toolbox(["web_search"], environ={"EXA_API_KEY": "key-1", "EXA_BASE_URL": server.url()})

    result, peak = with_peak(lambda: box.call("web_search", {"query": "tea"}))

    assert "no readable results" in result.error.message
    assert peak < 60_000_000
