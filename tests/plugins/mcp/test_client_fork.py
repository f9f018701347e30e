"""A toolbox with a server, in a process that forks."""

import json
import os
import subprocess
import sys

import pytest

from tests.plugins.mcp.hosts import over_http
from tests.plugins.mcp.served import STATELESS
from tests.plugins.mcp.strangers import stranger
from tests.polling import have_ended
from toolcrib_mcp import create_app

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")]

START = """
import gc, json, logging, os, signal, sys
from toolcrib import Toolbox
logging.getLogger("toolcrib.mcp").addFilter(lambda record: "broken" not in record.getMessage())
box = Toolbox("mcp.web:*", settings={"mcp": {"servers": {"web": json.loads(sys.argv[1])}}})
def say(**facts):
    print(json.dumps(facts), flush=True)
def fork():
    if os.fork():
        return False
    signal.alarm(30)  # A call that hangs must not outlive the test.
    return True
"""


def facts_of(script, server):
    command = [
        sys.executable,
        "-W",
        "ignore:This process",
        "-c",
        START + script,
        json.dumps(server),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return {k: v for line in done.stdout.splitlines() for k, v in json.loads(line).items()}


@pytest.mark.parametrize("ending", ["sys.exit()", "box.close(); os._exit(0)"])
def test_a_forked_child_has_its_own_server_and_ends_only_that(tmp_path, ending):
    script = f"""
box["open_page"](url="the parent's page")
say(before=box["about"]()["pid"])
if fork():
    say(childs_page=box["click"](), childs=box["about"]()["helper"])
    gc.collect()
    {ending}
os.wait()
say(after=box["about"]()["pid"], parents_page=box["click"]())
"""
    facts = facts_of(script, stranger(tmp_path, "--helper"))
    assert facts["childs_page"] == "clicked on None"
    assert facts["parents_page"] == "clicked on the parent's page"
    assert facts["after"] == facts["before"]
    assert have_ended(facts["childs"])


@pytest.mark.parametrize("ending", ["sys.exit()", "box.close(); del box; gc.collect(); sys.exit()"])
def test_a_child_that_makes_no_call_leaves_the_parents_server_running(tmp_path, ending):
    script = f"""
say(before=box["about"]()["pid"])
if fork():
    {ending}
os.wait()
say(after=box["about"]()["pid"])
"""
    facts = facts_of(script, stranger(tmp_path))
    assert facts["after"] == facts["before"]


def test_a_server_sees_its_parent_leave_while_a_child_lives_on(tmp_path):
    script = """
from tests.polling import have_ended
server = box["about"]()["pid"]
if fork():
    say(ended=have_ended(server))
os._exit(0)
"""
    assert facts_of(script, stranger(tmp_path)) == {"ended": True}


def test_a_forked_child_has_its_own_http_connection():
    script = """
say(before=box["add"](a=1, b=1))
if fork():
    say(childs=box["add"](a=1, b=2))
    sys.exit()
os.wait()
say(after=box["add"](a=1, b=3))
"""
    with over_http(create_app(STATELESS)) as url:
        assert facts_of(script, {"url": url}) == {"before": "2", "childs": "3", "after": "4"}
