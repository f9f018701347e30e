"""Draws docs/terminal.svg from a real run: `uv run --with pexpect --with pyte` this file."""

import contextlib
import os
import shutil
import sys
import tempfile
from html import escape
from pathlib import Path

import pexpect
import pyte

COLUMNS, ROWS = 100, 40
TYPED = [
    "toolcrib list 'basics:*' '*_file'",
    "toolcrib call read_file pth=notes.md",
    "toolcrib call read_file path=../secrets.txt --root .",
    "toolcrib call delete_file path=notes.md --mode ask",
    "keep the notes",
]

screen = pyte.Screen(COLUMNS, ROWS)
stream = pyte.Stream(screen)
folder = os.path.join(tempfile.gettempdir(), "shop")  # It shows in the picture.
os.mkdir(folder)
with contextlib.ExitStack() as cleanup:
    cleanup.callback(shutil.rmtree, folder)
    Path(folder, "notes.md").write_text("Order more tea.\n")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environ = {"PS1": "$ ", "PATH": path, "TERM": "xterm", "TOOLCRIB_HOME": folder}
    shell = pexpect.spawn(
        "sh", cwd=folder, env=environ, dimensions=(ROWS, COLUMNS), encoding="utf8"
    )
    for line in [*TYPED, "exit"]:
        shell.expect([r"(^|\n)\$ $", r"refuse\] $"])
        stream.feed(shell.before + shell.after)
        shell.sendline(line)
    shell.wait()

lines = [line.rstrip() for line in screen.display[: screen.cursor.y]]
texts = [
    f'<text x="16" y="{28 + 19 * row}" fill="{"#8bd5a0" if line.startswith("$") else "#e6e6e6"}"'
    f"{' font-weight=' + repr('bold') if screen.buffer[row][0].bold else ''}>{escape(line)}</text>"
    for row, line in enumerate(lines)
]
width, height = 32 + round(7.85 * COLUMNS), 24 + 19 * len(lines)
Path(__file__).parents[1].joinpath("terminal.svg").write_text(
    f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
    'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13" '
    'xml:space="preserve" style="white-space: pre">\n'
    '<rect width="100%" height="100%" rx="8" fill="#1e2228"/>\n' + "\n".join(texts) + "\n</svg>\n"
)
