import asyncio
import json

import pytest

from tests.plugins.search.catalogue import catalogue
from toolcrib import ApprovalRequired, Deny, Image, Tool, ToolContext, hookimpl
from toolcrib_search import searchable

MAIL = {"name": "send_mail", "arguments": {"to": "ada"}}


def found(view, query):
    result = view.call("search_tools", {"query": query})
    assert result.ok, result.text
    return [] if isinstance(result.data, str) else [hit["name"] for hit in result.data]


def test_the_prompt_is_the_same_for_any_catalogue(crib):
    many = [Tool(f"tool_{n}", f"Does job {n}.") for n in range(300)]
    small, large = searchable(crib.toolbox(catalogue())), searchable(crib.toolbox(many))
    assert list(small.offered) == ["search_tools", "call_tool"]
    before = json.dumps(large.schemas("anthropic"))
    assert found(large, "job 217")[0] == "tool_217"
    assert json.dumps(large.schemas("anthropic")) == before
    assert json.dumps(small.schemas("anthropic")) == before


def test_a_hit_has_all_that_a_call_needs(crib):
    box = crib.toolbox(catalogue())
    view = searchable(box)
    assert view.call("search_tools", {"query": "weather"}).data == [
        {
            "name": "forecast",
            "description": "Tell what the weather will be tomorrow.",
            "parameters": box.tools["forecast"].parameters,
        }
    ]
    result = view.call("call_tool", {"name": "forecast", "arguments": {"city": "Lima"}})
    assert result.text == "Lima: 20 celsius"


def test_hits_have_wire_names_and_both_names_call(crib):
    view = searchable(crib.toolbox(catalogue()))
    assert found(view, "divisor") == ["math_gcd"]
    assert [view.call("call_tool", {"name": n}).value for n in ("math_gcd", "math.gcd")] == [6, 6]


def test_no_match_says_what_to_do(crib):
    view = searchable(crib.toolbox(catalogue()))
    assert "other words" in view.call("search_tools", {"query": "zebra"}).text


def test_pinned_tools_are_shown_and_the_rest_are_not(crib):
    view = searchable(crib.toolbox(catalogue()), pinned=["fore*"])
    assert list(view.offered) == ["forecast", "search_tools", "call_tool"]
    assert view.call("forecast", {"city": "Oslo"}).ok
    assert view.call("dropTable").error.kind == "unknown_tool"
    with pytest.raises(ValueError, match="Did you mean 'forecast'"):
        searchable(crib.toolbox(catalogue()), pinned="forcast")


def test_the_inner_call_is_validated_and_mended(crib):
    view = searchable(crib.toolbox(catalogue()))
    error = view.call("call_tool", {"name": "forecast", "arguments": {"town": "Lima"}}).error
    assert error.kind == "invalid_arguments" and "city" in error.message
    assert view.call("call_tool", {"name": "forecast", "arguments": '{"city": "Lima"}'}).ok


@pytest.mark.parametrize("policy", [{"rules": {"deny": ["dropTable"]}}, {"mode": "plan"}])
def test_a_denied_tool_is_never_found_or_run(crib, policy):
    view = searchable(crib.toolbox(catalogue(), **policy))
    assert found(view, "dropTable") == []
    assert found(view, "erase table weather") == ["forecast"]
    assert view.call("call_tool", {"name": "dropTable"}).error.kind == "denied"


def test_a_later_view_s_mode_holds(crib):
    view = searchable(crib.toolbox(catalogue()))
    planning = view.derive(mode="plan")
    assert found(view, "erase") == ["dropTable"]
    assert found(planning, "erase") == []
    assert planning.call("call_tool", {"name": "dropTable"}).error.kind == "denied"
    assert found(view, "erase") == ["dropTable"]


@pytest.mark.parametrize("name", ["dropTable", "default:dropTable", "call_tool", "nothing"])
def test_what_the_toolbox_hides_stays_out_of_reach(crib, name):
    view = searchable(crib.toolbox(catalogue()).derive(show=["forecast"]))
    assert found(view, "erase") == []
    error = view.call("call_tool", {"name": name}).error
    assert error.kind == "unknown_tool" and "send_mail" not in error.message


