"""A forked child gets its own connections and objects, and never touches its parent's."""

import sqlite3
import sys
import textwrap
from contextlib import closing

import pytest

from tests.core.helpers import run_python
from tests.core.ledger import entries

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork.")

PRELUDE = """
import os, sys, threading, time, warnings
from toolcrib import StatefulTool, Tool, Toolbox

warnings.simplefilter("ignore", DeprecationWarning)

def in_child(work):
    if (pid := os.fork()) == 0:
        work()
        sys.exit()
    assert os.waitpid(pid, 0)[1] == 0
"""


def forking(code, *arguments, **options):
    return run_python(PRELUDE + textwrap.dedent(code), *arguments, **options).splitlines()


def test_every_write_is_kept_when_the_parent_closes_first(tmp_path):
    forking(
        """
        from tests.core.ledger import open_ledger

        box = open_ledger(sys.argv[1])
        box["ledger"]("before")
        (may_go, go), (has_gone, gone) = os.pipe(), os.pipe()
        if (pid := os.fork()) == 0:
            box["ledger"]("child 0")
            os.write(gone, b".")
            os.read(may_go, 1)
            for number in range(1, 10):
                box["ledger"](f"child {number}")
            os._exit(0)
        os.read(has_gone, 1)
        box["ledger"]("parent")
        box.close()
        os.write(go, b".")
        assert os.waitpid(pid, 0)[1] == 0
        """,
        tmp_path / "s.db",
    )
    later = [f"child {number}" for number in range(1, 10)]
    assert entries(tmp_path / "s.db") == ["before", "child 0", "parent", *later]
    with closing(sqlite3.connect(tmp_path / "s.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_child_gets_its_own_object_with_the_state_so_far_and_closes_only_that():
    printed = forking(
        """
        class Connected(StatefulTool):
            def __init__(self):
                self._opened_in = os.getpid()
            def reset(self):
                self.seen = set()
            def __call__(self, word: str):
                self.seen.add(word)
                return self._opened_in == os.getpid(), sorted(self.seen)
            def close(self):
                print("closed its own:", self._opened_in == os.getpid(), flush=True)

        box, parent = Toolbox([Connected]), os.getpid()
        box.on_close(lambda: print("callback in the parent:", os.getpid() == parent))
        box["connected"]("a")
        in_child(lambda: print(box["connected"]("b"), flush=True))
        in_child(box.close)
        print(box["connected"]("c"))
        """
    )
    assert printed == [
        "(True, ['a', 'b'])",
        "closed its own: True",
        "(True, ['a', 'c'])",
        "callback in the parent: True",
        "closed its own: True",
    ]


def test_a_child_keeps_an_object_that_holds_nothing_to_close():
    printed = forking(
        """
        class Loaded:
            def __init__(self):
                print("loading", flush=True)
            def __call__(self):
                return 1

        box = Toolbox([Loaded])
        in_child(lambda: print(box["loaded"]()))
        """
    )
    assert printed == ["loading", "1"]


def test_a_child_gets_its_own_runner_and_store(crib):
    source = """
        import os
        from tests.core.test_sessions import MemoryStore

        class Here:
            def __init__(self):
                self.made_in = os.getpid()
            async def run(self, call, settings, state, progress):
                return self.made_in == os.getpid(), None
            def close(self):
                assert self.made_in == os.getpid()

        class Remote(MemoryStore):
            def __init__(self, url):
                super().__init__()
                self.made_in = os.getpid()
            def get(self, session, key):
                assert self.made_in == os.getpid()
    """
    points = {"toolcrib.runners": {"here": "Here"}, "toolcrib.stores": {"remote": "Remote"}}
    crib.add_plugin("parts", source=source, entry_points=points)
    printed = forking(
        """
        box = Toolbox([Tool("t", function=os.getcwd, runner="here")], session="s", store="remote://")
        print(box.call("t").text, flush=True)
        in_child(lambda: print(box.call("t").text))
        """,
        path=[crib.site],
    )
    assert printed == ["true", "true"]


@pytest.mark.parametrize("session", ["", "s"])
def test_a_child_does_not_wait_for_a_call_that_only_the_parent_is_running(session):
    printed = forking(
        """
        entered, release, parent = threading.Event(), threading.Event(), os.getpid()

        class Slow(StatefulTool):
            def reset(self):
                self.calls = 0
            def __call__(self):
                if os.getpid() == parent:
                    entered.set()
                    release.wait()
                self.calls += 1
                return self.calls

        box = Toolbox([Slow], session=sys.argv[1] or None)
        threading.Thread(target=box["slow"]).start()
        entered.wait()
        if (pid := os.fork()) == 0:
            print(box["slow"](), flush=True)
            os._exit(0)
        release.set()
        assert os.waitpid(pid, 0)[1] == 0
        """,
        session,
    )
    assert printed == ["2" if session else "1"]
