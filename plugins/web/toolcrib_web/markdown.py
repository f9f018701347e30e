"""HTML to Markdown, in a child process.

A megabyte of nested tags can cost the converter a gigabyte, and native code cannot be
interrupted. A process can be limited and killed.
"""

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from toolcrib import ToolError
from toolcrib.support import child_environment, run_process


class Page(NamedTuple):
    url: str
    title: str | None
    text: str
    truncated: bool


async def to_markdown(html: str, url: str, most_characters: int) -> Page:
    request = {"html": html, "url": url, "limit": most_characters, "path": sys.path}
    ended = await run_process(
        [sys.executable, "-I", Path(__file__).with_name("converter.py")],
        env=child_environment(os.environ),
        timeout=None,  # The call's own deadline cancels it.
        stdin=json.dumps(request, ensure_ascii=False, default=str).encode(errors="replace"),
        output_limit=6 * most_characters + 10_000,
    )
    if ended.return_code != 0:
        reason = "".join(ended.stderr.strip().splitlines()[-1:])[:200]
        raise ToolError(
            f"The page is too large or too tangled to convert ({reason or ended.return_code}). "
            "Try another page, or read its HTML with call_api."
        )
    return Page(url, **json.loads(ended.stdout))
