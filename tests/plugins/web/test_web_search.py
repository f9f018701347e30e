import json

import pytest

from tests.plugins.web import search_services
from tests.plugins.web.loopback import redirect, reply
from tests.plugins.web.search_services import EXA_KEY, SERPER_KEY
from toolcrib import Toolbox
from toolcrib_web import search as search_module

EXA, SERPER = {"EXA_API_KEY": EXA_KEY}, {"SERPER_API_KEY": SERPER_KEY}
either = pytest.mark.parametrize("keys", [EXA, SERPER], ids=["exa", "serper"])


@pytest.fixture
def search(server):
    server.routes = {"/exa/search": search_services.exa, "/serper/search": search_services.serper}
    urls = {"EXA_BASE_URL": server.url("/exa"), "SERPER_BASE_URL": server.url("/serper/")}

    def search(keys, settings=None, **arguments):
        options = {"environ": urls | keys, "settings": {"web_search": settings or {}}}
        with Toolbox(["web_search"], **options) as box:
            return box.call("web_search", {"query": "tea", **arguments})

    return search


@pytest.fixture
def first_answers(server, search):
    """Has the services give these answers, before they go back to normal."""

    def first_answers(*answers):
        waiting = list(answers)
        for path, usual in server.routes.items():
            server.routes[path] = lambda r, usual=usual: waiting.pop(0) if waiting else usual(r)

    return first_answers


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    async def note(seconds):
        noted.append(seconds)

    noted = []
    monkeypatch.setattr(search_module, "sleep", note)
    return noted


@either
def test_both_services_give_one_shape(search, keys):
    result = search(keys, num_results=2, use_autoprompt=True, exclude_domains=[])

    assert result.value.pop("provider") == ("exa" if keys is EXA else "serper")
    assert result.value == {
        "success": True,
        "query": "tea",
        "result_count": 2,
        "autoprompt": None,
        "results": [
            {
                "title": "Tea",
                "url": "https://www.tea.test/green",
                "content": ("Green tea. " * 200)[:1000],
                "score": None,
                "published": "2026-01-02",
            },
            {
                "title": "(no title)",
                "url": "https://forum.tea.test/1",
                "content": "(no text)",
                "score": None,
                "published": None,
            },
        ],
    }
    assert "IGNORED_FIELD" not in result.text


@pytest.mark.parametrize(
    ("keys", "settings", "chosen"),
    [
        (EXA | SERPER, {}, "exa"),
        (EXA | SERPER, {"provider": "serper"}, "serper"),
        (SERPER | {"EXA_API_KEY": " "}, {}, "serper"),
        (EXA, {"serper_api_key": SERPER_KEY}, "serper"),
        ({"EXA_API_KEY": f"{EXA_KEY}\r\n"}, {}, "exa"),
    ],
)
def test_which_service_is_used(search, keys, settings, chosen):
    assert search(keys, settings).value["provider"] == chosen


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"SERPAPI_API_KEY": "another-company"}, "EXA_API_KEY or SERPER_API_KEY"),
        ({"EXA_API_KEY": "wrong-key"}, "Check the key in EXA_API_KEY"),
        ({"SERPER_API_KEY": "wrong-key"}, "Check the key in SERPER_API_KEY"),
        ({"EXA_API_KEY": "“pasted”"}, "Copy it again"),
        (EXA | {"EXA_BASE_URL": "no-scheme"}, "Correct EXA_BASE_URL"),
    ],
)
def test_a_fault_in_the_set_up_is_named(search, keys, says):
    error = search(keys).error
    assert error.kind == "not_configured"
    assert says in error.message


@pytest.mark.parametrize("setting", ["exa_api_key", "serper_api_key", "proxy"])
def test_an_empty_setting_does_not_fall_back(search, setting):
    with pytest.raises(ValueError, match=f"{setting} is empty"):
        search(EXA | SERPER, {setting: ""})


