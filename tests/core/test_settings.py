"""Settings, in Python and from a config."""

from pathlib import Path

import pytest

from tests.core.helpers import add
from toolcrib import StatelessTool, Toolbox


class Query(StatelessTool):
    risk = 1

    def __init__(self, url: str, limit: int = 10, cache: Path | None = None):
        self.seen = [url, limit, cache]

    def __call__(self):
        return self.seen


@pytest.fixture(autouse=True)
def _installed(crib):
    crib.add_plugin("db", tools=[Query])


def test_the_narrowest_setting_wins_and_the_model_sees_none(crib):
    settings = {"*": {"url": "star", "limit": 1}, "db": {"url": "source", "limit": "2"}}
    box = crib.toolbox(["query", add], settings={**settings, "query": {"url": "own-url"}})
    assert box["query"]() == ["own-url", 2, None]
    assert "own-url" not in str(box.schemas("openai"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"db": {"limt": 1}}, "Did you mean 'limit'"),
        ({"*": {"colour": 1}}, "Nothing takes the setting 'colour'"),
        ({"querry": {"url": "x"}}, "Did you mean 'query'"),
        ({"query": {"limit": "many"}}, "setting 'limit' is wrong"),
        ({"url": "x"}, "bare value"),
        ({"query": {"timeout": "soon"}}, "timeout must be a number"),
        ({"query": {"risk": 7}}, "risk must be"),
        ({"copy": {"use": "nothing"}}, "No tool matches 'nothing'"),
    ],
)
def test_a_wrong_setting_is_refused(crib, settings, message):
    with pytest.raises(ValueError, match=message):
        crib.toolbox(["query"], settings=settings)


def test_a_tool_that_lacks_a_setting_is_listed_and_not_configured(crib):
    box = crib.toolbox(["query"])
    error = box.call("query").error
    assert (list(box.offered), error.kind) == (["query"], "not_configured")
    assert "lacks the setting 'url'" in error.message


@pytest.mark.parametrize(("asked", "risk"), [(0, 1), (2, 2)])
def test_risk_only_rises(crib, asked, risk):
    assert crib.toolbox(["query"], settings={"*": {"risk": asked}}).tools["query"].risk == risk


def test_use_makes_named_copies(crib):
    settings = {name: {"use": "query", "url": name} for name in ("orders", "users")}
    box = crib.toolbox(["orders", "users"], settings={**settings, "db": {"limit": 3}})
    assert [box[name]()[:2] for name in box.tools] == [["orders", 3], ["users", 3]]


def test_a_rule_on_a_tool_covers_its_copies(crib):
    settings = {"orders": {"use": "query", "url": "x"}}
    for selector in ("query", "db:query", "db:*", "orders"):
        box = crib.toolbox(["orders"], settings=settings, rules={"deny": [selector]})
        assert (box.call("orders").error.kind, list(box.offered)) == ("denied", [])
    freed = crib.toolbox(["orders"], settings=settings, mode="ask", rules={"allow": ["query"]})
    assert freed.call("orders").error.kind == "approval_required"


CONFIG = """\
tools = ["query"]
root = "work"
mode = "ask"

[rules]
allow = ["query"]

[settings.query]
url = "${HOST}/é/$${KEPT}"
cache = "cache"
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_config_as_editors_save_it(tmp_path, encoding, newline):
    (tmp_path / "work").mkdir()
    (tmp_path / "a.toml").write_text(CONFIG, encoding, newline=newline)
    overrides = {"environ": {"HOST": "h"}, "settings": {"query": {"limit": 1}}}
    with Toolbox.from_config(tmp_path / "a.toml", **overrides) as box:
        assert (box.root, box.mode) == (tmp_path / "work", "ask")
        assert box["query"]() == ["h/é/${KEPT}", 1, tmp_path / "cache"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read the config"),
        (b"tools = [", "not valid TOML"),
        (b'tool = ["query"]', "Did you mean 'tools'"),
        (b'tools = "query"', "must be a list"),
        (b'mode = "aks"', "Did you mean 'ask'"),
        (b'root = "${UNSET}"', "needs the environment variable UNSET"),
        ('mode = "ask"'.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_wrong_config_says_why(tmp_path, content, message):
    if content is not None:
        (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        Toolbox.from_config(tmp_path / "a.toml", environ={})


def test_settings_for_a_disabled_plugin_are_warned_of(crib, monkeypatch, caplog):
    monkeypatch.setenv("TOOLCRIB_DISABLE", "audit")
    crib.toolbox([], settings={"audit": {"log": "calls.jsonl"}})
    assert "'audit' do nothing" in caplog.text
