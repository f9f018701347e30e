"""Tools whose effects can be counted."""

from toolcrib import Tool, ToolContext

ADA, BOB = {"to": "ada"}, {"to": "bob"}


def office(sent):
    def send(to: str) -> str:
        """Send a letter."""
        sent.append(to)
        return f"Sent to {to}"

    def note() -> None:
        """Harmless, but not read-only."""
        sent.append("note")

    def broadcast(context: ToolContext, people: list[str]) -> None:
        """Send several letters."""
        for place, to in enumerate(people):
            if error := context.toolbox.call("send", {"to": to}, key=str(place)).error:
                raise error

    return [
        Tool(function=send, risk=1),
        Tool(function=note, risk=0),
        Tool(function=broadcast, delegates=True),
    ]


def approve_all(_):
    return True
