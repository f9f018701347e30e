"""`REPORT ARGUMENT...`: runs pytest, and writes its own tally and failures to REPORT as JSON."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import sys
from typing import Any

# With the output, the failures must fit in what a model is shown.
ROOM = 25_000
# How much text on each side of a cut the toolbox needs, to mask a secret that lies across it.
MARGIN = 4096
COUNTS = {
    "passed": "passed",
    "failed": "failed",
    "errors": "error",
    "skipped": "skipped",
    "xfailed": "xfailed",
    "xpassed": "xpassed",
    "deselected": "deselected",
}


def shortened(text: str, cuts: list[tuple[str, int]], length: int = 500) -> str:
    if len(text) <= length:
        return text
    before = text[:length][-MARGIN:]
    cuts.append((before + text[length : length + MARGIN], len(before)))
    return text[:length] + " [...]"


def describe(report: Any, message_length: int, cuts: list[tuple[str, int]]) -> dict[str, Any]:
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        file, line, message = str(crash.path), crash.lineno, crash.message
    else:
        file, line, message = report.fspath, None, report.longreprtext
        # pytest marks the lines of the exception itself with an E.
        marked = [text[1:].strip() for text in message.splitlines() if text.startswith("E  ")]
        message = "\n".join(marked) or message
    return {
        "test": shortened(report.nodeid, cuts),
        "phase": report.when,
        "file": shortened(file, cuts),
        "line": line,
        "message": shortened(message, cuts, message_length),
    }


def describe_what_fits(reports: list[Any], cuts: list[tuple[str, int]]) -> list[dict[str, Any]]:
    """The more failures there are, the shorter each message is."""
    room = ROOM
    failures = []
    for report in reports:
        failure = describe(report, max(100, ROOM // 3 // len(reports)), cuts)
        room -= len(json.dumps(failure, ensure_ascii=False))
        if room < 0:
            break
        failures.append(failure)
    return failures


class Reporter:
    def __init__(self, path: str) -> None:
        self.path = path

    def write(self, report: dict[str, Any]) -> None:
        with open(self.path, "w", encoding="utf-8") as file:
            json.dump(report, file)

    def pytest_unconfigure(self, config: Any) -> None:
        stats = getattr(config.pluginmanager.get_plugin("terminalreporter"), "stats", None)
        if stats is None:
            return
        reports = [*stats.get("failed", ()), *stats.get("error", ())]
        cuts: list[tuple[str, int]] = []
        failures = describe_what_fits(reports, cuts)
        self.write(
            {
                "counts": {name: len(stats.get(key, ())) for name, key in COUNTS.items()},
                "failures": failures,
                "failures_left_out": len(reports) - len(failures),
                "cuts": cuts,
            }
        )


def main(reporter: Reporter, arguments: list[str]) -> int:
    sys.path.insert(0, os.getcwd())  # As `python -m pytest` does.
    with contextlib.suppress(ValueError):
        sys.path.remove(os.path.dirname(os.path.realpath(__file__)))
    if importlib.util.find_spec("pytest") is None:
        reporter.write({"not_installed": True})
        return 1
    import pytest

    sys.argv = ["pytest", *arguments]
    return pytest.main(arguments, plugins=[reporter])


if __name__ == "__main__":
    sys.exit(main(Reporter(sys.argv[1]), sys.argv[2:]))
