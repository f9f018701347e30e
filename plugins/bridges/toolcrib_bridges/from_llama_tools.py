"""LlamaIndex's tools and ToolSpecs, as toolcrib's."""

from __future__ import annotations

import inspect
from contextlib import suppress
from typing import Any

from llama_index.core.base.llms.types import ImageBlock
from llama_index.core.schema import BaseNode
from llama_index.core.tools import BaseTool, FunctionTool, ToolOutput
from llama_index.core.tools.tool_spec.base import BaseToolSpec

from toolcrib import Image, Tool, ToolError
from toolcrib_bridges.from_llama_readers import document_data

_JSON = (dict, list, int, float, type(None))


def adapt_spec(spec: BaseToolSpec) -> list[Tool]:
    return [adapt_tool(tool) for tool in spec.to_tool_list()]


def adapt_tool(tool: BaseTool) -> Tool:
    name = tool.metadata.name
    if not name:
        raise ValueError(f"This {type(tool).__name__} has no name. Give its ToolMetadata one.")
    foreign: Any = tool

    def run(**arguments: Any) -> Any:
        return _value(foreign(**arguments))

    async def arun(**arguments: Any) -> Any:
        return _value(await foreign.acall(**arguments))

    def refuse(**arguments: Any) -> Any:
        raise ToolError(
            f"{name} needs the Context of a LlamaIndex workflow, which a toolbox does not have. "
            "Give this tool to the workflow itself.",
            "not_configured",
        )

    function: Any = run
    if isinstance(tool, FunctionTool):
        if tool.requires_context and tool.ctx_param_name not in tool.partial_params:
            function = refuse
        elif inspect.iscoroutinefunction(tool.real_fn):
            function = arun
    description = _description(name, tool.metadata.description)
    return Tool(name, description, function=function, parameters=_parameters(tool))


def _description(name: str, text: str) -> str:
    """LlamaIndex leads with the Python signature, which only repeats the schema."""
    first, _, rest = text.partition("\n")
    return inspect.cleandoc(f"\n{rest}") if first.startswith(f"{name}(") and rest.strip() else text


def _parameters(tool: BaseTool) -> dict[str, Any]:
    """The schema, less the bound arguments: LlamaIndex would let a model replace them."""
    schema, bound = tool.metadata.get_parameters_dict(), getattr(tool, "partial_params", {})
    properties = {
        name: {keyword: value for keyword, value in inner.items() if keyword != "title"}
        for name, inner in schema.get("properties", {}).items()
        if name not in bound
    }
    required = [name for name in schema.get("required", ()) if name not in bound]
    return {**schema, "type": "object", "properties": properties, "required": required}


def _value(output: ToolOutput) -> Any:
    if output.is_error:
        raise ToolError(output.content)
    raw = output.raw_output
    # A callback may have rewritten the content, and then the raw output is not to be shown.
    nodes = raw if isinstance(raw, list) else [raw]
    if nodes and all(isinstance(node, BaseNode) for node in nodes):
        if output.content == "\n".join(node.get_content() for node in nodes):
            return [document_data(n) for n in nodes] if nodes is raw else document_data(raw)
    if isinstance(raw, _JSON) and output.content == ("" if raw == [] else str(raw)):
        return raw
    images = [i for b in output.blocks if isinstance(b, ImageBlock) and (i := _image(b))]
    return [*filter(None, [output.content]), *images] if images else output.content


def _image(block: ImageBlock) -> Image | str:
    if block.image is None:  # Resolving it would read a file or fetch a URL, outside any policy.
        return f"An image, at {block.url or block.path}"
    with suppress(ValueError):
        return Image(block.resolve_image().read(), block.image_mimetype or "image/png")
    return f"An image of type {block.image_mimetype}, which cannot be shown"
