import subprocess
import sys

from tests.plugins.isolation.test_environments import _only_local_wheels  # noqa: F401

PROGRAM = """
import os, sys
from toolcrib import FunctionTool, Toolbox
def version() -> str:
    import gadget
    return gadget.VERSION
box = Toolbox([FunctionTool(version, requirements=["gadget==1.0"])])
box["version"]()
if os.fork():
    os._exit(0)
print(box["version"](), flush=True)
sys.stdin.read()
box.close()
"""


def test_a_forked_child_keeps_its_environment_after_its_parent_ends(crib, tmp_path):
    (script := tmp_path / "daemon.py").write_text(PROGRAM)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, script], **pipes) as parent:
        assert parent.stdout.readline() == "1.0\n"
        parent.wait()
        assert crib.run("cache", "clean").stdout == "Removed 0. Kept 1 in use.\n"
