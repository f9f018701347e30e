"""Whose call it is. Rate limits and kept results are separate for each caller."""

from toolcrib import ToolContext


def caller_of(context: ToolContext) -> str | None:
    """A toolbox does not tell its callers apart, so all calls have the same one."""
    return None
