"""A stateful tool that tests share with the processes that they start."""

import os

from toolcrib import StatefulTool, Toolbox, ToolContext, ToolError


class Ledger(StatefulTool):
    def __init__(self, witness: str = "") -> None:
        self.witness = witness

    def reset(self):
        self.entries = []

    def __call__(self, entry: str = "", fail: bool = False) -> list[str]:
        if entry:
            self.entries.append(entry)
        if entry and self.witness:
            # An effect outside the session, which shows how often the call really ran.
            descriptor = os.open(self.witness, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
            os.write(descriptor, f"{entry}\n".encode())
            os.close(descriptor)
        if fail:
            raise ToolError("It went wrong after the change.")
        return self.entries[-1:] if entry else list(self.entries)


def move(folder: str, context: ToolContext) -> None:
    context.cwd = context.path(folder)


def open_ledger(store=None, witness="", **options):
    settings = {"ledger": {"witness": str(witness)}}
    return Toolbox([Ledger, move], session="books", store=store, settings=settings, **options)


def entries(store=None):
    with open_ledger(store) as box:
        return box["ledger"]()
