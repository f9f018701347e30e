"""Tool search: a catalogue of any size, in a prompt of one size."""

from typing import TYPE_CHECKING

from toolcrib.support import lazy_exports

if TYPE_CHECKING:
    from toolcrib_search.index import ToolIndex
    from toolcrib_search.view import searchable
else:
    __getattr__ = lazy_exports(__name__, {"ToolIndex": "index", "searchable": "view"})

__all__ = ["ToolIndex", "searchable"]
