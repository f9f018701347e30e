"""Replies that are cut at a limit. `tests/e2e/test_secret_cuts.py` tries every offset."""

import html
import threading

import pytest

from tests.plugins.web.loopback import reply
from toolcrib import Toolbox

SECRET = "Zq8xWv3TnB7e&<4KdRm9JpY2cHf6GsL"


@pytest.fixture
def ask(server):
    settings = {"web": {"allow_private_hosts": True, "max_bytes": 31}}
    with Toolbox(["call_api", "fetch_web_page"], settings=settings) as box:
        box.conceal(SECRET)

        def ask(tool, answer, **arguments):
            server.routes["/"] = answer
            return box.call(tool, {"url": server.url(), **arguments}).data

        yield ask


@pytest.mark.parametrize("tool", ["call_api", "fetch_web_page"])
@pytest.mark.parametrize(
    ("encoding", "kept"), [("utf-8", 10), ("utf-8-sig", 9), ("shift_jis", 15), ("utf-16", 14)]
)
def test_a_body_is_cut_between_characters(ask, tool, encoding, kept):
    kind = f"text/plain; charset={encoding.removesuffix('-sig')}"
    found = ask(tool, reply(("語" * 100).encode(encoding), content_type=kind))
    assert (found["content"], found["truncated"]) == ("語" * kept, True)


@pytest.mark.parametrize("shift", range(16))
def test_a_secret_that_html_spells_with_entities_is_masked_at_the_cut(ask, shift):
    page = reply(f"<p>{'.' * shift}{html.escape(SECRET)}</p>", content_type="text/html")
    assert ask("fetch_web_page", page)["content"] == f"{'.' * shift}***"


def test_a_later_part_of_a_kept_page_is_masked_at_the_pages_cut(ask):
    page = reply(f"0123456789 {SECRET}", content_type="text/plain")
    assert ask("fetch_web_page", page, max_chars=5)["content"] == "01234"
    assert ask("fetch_web_page", None, start=5)["content"] == "56789 ***"


@pytest.mark.slow
def test_a_server_that_stalls_past_the_limit_still_gives_a_result(ask):
    answered = threading.Event()

    def stalling():
        yield b"x" * 32
        answered.wait()

    try:
        assert ask("call_api", reply(stalling(), content_type="text/plain"))["content"] == "x" * 31
    finally:
        answered.set()
