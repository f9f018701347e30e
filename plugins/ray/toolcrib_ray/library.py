"""Ray, for the other modules. Their types are also checked where it is not installed."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ray  # type: ignore[import-not-found, unused-ignore]

__all__ = ["if_connected", "ray"]


def if_connected(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Try to call Ray. After `ray.shutdown()`, many of its functions would start a cluster."""
    with suppress(Exception):
        return function(*arguments, **options) if ray.is_initialized() else None
