"""The optional drivers. Every toolbox loads this module for its hook, so it stays light."""

from importlib import import_module

from toolcrib import Problem, hookimpl

# For each engine: its tool, its driver's module, and what this plugin's extra installs.
_DRIVERS = {
    "postgresql": ("postgresql_query", "psycopg", "psycopg[binary]"),
    "mysql": ("mysql_query", "pymysql", "pymysql[rsa]"),
    "redis": ("redis_operation", "redis", "redis"),
}


def problem(engine: str) -> Problem | None:
    tool, module, package = _DRIVERS[engine]
    try:
        import_module(module)
    except ImportError as error:
        message = f"The {engine} driver is missing ({error}), so {tool} cannot run."
        return Problem("missing-driver", message, f"Run: pip install '{package}'", "warning")
    return None


@hookimpl
def toolcrib_doctor() -> list[Problem]:
    return [found for engine in _DRIVERS if (found := problem(engine))]
