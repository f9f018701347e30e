"""What `toolcrib doctor` learns here. Every toolbox imports this module."""

from __future__ import annotations

from typing import TYPE_CHECKING

from toolcrib import hookimpl

if TYPE_CHECKING:
    from toolcrib import Problem


@hookimpl
def toolcrib_doctor() -> list[Problem]:
    from importlib.metadata import PackageNotFoundError, version

    from toolcrib import Problem

    try:
        message = f"The ray runner has Ray {version('ray')}. No cluster was contacted."
    except PackageNotFoundError:
        return [Problem("runner-ray", "Ray is not installed.", "Run: pip install ray", "warning")]
    fix = "To try one, run `toolcrib call` with --set runner=ray."
    return [Problem("runner-ray", message, fix, "info")]
