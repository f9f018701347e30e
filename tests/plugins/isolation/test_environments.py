"""The venv runner, with the real uv. Packages come from wheels that the tests write."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.plugins.isolation.parts import settings_for, wheel
from toolcrib import FunctionTool, Tool, Toolbox


@pytest.fixture(autouse=True)
def _only_local_wheels(crib, tmp_path, monkeypatch):
    crib.enable("isolation")
    (tmp_path / "wheels").mkdir()
    (tmp_path / "uv.toml").write_text(f"no-index = true\nfind-links = ['{tmp_path}/wheels']")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    for number in ("1.0", "2.0"):
        wheel(tmp_path / "wheels", "gadget", number)


def version() -> str:
    import gadget

    return gadget.VERSION


def pinned(requirement, name="version"):
    return FunctionTool(version, name=name, requirements=[requirement])


def cached(crib):
    return json.loads(crib.run("cache", "list", "--json").stdout)


@pytest.fixture
def stalling(tmp_path):
    """A wheel's URL, whose server answers only once `go` is set."""
    body = (tmp_path / "wheels/gadget-1.0-py3-none-any.whl").read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.asked.set()
            server.go.wait(120)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        server.asked, server.go = threading.Event(), threading.Event()
        server.url = f"http://me:hunter2@127.0.0.1:{server.server_port}/gadget-1.0-py3-none-any.whl"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.go.set()
        server.shutdown()


@pytest.mark.parametrize(
    "runner", ["venv", *(pytest.param(r, marks=pytest.mark.slow) for r in ("sandbox", "container"))]
)
def test_two_tools_pin_different_versions_in_one_toolbox(crib, runner):
    content = "python3 -c 'import gadget; print(gadget.VERSION)'"
    script = Tool("script", content=content, requirements=["gadget<2"])
    tools = [pinned("gadget==1.0", "old"), pinned("gadget==2.0", "new"), script]
    box = crib.toolbox(tools, settings={"*": settings_for(runner)})
    assert [box[name]() for name in ("old", "new", "old")] == ["1.0", "2.0", "1.0"]
    assert box["script"]()["stdout"] == "1.0\n"


def test_a_pin_comes_before_the_hosts_package_and_other_packages_are_absent(crib, tmp_path):
    def look() -> list:
        from importlib.util import find_spec

        import click

        return [click.VERSION, find_spec("pytest")]

    requirements = [str(wheel(tmp_path, "click", "0.1"))]
    assert crib.toolbox([FunctionTool(look, requirements=requirements)])["look"]() == ["0.1", None]


def test_the_process_runner_honours_requirements():
    tools = [pinned("gadget==1.0"), FunctionTool(version, name="bare")]
    with Toolbox(tools, settings={"*": {"runner": "process"}}) as box:
        assert box["version"]() == "1.0"
        assert "No module named 'gadget'" in box.call("bare").text


def test_a_plugins_tool_is_imported_from_its_package(crib):
    source = """
        from toolcrib import function_tool
        @function_tool(requirements=["gadget==2.0"])
        def gauge() -> list:
            import sys, gadget
            return [gadget.VERSION, __name__ in sys.modules]
    """
    crib.add_plugin("gauge", source=source)
    assert crib.toolbox(["gauge"])["gauge"]() == ["2.0", True]


def test_racing_callers_build_once_with_progress_and_spelling_does_not_matter(crib):
    heard = []

    def call(requirement):
        with Toolbox([pinned(requirement)]) as box:
            return box.call("version", progress=lambda *update: heard.append(update[2])).value

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(call, ["gadget==1.0", "Gadget == 1.0", "gadget==1.0"])) == ["1.0"] * 3
    assert heard.count("Building an environment for gadget==1.0") == 1
    assert "+ gadget==1.0" in heard
    assert len(cached(crib)) == 1


def test_a_changed_wheel_gets_a_new_environment(crib, tmp_path):
    for text in ("before", "afterwards"):
        path = wheel(tmp_path, "gadget", "3.0", f"VERSION = {text!r}")
        assert crib.toolbox([pinned(str(path))])["version"]() == text


@pytest.mark.parametrize("requirement", ["gadget==9", "absent-gadget", "--index-url=x"])
def test_a_requirement_that_cannot_be_met_is_named_and_leaves_nothing(crib, requirement):
    error = crib.toolbox([pinned(requirement)]).call("version").error
    assert error.kind == "not_configured" and requirement in error.message
    assert cached(crib) == []


def test_closing_during_a_build_leaves_nothing_and_shows_no_password(crib, stalling):
    heard = []
    with ThreadPoolExecutor(1) as pool:
        with Toolbox([pinned(stalling.url)]) as box:
            building = pool.submit(box.call, "version", progress=lambda *u: heard.append(u))
            assert stalling.asked.wait(60)
        assert building.result().error.kind == "interrupted"
    assert cached(crib) == []
    assert heard and "hunter2" not in f"{heard} {building.result().text}"


@pytest.mark.slow
def test_a_build_whose_host_was_killed_is_never_used(crib, stalling):
    program = (
        "from toolcrib import *\n"
        f"Toolbox([Tool('t', function=lambda: 1, requirements=[{stalling.url!r}])]).call('t')"
    )
    with subprocess.Popen([sys.executable, "-c", program]) as host:
        asked = stalling.asked.wait(60)
        host.kill()
    assert asked and [entry["ready"] for entry in cached(crib)] == [False]
    stalling.go.set()
    assert crib.toolbox([pinned(stalling.url)])["version"]() == "1.0"
    assert [entry["ready"] for entry in cached(crib)] == [True]


def test_the_cache_is_listed_and_cleaned_but_for_what_is_in_use(crib):
    with Toolbox([pinned("gadget==1.0")]) as closed:
        closed["version"]()
    with Toolbox([pinned("gadget==2.0")]) as box:
        box["version"]()
        listing = crib.run("cache", "list").stdout
        assert "gadget==1.0" in listing and "gadget==2.0" in listing
        assert crib.run("cache", "clean").stdout == "Removed 1. Kept 1 in use.\n"
        assert box["version"]() == "2.0"
    (entry,) = cached(crib)
    assert crib.run("cache", "clean", "../..").exit_code == 2
    assert crib.run("cache", "clean", entry["name"]).stdout == "Removed 1.\n"
    assert cached(crib) == []
