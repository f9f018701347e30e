import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.outside import REPOSITORY
from tests.plugins.agent.tools import survivors, wait_for_lingering
from tests.plugins.workflows.tools import notes, save

FLOW = """
    result = "${{ steps.first }}"
    [inputs]
    count = { type = "int" }
    tags = { type = "array", default = [] }
    [steps]
    first = { tool = "echo", args.value = "${{ inputs }}" }
    end = { tool = "send", args.text = "x", when = 'steps.first."count" > `1`', retries = 2 }
"""
TOOLCRIB = [sys.executable, "-m", "toolcrib"]


@pytest.mark.parametrize(
    "words", [["count=1", "tags=a", "tags=b"], ["count=1", "--args", '{"tags": ["a", "b"]}']]
)
def test_run_reads_typed_inputs_and_shows_progress(crib, words):
    result = crib.run("workflow", "run", save(FLOW), *words)

    assert json.loads(result.stdout) == {"count": 1, "tags": ["a", "b"]}
    assert result.stderr == "[1/2] first: done\n[2/2] end: skipped\n"


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 1, "count"),
        (["count"], 2, "NAME=VALUE"),
        (["count=1", "count=2"], 2, "given twice"),
        (["--args", "[1]"], 2, "JSON object"),
        (["--key", "k"], 2, "--session"),
        (["count=2", "--mode", "ask"], 1, "Add --session"),
    ],
)
def test_run_says_what_is_wrong(crib, words, status, message):
    result = crib.run("workflow", "run", save(FLOW), *words)

    assert (result.exit_code, result.stdout, notes()) == (status, "", [])
    assert message in result.stderr


def test_run_finds_nested_workflows_and_named_copies(crib):
    save('steps.s = { tool = "post", args.text = "a" }', "flows/inner.toml")
    config = """
        [settings]
        workflows.paths = ["flows"]
        post = { use = "note", timeout = 60 }
    """
    words = [save('steps.n.tool = "inner"'), "--config", save(config, "toolcrib.toml")]

    assert crib.run("workflow", "check", *words).stdout == "flow.toml: ok\n"
    assert (crib.run("workflow", "run", *words).exit_code, notes()) == (0, ["a"])


def test_check_reports_each_file_and_run_refuses_alike(crib):
    wrong = save('[steps]\na = { tool = "note", args.text = "a" }\nb.tool = "ecoh"', "wrong.toml")

    result = crib.run("workflow", "check", save(FLOW), wrong, "absent.toml")

    good, unknown, absent = result.stdout.splitlines()
    assert (result.exit_code, good) == (1, "flow.toml: ok")
    assert re.match(r"wrong.toml, step 'b': .*'ecoh'.*echo", unknown)
    assert absent.startswith("Cannot read the workflow absent.toml")
    problems = json.loads(crib.run("workflow", "check", wrong, "--json").stdout)
    assert [problem["code"] for problem in problems] == ["unknown-tool"]
    refused = crib.run("workflow", "run", wrong)
    assert (refused.exit_code, refused.stderr, notes()) == (2, f"Error: {unknown}\n", [])


def test_check_reports_every_fault_of_a_file(crib):
    save("""
        result = "{{ steps.a }}"
        [steps]
        a = { tool = "ecoh", retry = 1, retries = -1 }
        b = { tool = "echo", args.valeu = "${{ inputs.x }} ${{ steps.z }} ${{ }}" }
        c = { tool = "echo", after = ["d"] }
        d = { tool = "echo", after = ["c"] }
        e = { after = ["e"] }
    """)

    result = crib.run("workflow", "check", "flow.toml")

    expected = ["'retry'", "retries must", "is empty", "input 'x'", "step 'z'", "names no tool"]
    expected += ["not a reference", "c -> d -> c", "e -> e", "'ecoh'", "argument 'valeu'"]
    assert result.exit_code == 1
    for words, line in zip(expected, result.stdout.splitlines(), strict=True):
        assert words in line


@pytest.mark.parametrize("name", ["inner", "inner.toml"])
def test_a_step_that_names_a_sibling_file_is_told_how_to_nest(crib, name):
    save('steps.s = { tool = "note", args.text = "a" }', "flows/inner.toml")

    advice = crib.run("workflow", "check", save(f'steps.n.tool = "{name}"', "flows/outer.toml"))

    setting, name = re.search(r"--set (\S+), .* is '(\w+)'", advice.stdout).groups()
    outer = save(f'steps.n.tool = "{name}"', "flows/outer.toml")
    assert (crib.run("workflow", "run", outer, "--set", setting).exit_code, notes()) == (0, ["a"])


