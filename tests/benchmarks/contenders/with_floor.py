"""The least that any library on pluggy and pydantic could cost."""

import json

import pluggy  # noqa: F401
from pydantic import validate_call


def caller(function):
    validated = validate_call(function)
    return lambda text: str(validated(**json.loads(text)))


def async_caller(function):
    validated = validate_call(function)

    async def call(text):
        return str(await validated(**json.loads(text)))

    return call
