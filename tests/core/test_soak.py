"""Memory, threads, descriptors and children stay flat. The soak itself is in `soak.py`."""

import json
import sys

import pytest

from tests.core.helpers import start_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("calls", "toolboxes"), [(10_000, 200), pytest.param(1_000_000, 10_000, marks=pytest.mark.slow)]
)
def test_nothing_grows(calls, toolboxes):
    code = f"from tests.core.soak import main; main({calls}, {toolboxes})"
    with start_python(code) as soak:
        warm, *_, end = readings = [json.loads(line) for line in soak.stdout]
    print(*readings, sep="\n")
    assert soak.returncode == 0
    assert end["calls"] >= calls and end["toolboxes"] >= toolboxes
    assert (end["descriptors"], end["children"]) == (warm["descriptors"], 0)
    # Idle workers linger for a while, so their number follows the busiest recent moment.
    assert end["threads"] <= warm["threads"] + 16
    # One object left behind by each toolbox, or by one call in a hundred, would exceed this.
    assert end["objects"] - warm["objects"] < max(toolboxes / 2, 600)
    assert end["megabytes"] - warm["megabytes"] < 10
