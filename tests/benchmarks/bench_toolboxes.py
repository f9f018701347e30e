"""Listing what is installed, and making a toolbox."""

import asyncio
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from tests.benchmarks.harness import Row, environment, seconds_each
from tests.outside import REPOSITORY
from toolcrib import Toolbox, hookimpl

TIMED = (
    "import sys, time; sys.path.append({site!r}); started = time.perf_counter(); "
    "{}; print(time.perf_counter() - started)"
)
OURS = "from toolcrib import ToolFactory; assert len(ToolFactory.list_tools()['stateless']) == {}"
BARE = (
    "from importlib.metadata import entry_points; "
    "assert len([e.name for e in entry_points(group='toolcrib.tools.stateless')]) == {}"
)


def listing(python, plugins):
    with tempfile.TemporaryDirectory() as site:
        for number in range(plugins):
            folder = Path(site, f"toolcrib_p{number}-1.0.dist-info")
            folder.mkdir()
            readme = "A line of its README.\n" * 200
            (folder / "METADATA").write_text(f"Name: toolcrib-p{number}\nVersion: 1.0\n\n{readme}")
            points = "".join(f"tool_{number}_{n} = toolcrib_p{number}:t{n}\n" for n in range(5))
            (folder / "entry_points.txt").write_text(f"[toolcrib.tools.stateless]\n{points}")
        programs = [TIMED.format(code.format(5 * plugins), site=site) for code in (OURS, BARE)]
        samples = [
            [float(subprocess.check_output([python, "-I", "-c", code])) for code in programs]
            for _ in range(15)
        ]
    ours, bare = map(median, zip(*samples, strict=True))
    return Row(f"listing names, {plugins} plugins", ours, "a bare entry-point scan", bare, 2)


def functions(count):
    made = {"__name__": __name__}
    for number in range(count):
        exec(f"def add_{number}(a: int, b: int) -> int:\n 'Add.'\n return a + b", made)
    return [made[f"add_{number}"] for number in range(count)]


def guarded_call():
    (add,) = functions(1)
    with tempfile.TemporaryDirectory() as folder:
        plain = Toolbox([add])
        masked = Toolbox([add], mode="ask", rules={"allow": ["add_0"]})
        logged = Toolbox(
            [add],
            mode="ask",
            approve=lambda call: True,
            settings={"telemetry": {"audit_log": f"{folder}/audit.jsonl"}},
        )
        for box in (masked, logged):
            box.conceal("sk-0123456789abcdef")
        calls = [partial(box.call, "add_0", '{"a": 1, "b": 2}') for box in (plain, masked, logged)]
        assert [call().value for call in calls] == [3, 3, 3]
        bare, *ours = seconds_each(*calls, calls=200)
    yield Row("one call, with a rule and a secret to mask", ours[0], "with neither", bare, 2.5)
    yield Row("one call, approved, masked and audited", ours[1], "with none", bare, 30)


class Proceeding:
    @hookimpl
    def toolcrib_middleware(self):
        return lambda call, proceed: proceed()


def through_middleware():
    async def add(a: int, b: int) -> int:
        return a + b

    async def many(box):
        for _ in range(500):
            result = await box.acall("add", '{"a": 1, "b": 2}')
        assert result.value == 3

    boxes = (Toolbox([add], plugins=[Proceeding()]), Toolbox([add]))
    with asyncio.Runner() as runner:
        runs = (lambda box=box: runner.run(many(box)) for box in boxes)
        # The target is a time and not a ratio, so a slow spell of the machine must not count.
        wrapped, bare = seconds_each(*runs, rounds=200, pick=min)
    added = (wrapped - bare) / 500
    return Row("what one middleware adds to an async call", added, "the target", 20e-6, 1)


def rows():
    python = environment("toolcrib", str(REPOSITORY))
    yield listing(python, 50)
    yield listing(python, 500)

    tools = functions(20)
    used = Toolbox(tools)

    def call_each():
        for name in used.tools:
            used.call(name, '{"a": 1, "b": 2}')

    made, called = seconds_each(lambda: Toolbox(tools).close(), call_each, calls=200)
    yield Row("a new toolbox of 20 used tools", made, "one call of each", called, 10)
    yield from guarded_call()
    yield through_middleware()
