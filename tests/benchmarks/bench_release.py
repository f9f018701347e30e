"""This checkout beside the first release, each in an environment of its own.

Each figure is the quickest sample. A shared machine can halve its speed for seconds at a time,
which moves a median by far more than the difference that is looked for.
"""

import subprocess
import tempfile

from tests.benchmarks.bench_peers import PROBE
from tests.benchmarks.harness import Row, environment, seconds_each
from tests.outside import REPOSITORY

RELEASE = "f40920a"
# Two runs of the same code differ by about this much.
NO_SLOWER = 1.05


def rows():
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=REPOSITORY)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        pythons = [environment("toolcrib", str(REPOSITORY)), environment("release", folder)]

    def probe(python, work):
        command = [python, PROBE, "toolcrib", work]
        return subprocess.check_output(command, text=True, cwd=PROBE.parent)

    now, then = seconds_each(*(lambda p=p: probe(p, "start") for p in pythons), rounds=25, pick=min)
    yield Row("a fresh process, to its first call", now, RELEASE, then, NO_SLOWER)
    for work, label in {"sync_call": "one call, sync", "async_call": "one call, async"}.items():
        samples = [[float(probe(python, work)) for python in pythons] for _ in range(15)]
        now, then = map(min, zip(*samples, strict=True))
        yield Row(label, now, RELEASE, then, NO_SLOWER)
