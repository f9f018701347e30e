"""What the shell tools add to a bare subprocess, and what a gigabyte of output costs."""

import subprocess
import sys

from tests.benchmarks.harness import Row, seconds_each
from toolcrib import Toolbox

PEAK = """
import psutil, threading, time, toolcrib
def watch():
    while True:
        sizes.append(psutil.Process().memory_info().rss)
        time.sleep(0.005)
sizes = []
threading.Thread(target=watch, daemon=True).start()
run = toolcrib.ToolFactory.get_tool({tool!r})
assert run("head -c {size} /dev/zero; sleep 0.1", timeout=300)["success"]
print(max(sizes) / 1e6)
"""


def bare(*command):
    return lambda: subprocess.run(command, capture_output=True, check=True)


def peak_megabytes(tool, size):
    program = PEAK.format(tool=tool, size=size)
    return float(subprocess.check_output([sys.executable, "-c", program]))


def rows():
    bash, python = bare("bash", "-c", "echo hi"), bare(sys.executable, "-c", "print(1)")
    with Toolbox(["shell:*"]) as box:
        for tool, text, beside in [
            ("execute_command", "echo hi", bash),
            ("shell_session", "echo hi", bash),
            ("run_python", "print(1)", python),
            ("python_session", "print(1)", python),
        ]:
            ours, theirs = seconds_each(lambda t=tool, a=text: box[t](a), beside, calls=5)
            yield Row(f"`{tool}`: `{text}`", ours, "`subprocess.run`", theirs, None)
    for tool in ("execute_command", "shell_session"):
        large, small = peak_megabytes(tool, 2**30), peak_megabytes(tool, 2**10)
        yield Row(f"`{tool}` prints 1 GiB: the host's memory", large, "1 KiB", small, 1.2, "MB")
