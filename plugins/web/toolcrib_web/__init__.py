"""Calling HTTP APIs, reading web pages and searching the web."""

from typing import TYPE_CHECKING

from toolcrib.support import lazy_exports

if TYPE_CHECKING:
    from toolcrib_web.api import ApiCallTool, CallApiTool
    from toolcrib_web.pages import FetchWebPageTool
    from toolcrib_web.search import SearchWebTool, WebSearchTool
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "ApiCallTool": "api",
            "CallApiTool": "api",
            "FetchWebPageTool": "pages",
            "SearchWebTool": "search",
            "WebSearchTool": "search",
        },
    )

__all__ = ["ApiCallTool", "CallApiTool", "FetchWebPageTool", "SearchWebTool", "WebSearchTool"]
