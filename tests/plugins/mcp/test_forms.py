"""What an approval form shows, and all that its answer may say, on both revisions."""

import json

import pytest
from mcp import types

from tests.plugins.mcp.hosts import NEW, OLD, YES, connect, over_http, text_of
from tests.plugins.mcp.served import Tally
from tests.polling import wait_until
from toolcrib import Deny, Tool, ToolContext, hookimpl
from toolcrib_mcp import create_app

SECRET = "key-0123456789abcdef"
NO = types.ElicitResult(action="decline")


def yes(**more):
    return types.ElicitResult(action="accept", content={"approve": True, **more})


class Shop:
    """Refunds, with hooks that deny large ones and note each decision."""

    def __init__(self):
        self.paid, self.decisions, self.balance = [], [], 900

    def tools(self):
        def refund(order: str, pence: int) -> str:
            self.paid.append(pence)
            return f"Refunded {pence}"

        def show(pence: int) -> str:
            return f"-{self.balance}\n+{self.balance - pence}\u202e\n"

        async def settle(context: ToolContext) -> str:
            result = await context.toolbox.acall("refund", {"order": "a", "pence": 5}, key="a")
            if result.error:
                raise result.error
            return result.text

        refunding = Tool(function=refund, preview=show, secrets=["shop_key"])
        return [refunding, Tool(function=settle, delegates=True)]

    @hookimpl
    def toolcrib_validate_call(self, call):
        return Deny("too much") if call.arguments.get("pence", 0) > 500 else None

    @hookimpl
    def toolcrib_call_decided(self, approved, by):
        self.decisions.append((approved, by))


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture(params=["2025", "2026", "2026 with a handle"])
def host(request, shop):
    tools = [*shop.tools(), *([Tally] if "handle" in request.param else [])]
    app = create_app(tools, mode="ask", caller="ann", plugins=[shop], environ={"SHOP_KEY": SECRET})
    with over_http(app) as url, connect(url, OLD if request.param == "2025" else NEW) as host:
        host.url, host.state = url, host.open_state()
        host.refund = lambda: host.text("refund", order="a", pence=100, **host.state)
        yield host


with_a_session = pytest.mark.parametrize("host", ["2025", "2026 with a handle"], indirect=True)


def test_a_form_shows_who_asks_and_the_preview(host, shop):
    host.answers = [YES]
    assert host.refund() == "Refunded 100"
    first, *rest = host.questions[0].splitlines()
    assert first.startswith("Run refund for ann in ")
    assert rest == ['order = "a"', "pence = 100", "What it would do:", "| -900", r"| +800\u202e"]


@pytest.mark.parametrize(("answer", "approved"), [(YES, True), (NO, False)])
def test_a_decision_is_recorded_as_the_callers(host, shop, answer, approved):
    host.answers = [answer]
    host.refund()
    assert shop.decisions == [(approved, "ann")]


def test_fields_that_a_client_sends_empty_change_nothing(host):
    host.answers = [yes(reason="", arguments=" ", remember=False, expires_in=0)]
    assert host.refund() == "Refunded 100"


def test_an_edit_runs_and_the_model_is_told(host, shop):
    host.answers = [yes(arguments='{"pence": 50}')]
    assert "pence = 50" in host.refund()
    assert shop.paid == [50]


def test_the_call_of_a_delegating_tool_can_be_edited(host, shop):
    host.answers = [yes(arguments='{"pence": "many"}'), yes(arguments='{"pence": 3}')]
    assert "Refunded 3" in host.text("settle", **host.state)
    assert shop.paid == [3]


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        ("pence: 50", "must be a JSON object"),
        ("[50]", "must be a JSON object"),
        ('{"pence": "many"}', "does not fit"),
        ('{"pounds": 1}', "does not fit"),
        (json.dumps({"order": SECRET}), "holds a secret"),
        ('{"order": "***"}', "stands for a secret"),
    ],
)
def test_an_invalid_edit_is_refused_and_the_call_still_waits(host, shop, edit, problem):
    host.answers = [yes(arguments=edit), yes(arguments='{"pence": 50}')]
    host.refund()
    assert problem in host.questions[1].splitlines()[0]
    assert SECRET not in host.questions[1]
    assert (shop.paid, shop.decisions) == ([50], [(True, "ann")])


@pytest.mark.parametrize("host", ["2025"], indirect=True)
def test_a_client_that_never_gives_a_valid_answer_is_given_up_on(host, shop):
    host.answers = [yes(arguments="?")] * 10
    assert "none of 10 answers was valid" in host.refund()
    assert shop.paid == []


def test_an_edit_cannot_get_round_policy(host, shop):
    host.answers = [yes(arguments='{"pence": 600}')]
    assert "too much" in host.refund()
    assert shop.paid == []


def test_a_preview_that_changes_while_the_form_is_open_is_shown_again(host, shop):
    class SpendingMeanwhile(list):
        def pop(self, index):
            shop.balance = 200
            return super().pop(index)

    host.answers = SpendingMeanwhile([YES, NO])
    assert "denied" in host.refund()
    assert ["| -900" in host.questions[0], "| -200" in host.questions[1]] == [True, True]
    assert shop.paid == []


@with_a_session
def test_an_approval_is_remembered_for_its_own_client_only(host, shop):
    host.answers = [yes(remember=True)]
    assert [host.refund(), host.refund()] == ["Refunded 100"] * 2
    assert len(host.questions) == 1
    with connect(host.url, host.client.protocol_version) as other:
        other.answers = [NO]
        assert "denied" in other.text("refund", order="a", pence=100, **other.open_state())


@pytest.mark.slow
@with_a_session
def test_a_remembered_approval_expires(host):
    host.answers = [yes(remember=True, expires_in=1), NO]
    host.refund()
    wait_until(lambda: host.questions[1:] or not host.refund())
    assert len(host.questions) == 2


@with_a_session
def test_an_edit_cannot_be_remembered(host, shop):
    host.answers = [yes(remember=True, arguments='{"pence": 50}'), NO]
    host.refund()
    assert "cannot be remembered" in host.questions[1]
    assert shop.paid == []


@pytest.mark.parametrize("host", ["2026"], indirect=True)
def test_nothing_is_remembered_in_the_toolbox_that_clients_share(host, shop):
    arguments = {"order": "a", "pence": 100}
    asked = host.step("refund", arguments)
    assert "remember" not in asked.input_requests["approval"].params.requested_schema["properties"]
    again = host.step("refund", arguments, asked.request_state, yes(remember=True))
    assert "cannot be remembered" in again.input_requests["approval"].params.message
    assert text_of(host.step("refund", arguments, again.request_state, YES)) == "Refunded 100"
    assert isinstance(host.step("refund", arguments), types.InputRequiredResult)
