"""Recognises other frameworks' tools, without importing any framework."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from toolcrib import hookimpl

if TYPE_CHECKING:
    from toolcrib import Tool

# A base class, as its module and name; then the module and function that adapt an instance.
_ADAPTERS = (
    ("langchain_core.tools.base", "BaseTool", "from_langchain", "adapt_tool"),
    ("langchain_core.tools.base", "BaseToolkit", "from_langchain", "adapt_toolkit"),
    ("llama_index.core.tools.types", "BaseTool", "from_llama_tools", "adapt_tool"),
    ("llama_index.core.tools.tool_spec.base", "BaseToolSpec", "from_llama_tools", "adapt_spec"),
    ("llama_index.core.readers.base", "BaseReader", "from_llama_readers", "adapt_reader"),
)


@hookimpl
def toolcrib_adapt_tool(candidate: object) -> Tool | list[Tool] | None:
    for module, name, bridge, adapter in _ADAPTERS:
        # Whoever holds an instance has imported its base class.
        base = getattr(sys.modules.get(module), name, None)
        if base is None:
            continue
        if isinstance(candidate, base):
            adapt = getattr(import_module(f"toolcrib_bridges.{bridge}"), adapter)
            adapted: Tool | list[Tool] = adapt(candidate)
            return adapted
        if isinstance(candidate, type) and issubclass(candidate, base):
            cls = candidate.__name__
            raise ValueError(f"{cls} is another framework's class. Give an instance: {cls}(...).")
    return None
