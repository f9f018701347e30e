import asyncio
import threading

import pytest

from tests.plugins.workflows.tools import notes, save
from toolcrib import Arg, Tool, Toolbox
from toolcrib_workflows import Step, Workflow


def test_order_follows_references_and_then_the_text(box_of):
    box = box_of(
        Step("last", "note", {"text": "${{ steps.first }} again"}, after=["third"]),
        Step("first", "note", {"text": "${{ inputs.word }}"}),
        Step("second", "note", {"text": "2"}),
        Step("third", "note", {"text": "3"}),
        inputs=[Arg("word", "", required=True)],
    )

    assert box["flow"](word="1") == {"first": "1", "second": "2", "third": "3", "last": "1 again"}
    assert notes() == ["1", "2", "3", "1 again"]


def test_inputs_are_typed_and_may_have_any_name(box_of):
    inputs = [Arg("context", "", "int", default=1), Arg("self", "", options=["a"]), Arg("key", "")]
    box = box_of(Step("s", "echo"), inputs=inputs, result="${{ inputs.[context, self, key] }}")

    assert box.call("flow", {"self": "a"}).data == [1, "a", None]
    assert box.call("flow", {"context": "7"}).data == [7, None, None]
    assert box.call("flow", {"self": "b"}).error.kind == "invalid_arguments"


def test_independent_reads_run_side_by_side(box_of):
    barrier = threading.Barrier(3, timeout=30)
    meet = Tool("meet", function=lambda: barrier.wait(), read_only=True)
    steps = [Step(name, "meet") for name in "abc"]

    box = box_of(*steps, Step("d", "echo", {"value": "${{ steps.[a, b, c] }}"}), tools=[meet])

    assert sorted(box["flow"]()["d"]) == [0, 1, 2]


def test_any_other_step_runs_alone(box_of):
    log = []

    async def work(name: str) -> None:
        log.append(name)
        await asyncio.sleep(0.02)
        log.append(name)

    tools = [Tool("read", function=work, read_only=True), Tool("write", function=work)]
    uses = {"a": "read", "b": "write", "c": "write", "d": "read"}

    box_of(*[Step(n, tool, {"name": n}) for n, tool in uses.items()], tools=tools)["flow"]()

    assert "".join(log) == "aabbccdd"


@pytest.mark.parametrize(
    ("when", "runs"),
    [
        ("steps.n > `1`", True),
        ("${{ steps.n > `2` }}", False),
        ("`0`", True),
        ("`[]`", False),
        ("''", False),
        ("steps.n.absent || `false`", False),
    ],
)
def test_when_decides_and_a_skipped_step_is_null(box_of, when, runs):
    box = box_of(Step("s", "note", {"text": "a"}, when=when), Step("n", "echo", {"value": 2}))

    assert (box["flow"]()["s"], notes()) == (("a", ["a"]) if runs else (None, []))


@pytest.mark.parametrize(("failures", "ok"), [(2, True), (3, False)])
def test_retries_are_counted(box_of, failures, ok):
    box = box_of(Step("s", "flaky", {"failures": failures}, retries=2, retry_delay=0))
    seen = []

    result = box.call("flow", progress=lambda *report: seen.append(report))

    assert (result.ok, notes()) == (ok, ["try"] * 3)
    assert seen[:3] == [(0, 1, "s: started"), (0, 1, "s: retry 1 of 2"), (0, 1, "s: retry 2 of 2")]


def test_a_failure_stops_the_run_and_names_the_step_and_what_had_run(box_of):
    box = box_of(
        Step("a", "note", {"text": "a"}),
        Step("b", "flaky", {"failures": 1}),
        Step("c", "note", {"text": "c"}),
    )

    assert box.call("flow").error.message == (
        "Workflow 'flow', step 'b': Not yet.\n"
        "Steps that had finished, and that a new run repeats: a."
    )
    assert notes() == ["a", "try"]


@pytest.mark.parametrize("policy", [{"rules": {"deny": ["send"]}}, {"mode": "plan"}])
def test_each_step_is_judged_and_a_denial_is_not_retried(box_of, policy):
    box = box_of(Step("a", "echo"), Step("b", "send", {"text": "b"}, retries=5), **policy)
    seen = []

    result = box.call("flow", progress=lambda *report: seen.append(report[2]))

    assert (result.error.kind, notes()) == ("denied", [])
    assert seen == ["a: started", "a: done", "b: started"]


def test_steps_pass_on_masked_data(box_of):
    box = box_of(
        Step("a", "echo", {"value": "known-value"}), Step("b", "note", {"text": "${{ steps.a }}"})
    )
    box.conceal("known-value")

    box["flow"]()

    assert notes() == ["***"]


def test_files_are_selected_and_nested_and_their_tools_can_be_hidden():
    save('[inputs.x]\n[steps.s]\ntool = "send"\nargs.text = "${{ inputs.x }}"', "flows/inner.toml")
    save(
        """
        [steps]
        a = { tool = "inner", args.x = "a" }
        b = { tool = "workflows:inner", args.x = "${{ steps.a.s }}b" }
        """,
        "flows/outer.toml",
    )
    save("an editor's lock", "flows/.#outer.toml")
    config = 'tools = ["workflows:*", "send"]\nsettings.workflows.paths = ["../flows"]'
    box = Toolbox.from_config(save(config, "etc/toolcrib.toml"))

    with box, box.derive(show="outer") as view:
        assert view["outer"]() == {"a": {"s": "a"}, "b": {"s": "ab"}}
        assert view.call("send", {"text": "c"}).error.kind == "unknown_tool"


def test_a_timeout_or_a_cancellation_ends_every_step(box_of):
    ended = []

    async def hang() -> None:
        started.release()
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    steps, tools = [Step(n, "hang") for n in "ab"], [Tool(function=hang, read_only=True)]
    started = asyncio.Semaphore(0)

    async def cancel():
        task = asyncio.create_task(box_of(*steps, tools=tools).acall("flow"))
        await started.acquire()
        await started.acquire()
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled(), len(asyncio.all_tasks())

    assert (asyncio.run(cancel()), ended) == ((True, 1), [True, True])
    box = box_of(*steps, tools=tools, settings={"flow": {"timeout": 0.05}})
    assert box.call("flow").error.kind == "timeout"


def test_the_longest_workflow_runs_and_a_longer_one_is_refused(box_of):
    chain = [Step(f"s{n}", "echo", {"value": f"${{{{ steps.s{n - 1} }}}}"}) for n in range(1, 500)]
    steps = [*reversed(chain), Step("s0", "echo", {"value": 1})]

    assert box_of(*steps)["flow"]()["s499"] == 1
    with pytest.raises(ValueError, match="from 1 to 500"):
        Workflow("flow", [*steps, Step("more", "echo")])
