"""2,000 calls at once on a two-node cluster, beside the same function as bare Ray tasks.

The measuring is done by this file as a program, inside a network namespace, which needs root.
"""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

from tests.benchmarks.harness import Row, seconds_each
from tests.outside import REPOSITORY

CALLS = 2_000
# 80% of the throughput.
AT_MOST = 1 / 0.8
# Each side has workers of its own, which Ray would end while another side has its turn.
KEEP_WORKERS = {"idle_worker_killing_time_threshold_ms": 3_600_000}


def add(a: int, b: int) -> int:
    return a + b


def measure():
    from tests.plugins.ray.nodes import ray, started
    from toolcrib import Toolbox

    expected = [n + 1 for n in range(CALLS)]
    with started({"_system_config": KEEP_WORKERS}, {}) as cluster:
        ray.init(cluster.address, log_to_driver=False)
        task, box = ray.remote(add), Toolbox([add], settings={"*": {"runner": "ray"}})

        async def through_a_toolbox():
            calls = (box.acall("add", {"a": n, "b": 1}) for n in range(CALLS))
            assert [result.value for result in await asyncio.gather(*calls)] == expected

        async def awaited():
            assert await asyncio.gather(*(task.remote(n, 1) for n in range(CALLS))) == expected

        def fetched():
            assert ray.get([task.remote(n, 1) for n in range(CALLS)]) == expected

        with box:
            many = seconds_each(
                lambda: asyncio.run(through_a_toolbox()),
                fetched,
                lambda: asyncio.run(awaited()),
                rounds=7,
            )
            one = seconds_each(
                lambda: box["add"](a=1, b=2), lambda: ray.get(task.remote(1, 2)), calls=100
            )
    return [*many, *one]


def rows():
    script = REPOSITORY / "tests" / "plugins" / "ray" / "in_namespace.sh"
    report = REPOSITORY / ".peers" / "ray.json"
    subprocess.run([script, "-m", __name__, report], check=True, stdout=sys.stderr)
    ours, fetched, awaited, one, bare = json.loads(report.read_text())
    work = f"Ray: {CALLS:,} calls at once, on two nodes"
    yield Row(work, ours, "bare tasks and one `ray.get`", fetched, AT_MOST)
    yield Row(work, ours, "bare tasks, each awaited", awaited, AT_MOST)
    yield Row("Ray: one call, waited for", one, "a bare task", bare, None)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(measure()))
