"""What `toolcrib check` and `toolcrib doctor` learn here. Every toolbox imports this module."""

from __future__ import annotations

from typing import TYPE_CHECKING

from toolcrib import hookimpl

if TYPE_CHECKING:
    from toolcrib import Problem, Tool


@hookimpl
def toolcrib_check_tool(tool: Tool) -> list[Problem] | None:
    if tool.content is None and not (tool.requirements or tool.with_files or tool.with_volumes):
        return None
    from toolcrib_isolation.diagnosis import tool_problems

    return list(tool_problems(tool))


@hookimpl
def toolcrib_doctor() -> list[Problem]:
    from toolcrib_isolation.diagnosis import runner_reports

    return list(runner_reports())
