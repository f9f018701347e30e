"""llm does not validate arguments, so it is timed only at starting and at defining tools."""

import json

from llm import Tool


def schemas(functions):
    return [Tool.function(function).input_schema for function in functions]


def caller(function):
    implementation = Tool.function(function).implementation
    return lambda text: str(implementation(**json.loads(text)))
