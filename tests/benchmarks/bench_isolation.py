"""What isolation costs, beside the bare mechanism."""

import operator
import subprocess
from concurrent.futures import ProcessPoolExecutor

from tests.benchmarks.harness import Row, seconds_each
from tests.plugins.isolation.parts import BUSYBOX
from toolcrib import Arg, Tool, Toolbox


def add(a: int, b: int) -> int:
    return a + b


def _warm(runner, pool):
    with Toolbox([add], settings={"add": {"runner": runner}}) as box:
        assert box["add"](a=1, b=2) == 3
        ours, theirs = seconds_each(
            lambda: box.call("add", {"a": 1, "b": 2}),
            lambda: pool.submit(operator.add, 1, 2).result(),
            calls=200,
            rounds=21,
        )
    return Row(f"a warm `{runner}` call", ours, "`ProcessPoolExecutor`", theirs, 1.5)


def _container():
    tool = Tool("echo", args=[Arg("word")], image=BUSYBOX, content="echo '{{ .word }}'")
    bare = ["podman", "run", "--rm", "--pull=never", "--network=none", BUSYBOX, "echo", "hi"]
    with Toolbox([tool], settings={"echo": {"engine": "podman", "network": False}}) as box:
        ours, theirs = seconds_each(
            lambda: box["echo"](word="hi"),
            lambda: subprocess.run(bare, check=True, capture_output=True),
            rounds=15,
        )
    return Row("a script in a container", ours, "`podman run`", theirs, 1.2)


def rows():
    with ProcessPoolExecutor(1) as pool:
        pool.submit(int).result()  # It forks, so start it before there are threads.
        yield _warm("process", pool)
        yield _warm("venv", pool)
    yield _container()
