"""A program written against the first release, whose sessions later releases must resume.

Saved calls are recognised by their tool's name and arguments, so leave those as they are.
"""

import os
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import PurePosixPath
from uuid import UUID, uuid4

from pydantic import BaseModel, Field, SecretStr

from toolcrib import Arg, Image, StatefulTool, Tool, Toolbox, ToolContext, ToolError
from toolcrib_agent import Agent
from toolcrib_workflows import Step, Workflow

FORMATS = ("openai", "openai-responses", "anthropic", "gemini", "bedrock", "mcp")
PICTURE = Image(b"GIF89a\x00\xff", "image/gif")

# What the tools have done in this process, in order. It shows what really ran.
effects = []


class Basket(StatefulTool):
    """Put an item in the basket, and list all that is there."""

    def reset(self):
        self.items = []

    def __call__(self, item: str) -> list[str]:
        effects.append(f"basket {item}")
        self.items.append(item)
        return list(self.items)


def move(folder: str, context: ToolContext) -> None:
    """Change the working directory."""
    context.cwd = context.path(folder)


def note(text: str) -> str:
    """Write a note, which needs no approval."""
    effects.append(f"note {text}")
    return f"noted {text}"


def look(text: str) -> str:
    """Look something up, which changes nothing."""
    effects.append(f"look {text}")
    return f"saw {text}"


def send(text: str) -> str:
    """Send a message, which needs approval."""
    effects.append(f"send {text}")
    return f"sent {text}"


def draw(title: str) -> dict:
    """Draw a picture."""
    effects.append(f"draw {title}")
    return {"title": title, "picture": PICTURE}


def fail(text: str) -> None:
    """Take effect, and then fail."""
    effects.append(f"fail {text}")
    raise ToolError(f"There is no {text} left.")


def process_id() -> int:
    """Say which process runs this tool."""
    return os.getpid()


class Speed(Enum):
    EXPRESS = "express"


class Address(BaseModel):
    city: str
    door_code: SecretStr


@dataclass
class Parcel:
    kilos: float
    fragile: bool = False


def ship(
    to: Address,
    parcels: list[Parcel],
    day: date,
    price: Decimal,
    speed: Speed,
    labels: set[str],
    counts: dict[str, int],
    manifest: PurePosixPath,
    remark: str | None = None,
) -> str:
    """Ship parcels. Its arguments are of many types that are not JSON data."""
    effects.append(f"ship {to.city}")
    return "shipped"


SHIPMENT = {
    "to": {"city": "東京", "door_code": "1234"},
    "parcels": [{"kilos": 2}, {"kilos": 0.5, "fragile": True}],
    "day": "2026-01-31",
    "price": "12.50",
    "speed": "express",
    "labels": ["up", "dry", "cold"],
    "counts": {"tea": 2, "cups": 6},
    "manifest": "lists/today.csv",
}


class Booking(BaseModel):
    room: str
    reference: UUID = Field(default_factory=uuid4)


def book(booking: Booking) -> str:
    """Book a room. One of its defaults differs on every call."""
    effects.append(f"book {booking.room}")
    return "booked"


announce = Workflow(
    "announce",
    [
        Step("draft", "note", {"text": "${{ inputs.news }}"}),
        Step("first", "send", {"text": "${{ steps.draft }}"}),
        Step("second", "send", {"text": "${{ steps.first }}"}),
        Step("log", "note", {"text": "done"}),
    ],
    inputs=[Arg("news", "What to announce.", required=True)],
    result="${{ steps.second }}",
)

TOOLS = [
    Basket,
    Tool("look", function=look, read_only=True),
    announce,
    book,
    draw,
    fail,
    move,
    note,
    process_id,
    send,
    ship,
]


def open_toolbox(store, session, **options):
    # An approval is bound to the working directory, so the root is one that every machine has.
    rules = {"ask": ["book", "process_id", "send", "ship"]}
    return Toolbox(TOOLS, root="/", rules=rules, session=session, store=store, **options)


class ScriptedModel:
    """Gives the responses in order, and keeps the messages that it was sent."""

    format = "openai"

    def __init__(self, *responses):
        self.responses = list(responses)
        self.requests = []

    def complete(self, instructions, messages, tools):
        self.requests.append(list(messages))
        return self.responses.pop(0)


def agent_on(box, model):
    return Agent("clerk", box, model, enable_planning=True, enable_user_questions=True)