def test_a_wrong_key_in_the_settings_names_the_setting(search):
    assert "setting `exa_api_key`" in search({}, {"exa_api_key": "wrong-key"}).text


@either
def test_domain_filters(search, server, keys):
    result = search(keys, include_domains=["https://tea.test/"], exclude_domains=["forum.tea.test"])

    assert [r["url"] for r in result.value["results"]] == ["https://www.tea.test/green"]
    sent = json.loads(server.received[0].body)
    if keys is EXA:
        assert (sent["includeDomains"], sent["excludeDomains"]) == (
            ["tea.test"],
            ["forum.tea.test"],
        )
    else:
        assert sent["q"] == "tea site:tea.test -site:forum.tea.test"


def test_both_filters_work_if_exa_takes_only_one(search, server, first_answers):
    first_answers(reply({"error": "Only one of the two"}, 400))
    result = search(EXA, include_domains=["tea.test"], exclude_domains=["forum.tea.test"])

    assert result.value["result_count"] == 1
    assert "excludeDomains" not in json.loads(server.received[1].body)


@pytest.mark.parametrize(
    "arguments", [{"query": " "}, {"num_results": 101}, {"include_domains": ["a.test OR b"]}]
)
def test_bad_arguments_send_nothing(search, server, arguments):
    assert search(SERPER, **arguments).error.kind == "invalid_arguments"
    assert server.connections == 0


@pytest.mark.parametrize(
    ("keys", "answer"), [(EXA, {"results": []}), (SERPER, {"searchParameters": {"q": "tea"}})]
)
def test_finding_nothing_is_said(search, first_answers, keys, answer):
    first_answers(reply(answer))
    result = search(keys).value
    assert (result["results"], "Nothing was found" in result["note"]) == ([], True)


@pytest.mark.parametrize(
    ("keys", "answer", "says"),
    [
        (EXA, reply({"error": "Bad field"}, 400), "Bad field"),
        (EXA, reply({"error": "Pay", "tag": "NO_MORE_CREDITS"}, 402), "NO_MORE_CREDITS"),
        (EXA, reply({"error": "Blocked"}, 403), "content policy"),
        (EXA, reply("Not here", 404), "Check EXA_BASE_URL"),
        (EXA, reply("<html>Sign in to the network</html>"), "no readable results"),
        (EXA, reply({"error": "Slow down"}, 429, retry_after=3600), "in 3600 s"),
        (SERPER, reply({"message": "Not enough credits", "statusCode": 400}, 400), "Not enough"),
        (SERPER, reply({"message": f"{SERPER_KEY} is odd"}, 400), "*** is odd"),
        (SERPER, reply({}), "no readable results"),
        (SERPER, redirect("/elsewhere", 307), "307"),
    ],
)
def test_an_error_is_never_no_results(search, server, first_answers, keys, answer, says):
    first_answers(answer)
    assert says in search(keys).error.message
    assert len(server.received) == 1


@either
@pytest.mark.parametrize("status", [429, 500, 502, 503, None])
def test_passing_faults_are_retried_with_backoff(search, first_answers, pauses, keys, status):
    first_answers(*[status and reply({"error": "Busy"}, status)] * 2)
    assert search(keys).value["result_count"] == 4
    assert 0 < pauses[0] < pauses[1]


def test_retries_heed_retry_after_and_end(search, server, first_answers, pauses):
    first_answers(*[reply({"error": "Slow down"}, 429, retry_after=4)] * 9)
    assert "429 Too Many Requests (Slow down)" in search(EXA).error.message
    assert len(server.received) == 3
    assert min(pauses) >= 4


def test_a_proxy_variable_never_gets_the_key(search, serve, monkeypatch):
    proxy = serve()
    monkeypatch.setenv("http_proxy", proxy.url())
    monkeypatch.setenv("no_proxy", "")

    assert search(EXA | {"http_proxy": proxy.url()}).ok
    assert proxy.connections == 0
