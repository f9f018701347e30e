"""The installed hook. Every program loads it, so the rest is imported only once it is asked for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from toolcrib import hookimpl

if TYPE_CHECKING:
    from toolcrib import Toolbox


@hookimpl
def toolcrib_configure(toolbox: Toolbox, settings: Mapping[str, Any]) -> object | None:
    if not (section := settings.get("middleware")):
        return None
    from toolcrib_middleware.plugin import Middleware

    return Middleware(toolbox, section)
