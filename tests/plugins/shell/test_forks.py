"""A host that forks, as gunicorn's preload and `multiprocessing` do."""

import json
import subprocess
import sys

import pytest

from tests.polling import have_ended

pytestmark = pytest.mark.slow

# The child exits as a program does, so that its exit handlers run.
PRELUDE = """
import json, os, sys, threading, time
from tests.polling import is_running, wait_until
from toolcrib import Toolbox
from toolcrib_shell import *

classes = [BackgroundCommandTools, ExecuteCommandTool, PythonSessionTool, ShellSessionTool]
tools = {"selected": ["shell:*"], "given": [cls() for cls in classes]}[sys.argv[1]]
box = Toolbox(tools, root=sys.argv[2])

def say(value):
    print(json.dumps(value), flush=True)

def in_a_child(work):
    if not (pid := os.fork()):
        work()
        sys.exit()
    assert os.waitpid(pid, 0)[1] == 0
"""

either_way = pytest.mark.parametrize("tools", ["selected", "given"])


def said_by(program, tools, root):
    command = [sys.executable, "-c", PRELUDE + program, tools, root]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@either_way
@pytest.mark.parametrize(
    ("tool", "assign", "show"),
    [
        ("shell_session", "x={}", "echo ${x:-unset}"),
        ("python_session", "x = '{}'", "print(globals().get('x', 'unset'))"),
    ],
)
def test_a_forked_child_gets_a_session_of_its_own(root, tools, tool, assign, show):
    program = f"""
run = box[{tool!r}]
run({assign.format("parent")!r})
def work():
    say(run({show!r})["stdout"])
    run({assign.format("child")!r})
    say(run({show!r})["stdout"])
in_a_child(work)
say(run({show!r})["stdout"])
"""
    assert said_by(program, tools, root) == ["unset\n", "child\n", "parent\n"]


@either_way
def test_a_forked_childs_exit_or_close_spares_the_parents_processes(root, tools):
    program = """
pids = [box["shell_session"]("echo $$")["stdout"]]
pids.append(box["execute_command"]("sleep 600 >/dev/null 2>&1 & echo $!")["stdout"])
def close_each():
    for tool in tools:
        getattr(tool, "close", int)()
for work in (int, box.close, close_each):
    in_a_child(work)
say([box["shell_session"]("echo $$")["stdout"] == pids[0], is_running(pids[1])])
say(pids)
box.close()
"""
    alive, pids = said_by(program, tools, root)
    assert alive == [True, True]
    assert have_ended(*pids)


@either_way
def test_a_forked_child_neither_reads_nor_stops_its_parents_jobs(root, tools):
    program = """
job = {"job": box["start_command"]("sleep 600", wait=0)["job"]}
def work():
    say([box.call(tool, job).error.kind for tool in ("read_command", "stop_command")])
    say(box["start_command"]("echo own", wait=60)["stdout"])
    box.close()
in_a_child(work)
say(box["read_command"](**job, wait=0.1)["running"])
"""
    assert said_by(program, tools, root) == [["invalid_arguments"] * 2, "own\n", True]


def test_a_forked_childs_exit_spares_the_files_of_a_running_call(root):
    program = """
code = '''
import os, time
open("started", "w").close()
while not os.path.exists("go"):
    time.sleep(0.02)
print(os.path.exists(__file__))
'''
call = threading.Thread(target=lambda: say(box["run_python"](code)["stdout"]))
call.start()
wait_until(lambda: os.path.exists(sys.argv[2] + "/started"))
in_a_child(int)
open(sys.argv[2] + "/go", "w").close()
call.join()
"""
    assert said_by(program, "selected", root) == ["True\n"]


def test_a_session_ends_with_a_killed_host_though_its_forked_child_lives(root):
    program = """
shell = box["shell_session"]("sleep 600 & echo $$ $!")["stdout"].split()
if os.fork():
    os.kill(os.getpid(), 9)
say(shell)
sys.stdin.read()
"""
    command = [sys.executable, "-c", PRELUDE + program, "selected", root]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        assert have_ended(*json.loads(host.stdout.readline()))
