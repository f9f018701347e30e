"""docs/tutorial.md, followed as it is written."""

import re

import pytest

from tests.e2e.newcomer import Terminal, copy_checkout
from tests.outside import REPOSITORY

BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.DOTALL | re.MULTILINE)


def type_in(terminal, session):
    for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, _, shown = step.partition("\n")
        status, output = terminal.attempt(command)
        assert status == shown.startswith("error"), f"$ {command}\n{output}"
        pattern = ".*".join(re.escape(part.strip()) for part in shown.split("..."))
        assert not shown or re.fullmatch(pattern, output.strip(), re.DOTALL), output


def patch(file, diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_each_command_gives_what_the_page_shows(tmp_path):
    copy_checkout(tmp_path / "toolcrib")
    blocks = BLOCK.findall((REPOSITORY / "docs" / "tutorial.md").read_text())

    with Terminal(tmp_path) as terminal:
        for language, title, text in blocks:
            if language == "console":
                type_in(terminal, text)
            elif language == "diff":
                patch(terminal.cwd / title, text)
            else:
                (terminal.cwd / title).write_text(text)

    assert list(tmp_path.glob("toolcrib-tide-tables/dist/*.whl"))
