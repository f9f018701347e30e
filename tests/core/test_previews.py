"""A preview tells the approver what a call would do, and the approval is bound to it."""

import asyncio

import pytest

from tests.core.helpers import answers, plugin, reply
from toolcrib import ApprovalRequired, StatefulTool, Tool, ToolContext, function_tool


@pytest.fixture
def page():
    return {"text": "old"}


@pytest.fixture
def box(crib, page):
    def diff(text: str, context: ToolContext):
        context.emit("not for anyone")
        return f"-{page['text']}\n+{text}"

    @function_tool(preview=diff)
    def write(text: str, quiet: bool = False):
        page["text"] = text

    look = Tool("look", function=lambda: page["text"], read_only=True)
    return crib.toolbox([write, look], mode="ask", session="s")


def waiting(box, response):
    with pytest.raises(ApprovalRequired) as paused:
        box.respond(response, "openai")
    return paused.value.calls


def test_the_approver_reads_it_masked_and_the_model_does_not(box, page, either):
    page["text"], events = "old hunter22", []
    box.conceal("hunter22")
    result = either(box, "call", "write", {"text": "new"}, on_event=events.append)
    [call] = box.pending
    assert call.preview == call.to_dict()["preview"] == "-old ***\n+new"
    assert ("old" in result.text, events) == (False, [])


def test_it_runs_only_for_a_call_that_needs_approval_and_no_hook_sees_it(crib):
    ran = []
    tool = Tool("t", function=lambda: 1, preview=lambda: ran.append("preview"))
    watcher = plugin(around_call=lambda: ran.append("around"))
    box = crib.toolbox([tool], plugins=[watcher])
    box.call("t")
    assert box.derive(mode="ask").needs_approval("t", {})
    box.derive(mode="plan").call("t")
    box.derive(mode="ask").call("t")
    assert (ran, box.pending[0].preview) == (["around", "preview"], None)


@pytest.mark.parametrize("was_approved", [True, False])
def test_a_call_waits_again_under_a_new_id_when_its_preview_changes(box, page, was_approved):
    held = box.call("write", {"text": "new"}).call_id
    if was_approved:
        box.resolve(held, True)
    page["text"] = "changed"
    again = box.call("write", {"text": "new"}).call_id
    [call] = box.pending
    assert (call.id, call.preview, page["text"]) == (again, "-changed\n+new", "changed")
    assert "has changed" in call.reason
    with pytest.raises(ValueError, match="No call"):
        box.resolve(held, True)
    box.resolve(again, True)
    assert box.call("write", {"text": "new"}).ok


def test_a_change_that_masking_hides_still_counts(box, page):
    for secret in ("hunter22", "hunter33"):
        box.conceal(secret)
    page["text"] = "hunter22"
    box.resolve(box.call("write", {"text": "new"}).call_id, True)
    page["text"] = "hunter33"
    assert not box.call("write", {"text": "new"}).ok


def test_one_round_of_approvals_finishes_a_response_that_writes_twice(box, page):
    response = reply(("write", {"text": "one"}), ("write", {"text": "two"}))
    for call in waiting(box, response):
        box.resolve(call.id, True)
    assert (answers(box.respond(response, "openai")), page["text"]) == (["null"] * 2, "two")


def test_a_preview_behind_only_reads_is_binding(box, page):
    response = reply(("look", {}), ("write", {"text": "new"}))
    for call in waiting(box, response):
        box.resolve(call.id, True)
    page["text"] = "changed"
    assert [call.preview for call in waiting(box, response)] == ["-changed\n+new"]


def test_a_preview_that_only_informs_is_binding_outside_its_response(box, page):
    _, second = waiting(box, reply(("write", {"text": "one"}), ("write", {"text": "two"})))
    box.resolve(second.id, True)
    page["text"] = "changed"
    assert not box.call("write", {"text": "two"}).ok


def test_a_callback_is_asked_again_if_the_preview_changed_while_it_was_asked(box, page):
    shown = []

    def slowly(call):
        shown.append(call.preview)
        page["text"] = "changed"
        return True

    assert box.call("write", {"text": "new"}, approve=slowly).ok
    assert shown == ["-old\n+new", "-changed\n+new"]


def test_a_call_whose_preview_never_settles_is_not_run(box, page):
    restless = lambda call: page.update(text=page["text"] + "!") or True  # noqa: E731
    result = box.call("write", {"text": "new"}, approve=restless)
    assert (result.error.kind, page["text"]) == ("denied", "old!!!")


async def hang():
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("preview", "why"),
    [(lambda: 1 / 0, "t raised ZeroDivisionError"), (hang, "t did not finish within 0.2 seconds")],
)
def test_a_failed_preview_says_why_and_the_call_can_still_be_approved(crib, preview, why):
    box = crib.toolbox([Tool("t", function=lambda: 1, preview=preview, timeout=0.2)], mode="ask")
    box.resolve(box.call("t").call_id, True, expires_in=1e-9)
    assert box.pending[0].preview.startswith(f"The preview failed: {why}")
    box.resolve(box.pending[0].id, True)
    assert box.call("t").value == 1


class Till(StatefulTool):
    preview = "a released class may use this name for something else"

    def reset(self):
        self.pence = 100

    def __call__(self, take: int) -> int:
        self.pence -= take
        return self.pence

    def preview_call(self, take: int) -> str:
        return f"{self.pence} -> {self.pence - take}"


@pytest.mark.parametrize("approve", [None, lambda call: call.preview == "90 -> 85"])
def test_a_classs_preview_sees_the_saved_state(crib, either, approve):
    crib.toolbox([Till], session="s")["till"](10)
    box = crib.toolbox([Till], session="s", mode="ask", approve=approve)
    if approve is None:
        held = either(box, "call", "till", {"take": 5}).call_id
        assert box.pending[0].preview == "90 -> 85"
        box.resolve(held, True)
    assert either(box, "call", "till", {"take": 5}).value == 85


class Shop:
    name = "corner shop"

    def _closing(self):
        return f"It shuts the {self.name}."

    @function_tool(preview=_closing)
    def shut(self): ...

    @function_tool(preview=lambda: {"opens": True})
    def reopen(self): ...


@pytest.mark.parametrize("shop", [Shop, Shop()])
def test_a_methods_preview_is_a_method_or_a_plain_function(crib, shop):
    box = crib.toolbox([shop], mode="ask")
    for name in box.tools:
        box.call(name)
    assert [call.preview for call in box.pending] == ["It shuts the corner shop.", '{"opens":true}']
