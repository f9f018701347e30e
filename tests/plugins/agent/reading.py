"""A long run that needs no server: a model that reads one page on each step."""

import json

from toolcrib import Tool
from toolcrib.testing import scripted_response


def _page(number: int) -> str:
    """Read a page."""
    return f"Page {number:04}. " * 200


page = Tool("page", function=_page)


class Reader:
    format = "openai"

    def __init__(self, pages):
        self.pages = pages

    def complete(self, instructions, messages, tools):
        number = len(messages) // 2
        if number == self.pages:
            return scripted_response("openai", text="Done.")
        return scripted_response("openai", ("page", {"number": number}))


def stored_bytes(store, session):
    return sum(len(key) + len(json.dumps(store.get(session, key))) for key in store.keys(session))