def test_a_folder_of_workflows_may_hold_other_toml(crib):
    save('steps.s = { tool = "note", args.text = "a" }', "inner.toml")
    save('project.name = "shop"', "pyproject.toml")
    config = save('settings.workflows.paths = ["."]', "toolcrib.toml")

    result = crib.run("workflow", "run", save('steps.n.tool = "inner"'), "--config", config)

    assert (result.exit_code, notes()) == (0, ["a"])
    broken = crib.run("workflow", "check", save('steps.n.after = ["z"]'), "--config", config)
    assert (broken.exit_code, len(broken.stdout.splitlines())) == (1, 2)


def test_a_pause_shows_the_step_and_its_arguments(crib):
    result = crib.run("workflow", "run", save(FLOW), "count=2", "--mode", "ask", "--session", "s")

    assert 'Waiting: send {"text": "x"}\n' in result.stderr
    assert "flow.toml, step 'end': send is waiting" in result.stderr


def test_graph_is_mermaid_in_which_text_stays_text(crib):
    assert crib.run("workflow", "graph", save(FLOW)).stdout.splitlines() == [
        "flowchart TD",
        '    s1["first: echo"]',
        '    s2["end: send<br>when steps.first.#34;count#34; #62; #96;1#96;<br>retries: 2"]',
        "    s1 --> s2",
    ]


def test_ctrl_c_leaves_no_process_running():
    save("""
        [steps]
        a = { tool = "linger", args.name = "a" }
        b = { tool = "linger", args.name = "b" }
    """)
    files = [Path("a.pid"), Path("b.pid")]
    command = [*TOOLCRIB, "workflow", "run", "flow.toml"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        wait_for_lingering(child, files)

        child.send_signal(signal.SIGINT)

        assert "Traceback" not in child.communicate(timeout=60)[1]
    assert survivors(files) == []


@pytest.mark.slow
def test_a_workflow_is_served_over_mcp_and_a_step_is_approved_there():
    from mcp import Client, StdioServerParameters
    from mcp.types import ElicitResult

    save("""
        [steps]
        a = { tool = "note", args.text = "a" }
        b = { tool = "send", args.text = "b" }
    """)
    config = 'tools = ["flow", "desk:*"]\nmode = "ask"\nsettings.workflows.paths = ["flow.toml"]'
    words = ["mcp", "serve", "flow", "--config", save(config, "toolcrib.toml")]
    server = StdioServerParameters(
        command=TOOLCRIB[0], args=[*TOOLCRIB[1:], *words], env=dict(os.environ)
    )
    asked = []

    async def accept(_, request):
        asked.append(request.message)
        fields = request.requested_schema["properties"]
        content = {name: True for name, field in fields.items() if field["type"] == "boolean"}
        return ElicitResult(action="accept", content=content)

    async def main():
        async with Client(server, elicitation_callback=accept) as client:
            return (await client.list_tools()).tools, await client.call_tool("flow", {})

    tools, result = asyncio.run(main())

    assert [tool.name for tool in tools] == ["flow"]
    assert json.loads(result.content[0].text) == {"a": "a", "b": "b"}
    assert (["send" in message for message in asked], notes()) == ([True], ["a", "b"])


@pytest.mark.slow
def test_the_example_writes_a_report(crib):
    crib.enable("basics", "files", "shell")
    save("def test_a():\n    assert 1 == 2\ndef test_b(): ...  # TODO\n", "tests/test_x.py")
    example = REPOSITORY / "docs" / "examples" / "workflow_health.toml"

    result = json.loads(crib.run("workflow", "run", example, "--root", ".").stdout)

    assert (result["tests"]["passed"], result["markers"]) == (1, 1)
    assert re.fullmatch(
        r"# Health on \d{4}-\d\d-\d\d\n\n## Tests: 1 failed, 1 passed.*\n\n"
        r"- tests/test_x.py::test_a: assert 1 == 2\n\n## TODO: 1\n\n- tests/test_x.py:3\n",
        Path("HEALTH.md").read_text(),
    )
