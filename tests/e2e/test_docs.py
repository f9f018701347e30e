"""The manual's examples run, and print what their `# >` comments say."""

import os
import re
import subprocess
import sys

import pytest

from tests.outside import REPOSITORY

BLOCK = re.compile(r"(<!-- not run: .+ -->\n)?^```(\w+)\n((?:.*\n)*?)```", re.MULTILINE)
PAGES = [
    REPOSITORY / "README.md",
    *REPOSITORY.glob("docs/*.md"),
    *REPOSITORY.glob("plugins/*/*.md"),
]
# It builds a package step by step, and has a test of its own.
PAGES.remove(REPOSITORY / "docs" / "tutorial.md")


def blocks(page, language):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return "\n".join(code for not_run, kind, code in found if kind == language and not not_run)


def named(path):
    return str(path.relative_to(REPOSITORY))


def run(command, folder):
    (folder / "work").mkdir()
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environ = {**os.environ, "TOOLCRIB_HOME": str(folder / "home"), "PATH": path}
    ended = subprocess.run(
        command, cwd=folder / "work", env=environ, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def check_program(program, folder):
    printed = iter(run([sys.executable, program], folder).splitlines())
    for promised in re.findall(r"^ *# > (.*)$", program.read_text(encoding="utf-8"), re.MULTILINE):
        assert promised in printed


@pytest.mark.parametrize("page", sorted(p for p in PAGES if blocks(p, "python")), ids=named)
def test_a_pages_python(page, tmp_path):
    (tmp_path / "page.py").write_text(blocks(page, "python"), encoding="utf-8")
    check_program(tmp_path / "page.py", tmp_path)


def test_the_command_line_examples(tmp_path):
    commands = blocks(REPOSITORY / "docs" / "using-tools.md", "sh")
    assert '"input_schema"' in run(["sh", "-ec", commands], tmp_path)


def test_the_demo_searches_reads_and_refuses(tmp_path):
    shown = run([sys.executable, REPOSITORY / "docs" / "examples" / "demo.py"], tmp_path)
    for part in ("word_count", "hookspecs.py:", "Judge a call", "did you mean 'path'", "(denied)"):
        assert part in " ".join(shown.split())
