"""The `middleware` section of the settings. The README says what each key does."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError

# The toolbox cuts any text to this length, so a longer one has to be kept or it is lost.
LONGEST_TEXT = 50_000
LONGEST_WAIT = 60


class RetryOptions(BaseModel, extra="forbid", frozen=True):
    attempts: int = Field(3, ge=1, le=100)
    wait: float = Field(0.5, ge=0, le=LONGEST_WAIT)
    writes: bool = False


class Options(BaseModel, extra="forbid", frozen=True):
    keep_results_over: int | None = Field(None, ge=1000, le=LONGEST_TEXT)
    rate_limit_storage: str | None = Field(None, repr=False)
    rate_limit: dict[str, str] = {}
    retry: dict[str, RetryOptions] = {}

    @classmethod
    def checked(cls, section: Mapping[str, Any]) -> Self:
        """Raises `ValueError` for a wrong key or value. A value may be secret, so none is shown."""
        try:
            return cls.model_validate(dict(section))
        except ValidationError as error:
            first = error.errors()[0]
        path = first["loc"]
        if first["type"] == "extra_forbidden":
            keys = ", ".join((cls if len(path) == 1 else RetryOptions).model_fields)
            fault = f"does not exist. The keys there are: {keys}."
        elif first["type"] == "model_type":
            fault = "must be a table, such as { attempts = 3, wait = 0.5 }."
        elif path[0] == "rate_limit" and len(path) == 2:
            fault = 'must be text, such as "30/minute".'
        else:
            fault = f"{first['msg'].removeprefix('Input ')}."
        raise wrong_setting(".".join(map(str, path)), fault)


def wrong_setting(key: str, fault: str) -> ValueError:
    return ValueError(f"The middleware setting {key!r} {fault}")
