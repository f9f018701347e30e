"""What the pytest plugin costs a project that does not use it."""

import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.harness import Row, environment, seconds_each
from tests.outside import REPOSITORY


def rows():
    pythons = [
        environment("pytest-toolcrib", "pytest", str(REPOSITORY)),
        environment("pytest", "pytest"),
    ]
    with TemporaryDirectory() as folder:
        Path(folder, "test_one.py").write_text("def test_one(): ...")
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        ours, bare = seconds_each(*(partial(run, [python, "-m", "pytest"]) for python in pythons))
    yield Row("another project's pytest run of one test", ours, "without toolcrib", bare, None)
