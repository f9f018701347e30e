"""What the tools that start one process for each call have in common."""

from collections.abc import Sequence
from pathlib import Path

from toolcrib import StatelessTool
from toolcrib_shell.launching import MAX_OUTPUT, MAX_TIMEOUT, Launcher


class LaunchingTool(StatelessTool):
    """Declares the variables that its launcher passes on, and ends leftover processes on close."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self.env, self.secrets = launcher.env, launcher.secrets

    def close(self) -> None:
        self._launcher.close()


class PythonLaunchingTool(LaunchingTool):
    """Has the setting `python`, which names the interpreter to start."""

    def __init__(
        self,
        *,
        python: Path | None = None,
        env: Sequence[str] = (),
        secrets: Sequence[str] = (),
        max_output: int = MAX_OUTPUT,
        max_timeout: float = MAX_TIMEOUT,
    ) -> None:
        super().__init__(Launcher(env, secrets, max_output, max_timeout))
        self._python = python
