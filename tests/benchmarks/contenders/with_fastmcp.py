import json

from fastmcp.tools import Tool


def schemas(functions):
    return [Tool.from_function(function).to_mcp_tool() for function in functions]


def async_caller(function):
    tool = Tool.from_function(function)

    async def call(text):
        return (await tool.run(json.loads(text))).content[0].text

    return call
