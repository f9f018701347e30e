"""Checks that come before a call is put to a person for approval."""

from collections.abc import Callable
from typing import Any

from pydantic import AfterValidator, SecretStr

from toolcrib import ToolError


def early(check: Callable[[Any], object]) -> AfterValidator:
    """Also run one of a tool's own checks when its argument is validated."""

    def validate(value: Any) -> Any:
        try:
            check(value)
        except ToolError as error:
            raise ValueError(error.message.removesuffix(".")) from None
        return value

    return AfterValidator(validate)


def refuse_empty(**settings: SecretStr | str | None) -> None:
    """An empty setting must not fall back to its default, which may be another account's."""
    for name, value in settings.items():
        text = value.get_secret_value() if isinstance(value, SecretStr) else value
        if text is not None and not text.strip():
            raise ValueError(f"{name} is empty. Give it a value, or leave the setting out.")
