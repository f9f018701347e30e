"""Shell commands, Python and pytest, run once or in a live session."""

from typing import TYPE_CHECKING

from toolcrib.support import lazy_exports

if TYPE_CHECKING:
    from toolcrib_shell.background import BackgroundCommandTools
    from toolcrib_shell.commands import ExecuteCommandTool, RunBashTool, RunPythonTool
    from toolcrib_shell.pytest_runs import RunPytestTool
    from toolcrib_shell.safe.tool import BashSafeTool
    from toolcrib_shell.sessions import PythonSessionTool, ShellSessionTool
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "BackgroundCommandTools": "background",
            "BashSafeTool": "safe.tool",
            "ExecuteCommandTool": "commands",
            "PythonSessionTool": "sessions",
            "RunBashTool": "commands",
            "RunPytestTool": "pytest_runs",
            "RunPythonTool": "commands",
            "ShellSessionTool": "sessions",
        },
    )

__all__ = [
    "BackgroundCommandTools",
    "BashSafeTool",
    "ExecuteCommandTool",
    "PythonSessionTool",
    "RunBashTool",
    "RunPytestTool",
    "RunPythonTool",
    "ShellSessionTool",
]
