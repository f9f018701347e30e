from pydantic_ai import Tool


def schemas(functions):
    return [Tool(function).tool_def for function in functions]


def async_caller(function):
    # The two steps at the heart of its tool manager, with no agent run around them.
    schema = Tool(function).function_schema

    async def call(text):
        return str(await schema.call(schema.validator.validate_json(text), None))

    return call
