"""The child's side of `markdown.py`: a script, with JSON on standard input and output."""

import json
import re
import sys
from typing import Any

# The library puts the <head> here. A rule at the top differs: a blank line follows it.
_FRONT_MATTER = re.compile(r"\A---\n[^\n].*?\n---(?:\n|\Z)", re.DOTALL)
_MOST_MEMORY = 1 << 30
_MOST_CPU_SECONDS = 120


def limit_resources() -> None:
    if sys.platform == "linux":
        import resource

        for kind, most in (
            (resource.RLIMIT_DATA, _MOST_MEMORY),
            (resource.RLIMIT_CPU, _MOST_CPU_SECONDS),
            (resource.RLIMIT_CORE, 0),
        ):
            current, hard = resource.getrlimit(kind)
            if current == resource.RLIM_INFINITY or current > most:
                resource.setrlimit(kind, (most, hard))


def convert(html: str, url: str, limit: int, title_limit: int) -> dict[str, Any]:
    import html_to_markdown as library

    options = library.ConversionOptions(
        base_url=url,
        compact_tables=True,
        inline_data_media="alt_text_only",
        hidden_content="reachable",
        exclude_selectors=["svg"],
        # Some sites wrap the whole page in a form.
        preprocessing=library.PreprocessingOptions(remove_forms=False),
    )
    result = library.convert(html, options)
    text = result.content or ""
    document = result.metadata.document if result.metadata else None
    title = document.title if document else None
    text = _FRONT_MATTER.sub("", text).strip()
    too_deep = any(w.kind == library.WarningKind.DEPTH_LIMIT_EXCEEDED for w in result.warnings)
    return {"title": (title or "")[:title_limit], "text": text[:limit], "too_deep": too_deep}


if __name__ == "__main__":
    limit_resources()
    request = json.load(sys.stdin.buffer)
    # The host's packages, but never a module that was written to its working directory.
    sys.path += [folder for folder in request.pop("path") if folder]
    sys.stdout.buffer.write(json.dumps(convert(**request), ensure_ascii=False).encode())
