from agents import function_tool
from agents.tool_context import ToolContext


def schemas(functions):
    return [function_tool(function).params_json_schema for function in functions]


def async_caller(function):
    tool = function_tool(function)
    context = ToolContext(None, tool_name=tool.name, tool_call_id="1", tool_arguments="")

    async def call(text):
        return str(await tool.on_invoke_tool(context, text))

    return call
