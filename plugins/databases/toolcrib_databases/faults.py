"""What the model is told, in the same words for every engine."""

from toolcrib import ToolError
from toolcrib_databases.rows import LARGEST_ROW
from toolcrib_databases.settings import Limits


def read_only(cause: object) -> ToolError:
    return ToolError(
        f"This tool is read-only ({cause}). Send a query that only reads, or ask the user to "
        "turn on its 'writable' setting.",
        "denied",
    )


def timed_out(limits: Limits, may_have_written: bool = False) -> ToolError:
    return ToolError(
        f"The database did not finish within {limits.statement_timeout:g} seconds. Ask for less "
        f"work, or try again if it was waiting for a lock.{_unsure(may_have_written)}",
        "timeout",
    )


def unreachable(cause: object) -> ToolError:
    return ToolError(
        f"Could not connect to the database: {str(cause).strip().rstrip('.')}. Check that the "
        "server is up, and that the 'url' setting is right."
    )


def dropped(may_have_written: bool) -> ToolError:
    return ToolError(
        "The connection to the database was lost. The next call makes a new one."
        + _unsure(may_have_written),
        "interrupted" if may_have_written else "failed",
    )


def too_large(may_have_written: bool = False) -> ToolError:
    return ToolError(
        f"A row or a value is over the limit of {LARGEST_ROW >> 20} MB. Leave out the large "
        f"column, or select a part of it.{_unsure(may_have_written)}"
    )


def bad_url(example: str, cause: str = "it cannot be parsed") -> ToolError:
    return ToolError(
        f"The database's URL is wrong: {cause}. Write it as {example}, and percent-encode "
        "special characters in the password.",
        "not_configured",
    )


def wrong_count(placeholders: int, given: int, spelling: str) -> ToolError:
    return ToolError(
        f"The query has {placeholders} placeholders, and params has {given} values. Write one "
        f"{spelling} for each value, without quotes around it.",
        "invalid_arguments",
    )


def not_one_value(place: int, value: object, spelling: str, for_lists: str = "") -> ToolError:
    is_list = isinstance(value, list)
    return ToolError(
        f"Nothing was run: params[{place}] is {'a list' if is_list else 'an object'}, and its "
        f"placeholder takes one value. Write one placeholder for each value, as in "
        f"IN ({spelling}, {spelling}) with params [1, 2]{for_lists * is_list}. If it is meant "
        "as JSON, send it as text.",
        "invalid_arguments",
    )


def _unsure(may_have_written: bool) -> str:
    return " The change may have taken effect: check before repeating it." * may_have_written
