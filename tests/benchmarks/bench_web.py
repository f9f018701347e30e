"""What the guard and the toolbox add to a request, and what a gigabyte reply costs."""

import subprocess
import sys
from itertools import repeat

import httpx

from tests.benchmarks.harness import Row, seconds_each
from tests.plugins.web.loopback import Server, reply
from toolcrib import ToolFactory

PEAK = """
import psutil, sys, threading, time, toolcrib
def watch():
    while True:
        sizes.append(psutil.Process().memory_info().rss)
        time.sleep(0.001)
sizes = []
threading.Thread(target=watch, daemon=True).start()
result = toolcrib.ToolFactory.get_tool("call_api", allow_private_hosts=True)(sys.argv[1])
time.sleep(0.1)
print(max(sizes) / 1e6)
"""


def peak_megabytes(url):
    return float(subprocess.check_output([sys.executable, "-c", PEAK, url]))


def rows():
    server = Server("127.0.0.1")
    server.routes["/"] = reply({"items": list(range(100))})
    server.routes["/huge"] = lambda _: reply(repeat(b"a" * 2**20, 1024))
    call_api = ToolFactory.get_tool("call_api", allow_private_hosts=True)
    try:
        with httpx.Client(trust_env=False) as client:
            ours, theirs = seconds_each(
                lambda: call_api(server.url()), lambda: client.get(server.url()).json(), calls=20
            )
        yield Row("`call_api` on loopback", ours, "an open `httpx.Client`", theirs, None)
        large, small = peak_megabytes(server.url("/huge")), peak_megabytes(server.url())
        yield Row("`call_api` is sent 1 GiB: the host's memory", large, "400 B", small, 1.2, "MB")
    finally:
        server.stop()
