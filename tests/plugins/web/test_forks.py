import multiprocessing

import pytest

from tests.plugins.web.loopback import reply


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_and_its_parent_each_get_their_own_replies(box, server):
    server.routes["/"] = lambda request: reply(request.target)

    def ask(who):
        for _ in range(5):
            assert box["call_api"](server.url(f"/?{who}"))["content"] == f"/?{who}"

    ask("before")
    child = multiprocessing.get_context("fork").Process(target=ask, args=["child"], daemon=True)
    child.start()
    ask("parent")
    child.join(60)
    assert child.exitcode == 0
