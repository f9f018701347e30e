import json

from langchain_core.tools import tool


def schemas(functions):
    from langchain_core.utils.function_calling import convert_to_openai_tool

    return [convert_to_openai_tool(tool(function, parse_docstring=True)) for function in functions]


def caller(function):
    invoke = tool(function).invoke
    return lambda text: str(invoke(json.loads(text)))


def async_caller(function):
    ainvoke = tool(function).ainvoke

    async def call(text):
        return str(await ainvoke(json.loads(text)))

    return call
