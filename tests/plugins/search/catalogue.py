"""A small catalogue."""

from typing import Literal

from toolcrib import Tool


def forecast(city: str, unit: Literal["celsius", "fahrenheit"] = "celsius") -> str:
    """Tell what the weather will be tomorrow.

    Args:
        city: The name of a town.
    """
    return f"{city}: 20 {unit}"


def catalogue(sent=None):
    def send_mail(to: str) -> str:
        """Send a letter to someone's inbox."""
        sent.append(to)
        return f"Sent to {to}"

    return [
        Tool(function=forecast, risk=0, read_only=True),
        Tool(function=send_mail, risk=1),
        Tool("dropTable", "Erase a database table for good.", function=lambda: "gone", risk=2),
        Tool("math.gcd", "The greatest common divisor.", function=lambda: 6, risk=0),
    ]


def names(tools):
    return [tool.name for tool in tools]
