import json

from tests.plugins.isolation.parts import settings_for
from toolcrib import Arg, FileSpec, Tool


def test_check_reports_faults_without_running_anything(crib, tmp_path):
    def tool(name, content, **options):
        args = [Arg("x", "Any text.")]
        return Tool(name, "Runs.", args=args, content=content, runner="process", **options)

    crib.enable("isolation")
    tools = [
        tool("sound", f"touch {tmp_path}/ran '{{{{ .x }}}}' # {{{{ .y }}}}"),
        tool("unknown", "echo {{ .y }}"),
        tool("unsafe", "eval {{ .x }}"),
        tool("pinned", "true", requirements=["--pre"]),
        tool("files", "true", with_files=[FileSpec("/f", content="")]),
    ]
    crib.add_plugin("scripts", tools=tools)
    result = crib.run("check", "scripts:*", "--json")

    errors = {(p["tool"], p["code"]) for p in json.loads(result.stdout) if p["severity"] == "error"}
    assert errors == {
        ("unknown", "unknown-placeholder"),
        ("unsafe", "unsafe-placeholder"),
        ("pinned", "bad-requirement"),
        ("files", "needs-container"),
    }
    assert result.exit_code == 1 and not (tmp_path / "ran").exists()


def runners(crib):
    crib.enable("isolation")
    result = crib.run("doctor", "--json")
    assert result.exit_code == 0
    problems = json.loads(result.stdout)["problems"]
    return {p["code"].removeprefix("runner-"): p for p in problems if "runner-" in p["code"]}


def test_doctor_reports_the_runners_that_work(crib):
    names = [settings_for(r)["runner"] for r in ("process", "venv", "sandbox", "container")]
    assert {n: p["severity"] for n, p in runners(crib).items()} == dict.fromkeys(names, "info")


def test_doctor_says_what_to_install(crib, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    found = runners(crib)
    assert found["sandbox"]["severity"] == found["container"]["severity"] == "warning"
    assert "apt install podman" in found["container"]["fix"]