def test_hooks_judge_the_inner_call(crib):
    class NoMailToAda:
        @hookimpl
        def toolcrib_validate_call(self, call):
            return Deny("Ada is away") if call.arguments.get("to") == "ada" else None

    view = searchable(crib.toolbox(catalogue(), plugins=[NoMailToAda()]))
    assert "Ada is away" in view.call("call_tool", MAIL).error.message


def test_the_approver_sees_only_the_inner_call(crib):
    asked, sent = [], []

    def approve(call):
        asked.append((call.tool.name, call.arguments))
        return True

    view = searchable(crib.toolbox(catalogue(sent), mode="ask", approve=approve))
    assert found(view, "letter") == ["send_mail"]
    assert view.call("call_tool", {"name": "math.gcd"}).ok and view.call("call_tool", MAIL).ok
    assert (asked, sent) == ([("send_mail", {"to": "ada"})], ["ada"])


def test_a_response_pauses_and_resumes_in_another_toolbox(crib):
    sent = []
    use = {"type": "tool_use", "id": "t1", "name": "call_tool", "input": MAIL}
    reply = {"role": "assistant", "content": [use]}
    with pytest.raises(ApprovalRequired) as paused:
        searchable(crib.toolbox(catalogue(sent), mode="ask", session="s")).respond(
            reply, "anthropic"
        )
    [waiting] = paused.value.calls
    assert (waiting.tool.name, sent) == ("send_mail", [])
    view = searchable(crib.toolbox(catalogue(sent), mode="ask", session="s"))
    view.resolve(waiting.id, True)
    assert "Sent to ada" in json.dumps(view.respond(reply, "anthropic"))
    assert (sent, view.pending) == (["ada"], [])


def test_the_same_call_twice_runs_twice(crib):
    sent = []
    view = searchable(crib.toolbox(catalogue(sent)))

    async def both():
        return await asyncio.gather(view.acall("call_tool", MAIL), view.acall("call_tool", MAIL))

    assert all(result.ok for result in asyncio.run(both()))
    assert sent == ["ada", "ada"]


def test_a_keyed_call_that_was_cut_short_is_not_run_again(crib):
    started = []

    async def pay():
        started.append(1)
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    view = searchable(crib.toolbox([pay], session="s"))
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(view.acall("call_tool", {"name": "pay"}, key="k"))
    assert view.call("call_tool", {"name": "pay"}, key="k").error.kind == "interrupted"
    assert started == [1]


def test_images_progress_and_masking_pass_through(crib):
    def draw(context: ToolContext):
        context.progress(1, 2, "half")
        return ["made with hunter2-secret", Image(b"png")]

    tool = Tool("draw", "Paints, with hunter2-secret.", function=draw, secrets=["key"])
    view = searchable(crib.toolbox([tool], environ={"KEY": "hunter2-secret"}))
    steps = []
    result = view.call("call_tool", {"name": "draw"}, progress=lambda *step: steps.append(step))
    assert (result.data[0], result.images) == ("made with ***", (Image(b"png"),))
    assert steps == [(1, 2, "half")]
    assert "Paints, with ***." in view.call("search_tools", {"query": "paint"}).text


def test_call_tool_declares_the_worst_that_it_can_do(crib):
    box = crib.toolbox(catalogue())
    whole, mild = (searchable(b).tools["call_tool"] for b in (box, box.derive(show="forecast")))
    assert (whole.risk, whole.read_only, mild.risk, mild.read_only) == (2, False, 0, True)


def test_a_taken_name_is_refused(crib):
    with pytest.raises(ValueError, match="already has a tool called 'search_tools'"):
        searchable(searchable(crib.toolbox(catalogue())))


def test_what_is_not_a_toolbox_or_a_selector_is_refused(crib):
    with pytest.raises(ValueError, match=r"searchable\(Toolbox\(tools\)\)"):
        searchable(["files:*"])
    for pinned in (True, catalogue()):
        with pytest.raises(ValueError, match="pinned takes selectors"):
            searchable(crib.toolbox(catalogue()), pinned=pinned)


def test_a_direct_call_of_a_found_tool_is_told_of_call_tool(crib):
    error = searchable(crib.toolbox(catalogue())).call("forecast", {"city": "Lima"}).error
    assert error.kind == "unknown_tool" and "call_tool" in error.message
