"""Measures how much memory a misbehaving server costs. It runs as a process of its own."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.plugins.mcp.strangers import box_of, stranger

GOOD = {"name": "reply", "inputSchema": {"type": "object", "additionalProperties": True}}


def cost_of(*arguments):
    """The peak memory in MB of a process that meets the server, and what that process was told."""
    command = [sys.executable, "-m", __name__, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3])
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def meet(kind, count):
    with tempfile.TemporaryDirectory() as folder:
        bad = ",{}" * count if kind == "bad_tools" else ""
        Path(folder, "tools.json").write_text(f"[{json.dumps(GOOD)}{bad}]")
        arguments = {kind: count} if kind == "bad_blocks" else {"flood": kind, "count": count}
        try:
            with box_of(stranger(folder)) as box:
                return box.call("reply", arguments).text
        except ValueError as error:
            return str(error)


def peak_megabytes():
    if sys.platform == "linux":  # There, getrusage starts from the size of the parent.
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


if __name__ == "__main__":
    told = meet(sys.argv[1], int(sys.argv[2]))
    print(json.dumps([peak_megabytes(), told[:1000]]))
