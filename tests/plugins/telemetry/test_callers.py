"""Who asked and who decided, in the log and in spans."""

from opentelemetry import trace

from tests.plugins.telemetry.sample_tools import add
from toolcrib import Approve, Deny, hookimpl


def summary(records, *keys):
    return [tuple(record[key] for key in keys) for record in records()]


def test_a_named_decision_gets_a_line_between_those_of_its_call(observed, records):
    box = observed([add], mode="ask")
    alice = box.derive(caller="alice")
    call_id = alice.call("add", {"a": 9}).call_id

    for _ in range(2):
        box.resolve(call_id, True, "too much", by="dana", arguments={"a": 5})
    alice.call("add", {"a": 9})

    assert summary(records, "event", "decision", "by", "arguments") == [
        ("finished", "pending", None, {"a": 9, "b": 1}),
        ("decided", "approved", "dana", {"a": 5, "b": 1}),
        ("finished", "approved", "dana", {"a": 5, "b": 1}),
    ]
    assert set(summary(records, "id", "caller")) == {(call_id, "alice")}
    assert records()[1]["reason"] == "too much"


def test_a_callbacks_decision_gets_a_line_only_if_it_is_named(observed, records):
    box = observed([add], mode="ask")

    for answer in (True, Approve(), Deny("No."), Deny("No.", by="dana")):
        box.call("add", {"a": 1}, approve=lambda call, answer=answer: answer)

    assert summary(records, "event", "decision", "by") == [
        *[("finished", "approved", None)] * 2,
        ("finished", "denied", None),
        ("decided", "denied", "dana"),
        ("finished", "denied", "dana"),
    ]


def test_a_remembered_approval_names_its_approver_on_each_call(observed, records):
    box = observed([add], mode="ask", approve=lambda call: Approve(by="dana", remember=True))

    for a in (1, 2):
        box.call("add", {"a": a})

    assert summary(records, "event", "by") == [("decided", "dana"), *[("finished", "dana")] * 2]


def test_a_decided_line_holds_no_secret(observed, records, log):
    def log_in(password: str) -> None:
        """Log in."""

    box = observed([log_in], mode="ask", caller="known-value")
    box.conceal("known-value")
    call_id = box.call("log_in", {"password": "hunter22"}).call_id

    box.resolve(call_id, False, "not known-value", by="known-value")

    assert records()[1]["event"] == "decided"
    assert "known-value" not in log.read_text() and "hunter22" not in log.read_text()


def test_a_span_names_the_caller_and_the_approver(observed, exporter):
    box = observed([add], mode="ask", caller="alice", approve=lambda call: Approve(by="dana"))

    box.call("add", {"a": 1})
    box.call("unknown")

    ran, refused = (span.attributes for span in exporter.get_finished_spans())
    assert (ran["toolcrib.caller"], ran["toolcrib.decided_by"]) == ("alice", "dana")
    assert refused["toolcrib.caller"] == "alice"


def test_the_attempts_of_a_call_share_one_span(observed, exporter):
    spans = []

    class Twice:
        @hookimpl
        def toolcrib_middleware(self):
            async def twice(call, proceed):
                await proceed()
                return await proceed()

            return twice

    def look() -> None:
        spans.append(trace.get_current_span())

    observed([look], plugins=[Twice()]).call("look")

    assert len(spans) == 2 and spans[0] is spans[1]
    assert len(exporter.get_finished_spans()) == 1
