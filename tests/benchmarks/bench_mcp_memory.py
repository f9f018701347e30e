"""The peak memory of a process whose MCP server floods it, beside one whose server does not."""

from tests.benchmarks.harness import Row
from tests.plugins.mcp.floods import cost_of


def rows():
    quiet, _ = cost_of("log", 0)
    for work, kind, count, at_most in (
        ("400 MB of log notifications", "log", 50_000, 1.2),
        ("400 MB of progress notifications", "progress", 50_000, 1.2),
        ("2 MB of bad entries in `tools/list`", "bad_tools", 700_000, 2),
    ):
        megabytes, _ = cost_of(kind, count)
        yield Row(
            f"MCP: peak memory after {work}", megabytes, "a quiet server", quiet, at_most, "MB"
        )
