"""Ray's errors, as a toolbox's."""

import re

from toolcrib import Tool, ToolError
from toolcrib.support import mark_cut
from toolcrib_ray.library import ray

_LONGEST_QUOTE = 1500
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
# What follows is the installer's own error. All before it is Ray's traceback.
_BEFORE_OUTPUT = re.compile(r"Last \d+ lines of stdout:")


def setup_failure(tool: Tool, error: BaseException) -> ToolError | None:
    """The error for a call that never began, and would not on another try."""
    if isinstance(error, ray.exceptions.RuntimeEnvSetupError):
        return ToolError(
            f"Ray could not build the environment of {tool.name}. Check its requirements, and that "
            f"the nodes can reach them. Ray said:\n{_tail(error)}",
            "not_configured",
        )
    # The worker's code catches all that a tool raises, so these come from loading that code.
    loading = (ray.exceptions.RayTaskError, ray.exceptions.ActorDiedError)
    if isinstance(error, loading) and "ModuleNotFoundError" in str(error):
        return ToolError(
            f"A Ray node cannot run {tool.name}. Install toolcrib-ray on every node, in the "
            f"version that is here. Ray said:\n{_tail(error)}",
            "not_configured",
        )
    return None


def loss(tool: Tool, error: BaseException, attempts: int, resident: bool) -> ToolError:
    """The error for a call whose worker or node went away."""
    cause = "ran out of memory" if isinstance(error, ray.exceptions.OutOfMemoryError) else "died"
    lost = f"The Ray worker or node of {tool.name} {cause} ({type(error).__name__})"
    if attempts > 1:
        message = f"{lost}, on each of {attempts} tries. Ask it for less, or try later."
    elif tool.read_only:
        message = f"{lost}."
    else:
        message = f"{lost}. The call may have taken effect: check before making it again."
    if resident:
        message += " The state that it kept is lost, and the next call starts afresh."
    return ToolError(message, "interrupted")


def _tail(error: BaseException) -> str:
    text = _CREDENTIALS.sub("***@", _COLOURS.sub("", str(error)))
    text = _BEFORE_OUTPUT.split(text)[-1].strip()
    if len(text) <= _LONGEST_QUOTE:
        return text
    tail = text[-_LONGEST_QUOTE:].partition("\n")[2]
    mark_cut(text, len(text) - len(tail))
    return tail
